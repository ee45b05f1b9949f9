"""The paths between HMMs: leaving a phone, following arcs that take no time, and entering the next phone.

A phone's HMM is entered together with the choice of the phone after it, inside a word or across words alike. That
gives it its exact triphone, and lets the language model and the look-ahead judge both phones before either costs work.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import step
from cortivox.kernels.search.active import Key, best_exit, block_offset, find_or_add
from cortivox.kernels.search.arcs import arcs_of, prefetch_arcs, prefetch_list
from cortivox.kernels.search.layout import (
    ANY_PHONE,
    END,
    FILLER,
    NO_WORD,
    PAUSE,
    ROOT,
    Acoustics,
    Arcs,
    Graph,
    Index,
    Paths,
    SearchState,
    Struct,
)
from cortivox.kernels.search.trellis import record_entrance
from cortivox.kernels.simd.prefetch import prefetch
from cortivox.kernels.simd.vectors import WIDEST

_PREFETCH_BATCH = 16  # tokens whose memory is asked for together
_POSITION_BITS = 2


class Token(NamedTuple):
    """The fields of a TOKEN, held in registers. All but the score are int32."""

    score: np.float32
    source: Index
    backpointer: Index
    history: Index
    node: Index
    left: Index
    phone: Index  # with its position in the word: see `_positioned`
    word: Index


@step
def _positioned(phone: int, position: int) -> np.int32:
    return np.int32(phone << _POSITION_BITS | position)


@step
def _phone_and_position(positioned: int) -> tuple[np.uint32, np.uint32]:
    return np.uint32(positioned >> _POSITION_BITS), np.uint32(positioned & (1 << _POSITION_BITS) - 1)


@step
def _with_phone(token: Token, positioned: np.int32) -> Token:
    return Token(*token[:6], positioned, token.word)


@step
def _along(token: Token, arc: Struct, node: np.int32, word: np.int32) -> Token:
    return Token(
        token.score + arc.weight, token.source, token.backpointer, arc.history, node, token.left, token.phone, word
    )


@step
def _charged(token: Token, weight: np.float32) -> Token:
    return Token(token.score + weight, *token[1:])


@step
def _token_at(tokens: np.ndarray, index: int) -> Token:
    at = tokens[np.uint32(index)]
    return Token(at.score, at.source, at.backpointer, at.history, at.node, at.left, at.phone, at.word)


@step
def _push(tokens: np.ndarray, progress: Struct, token: Token) -> None:
    last = tokens[np.uint32(progress.n_tokens)]
    last.score, last.source, last.backpointer, last.history, last.node, last.left, last.phone, last.word = token
    progress.n_tokens += 1


@step
def _prefetch_tokens(graph: Graph, acoustics: Acoustics, arcs: Arcs, tokens: np.ndarray) -> None:
    for token in tokens:
        prefetch_list(graph, arcs, token.history, token.node)
    _, n_phones, n_left, n_right = acoustics.triphones.shape
    for token in tokens:
        prefetch_arcs(graph, arcs, token.history, token.node)
        here = graph.nodes[np.uint32(token.node)]
        positioned = token.phone if token.node == ROOT else _positioned(here.phone, here.position)
        phone, position = _phone_and_position(positioned)
        row = ((position * n_phones + phone) * n_left + acoustics.phones[np.uint32(token.left)].left_class) * n_right
        for column in range(0, n_right, WIDEST):
            prefetch(acoustics.triphones, row + column)


@step
def _record_word(paths: Paths, hmm: Struct, score: np.float32, previous: int) -> np.int32:
    progress = paths.progress[0]
    record = paths.records[progress.n_records]
    record.word, record.history, record.node, record.phone = hmm.word, hmm.history, hmm.node, hmm.phone
    record.score, record.previous, record.boundary = score, previous, progress.boundary
    progress.n_records += 1
    return np.int32(progress.n_records - 1)


@step
def leave_hmms(search: SearchState) -> None:
    """Queue a token for each path that finishes a phone above the cutoff, and record the words that end so."""
    active, paths, progress = search.active, search.paths, search.paths.progress[0]
    starts, cutoff = search.lookahead.starts[block_offset(search.lookahead, progress)], progress.cutoff
    for index in range(np.uint32(progress.n_active)):
        slot = active.slots[index]
        hmm = active.hmms[slot]
        score, backpointer = best_exit(search.acoustics.moves, active, slot)
        if score + hmm.language_lookahead + starts[np.uint32(hmm.column)] > cutoff:
            if hmm.word != NO_WORD:
                backpointer = _record_word(paths, hmm, score, backpointer)
            between = hmm.history, hmm.node, hmm.phone, np.int32(0), np.int32(NO_WORD)
            _push(paths.tokens, progress, Token(score, np.int32(index), backpointer, *between))


@step
def _enter(search: SearchState, key: Key, sound: tuple[int, int, np.float32], token: Token) -> None:
    """Offer a path to an HMM's entry lane. `sound` is its phone, the next column and the language look-ahead."""
    active, progress = search.active, search.paths.progress[0]
    slot, is_new = find_or_add(active, progress, key)
    if is_new:
        hmm = active.hmms[slot]
        hmm.phone, hmm.column, hmm.language_lookahead = sound
        hmm.matrix = search.acoustics.matrices[np.uint32(key[2])]
    if token.score > active.scores[slot, 0]:
        active.scores[slot, 0], active.backpointers[slot, 0] = token.score, token.backpointer
    if len(search.trellis.cells):
        record_entrance(search.trellis, progress, slot, is_new, token.source, token.score)


