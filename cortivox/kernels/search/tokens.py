"""The paths between HMMs: leaving a phone, following arcs that take no time, and entering the next phone.

A phone's HMM is entered together with the choice of the phone after it, inside a word or across words alike. That
gives it its exact triphone, and lets the language model and the look-ahead judge both phones before either costs work.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import step
from cortivox.kernels.search.active import Key, best_exit, block_offset, find_or_add, may_leave
from cortivox.kernels.search.arcs import arcs_of, is_full, make_room, prefetch_arcs
from cortivox.kernels.search.layout import (
    ANY_PHONE,
    END,
    FILLER,
    NO_WORD,
    PAUSE,
    ROOT,
    Acoustics,
    Index,
    Paths,
    SearchState,
    Struct,
)
from cortivox.kernels.search.trellis import record_entrance
from cortivox.kernels.simd.branchless import NO_MEMBERS, SET_SIZE, choose, pop_member, with_member
from cortivox.kernels.simd.prefetch import prefetch
from cortivox.kernels.simd.vectors import WIDEST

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
def _record_word(paths: Paths, hmm: Struct, score: np.float32, previous: int) -> np.int32:
    """Return the last record of a path that leaves an HMM. One is written anyway, but kept only if a word ends."""
    progress, ends_word = paths.progress[0], hmm.word != NO_WORD
    index = progress.n_records
    record = paths.records[np.uint32(index)]
    record.word, record.history, record.node, record.phone = hmm.word, hmm.history, hmm.node, hmm.phone
    record.score, record.previous, record.boundary = score, previous, progress.boundary
    progress.n_records += ends_word
    return choose(ends_word, index, previous)


@step
def leave_hmms(search: SearchState) -> None:
    """Queue a token for each path that finishes a phone above the cutoff, and record the words that end so."""
    active, paths, progress, moves = search.active, search.paths, search.paths.progress[0], search.acoustics.moves
    starts, cutoff = search.lookahead.starts[block_offset(search.lookahead, progress)], progress.cutoff
    for first in range(0, progress.n_active, SET_SIZE):
        slots, leaving = active.slots[first : min(first + SET_SIZE, progress.n_active)], NO_MEMBERS
        for place in range(np.uint32(len(slots))):
            hmm = active.hmms[slots[place]]
            needed = cutoff - hmm.language_lookahead - starts[np.uint32(hmm.column)]
            leaving = with_member(leaving, place, may_leave(moves, active, slots[place], needed))
        while leaving:
            member, leaving = pop_member(leaving)
            hmm = active.hmms[slots[member]]
            score, backpointer = best_exit(moves, active, slots[member])
            between = hmm.history, hmm.node, hmm.phone, np.int32(0), np.int32(NO_WORD)
            source = np.int32(first + np.int64(member))
            _push(paths.tokens, progress, Token(score, source, _record_word(paths, hmm, score, backpointer), *between))


@step
def _enter(search: SearchState, key: Key, sound: tuple[int, int, np.float32], token: Token) -> None:
    """Offer a path to an HMM. `sound` is its phone, the next column and the language look-ahead."""
    active, progress, model = search.active, search.paths.progress[0], np.uint32(key[2])
    slot, is_new = find_or_add(active, progress, key)
    if is_new:
        hmm = active.hmms[slot]
        hmm.phone, hmm.column, hmm.language_lookahead = sound
        hmm.matrix = search.acoustics.matrices[model]
        active.scores[slot, 0], active.backpointers[slot, 0] = token.score, token.backpointer
    else:
        is_better = token.score > active.scores[slot, 0]
        active.scores[slot, 0] = choose(is_better, token.score, active.scores[slot, 0])
        active.backpointers[slot, 0] = choose(is_better, token.backpointer, active.backpointers[slot, 0])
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
def _offer_phones(search: SearchState, index: int, arcs: tuple[int, int], entries: np.ndarray, n_offers: int) -> int:
    """Offer a token's phone once for each next phone that is worth it, and return the new number of offers."""
    pool, offers, token = search.arcs.pool, search.paths.offers, search.paths.tokens[np.uint32(index)]
    row = token.triphones = _triphone_row(search.acoustics, token)
    for column in (0, WIDEST, 2 * WIDEST):
        prefetch(search.acoustics.triphones, row + column)
    lookahead, needed = entries[_phone_and_position(token.phone)[0]], search.paths.progress[0].cutoff - token.score
    for arc in range(arcs[0], arcs[1]):
        offers[np.uint64(n_offers)].token, offers[np.uint64(n_offers)].arc = index, arc
        n_offers += pool[arc].priority + lookahead[np.uint32(pool[arc].column)] > needed
    return n_offers


