"""Measuring, step by step, how far a sound stands out from the steady background of the last moments."""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, step

N_BANDS = 3
_SILENT = 1e-30  # keeps ratios finite and the filters clear of denormals


class Detector(NamedTuple):
    """The settings and the carried state of one signal; all arrays are float64."""

    feedback: np.ndarray  # (N_BANDS, 2): the poles of each band's resonator
    gains: np.ndarray  # (N_BANDS,): turns a resonator's energy into the band's
    delays: np.ndarray  # (N_BANDS + 1, 2): the last two outputs of each resonator, then the last two samples
    history: np.ndarray  # (n_remembered, N_BANDS): band energies, a ring by step


@kernel
def measure_steps(detector: Detector, steps: np.ndarray, first_step: int, measures: np.ndarray) -> None:
    """For each row of samples, write its energy and the largest ratio of a band's energy to that band's background."""
    for row in range(steps.shape[0]):
        now = first_step + row
        slot = now % detector.history.shape[0]
        _filter_bands(detector, steps, row, slot)
        energy = contrast = 0.0
        for band in range(N_BANDS):
            level = detector.history[slot, band]
            ratio = level / _background(detector.history, band, now)
            contrast = ratio if ratio > contrast else contrast
            energy += level
        measures[row, 0] = energy
        measures[row, 1] = contrast


@step
def _filter_bands(detector: Detector, steps: np.ndarray, row: int, slot: int) -> None:
    """Run the three band-pass filters side by side, so that none waits for its own last output."""
    poles, delays = detector.feedback, detector.delays
    low, low_before, mid, mid_before = delays[0, 0], delays[0, 1], delays[1, 0], delays[1, 1]
    high, high_before, last, before_last = delays[2, 0], delays[2, 1], delays[3, 0], delays[3, 1]
    low_energy = mid_energy = high_energy = _SILENT
    for index in range(steps.shape[1]):
        sample = np.float64(steps[row, index])
        change, last, before_last = sample - before_last + _SILENT, sample, last
        low, low_before = change + poles[0, 1] * low_before + poles[0, 0] * low, low
        mid, mid_before = change + poles[1, 1] * mid_before + poles[1, 0] * mid, mid
        high, high_before = change + poles[2, 1] * high_before + poles[2, 0] * high, high
        low_energy += low * low
        mid_energy += mid * mid
        high_energy += high * high
    delays[0, 0], delays[0, 1], delays[1, 0], delays[1, 1] = low, low_before, mid, mid_before
    delays[2, 0], delays[2, 1], delays[3, 0], delays[3, 1] = high, high_before, last, before_last
    detector.history[slot, 0] = low_energy * detector.gains[0]
    detector.history[slot, 1] = mid_energy * detector.gains[1]
    detector.history[slot, 2] = high_energy * detector.gains[2]


@step
def _background(history: np.ndarray, band: int, now: int) -> float:
    """Return the band's mean energy in the quietest two neighbouring steps that are remembered."""
    n_remembered = history.shape[0]
    quietest = np.inf
    for age in range(now if now < n_remembered else n_remembered - 1):
        pair = history[(now - age) % n_remembered, band] + history[(now - age - 1) % n_remembered, band]
        quietest = pair if pair < quietest else quietest
    return quietest / 2
