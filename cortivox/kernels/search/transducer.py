"""The search of a token-and-duration transducer (Xu and others, 2023, "Efficient sequence transduction by jointly
predicting tokens and durations").

A *move* writes a token or the blank, and jumps some frames ahead. Moves wait at the frame where they land. They compete
only with those that have heard as much, and those that have written the same are added up. A beam of 0 leaves the best
token with the best duration, which is the greedy search.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.networks.dense import load_wide
from cortivox.kernels.networks.transducer import Head, Scratch, join, read_tokens
from cortivox.kernels.simd.vector_math import exp32
from cortivox.kernels.simd.vectors import WIDEST, largest, mask_bits, maximum, splat_like, total

NO_MOVE = -1
ROOT = 0  # of the tree of boosted words
SILENT = 0  # the class of tokens that are not spoken: the blank, and punctuation
HASH_FACTOR = 0x5851F42D4C957F2D

MOVE = np.dtype(
    [
        ("score", np.float64),  # of the whole hypothesis
        ("key", np.int64),  # hypotheses with the same key have written the same
        ("previous", np.int64),  # in `Agenda.trail`
        ("token", np.int64),
        ("start", np.int64),  # the frame at which it was written
        ("end", np.int64),  # and where the move lands
        ("log_prob", np.float64),  # of the token alone
        ("node", np.int64),  # in the tree of boosted words
        ("slot", np.int64),  # the LSTM's state before the token
    ]
)


class Bias(NamedTuple):
    """What steers the search: a cost for each token, and a tree of the letters of boosted words."""

    costs: np.ndarray  # (logits, padded) float32 added to the logits; -inf beyond the blank
    classes: np.ndarray  # (n_tokens,) int32, the same for tokens that differ only in letter case
    continues: np.ndarray  # (n_tokens,) bool: does the token make the word before it longer?
    arcs: np.ndarray  # (n_arcs,) int64, sorted: node * n_tokens + token
    targets: np.ndarray  # (n_arcs,) int64 nodes
    lent: np.ndarray  # (n_nodes,) float64 bonus so far, which is taken back unless the word is completed
    earned: np.ndarray  # (n_nodes,) float64 bonus that stays if the word ends here


class Limits(NamedTuple):
    """How much is searched."""

    beam: float  # nats
    reach: float  # the beam, and the most that a token can gain from a boost
    key_factor: int  # 2**16 keeps the last four spoken tokens in a key, and `HASH_FACTOR` all of them
    max_rounds: int  # moves at one frame


class Agenda(NamedTuple):
    """The hypotheses of one search."""

    waiting: np.ndarray  # (longest duration + 1, width) MOVE, by the frame of landing, in a ring
    counts: np.ndarray  # (longest duration + 1,) int64 moves in each row of `waiting`
    trail: np.ndarray  # (most moves,) MOVE that were followed, and at last those that reached the end
    slots: np.ndarray  # (width,) int64 state of the LSTM after each move that is being followed
    reads: np.ndarray  # (width, 3) int64 for `read_tokens`
    histories: np.ndarray  # (n_slots,) int64 hash of the tokens that each slot has read
    free_from: np.ndarray  # (n_slots,) int64 frame from which no move refers to the slot
    jumps: np.ndarray  # (n_durations,) float64 workspace
    draft: np.ndarray  # (1,) MOVE workspace


@step
def _child(bias: Bias, node: int, token: int) -> int:
    wanted, low, high = node * len(bias.continues) + token, 0, len(bias.arcs)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if bias.arcs[middle] < wanted else (low, middle)
    return bias.targets[low] if low < len(bias.arcs) and bias.arcs[low] == wanted else ROOT


@routine
def _boost(bias: Bias, node: int, token: int) -> tuple[int, float]:
    """Return the node after a token, and the change of the bonus."""
    if token == len(bias.continues) - 1:
        return node, 0.0
    target, kept = _child(bias, node, token), 0.0
    if target == ROOT and node != ROOT:
        target, kept = _child(bias, ROOT, token), 0.0 if bias.continues[token] else bias.earned[node]
    return target, kept + bias.lent[target] - bias.lent[node]


@routine
def _offer(agenda: Agenda, ring: int) -> None:
    """Let the draft wait in a row, unless the row is full of better moves. Of two with one key, the better stays."""
    move, waiting, count = agenda.draft[0], agenda.waiting, agenda.counts[ring]
    worst = 0
    for place in range(count):
        rival = waiting[ring, place]
        if rival.key == move.key and rival.node == move.node:
            both = max(move.score, rival.score) + math.log1p(math.exp(-abs(move.score - rival.score)))
            if move.score > rival.score:
                waiting[ring, place] = move
            waiting[ring, place].score = both
            return
        if rival.score < waiting[ring, worst].score:
            worst = place
    if count < waiting.shape[1]:
        waiting[ring, count] = move
        agenda.counts[ring] += 1
    elif move.score > waiting[ring, worst].score:
        waiting[ring, worst] = move


@step
def _take(agenda: Agenda, frame: int, beam: float, first: int) -> int:
    """Put the moves that land at a frame, and are within the beam of all that wait, on the trail; return how many."""
    best = -np.inf
    for ring in range(len(agenda.counts)):
        for place in range(agenda.counts[ring]):
            best = max(best, agenda.waiting[ring, place].score)
    ring, count = frame % len(agenda.counts), 0
    for place in range(agenda.counts[ring]):
        if agenda.waiting[ring, place].score >= best - beam:
            agenda.trail[first + count] = agenda.waiting[ring, place]
            count += 1
    agenda.counts[ring] = 0
    return count


@step
def _slot_for(agenda: Agenda, history: int, frame: int) -> int:
    """Return the slot that has read these tokens, or else the first that is free."""
    free = 0
    for slot in range(len(agenda.histories) - 1, -1, -1):
        if agenda.histories[slot] == history:
            return slot
        if agenda.free_from[slot] <= frame:
            free = slot
    return free


@step
def _predict(head: Head, scratch: Scratch, agenda: Agenda, frame: int, first: int, count: int) -> None:
    """Find the LSTM's state after each move. Only histories that are new are computed."""
    n_reads = 0
    for row in range(count):
        move = agenda.trail[first + row]
        slot = move.slot
        if move.token != len(head.embeddings) - 1:
            history = agenda.histories[slot] * HASH_FACTOR + move.token + 1
            slot = _slot_for(agenda, history, frame)
            if agenda.histories[slot] != history:
                agenda.histories[slot] = history
                agenda.reads[n_reads, 0], agenda.reads[n_reads, 1], agenda.reads[n_reads, 2] = (
                    move.token,
                    move.slot,
                    slot,
                )
                n_reads += 1
        agenda.slots[row], agenda.free_from[slot] = slot, frame + len(agenda.counts)
    if n_reads:
        read_tokens(head, scratch, agenda.reads, n_reads)


