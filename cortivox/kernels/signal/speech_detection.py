"""Measuring, step by step, how far a sound stands out from the steady background of the last moments."""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.simd.vectors import fma, lane, load_lanes, splat_like, store

N_BANDS, BAND_LANES = 3, 4
SAMPLES = 2  # the row of `Detector.delays` that has them
_SILENT = 1e-30  # keeps ratios finite and the filters clear of denormals


class Detector(NamedTuple):
    """The settings and the carried state of one signal; all arrays are float64."""

    feedback: np.ndarray  # (2, BAND_LANES): the poles of each band's resonator
    gains: np.ndarray  # (N_BANDS,): turns a resonator's energy into the band's
    delays: np.ndarray  # (3, BAND_LANES): the last two outputs of each resonator, then the last two samples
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
    """Run the band-pass filters side by side, each in a lane."""
    poles, delays = detector.feedback, detector.delays
    near, far = load_lanes(poles, (0, 0), BAND_LANES), load_lanes(poles, (1, 0), BAND_LANES)
    output, before = load_lanes(delays, (0, 0), BAND_LANES), load_lanes(delays, (1, 0), BAND_LANES)
    last, before_last, energies = delays[SAMPLES, 0], delays[SAMPLES, 1], splat_like(output, _SILENT)
    for index in range(steps.shape[1]):
        sample = np.float64(steps[row, index])
        change, last, before_last = sample - before_last + _SILENT, sample, last
        output, before = fma(near, output, fma(far, before, change)), output
        energies = fma(output, output, energies)
    store(delays, (0, 0), output)
    store(delays, (1, 0), before)
    delays[SAMPLES, 0], delays[SAMPLES, 1] = last, before_last
    for band in range(N_BANDS):
        detector.history[slot, band] = lane(energies, band) * detector.gains[band]


@step
def _background(history: np.ndarray, band: int, now: int) -> float:
    """Return the band's mean energy in the quietest two neighbouring steps that are remembered."""
    n_remembered = history.shape[0]
    quietest, slot = np.inf, now % n_remembered
    for _ in range(min(now, n_remembered - 1)):
        earlier = slot - 1 if slot else n_remembered - 1
        quietest, slot = min(quietest, history[slot, band] + history[earlier, band]), earlier
    return quietest / 2
