"""Frame-synchronous Viterbi beam search over states, phones and words.

A phone's HMM is entered together with the choice of the phone after it, inside a word or across words alike. That
gives it its exact triphone, and lets the language model and the look-ahead judge both phones before either costs work.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.search.active import Key, advance, beam_width, best_way_out, find_or_add, prune
from cortivox.kernels.search.arcs import arcs_of, expect_arcs, expect_list
from cortivox.kernels.search.layout import (
    ANY_PHONE,
    END,
    FILLER,
    IMPOSSIBLE,
    NO_WORD,
    PAUSE,
    ROOT,
    Acoustics,
    Active,
    Arcs,
    Graph,
    Index,
    Outlook,
    Paths,
    Scores,
    Struct,
    Weights,
)
from cortivox.kernels.search.phone_loop import look_ahead
from cortivox.kernels.simd.prefetch import prefetch
from cortivox.kernels.simd.vectors import WIDEST

_WAVE = 16  # tokens whose memory is asked for together
_POSITION_BITS = 2

Limits = tuple[np.float32, np.float32]  # the thresholds for any path and for one that ends a word


class Token(NamedTuple):
    """The fields of a TOKEN, held in registers. All but the score are int32."""

    score: np.float32
    back: Index
    history: Index
    node: Index
    left: Index
    phone: Index  # with its position in the word: see `_placed`
    word: Index


@step
def _placed(phone: int, position: int) -> np.int32:
    return np.int32(phone << _POSITION_BITS | position)


@step
def _phone_and_position(placed: int) -> tuple[np.uint32, np.uint32]:
    return np.uint32(placed >> _POSITION_BITS), np.uint32(placed & (1 << _POSITION_BITS) - 1)


@step
def _sounding(token: Token, placed: np.int32) -> Token:
    return Token(token.score, token.back, token.history, token.node, token.left, placed, token.word)


@step
def _along(token: Token, arc: Struct, node: np.int32, word: np.int32) -> Token:
    return Token(token.score + arc.paid, token.back, arc.history, node, token.left, token.phone, word)


@step
def _token_at(tokens: np.ndarray, index: int) -> Token:
    queued = tokens[np.uint32(index)]
    return Token(queued.score, queued.back, queued.history, queued.node, queued.left, queued.phone, queued.word)


@step
def _push(paths: Paths, token: Token) -> None:
    progress = paths.progress[0]
    last = paths.tokens[np.uint32(progress.n_tokens)]
    last.score, last.back, last.history, last.node, last.left, last.phone, last.word = token
    progress.n_tokens += progress.n_tokens < len(paths.tokens) - 1  # a full queue drops the token


@step
def _expect_tokens(graph: Graph, acoustics: Acoustics, arcs: Arcs, tokens: np.ndarray) -> None:
    for token in tokens:
        expect_list(graph, arcs, token.history, token.node)
    _, n_phones, n_left, n_right = acoustics.triphones.shape
    for token in tokens:
        expect_arcs(graph, arcs, token.history, token.node)
        here = graph.nodes[np.uint32(token.node)]
        phone, position = _phone_and_position(token.phone if token.node == ROOT else _placed(here.phone, here.position))
        row = ((position * n_phones + phone) * n_left + acoustics.phones[np.uint32(token.left)].left_class) * n_right
        for column in range(0, n_right, WIDEST):
            prefetch(acoustics.triphones, row + column)


@step
def _record(paths: Paths, hmm: Struct, score: np.float32, previous: int) -> np.int32:
    progress = paths.progress[0]
    record = paths.records[progress.n_records]
    record.word, record.history, record.node, record.phone = hmm.word, hmm.history, hmm.node, hmm.phone
    record.score, record.previous, record.boundary = score, previous, progress.boundary
    progress.n_records += 1
    return np.int32(progress.n_records - 1)


@step
def _leave_hmms(
    moves: np.ndarray, outlook: Outlook, active: Active, paths: Paths, place: int, limit: np.float32
) -> None:
    """Queue a token for each path that finishes a phone inside the beam, and record the words that end so."""
    for index in range(np.uint32(paths.progress[0].n_active)):
        slot = active.slots[index]
        hmm = active.hmms[slot]
        score, back = best_way_out(moves, active, slot)
        if score + hmm.ahead + outlook.starts[np.uint32(place), np.uint32(hmm.column)] > limit:
            if hmm.word != NO_WORD:
                back = _record(paths, hmm, score, back)
            _push(paths, Token(score, back, hmm.history, hmm.node, hmm.phone, np.int32(0), np.int32(NO_WORD)))


@step
def _enter(
    acoustics: Acoustics,
    active: Active,
    progress: Struct,
    key: Key,
    sound: tuple[int, int, np.float32],
    score: np.float32,
    back: int,
) -> None:
    """Offer a path to an HMM's entry lane. `sound` is its phone, the next column and the language look-ahead."""
    if progress.n_active == len(active.slots):
        return
    slot, is_new = find_or_add(active, progress, key)
    if is_new:
        hmm = active.hmms[slot]
        hmm.phone, hmm.column, hmm.ahead = sound
        hmm.matrix = acoustics.matrices[np.uint32(key[2])]
    if score > active.scores[slot, 0]:
        active.scores[slot, 0], active.backs[slot, 0] = score, back


@step
def _enter_fillers(
    acoustics: Acoustics,
    outlook: Outlook,
    active: Active,
    progress: Struct,
    token: Token,
    place: int,
    limit: np.float32,
) -> None:
    for filler in acoustics.fillers:
        entering = token.score + acoustics.phones[filler].cost
        if entering + outlook.entries[place, filler, ANY_PHONE] > limit:
            key = (token.history, np.int32(ROOT), filler, np.int32(FILLER))
            _enter(acoustics, active, progress, key, (filler, np.int32(ANY_PHONE), np.float32(0)), entering, token.back)


