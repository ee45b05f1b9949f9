"""Taking each talker out of the others' channels, where a microphone or a line's echo let the voice leak in.

The decoders mind no level, so they would transcribe the faintest leak. It is first subtracted, through a filter that
is fitted where its talker speaks alone. What is left is muted, except around the channel's own speech.
"""

from itertools import permutations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cortivox.frontend.talkers import Pair, Sound, around

_AUDIBLE_DB = 2.0  # above a channel's floor; a fainter leak is left alone
_FILTER_FRAMES = 4
_WORTHWHILE_DB = 3.0  # that subtracting must gain
_OWN_DB, _ABOVE_LEAK_DB = 5.0, 10.0  # a channel's own speech is this far above its floor, and the usual rest of a leak
_MARGIN_FRAMES = 9  # kept on either side of it
_FEWEST_FRAMES = 4


def without_crosstalk(sounds: list[Sound]) -> list[np.ndarray]:
    """Return the samples of channels that have a talker each. One into which nothing leaks is left as it is."""
    cleaned, leaks, foreign = list(sounds), [], {}
    for source, target in permutations(range(len(sounds)), 2):
        pair = Pair(sounds[source], sounds[target])
        if pair.solo.sum() >= _FEWEST_FRAMES:
            loud = pair.solo & (sounds[source].levels >= np.median(sounds[source].levels[pair.solo]))
            if np.median(sounds[target].levels[loud]) > sounds[target].floor + _AUDIBLE_DB:
                cleaned[target] = _subtracted(sounds[source], cleaned[target], pair.solo, loud)
                leaks.append((source, target, loud))
        if source < target and (shared := around(pair.shared, _MARGIN_FRAMES)).mean(axis=1).max() > 0.8:
            foreign[target] = shared.any(axis=1)  # such as an announcement to both sides, which the first one keeps
    for source, target, loud in leaks:
        excess = cleaned[target].levels - cleaned[source].echo
        foreign[target] = foreign.get(target, False) | (excess < np.median(excess[loud]) + _ABOVE_LEAK_DB)
    return [_muted(sound, foreign[at]) if at in foreign else sound.samples for at, sound in enumerate(cleaned)]


def _subtracted(source: Sound, target: Sound, solo: np.ndarray, loud: np.ndarray) -> Sound:
    """Fit a filter by least squares in each frequency, and again with less trust where it fitted badly."""
    hop, n_samples = source.frame_length, len(source.samples)
    length, lag = _FILTER_FRAMES * hop, source.lag_of(target, solo) * hop
    delayed = np.pad(source.samples, (max(lag, 0), max(-lag, 0)))[max(-lag, 0) :][:n_samples]
    window, firsts = np.hanning(length).astype(np.float32), (np.flatnonzero(solo)[::2] * hop + lag).clip(0, n_samples)
    causes, effects = (
        np.fft.rfft(sliding_window_view(np.pad(samples, length // 2), length)[firsts] * window)
        for samples in (delayed, target.samples)
    )
    products, powers, errors = effects * causes.conj(), np.abs(causes) ** 2, np.abs(effects)
    for _ in range(2):
        trust = 1 / (np.square(errors, dtype=float).mean(axis=1) + 10 ** (target.silent_db / 10))
        weighted = np.einsum("t,tf->f", trust, powers)
        response = np.einsum("t,tf->f", trust, products) / (weighted + 1e-7 * weighted.mean() + 1e-30)
        errors = np.abs(effects - response.astype(np.complex64) * causes)
    leak = _filtered(delayed, np.fft.fftshift(np.fft.irfft(response)).astype(np.float32))
    rest = Sound(target.samples - leak, target.sample_rate, target.silent_db)
    return rest if np.median((target.levels - rest.levels)[loud]) > _WORTHWHILE_DB else target


def _filtered(samples: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Convolve with taps that are centred on no delay, by overlap and save."""
    n_taps, size = len(taps), 8 * len(taps)
    blocks = sliding_window_view(np.pad(samples, (n_taps // 2, size)), size)[:: size - n_taps]
    return np.fft.irfft(np.fft.rfft(blocks) * np.fft.rfft(taps, size))[:, n_taps:].reshape(-1)[: len(samples)]


def _muted(sound: Sound, foreign: np.ndarray) -> np.ndarray:
    is_own = (sound.levels > sound.floor + _OWN_DB) & ~foreign
    is_kept = around(around(is_own, 2).sum(axis=1) >= _FEWEST_FRAMES, _MARGIN_FRAMES).any(axis=1)
    return sound.samples * np.repeat(is_kept, sound.frame_length)[: len(sound.samples)]
