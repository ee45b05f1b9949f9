"""The input of Parakeet's networks: log mel energies, each band standardised over the utterance."""

import numpy as np

from cortivox.frontend.filterbank import EnergyStream, FilterBank, Framing, triangles
from cortivox.models.pretrained.shape import EMPHASIS, N_FFT, SAMPLE_RATE, WINDOW

FEWEST_FRAMES = 2  # to have a deviation

_ENERGY_FLOOR = np.float32(2**-24)
_DEVIATION_FLOOR = 1e-5
_KNEE_HZ, _KNEE_MELS, _LOG_STEP = 1000, 15, np.log(6.4) / 27  # Slaney's scale is linear, and above this logarithmic


def mel_bank(n_bands: int, hop: int) -> FilterBank:
    """Return filters of equal area on Slaney's mel scale, behind a Hann window."""
    mels = np.linspace(0, _KNEE_MELS + np.log(SAMPLE_RATE / 2 / _KNEE_HZ) / _LOG_STEP, n_bands + 2)
    edges = _KNEE_HZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp((mels - _KNEE_MELS) * _LOG_STEP))
    filters = triangles(edges, np.fft.rfftfreq(N_FFT, 1 / SAMPLE_RATE)) * (2 / (edges[2:] - edges[:-2]))[:, None]
    return FilterBank(Framing(np.hanning(WINDOW), hop, N_FFT, EMPHASIS), filters)


def count_frames(n_samples: int, hop: int) -> int:
    """Return how many frames `mel_frames` gives."""
    return max(n_samples // hop, FEWEST_FRAMES)


def mel_frames(bank: FilterBank, samples: np.ndarray) -> np.ndarray:
    """Return float32 (n_frames, n_bands). Frame t is centred on sample t * hop."""
    hop = bank.framing.hop
    signal = np.pad(samples, (WINDOW // 2, max(FEWEST_FRAMES * hop - len(samples), 0)))
    energies = EnergyStream(bank).feed(signal, final=True)[: count_frames(len(samples), hop), : bank.n_bands]
    logs = np.log(energies + _ENERGY_FLOOR)
    logs -= logs.mean(0, np.float64).astype(np.float32)  # exact in digital silence, where errors would be magnified
    logs /= np.sqrt(np.square(logs).sum(0) / (len(logs) - 1)) + _DEVIATION_FLOOR
    return logs