@step
def _start_words(
    pool: np.ndarray, listed: Struct, outlook: Outlook, paths: Paths, token: Token, place: int, limit: np.float32
) -> None:
    """After a filler, which commits to no next phone, choose one."""
    for index in range(np.uint32(listed.middle), np.uint32(listed.stop)):
        arc = pool[index]
        if token.score + arc.promise + outlook.starts[np.uint32(place), np.uint32(arc.column)] > limit:
            _push(paths, _along(token, arc, arc.target, token.word))


@step
def _end_words(pool: np.ndarray, listed: Struct, paths: Paths, token: Token, limit: np.float32) -> None:
    """Pay for each word whose last phone comes now, and send it round to the root to choose the phone after it."""
    for index in range(np.uint32(listed.first), np.uint32(listed.middle)):
        arc = pool[index]
        if token.score + arc.paid > limit:
            _push(paths, _along(token, arc, np.int32(ROOT), arc.target))


@step
def _enter_phones(
    nodes: np.ndarray,
    acoustics: Acoustics,
    pool: np.ndarray,
    listed: Struct,
    outlook: Outlook,
    active: Active,
    progress: Struct,
    token: Token,
    place: int,
    limit: np.float32,
) -> None:
    """Enter the token's phone once for each next phone that is worth it."""
    phone, position = _phone_and_position(token.phone)
    left_class, repeat = np.uint32(acoustics.phones[np.uint32(token.left)].left_class), acoustics.phones[phone].repeat
    needed = limit - token.score
    for index in range(np.uint32(listed.middle), np.uint32(listed.stop)):
        arc = pool[index]
        if arc.promise + outlook.entries[np.uint32(place), phone, np.uint32(arc.column)] > needed:
            model = acoustics.triphones[position, phone, left_class, np.uint32(arc.column - 1)]
            if repeat >= 0 and nodes[arc.target].phone == phone:
                model = repeat
            key = (arc.history, arc.target, model, token.word)
            sound = (np.int32(phone), arc.column, arc.promise - arc.paid)
            _enter(acoustics, active, progress, key, sound, token.score + arc.paid, token.back)


@step
def _expand_tokens(
    graph: Graph,
    acoustics: Acoustics,
    weights: Weights,
    outlook: Outlook,
    arcs: Arcs,
    active: Active,
    paths: Paths,
    place: int,
    limits: Limits,
) -> None:
    """Carry every token through the tree and the language model until it enters HMMs or leaves the beam."""
    progress, (limit, word_limit) = paths.progress[0], limits
    index = expected = 0
    while index < progress.n_tokens:
        if index == expected:
            expected = min(index + _WAVE, progress.n_tokens)
            _expect_tokens(graph, acoustics, arcs, paths.tokens[index:expected])
        token = _token_at(paths.tokens, index)
        index += 1
        if token.node == PAUSE:
            _enter_fillers(acoustics, outlook, active, progress, token, place, limit)
            continue
        listed = arcs_of(graph, acoustics.phones, arcs, weights, token.history, token.node)
        if token.node == ROOT and token.word == NO_WORD:
            _start_words(arcs.pool, listed, outlook, paths, token, place, limit)
            continue
        if token.node != ROOT:  # the node's phone may end some words, and go on in others
            here = graph.nodes[np.uint32(token.node)]
            ending = _sounding(token, _placed(here.phone, here.position | END))
            outlook_of_phone = outlook.entries[np.uint32(place), np.uint32(here.phone), ANY_PHONE]
            _end_words(arcs.pool, listed, paths, ending, word_limit - outlook_of_phone)
            token = _sounding(token, _placed(here.phone, here.position))
        _enter_phones(graph.nodes, acoustics, arcs.pool, listed, outlook, active, progress, token, place, limit)
    progress.n_tokens = 0


@kernel
def search(
    graph: Graph,
    acoustics: Acoustics,
    weights: Weights,
    scores: Scores,
    outlook: Outlook,
    arcs: Arcs,
    active: Active,
    paths: Paths,
    n_rows: int,
    depth: int,
    final: bool,
) -> bool:
    """Search each whole block that has `depth` rows after it, or everything if the utterance ends at `n_rows`.

    Returns False if it stopped because the records need more room.
    """
    progress, block = paths.progress[0], len(outlook.starts)
    while progress.boundary + (0 if final else block + depth) <= n_rows:
        if progress.n_records + block * len(active.slots) > len(paths.records):
            return False
        first: Index = np.int64(progress.boundary)
        look_ahead(acoustics, scores, outlook, first, min(first + block + depth, n_rows))
        for boundary in range(first, min(first + block, n_rows + 1)):
            place, row = boundary - first, (boundary - 1) % len(scores.rows)
            best = advance(acoustics, scores, outlook.states, active, progress.n_active, row, place)
            if boundary == 0:
                best = outlook.starts[0, ANY_PHONE]
            if final and boundary == n_rows:
                _leave_hmms(acoustics.moves, outlook, active, paths, place, IMPOSSIBLE)
            else:
                beam = beam_width(active, progress.n_active, best, weights)
                limits = (best - beam, best - beam * weights.word_beam)
                prune(active, progress, limits[0])
                _leave_hmms(acoustics.moves, outlook, active, paths, place, limits[0])
                _expand_tokens(graph, acoustics, weights, outlook, arcs, active, paths, place, limits)
            progress.boundary += 1
    return True
