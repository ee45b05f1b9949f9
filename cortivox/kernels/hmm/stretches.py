"""Forward and Viterbi on a long sequence, with a stretch of it in each lane, in float64.

With states in the lanes, each frame waits for the one before, and 9 states cost as much as 16. With stretches in the
lanes neither holds. Only the first stretch knows how it starts; the others guess. But a chain forgets its start, so
each lane runs on into the next one's stretch and overwrites it, until what it would write is there already. From there
on the guess made no difference. This is the rank convergence of products of matrices.

    lane 0  ==========>--
    lane 1            ??========>--
    lane 2                      ??========>

The kernels give up, and return false, on a chain that does not forget, on a prediction so weak that underflow could
matter, and on NaN. With `best`, maxima and sums of logarithms take the place of sums and products.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic

from cortivox.kernels.hmm.dense import TRUSTED_64
from cortivox.kernels.hmm.squares import States, largest_lane, load_states, state_bits
from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.prefetch import prefetch
from cortivox.kernels.simd.vector_math import FLUSH_BELOW_64, log64
from cortivox.kernels.simd.vectors import (
    DOUBLE_LANES,
    Vector,
    fma,
    load,
    load_lanes,
    mask_bits,
    maximum,
    minimum,
    operation,
    reinterpret,
    shuffle,
    splat,
    splat_like,
    store,
    total,
    where,
)

LANES = DOUBLE_LANES  # stretches, and also the frames of each in a tile
LEAST_FRAMES = 48 * LANES  # on shorter stretches, forgetting takes too much of the time
LARGEST_GROUP = 12  # with its operands, this fills 16 registers
_EACH_LANE, _EVERY_LANE = (0,) * LANES, (1 << LANES) - 1
_HALF_SQUARE = LANES * LANES // 2  # exponentials taken at once, since each is a long chain of steps
_TRUSTED = math.sqrt(TRUSTED_64)  # for both a frame's mass and the prediction made after dividing by it
_LOG_TRUSTED = math.log(_TRUSTED)
_ROUNDING = 64 * float(np.finfo(np.float64).eps)
_ROUNDER = 2.0**52 + 1023  # adding it leaves a rounded, biased exponent in the low bits
# Interpolates 2^x at Chebyshev's points from -1/2 to 1/2, to 7e-16; highest power first.
_POWER_OF_TWO = (
    *(7.070976853004469e-09, 1.0205905405912723e-07, 1.3215451637214122e-06, 1.5252672924917819e-05),
    *(0.0001540353042477256, 0.0013333558200794447, 0.009618129107618665, 0.05550410866465167),
    *(0.24022650695910075, 0.6931471805599462, 1.0),
)
_STICKY = 0.95  # a chain that keeps a state with this probability may never forget
_TRIAL_SHARE, _LONGEST_TRIAL = 8, 1 << 14
_TRACES = 8  # parts of the best path that are followed side by side


class Work(NamedTuple):
    """The arrays of one call, for N states and T frames. Python passes them as a plain tuple, which is quicker."""

    group: States  # as many zeros as states are worked on at once, at most N
    states: States  # N zeros, or none; loops are quicker if the compiler knows their length
    initial: np.ndarray  # (N,); logarithms with `best`, like the next two
    reverse: np.ndarray  # (N * N,): a row for the arcs into each state
    end: np.ndarray  # (N,)
    log_emissions: np.ndarray  # (T * N,)
    beliefs: np.ndarray  # (T * N,): each frame's sum to 1 or, with `best`, peak at 0
    evidence: np.ndarray  # (T,): the logarithm that was taken out of each frame
    tile: np.ndarray  # registers: N emissions, later beliefs, for each of LANES frames; their evidence; their masses
    predicted: np.ndarray  # N registers
    places: np.ndarray  # (LANES,): the frame at which each stretch's tile starts


@step
def _n_states(work: Work) -> int:
    return len(work.states) or len(work.initial)


@step
def _get(registers: np.ndarray, row: int) -> Vector:
    return load(registers, row * LANES)


@step
def _put(registers: np.ndarray, row: int, values: Vector) -> None:
    store(registers, row * LANES, values)


@step
def _exp(values: Vector) -> Vector:
    """Return what `vector_math.exp` does, in a third fewer multiplications, which wait longer for each other."""
    powers = values * (1 / math.log(2))
    rounded = powers + _ROUNDER
    rest, series = powers - (rounded - _ROUNDER), splat_like(values, _POWER_OF_TWO[0])
    for place in range(1, len(_POWER_OF_TWO)):
        series = fma(series, rest, _POWER_OF_TWO[place])
    return where(values < FLUSH_BELOW_64, 0.0, series * reinterpret(reinterpret(rounded, np.int64) << 52, np.float64))


@intrinsic
def _repeated(_: Any, value: Any, like: Any) -> Any:
    """Return a tuple of `value` that is as long as the tuple `like`."""
    result = types.UniTuple(value, like.count)
    return operation(result, (value, like), lambda builder, each, _: cgutils.pack_array(builder, [each] * like.count))


@intrinsic
def _transposed(_: Any, square: Any) -> Any:
    """Transpose a tuple of registers, by swapping ever larger blocks."""

    def emit(builder: Any, packed: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, packed)
        for size in (1 << power for power in range(LANES.bit_length() - 1)):
            low = [place + (LANES - size) * bool(place & size) for place in range(LANES)]
            rows = [
                shuffle(builder, rows[row & ~size], rows[row | size], (place + (row & size) for place in low))
                for row in range(LANES)
            ]
        return cgutils.pack_array(builder, rows)

    return operation(square, (square,), emit)


@step
def _read_tile(source: np.ndarray, width: int, places: np.ndarray, tile: np.ndarray) -> None:
    """Fill `tile` with LANES frames of each stretch."""
    for first in range(0, LANES * width, LANES):
        square = _repeated(splat(0.0), _EACH_LANE)
        for stretch in range(LANES):
            square = tuple_setitem(square, stretch, load(source, places[stretch] * width + first))
        square = _transposed(square)
        for row in range(LANES):
            _put(tile, first + row, square[row])


@step
def _write_tile(tile: np.ndarray, top: int, width: int, places: np.ndarray, last: bool, target: np.ndarray) -> None:
    """Write `tile`, from row `top` on, to LANES frames of each stretch; to those of the last one only with `last`."""
    for first in range(0, LANES * width, LANES):
        square = _repeated(splat(0.0), _EACH_LANE)
        for row in range(LANES):
            square = tuple_setitem(square, row, _get(tile, top + first + row))
        square = _transposed(square)
        for stretch in range(LANES):
            if last or stretch < LANES - 1:
                store(target, places[stretch] * width + first, square[stretch])


@step
def _predict(work: Work, frame: int, scale: Vector, best: bool) -> None:
    """Predict from the beliefs of a frame of the tile. The last group may overlap the one before."""
    n_states, ahead = _n_states(work), (work.places[frame] + LANES) * _n_states(work) + LANES - 1
    one = 1.0 * (len(work.places) > 0)  # hidden from the compiler, so that multipliers add while adders take maxima
    for start in range(0, n_states, len(work.group)):
        first, sums = min(start, n_states - len(work.group)), _repeated(splat(-np.inf if best else 0.0), work.group)
        for source in range(n_states):
            belief = _get(work.tile, frame * n_states + source)
            if not start:  # the next tile of one stretch, a line at a time
                prefetch(work.log_emissions, ahead + source * LANES)
                prefetch(work.beliefs, ahead + source * LANES)
            for member in range(len(work.group)):
                weight = work.reverse[np.uint64((first + member) * n_states + source)]
                term = fma(belief, one, weight) if best else fma(belief, weight, sums[member])
                sums = tuple_setitem(sums, member, maximum(sums[member], term) if best else term)
        for member in range(len(work.group)):
            _put(work.predicted, first + member, sums[member] if best else sums[member] * scale)


@step
def _exponentiate(work: Work) -> None:
    """Turn a tile's logarithms into likelihoods that peak at 1. What is taken out starts the evidence."""
    n_states, tile = _n_states(work), work.tile
    for frame in range(LANES):
        peak = splat(-np.inf)
        for state in range(n_states):
            peak = maximum(peak, _get(tile, frame * n_states + state))
        for state in range(n_states):
            _put(tile, frame * n_states + state, _get(tile, frame * n_states + state) - peak)
        _put(tile, LANES * n_states + frame, peak)
    for row in range(0, LANES * n_states, LANES // 2):
        _put(tile, row, _exp(load_lanes(tile, row * LANES, _HALF_SQUARE)))


@step
def _observe_sums(work: Work, frame: int) -> Vector:
    """Turn a frame's likelihoods into beliefs and predict the next. Return the weakest prediction used."""
    n_states, tile = _n_states(work), work.tile
    top, weakest, mass = frame * n_states, splat(1.0), splat(0.0)
    for state in range(n_states):
        predicted = _get(work.predicted, state)
        joint = predicted * _get(tile, top + state)
        _put(tile, top + state, joint)
        weakest, mass = minimum(weakest, predicted), mass + joint
    scale = 1 / mass
    _predict(work, frame, scale, False)  # before the beliefs are scaled, so as not to wait for the division
    for state in range(n_states):
        _put(tile, top + state, _get(tile, top + state) * scale)
    _put(tile, LANES * (n_states + 1) + frame, mass)
    return weakest


@step
def _observe_best(work: Work, frame: int) -> Vector:
    """Turn a frame's logarithms into scores. Maxima would hide a NaN, so return a sum that does not."""
    n_states, tile = _n_states(work), work.tile
    top, checksum = frame * n_states, splat(0.0)
    peak = other = splat(-np.inf)  # taking turns halves the wait
    for state in range(n_states):
        emissions = _get(tile, top + state)
        score = _get(work.predicted, state) + emissions
        _put(tile, top + state, score)
        peak, other, checksum = maximum(other, score), peak, fma(emissions, emissions, checksum)
    peak = maximum(peak, other)
    for state in range(n_states):
        _put(tile, top + state, _get(tile, top + state) - peak)
    _put(tile, LANES * n_states + frame, peak)
    return fma(peak, 0.0, checksum)


@step
def _advance_sums(work: Work, starting: bool) -> bool:
    """Take a tile of emissions into every stretch, and return whether the outcome can be trusted."""
    trusted = _EVERY_LANE
    _exponentiate(work)
    for frame in range(LANES):
        weakest = _observe_sums(work, frame)
        trusted &= _EVERY_LANE if starting and not frame else mask_bits(weakest >= _TRUSTED)
    for frame in range(LANES):
        row = LANES * _n_states(work) + frame
        mass = _get(work.tile, row + LANES)
        _put(work.tile, row, _get(work.tile, row) + log64(mass))
        trusted &= mask_bits(mass >= _TRUSTED)
    return trusted == _EVERY_LANE


@step
def _advance_best(work: Work) -> bool:
    """Likewise, with `best`. A state that falls far behind does no harm here, but shows that the chain remembers."""
    trusted = _EVERY_LANE
    for frame in range(LANES):
        trusted &= mask_bits(_observe_best(work, frame) >= 0)
        _predict(work, frame, splat(1.0), True)
    for state in range(_n_states(work)):
        trusted &= mask_bits(_get(work.predicted, state) >= _LOG_TRUSTED)
    return trusted == _EVERY_LANE


@step
def _agrees(work: Work, best: bool) -> bool:
    """Return whether each lane's last frame is what the next lane wrote: to rounding or, with `best`, exactly."""
    n_states = _n_states(work)
    for stretch in range(LANES - 1):
        for row in range((LANES - 1) * n_states, LANES * n_states):
            ours, theirs = work.tile[row * LANES + stretch], work.beliefs[work.places[stretch] * n_states + row]
            if ours != theirs and (best or abs(ours - theirs) > _ROUNDING * ours):
                return False
    return True


@step
def _sweep(work: Work, start: int, stop: int, best: bool) -> bool:
    """Write the beliefs and the evidence of one sequence, unless it has to be given up."""
    n_states, span = _n_states(work), -((start - stop) // LANES**2) * LANES
    for state in range(n_states):
        _put(work.predicted, state, splat(0.0 if best else 1 / n_states))
        work.predicted[state * LANES] = work.initial[state]
    for stretch in range(LANES):
        work.places[stretch] = start + (stop - start - span) * stretch // (LANES - 1)
    for offset in range(0, span + span // 2, LANES):
        _read_tile(work.log_emissions, n_states, work.places, work.tile)
        if not (_advance_best(work) if best else _advance_sums(work, offset == 0)):
            return False
        settled = offset >= span and _agrees(work, best)
        _write_tile(work.tile, 0, n_states, work.places, offset < span, work.beliefs)
        _write_tile(work.tile, LANES * n_states, 1, work.places, offset < span, work.evidence)
        if settled:
            return True
        store(work.places, 0, minimum(load(work.places, 0) + LANES, stop - LANES))  # the last one marks time at the end
    return False


@step
def _settle(work: Work, start: int, stop: int, best: bool) -> bool:
    """Sweep a sequence. A sticky chain is tried on its beginning first, which makes giving up cheap."""
    n_states, until = _n_states(work), stop
    for state in range(n_states):
        if work.reverse[state * (n_states + 1)] > (math.log(_STICKY) if best else _STICKY):
            until = start + min(max((stop - start) // _TRIAL_SHARE, LEAST_FRAMES), _LONGEST_TRIAL)
    while _sweep(work, start, until, best):
        if until == stop:
            return True
        until = stop
    return False


@step
def _sum(values: np.ndarray, start: int, stop: int) -> float:
    whole, sums = stop - (stop - start) % LANES, splat(0.0)
    for place in range(start, whole, LANES):
        sums += load(values, place)
    result = total(sums)
    for place in range(whole, stop):
        result += values[place]
    return result


@kernel
def filter_paths(fields: tuple[Any, ...], bounds: np.ndarray, log_likelihoods: np.ndarray) -> bool:
    """Write the filtered beliefs and the log-likelihood of each sequence; all have LEAST_FRAMES or more."""
    work = Work(*fields)
    for sequence in range(len(log_likelihoods)):
        start, stop, ending = bounds[sequence], bounds[sequence + 1], 0.0
        if not _settle(work, start, stop, False):
            return False
        for state in range(_n_states(work)):
            ending += work.beliefs[(stop - 1) * _n_states(work) + state] * work.end[state]
        if ending < _TRUSTED:
            return False
        log_likelihoods[sequence] = _sum(work.evidence, start, stop) + math.log(ending)
    return True


@step
def _best_source(work: Work, frame: int, log_weights: np.ndarray, row: int) -> tuple[int, float]:
    """Return the first state that maximises a frame's scores plus a row of `log_weights`, and that sum."""
    n_states, source, best = _n_states(work), 0, -np.inf
    for start in range(0, n_states, len(work.group)):
        first = min(start, n_states - len(work.group))
        arcs = load_states(log_weights, row * n_states + first, work.group)
        sums = load_states(work.beliefs, frame * n_states + first, work.group) + arcs
        peak = largest_lane(sums, work.group)
        winner = first + trailing_zeros(state_bits(sums == peak, work.group))
        source, best = (winner, peak) if peak > best or not start else (source, best)
    return source, best


@step
def _trace(work: Work, start: int, stop: int, path: np.ndarray) -> None:
    """Follow the path back from its last state. Paths merge, so its parts start from guesses and are mended after."""
    span = (stop - 1 - start) // _TRACES
    for offset in range(span - 1, -1, -1):
        for part in range(_TRACES):
            frame = start + part * span + offset
            prefetch(work.beliefs, (frame - LANES) * _n_states(work))
            later = path[np.uint64(frame + 1)] if offset < span - 1 else 0
            path[np.uint64(frame)] = _best_source(work, frame, work.reverse, later)[0]
    frame = stop - 2
    while frame >= start:
        state = _best_source(work, frame, work.reverse, path[frame + 1])[0]
        if frame < start + _TRACES * span and state == path[frame]:
            frame -= (frame - start) % span  # the rest of this part is right
        else:
            path[frame] = state
        frame -= 1


@kernel
def best_paths(fields: tuple[Any, ...], bounds: np.ndarray, path: np.ndarray, log_probabilities: np.ndarray) -> bool:
    """Run Viterbi on each sequence."""
    work = Work(*fields)
    for sequence in range(len(log_probabilities)):
        start, stop = bounds[sequence], bounds[sequence + 1]
        if not _settle(work, start, stop, True):
            return False
        path[stop - 1], ending = _best_source(work, stop - 1, work.end, 0)
        log_probabilities[sequence] = _sum(work.evidence, start, stop) + ending
        _trace(work, start, stop, path)
    return True