@step
def _triphone_row(acoustics: Acoustics, token: Struct) -> int:
    """Return where a token's HMMs for each next phone begin in the flattened triphones."""
    _, n_phones, n_left, n_right = acoustics.triphones.shape
    phone, position = _phone_and_position(token.phone)
    return ((position * n_phones + phone) * n_left + acoustics.phones[np.uint32(token.left)].left_class) * n_right


@step
def _find_models(search: SearchState, offers: np.ndarray) -> None:
    acoustics, pool, tokens = search.acoustics, search.arcs.pool, search.paths.tokens
    for offer in offers:
        arc, token = pool[np.uint32(offer.arc)], tokens[np.uint32(offer.token)]
        phone = _phone_and_position(token.phone)[0]
        offer.model = acoustics.triphones.flat[np.uint32(token.triphones + arc.column - 1)]
        if acoustics.phones[phone].repeat >= 0 and search.graph.nodes[arc.target].phone == phone:
            offer.model = acoustics.phones[phone].repeat
        prefetch(acoustics.senones, offer.model * acoustics.senones.shape[1])
        prefetch(acoustics.matrices, offer.model)


@step
def _take_offers(search: SearchState, offers: np.ndarray) -> None:
    """Enter the HMMs that were offered. All are looked up first, so that the waits for memory overlap."""
    _find_models(search, offers)
    for offer in offers:
        token, arc = _token_at(search.paths.tokens, offer.token), search.arcs.pool[np.uint32(offer.arc)]
        sound = (np.int32(_phone_and_position(token.phone)[0]), arc.column, arc.priority - arc.weight)
        _enter(search, (arc.history, arc.target, offer.model, token.word), sound, _charged(token, arc.weight))


@step
def _expand(search: SearchState, index: int, offset: np.uint32, n_offers: int) -> tuple[bool, int]:
    """Follow the arcs from one token's node if what they lead to fits. Return that, and the new number of offers."""
    graph, paths, progress = search.graph, search.paths, search.paths.progress[0]
    token, entries, pool = _token_at(paths.tokens, index), search.lookahead.entries[offset], search.arcs.pool
    room = len(search.active.slots) - progress.n_active
    if len(search.trellis.cells):
        room = min(room, len(search.trellis.entrances) - progress.n_entrances)
    room = min(room - n_offers, len(paths.tokens) - progress.n_tokens)
    if token.node == PAUSE:
        if len(search.acoustics.fillers) > room:
            return False, n_offers
        _enter_fillers(search, entries, token)
        return True, n_offers
    first, middle, stop = arcs_of(
        graph, search.acoustics.phones, search.arcs, search.weights, token.history, token.node
    )
    if np.int64(stop - first) > room:
        return False, n_offers
    if token.node == ROOT and token.word == NO_WORD:
        _start_words(pool[middle:stop], search.lookahead.starts[offset], paths, token)
        return True, n_offers
    if token.node != ROOT:  # the node's phone may end some words, and go on in others
        here = graph.nodes[np.uint32(token.node)]
        ending = _with_phone(token, _positioned(here.phone, here.position | END))
        _end_words(pool[first:middle], paths, ending, progress.word_cutoff - entries[np.uint32(here.phone), ANY_PHONE])
        paths.tokens[np.uint32(index)].phone = _positioned(here.phone, here.position)
    return True, _offer_phones(search, index, (middle, stop), entries, n_offers)


@step
def expand_tokens(search: SearchState) -> bool:
    """Carry every token through the tree and the language model until it enters HMMs or falls below the cutoff.

    Returns False if the buffers must grow first; the next call then goes on with the same token.
    """
    paths, progress = search.paths, search.paths.progress[0]
    offset, has_room = block_offset(search.lookahead, progress), True
    while has_room and progress.n_expanded < progress.n_tokens:
        make_room(search.arcs)
        index, n_offers = np.int64(progress.n_expanded), np.int64(0)
        stop = min(index + SET_SIZE, progress.n_tokens)
        prefetch_arcs(search.graph, search.arcs, paths.tokens[index:stop])
        while has_room and index < stop and not is_full(search.arcs):
            has_room, n_offers = _expand(search, index, offset, n_offers)
            index += has_room
        progress.n_expanded = index
        _take_offers(search, paths.offers[:n_offers])
    if has_room:
        progress.n_tokens = progress.n_expanded = 0
    return has_room
