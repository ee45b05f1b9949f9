"""Taking each talker out of the others' channels, where a microphone or a line's echo let the voice leak in.

The decoders mind no level, so they would transcribe the faintest leak. It is first subtracted, through a filter that
is fitted where its talker speaks alone. What is left is muted, except around the channel's own speech.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cortivox.frontend.talkers import Pair, Sound, around

_AUDIBLE_DB = 2.0  # above a channel's floor; a fainter leak is left alone
_LEAK_LIKENESS = 0.2  # with less, what the channel has while another talks is a sound of its own
_SOFT_DB, _OWN_LIKENESS = 10.0, 0.35  # a sound this near a channel's own talker, and so unlike the leak, is no leak
_ROUNDS = (4, 3.0), (16, 1.0), (16, 0.5)  # a filter's frames, and the decibels that it must gain; rooms need long ones
_OWN_DB, _ABOVE_LEAK_DB = 5.0, 15.0  # a channel's own speech is this far above its floor, and what is left of a leak
_LEAK_QUANTILE = 0.1  # low, since the channel's own talker may have spoken in most of the frames
_MARGIN_FRAMES = 13  # kept on either side of it
_FEWEST_FRAMES = 4
_LASTING = 0.8  # the share of frames, within those margins


class Crosstalk:
    """Channels that have a talker each, with the leaks between them subtracted. `pairs` has each two in both orders."""

    def __init__(self, sounds: Mapping[int, Sound], pairs: Mapping[tuple[int, int], Pair]) -> None:
        self._sounds, self._pairs = dict(sounds), pairs
        self._leaks: dict[tuple[int, int], tuple[int, np.ndarray]] = {}  # the lag, and the frames that show it best
        # The leak with the most evidence goes first: once it is gone, it cannot pass for one in the other direction.
        for source, target in sorted(pairs, key=lambda both: -pairs[both].solo.sum()):
            self._subtract(source, target)
        self._clean_pairs = {
            (one, other): pair.between(self._sounds[one], self._sounds[other])
            for (one, other), pair in pairs.items()
            if one < other
        }

    @property
    def shared_share(self) -> float:
        """How much sound the most different two channels still have in common, as a share of all that they have."""
        return min(pair.shared_share for pair in self._clean_pairs.values())

    def samples(self) -> dict[int, np.ndarray]:
        """Return the samples of each channel. One into which nothing leaks is left as it is."""
        foreign: dict[int, Any] = {}
        for (_, target), pair in self._clean_pairs.items():  # the first keeps what both have, such as an announcement
            if (is_lasting := around(pair.shared, _MARGIN_FRAMES).mean(axis=1) > _LASTING).any():
                foreign[target] = foreign.get(target, False) | around(is_lasting, 2 * _MARGIN_FRAMES).any(axis=1)
        for source, target in self._leaks:
            foreign[target] = foreign.get(target, False) | self._could_be_leak(source, target)
        return {at: _muted(one, foreign[at]) if at in foreign else one.samples for at, one in self._sounds.items()}

    def _subtract(self, source: int, target: int) -> None:
        cause, effect, solo = self._sounds[source], self._sounds[target], self._pairs[source, target].solo
        if solo.sum() < _FEWEST_FRAMES:
            return
        loud = solo & (cause.levels >= np.median(cause.levels[solo]))
        if np.median(effect.levels[loud]) > effect.floor + _AUDIBLE_DB:
            lag, likeness = cause.delay_in(effect, loud)
            if likeness > _LEAK_LIKENESS:
                self._sounds[target] = _without_leak(cause, effect, lag, solo, loud)
                self._leaks[source, target] = lag, np.roll(loud, lag)

    def _could_be_leak(self, source: int, target: int) -> np.ndarray:
        """Return the frames that are as faint as what is left of the leak, unless they may be the target's talker."""
        cause, rest, (lag, loud) = self._sounds[source], self._sounds[target], self._leaks[source, target]
        above_floor = 10 * np.log10(np.maximum(10 ** ((rest.levels - rest.floor) / 10) - 1, 0.1)) + rest.floor
        excess = above_floor - cause.echo
        usual = min(np.quantile(excess[loud], _LEAK_QUANTILE), -self._pairs[source, target].ahead - _SOFT_DB)
        own = rest.levels[self._pairs[target, source].solo]
        is_strong = rest.levels > (np.median(own) - _SOFT_DB if len(own) > _MARGIN_FRAMES else np.inf)
        is_unlike = around(rest.likeness_to(cause, -lag), _MARGIN_FRAMES).mean(axis=1) < _OWN_LIKENESS
        return (excess < usual + _ABOVE_LEAK_DB) & ~(is_strong & is_unlike)


