"""Aligning letters with phones, and reading new words with an n-gram model of the aligned pairs.

Each letter stands for a chunk of zero or more phones. A pair's key is `letter * n_chunks + chunk`, and its weight
is `weights[key % len(weights)]`: a large alphabet shares slots, which only blurs the alignment a little.
"""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, routine, step


class Entries(NamedTuple):
    """Spellings and pronunciations, end to end."""

    letter_keys: np.ndarray  # (n_letters,) int64 letter * n_chunks
    letter_starts: np.ndarray  # (n_entries + 1,) int64
    chunks: np.ndarray  # (n_phones + 1, longest_chunk + 1) int64 code of the chunk at each position, by length
    phone_starts: np.ndarray  # (n_entries + 1,) int64


class PairModel(NamedTuple):
    """A back-off n-gram model over pairs, which are numbered in the order of their letters."""

    letter_starts: np.ndarray  # (n_alphabet + 1,) int32 each letter's range of pairs
    arc_starts: np.ndarray  # (n_histories + 1,) int32 each history's range of arcs, sorted by pair
    pairs: np.ndarray  # (n_arcs,) int32
    targets: np.ndarray  # (n_arcs,) int32
    log_probs: np.ndarray  # (n_arcs,) float32
    shorter: np.ndarray  # (n_histories,) int32, negative for the empty history
    backoffs: np.ndarray  # (n_histories,) float32


class Beam(NamedTuple):
    """The best partial readings after each letter, best first. Each array is (n_letters + 1, width)."""

    scores: np.ndarray  # float32, -inf where unused
    histories: np.ndarray  # int32
    pairs: np.ndarray  # int32
    parents: np.ndarray  # int32 places in the row before


@kernel
def count_pairs(entries: Entries, weights: np.ndarray, grid: np.ndarray, counts: np.ndarray, keys: np.ndarray) -> None:
    """Add each pair's expected count to `counts`, and write a likely alignment's pairs to `keys` (n_letters,).

    `grid` is scratch space of shape (2, most letters + 1, most phones + 1). Entries that do not fit it, or that have
    no alignment, are left out.
    """
    for entry in range(len(entries.letter_starts) - 1):
        first_letter, first_phone = entries.letter_starts[entry], entries.phone_starts[entry]
        n_letters = entries.letter_starts[entry + 1] - first_letter
        n_phones = entries.phone_starts[entry + 1] - first_phone
        if n_letters >= grid.shape[1] or n_phones >= grid.shape[2]:
            continue
        _sum_forward(entries, first_letter, first_phone, n_letters, n_phones, weights, grid)
        if grid[0, n_letters, n_phones] > 1e-300:
            _count_backward(entries, first_letter, first_phone, n_letters, n_phones, weights, grid, counts, keys)


@routine
def _sum_forward(
    entries: Entries, letter: int, phone: int, n_letters: int, n_phones: int, weights: np.ndarray, grid: np.ndarray
) -> None:
    """Set grid[0, i, j] to the weight of all ways for i letters to give j phones, and clear grid[1]."""
    for i in range(n_letters + 1):
        for j in range(n_phones + 1):
            total = 1.0 if i + j == 0 else 0.0
            for length in range(min(j + 1, entries.chunks.shape[1]) if i else 0):
                key = entries.letter_keys[letter + i - 1] + entries.chunks[phone + j - length, length]
                total += grid[0, i - 1, j - length] * weights[key % len(weights)]
            grid[0, i, j], grid[1, i, j] = total, 0.0


@routine
def _count_backward(
    entries: Entries,
    letter: int,
    phone: int,
    n_letters: int,
    n_phones: int,
    weights: np.ndarray,
    grid: np.ndarray,
    counts: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Pass the posterior back through grid[1], and follow the likeliest step from the last cell to the first."""
    grid[1, n_letters, n_phones] = 1.0 / grid[0, n_letters, n_phones]
    on_path = n_phones
    for i in range(n_letters, 0, -1):
        best, best_length = 0.0, 0
        for j in range(n_phones + 1):
            for length in range(min(j + 1, entries.chunks.shape[1]) if grid[1, i, j] > 0 else 0):
                key = entries.letter_keys[letter + i - 1] + entries.chunks[phone + j - length, length]
                onward = weights[key % len(weights)] * grid[1, i, j]
                posterior = grid[0, i - 1, j - length] * onward
                grid[1, i - 1, j - length] += onward
                counts[key % len(weights)] += posterior
                # The margin settles a doubled letter the same way in every word, whatever the rounding.
                if j == on_path and posterior > best * 1.000001:
                    best, best_length, keys[letter + i - 1] = posterior, length, key
        on_path -= best_length


@kernel
def read_letters(model: PairModel, letters: np.ndarray, beam: Beam, seen: np.ndarray) -> None:
    """Fill the beam's later rows from its first. `seen` is (n_pairs,) int32 scratch space, all zero."""
    visit = 0
    for row in range(len(letters)):
        first, last = model.letter_starts[letters[row]], model.letter_starts[letters[row] + 1]
        for parent in range(beam.scores.shape[1]):
            score, history = beam.scores[row, parent], beam.histories[row, parent]
            visit += 1
            while history >= 0 and score > beam.scores[row + 1, -1]:
                arc = _first_arc(model, history, first)
                while arc < model.arc_starts[history + 1] and model.pairs[arc] < last:
                    pair = model.pairs[arc]
                    if seen[pair] != visit:  # only the longest history that knows a pair counts
                        seen[pair] = visit
                        _offer(beam, row + 1, score + model.log_probs[arc], model.targets[arc], pair, parent)
                    arc += 1
                score += model.backoffs[history]
                history = model.shorter[history]


@step
def _first_arc(model: PairModel, history: int, pair: int) -> int:
    low, high = model.arc_starts[history], model.arc_starts[history + 1]
    while low < high:
        middle = (low + high) // 2
        if model.pairs[middle] < pair:
            low = middle + 1
        else:
            high = middle
    return low


@step
def _offer(beam: Beam, row: int, score: float, history: int, pair: int, parent: int) -> None:
    place = beam.scores.shape[1] - 1
    if score <= beam.scores[row, place]:
        return
    while place > 0 and score > beam.scores[row, place - 1]:
        beam.scores[row, place], beam.histories[row, place] = (
            beam.scores[row, place - 1],
            beam.histories[row, place - 1],
        )
        beam.pairs[row, place], beam.parents[row, place] = beam.pairs[row, place - 1], beam.parents[row, place - 1]
        place -= 1
    beam.scores[row, place], beam.histories[row, place] = score, history
    beam.pairs[row, place], beam.parents[row, place] = pair, parent
