"""What the word layer's beliefs are used for: the words with the fewest expected errors, and shares of a tree node."""

import math

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.search.arcs import first_entry
from cortivox.kernels.search.lattice import entries_of
from cortivox.kernels.search.layout import NO_HISTORY, Graph, struct

# An occurrence that may be chosen. `belief` is the expected number of times that its word is said within its span.
# `gain` is that of the best choice of words up to and including it, whose word before it is `previous`.
CANDIDATE = struct("pronunciation word start end previous history", "posterior belief gain language")
NO_CANDIDATE = -1

_LEAST_POSTERIOR = 1e-3  # of a candidate; lesser occurrences only add to the belief in others
_WORD_COST = 0.35  # a word must be believed about this much; one half would count a substitution as two errors
_TIMING_WEIGHT = 0.01  # prefers a word's likeliest span to its widest


@kernel
def weigh_candidates(candidates: np.ndarray) -> None:
    """Find the belief in each candidate. They are sorted by word, and an occurrence spreads evenly over its span."""
    first = 0
    while first < len(candidates):
        stop = first
        while stop < len(candidates) and candidates[stop].word == candidates[first].word:
            stop += 1
        for candidate in candidates[first:stop]:
            candidate.belief = 0
            if candidate.posterior > _LEAST_POSTERIOR:
                for other in candidates[first:stop]:
                    overlap = max(0, min(candidate.end, other.end) - max(candidate.start, other.start))
                    candidate.belief += other.posterior * np.float32(overlap) / np.float32(other.end - other.start)
        first = stop


@kernel
def choose_words(candidates: np.ndarray, latest: np.ndarray) -> int:
    """Return the last of the candidates that do not overlap and gain most. They are sorted by their ends.

    `latest` has room for each boundary. The expected word errors are a constant less about this gain, as in Wessel,
    Schlüter and Ney's minimisation of time frame errors.
    """
    best, best_gain, index = NO_CANDIDATE, 0.0, 0
    for boundary in range(len(latest)):
        while index < len(candidates) and candidates[index].end == boundary:
            candidate = candidates[index]
            candidate.previous = latest[candidate.start]
            before = 0.0 if candidate.previous == NO_CANDIDATE else candidates[candidate.previous].gain
            own = min(candidate.belief, 1.0) - _WORD_COST + _TIMING_WEIGHT * math.log(candidate.posterior)
            candidate.gain = before + own
            if own > 0 and candidate.gain > best_gain:
                best, best_gain = index, candidate.gain
            index += 1
        latest[boundary] = best
    return best


@kernel
def follow_words(graph: Graph, history: int, chosen: np.ndarray) -> None:
    """Give each chosen candidate its log probability after the ones before it, and the history that it leads to."""
    for candidate in chosen:
        first, stop, backoff = entries_of(graph, history, candidate.pronunciation)
        candidate.language = backoff + (graph.log_probs[first] if stop > first else 0)
        history = candidate.history = graph.targets[first] if stop > first else history


@step
def _mass(graph: Graph, cumulative: np.ndarray, history: int, first: int, stop: int) -> float:
    mass, backoff = 0.0, 0.0
    while history != NO_HISTORY:
        own = cumulative[first_entry(graph, history, stop)] - cumulative[first_entry(graph, history, first)]
        mass += math.exp(backoff) * own
        backoff += graph.histories[history].backoff
        history = graph.histories[history].shorter
    return mass


@kernel
def find_masses(graph: Graph, cumulative: np.ndarray, ranges: np.ndarray, masses: np.ndarray) -> None:
    """Find the probability of each row of `ranges`: a history, and the pronunciations from a first to a stop.

    `cumulative` sums the probabilities of the entries before each. A path may back off even where it need not.
    """
    for row in range(len(ranges)):
        masses[row] = _mass(graph, cumulative, ranges[row, 0], ranges[row, 1], ranges[row, 2])