@step
def _enter_fillers(search: SearchState, entries: np.ndarray, token: Token) -> None:
    acoustics, progress = search.acoustics, search.paths.progress[0]
    for filler in acoustics.fillers:
        entering = _charged(token, acoustics.phones[filler].cost)
        if entering.score + entries[filler, ANY_PHONE] > progress.cutoff:
            key = (token.history, np.int32(ROOT), filler, np.int32(FILLER))
            sound = (filler, np.int32(ANY_PHONE), np.float32(0))
            _enter(search, key, sound, entering)


@step
def _start_words(arcs: np.ndarray, starts: np.ndarray, paths: Paths, token: Token) -> None:
    """After a filler, which commits to no next phone, choose one."""
    progress = paths.progress[0]
    for arc in arcs:
        if token.score + arc.priority + starts[np.uint32(arc.column)] > progress.cutoff:
            _push(paths.tokens, progress, _along(token, arc, arc.target, token.word))


@step
def _end_words(arcs: np.ndarray, paths: Paths, token: Token, cutoff: np.float32) -> None:
    """Pay for each word whose last phone comes now, and send it round to the root to choose the phone after it."""
    for arc in arcs:
        if token.score + arc.weight > cutoff:
            _push(paths.tokens, paths.progress[0], _along(token, arc, np.int32(ROOT), arc.target))


@step
def _enter_phones(search: SearchState, arcs: np.ndarray, entries: np.ndarray, token: Token) -> None:
    """Enter the token's phone once for each next phone that is worth it."""
    acoustics, progress = search.acoustics, search.paths.progress[0]
    phone, position = _phone_and_position(token.phone)
    left_class, repeat = np.uint32(acoustics.phones[np.uint32(token.left)].left_class), acoustics.phones[phone].repeat
    needed = progress.cutoff - token.score
    for index in range(np.uint32(len(arcs))):
        arc = arcs[index]
        if arc.priority + entries[phone, np.uint32(arc.column)] > needed:
            model = acoustics.triphones[position, phone, left_class, np.uint32(arc.column - 1)]
            if repeat >= 0 and search.graph.nodes[arc.target].phone == phone:
                model = repeat
            key = (arc.history, arc.target, model, token.word)
            sound = (np.int32(phone), arc.column, arc.priority - arc.weight)
            _enter(search, key, sound, _charged(token, arc.weight))


@step
def _expand(search: SearchState, token: Token, offset: np.uint32) -> bool:
    """Follow the arcs from one token's node. Does nothing and returns False if what they lead to might not fit."""
    graph, paths, progress = search.graph, search.paths, search.paths.progress[0]
    entries = search.lookahead.entries[offset]
    room = min(len(search.active.slots) - progress.n_active, len(paths.tokens) - progress.n_tokens)
    if len(search.trellis.cells):
        room = min(room, len(search.trellis.entrances) - progress.n_entrances)
    if token.node == PAUSE:
        if len(search.acoustics.fillers) > room:
            return False
        _enter_fillers(search, entries, token)
        return True
    word_ends, children = arcs_of(
        graph, search.acoustics.phones, search.arcs, search.weights, token.history, token.node
    )
    if len(word_ends) + len(children) > room:
        return False
    if token.node == ROOT and token.word == NO_WORD:
        _start_words(children, search.lookahead.starts[offset], paths, token)
        return True
    if token.node != ROOT:  # the node's phone may end some words, and go on in others
        here = graph.nodes[np.uint32(token.node)]
        ending = _with_phone(token, _positioned(here.phone, here.position | END))
        _end_words(word_ends, paths, ending, progress.word_cutoff - entries[np.uint32(here.phone), ANY_PHONE])
        token = _with_phone(token, _positioned(here.phone, here.position))
    _enter_phones(search, children, entries, token)
    return True


@step
def expand_tokens(search: SearchState) -> bool:
    """Carry every token through the tree and the language model until it enters HMMs or falls below the cutoff.

    Returns False if the buffers must grow first; the next call then goes on with the same token.
    """
    tokens, progress = search.paths.tokens, search.paths.progress[0]
    offset = block_offset(search.lookahead, progress)
    index = prefetched = np.int64(progress.n_expanded)
    while index < progress.n_tokens:
        if index == prefetched:
            prefetched = min(index + _PREFETCH_BATCH, progress.n_tokens)
            _prefetch_tokens(search.graph, search.acoustics, search.arcs, tokens[index:prefetched])
        if not _expand(search, _token_at(tokens, index), offset):
            progress.n_expanded = index
            return False
        index += 1
    progress.n_tokens = progress.n_expanded = 0
    return True