@step
def _duration_log_probs(logits: np.ndarray, row: int, first: int, out: np.ndarray) -> float:
    """Move the logits of the durations to `out` as log-probabilities, and return the best."""
    peak, mass = -np.inf, 0.0
    for place in range(len(out)):
        out[place], logits[row, first + place] = logits[row, first + place], -np.inf
        peak = max(peak, out[place])
    for place in range(len(out)):
        mass += math.exp(out[place] - peak)
    for place in range(len(out)):
        out[place] -= peak + math.log(mass)
    for place in range(first, logits.shape[1]):
        logits[row, place] = -np.inf
    return peak - (peak + math.log(mass))


@step
def _token_totals(logits: np.ndarray, row: int, costs: np.ndarray) -> tuple[float, float]:
    """Return the log of a row's total, and the best logit among the tokens that are allowed."""
    peaks = allowed = splat_like(load_wide(costs, 0), -np.inf)
    for first in range(0, len(costs), WIDEST):
        values = load_wide(logits, (row, first))
        peaks, allowed = maximum(peaks, values), maximum(allowed, values + load_wide(costs, first))
    peak, masses = largest(peaks), splat_like(peaks, 0.0)
    for first in range(0, len(costs), WIDEST):
        masses += exp32(load_wide(logits, (row, first)) - peak)
    return peak + math.log(total(masses)), largest(allowed)