def _without_leak(source: Sound, target: Sound, n_frames_late: int, solo: np.ndarray, loud: np.ndarray) -> Sound:
    """Subtract filters, each fitted to what the last one left, for as long as that pays.

    The levels stay those after the first. A long filter suits its own frames best, so its levels would mislead.
    """
    rests = [target]
    for n_frames, worthwhile in _ROUNDS:
        rest = _subtracted(source, rests[-1], n_frames_late, solo, n_frames)
        if np.median((rests[-1].levels - rest.levels)[np.roll(loud, n_frames_late)]) < worthwhile:
            break
        rests.append(rest)
    first = rests[min(1, len(rests) - 1)]
    first.samples = rests[-1].samples
    return first


def _subtracted(source: Sound, target: Sound, n_frames_late: int, solo: np.ndarray, n_frames: int) -> Sound:
    """Fit a filter by least squares in each frequency, and again with less trust where it fitted badly."""
    hop, n_samples = source.frame_length, len(source.samples)
    length, lag = n_frames * hop, n_frames_late * hop
    delayed = np.pad(source.samples, (max(lag, 0), max(-lag, 0)))[max(-lag, 0) :][:n_samples]
    window, firsts = (
        np.hanning(length).astype(np.float32),
        (np.flatnonzero(solo)[:: n_frames // 4 + 1] * hop + lag).clip(0, n_samples),
    )
    causes, effects = (
        np.fft.rfft(sliding_window_view(np.pad(samples, length // 2), length)[firsts] * window, norm="forward")
        for samples in (delayed, target.samples)
    )
    products, powers, errors = effects * causes.conj(), np.abs(causes) ** 2, np.abs(effects)
    for _ in range(2):
        trust = 1 / (np.square(errors, dtype=float).mean(axis=1) + 10 ** (target.silent_db / 10))
        weighted = np.einsum("t,tf->f", trust, powers)
        response = np.einsum("t,tf->f", trust, products) / (weighted + 1e-7 * weighted.mean() + 1e-30)
        errors = np.abs(effects - response.astype(np.complex64) * causes)
    leak = _filtered(delayed, np.fft.fftshift(np.fft.irfft(response)).astype(np.float32))
    return Sound(target.samples - leak, target.sample_rate, target.silent_db)


def _filtered(samples: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Convolve with taps that are centred on no delay, by overlap and save."""
    n_taps, size = len(taps), 8 * len(taps)
    blocks = sliding_window_view(np.pad(samples, (n_taps // 2, size)), size)[:: size - n_taps]
    return np.fft.irfft(np.fft.rfft(blocks) * np.fft.rfft(taps, size))[:, n_taps:].reshape(-1)[: len(samples)]


def _muted(sound: Sound, foreign: np.ndarray) -> np.ndarray:
    is_own = (sound.levels > sound.floor + _OWN_DB) & ~foreign
    is_kept = around(around(is_own, 2).sum(axis=1) >= _FEWEST_FRAMES, _MARGIN_FRAMES).any(axis=1)
    return sound.samples * np.repeat(is_kept, sound.frame_length)[: len(sound.samples)]