@routine
def _branch(
    head: Head,
    logits: np.ndarray,
    bias: Bias,
    limits: Limits,
    agenda: Agenda,
    origin: int,
    row: int,
    frames: tuple[int, int, int],
) -> None:
    """Offer each move within the beam that can follow a move of the trail.

    `frames` are the present one, the earliest at which a token may land, and the end.
    """
    (frame, earliest, n_frames), blank = frames, len(head.embeddings) - 1
    before, move, jumps = agenda.trail[origin], agenda.draft[0], agenda.jumps
    best_jump = _duration_log_probs(logits, row, blank + 1, jumps)
    log_total, best = _token_totals(logits, row, bias.costs)
    move.previous, move.start, move.slot = origin, frame, agenda.slots[row]
    for first in range(0, len(bias.costs), WIDEST):
        near = mask_bits(load_wide(logits, (row, first)) + load_wide(bias.costs, first) >= best - limits.reach)
        for token in range(first, first + WIDEST if near else first):
            if not near >> (token - first) & 1:
                continue
            move.node, bonus = _boost(bias, before.node, token)
            room = limits.beam + (logits[row, token] + bias.costs[token] - best) + max(bonus, 0.0)
            if room < 0:
                continue
            spoken = bias.classes[token]
            move.key = before.key if spoken == SILENT else before.key * limits.key_factor + spoken
            move.token, move.log_prob = token, logits[row, token] - log_total
            score = before.score + move.log_prob + bias.costs[token] + bonus
            for place in range(len(jumps)):
                if jumps[place] >= best_jump - room:
                    landing = max(frame + head.durations[place], frame + 1 if token == blank else earliest)
                    move.end, move.score = min(landing, n_frames), score + jumps[place]
                    _offer(agenda, move.end % len(agenda.counts))


@step
def _begin(head: Head, scratch: Scratch, agenda: Agenda) -> None:
    """Read a blank into slot 0, and let an empty hypothesis wait at the first frame."""
    agenda.reads[0, 0] = len(head.embeddings) - 1
    read_tokens(head, scratch, agenda.reads, np.int64(1))
    agenda.waiting[0, 0].token, agenda.waiting[0, 0].previous = len(head.embeddings) - 1, NO_MOVE
    agenda.counts[0] = agenda.histories[0] = agenda.free_from[0] = 1


@kernel
def search(head: Head, scratch: Scratch, sound: np.ndarray, bias: Bias, limits: Limits, agenda: Agenda) -> int:
    """Search the projected `sound` with a zeroed agenda; return the trail's length."""
    _begin(head, scratch, agenda)
    length, n_frames = 0, len(sound)
    for frame in range(n_frames):
        for round_ in range(limits.max_rounds):
            count = _take(agenda, frame, limits.beam, length)
            if not count:
                break
            _predict(head, scratch, agenda, frame, length, count)
            join(head, scratch, sound, frame, agenda.slots, count)
            earliest = frame + (round_ == limits.max_rounds - 1)
            for row in range(count):
                _branch(head, scratch.logits, bias, limits, agenda, length + row, row, (frame, earliest, n_frames))
            length += count
    count = _take(agenda, n_frames, np.inf, length)
    for place in range(length, length + count):
        move = agenda.trail[place]
        move.score += bias.earned[move.node] - bias.lent[move.node]
    return length + count
