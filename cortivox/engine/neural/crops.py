"""Cutting batches out of labelled speech, at another tempo and vocal tract length."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cortivox.engine.neural.batch_random import BatchRandom
from cortivox.engine.neural.labels import Example
from cortivox.engine.scoring.quantiser_scorer import band_edges
from cortivox.kernels.networks.quantiser import BANDS
from cortivox.models.acoustic.phones import PhoneSet

NO_LABEL = -100  # the value that PyTorch's losses ignore

_FASTEST = 1.6  # source frames for each frame of a crop
_PAUSE_FRAMES = 50  # a phrase is drawn by its length with about this much pause
_MEL_CORNER_HZ = 700


class Crops(NamedTuple):
    """A batch. A crop's utterance ends where `heard` does; any silence around its speech has no energy at all."""

    energies: Tensor  # (batch, frames, BANDS)
    senones: Tensor  # (batch, frames) int64, NO_LABEL past the end
    heard: Tensor  # (batch, frames, 1) bool


class CropSampler:
    """All the training frames, on the device, with a table of the phrases between their pauses.

    Most crops begin and end in a pause, as an utterance does, some of them trimmed right to the speech.
    """

    def __init__(self, examples: Sequence[Example], phones: PhoneSet, sample_rate: int, device: torch.device) -> None:
        self.device = device
        self.log_energies = torch.from_numpy(np.concatenate([example.log_energies for example in examples])).to(device)
        self.centres = torch.tensor(band_edges(sample_rate)[1:-1], dtype=torch.float32, device=device)

        # Which state of which filler a pause was given is close to chance, so they are all one class.
        fillers, self.pause = phones.filler_senones, int(phones.senones[phones.silence, 0])
        classes = np.arange(phones.n_senones)
        classes[fillers] = self.pause
        self.classes = torch.from_numpy(classes).to(device)
        self.senones = torch.from_numpy(classes[np.concatenate([example.senones for example in examples])]).to(device)

        starts = np.cumsum([0] + [len(example.senones) for example in examples])
        tables = [_phrases(np.isin(example.senones, fillers)) for example in examples]
        table = np.hstack([phrases + start for phrases, start in zip(tables, starts, strict=False)])
        self._earliest, self._onsets, self._offsets, self._latest, self._ends = torch.from_numpy(table).to(device)
        weights = np.repeat([example.weight for example in examples], [phrases.shape[1] for phrases in tables])
        self._weights = torch.from_numpy(weights).to(device) * (self._offsets - self._onsets + _PAUSE_FRAMES)

    def crops(self, random: BatchRandom, n_frames: int) -> Crops:
        """Return a random batch."""
        start, length = self._choose_spans(random, n_frames)
        places, spoken, heard = self._timeline(random, length, n_frames)
        source = start[:, 0] + torch.arange(int(_FASTEST * n_frames) + 2, device=self.device)
        source = source.minimum(start[:, 0] + length[:, 0] - 1)
        energies = _resample(self.log_energies[source].float(), places, self._warped_bands(random)).exp()
        senones = self.senones[source.gather(1, places[..., 0].round().long())]
        senones = senones.where(spoken[..., 0], self.pause).where(heard[..., 0], NO_LABEL)
        return Crops(energies * spoken, senones, heard)

    def _timeline(self, random: BatchRandom, length: Tensor, n_frames: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return (batch, frames, 1) each: the fractional source frame, whether it is there, and whether it is heard.

        The source runs at a drifting tempo, at times with silence before and after it, or with nothing but silence.
        """
        times = torch.arange(n_frames, device=self.device)[:, None]
        lead_in = random.bernoulli(0.15) * random.uniform(0, n_frames / 2) + random.bernoulli(0.04) * n_frames
        tempo = random.log_uniform(0.76, 1.28) * (0.1 * random.curve(n_frames // 20, n_frames).mT).exp()
        rates = torch.where(random.bernoulli(0.15), 1.0, tempo.clamp(max=_FASTEST)) * (times >= lead_in)
        places = rates.cumsum(1) - rates
        spoken = (times >= lead_in) & (places < length)
        lead_out = random.bernoulli(0.15) * random.uniform(0, n_frames / 2)
        return places, spoken, times < (places < length).sum(1, keepdim=True) + lead_out

    def _choose_spans(self, random: BatchRandom, n_frames: int) -> tuple[Tensor, Tensor]:
        """Return first frames and lengths, (batch, 1, 1), preferring phrases with enough after them to fill a crop."""
        cumulative = (self._weights * ((self._ends - self._onsets) / n_frames).clamp(max=1)).cumsum(0)
        first = torch.searchsorted(cumulative, random.uniform(0, 1) * cumulative[-1]).clamp(max=len(cumulative) - 1)
        onset, offset = self._onsets[first], self._offsets[first]

        def margin() -> Tensor:
            return torch.where(random.bernoulli(0.35), random.uniform(-3, 5), random.uniform(5, 70)).long()

        anywhere = onset + (random.uniform(0, 1) * (offset - onset)).long()
        start = torch.where(random.bernoulli(0.25), anywhere, (onset - margin()).maximum(self._earliest[first]))
        start = start.minimum(offset - 1)
        last = (torch.searchsorted(self._offsets, start + n_frames - 40) - 1).maximum(first)
        in_pause = (self._offsets[last] + margin()).minimum(self._latest[last])
        end = torch.where(random.bernoulli(0.5), in_pause.minimum(self._ends[first]), self._ends[first])
        return start, (end - start).clamp(min=1)

    def _warped_bands(self, random: BatchRandom) -> Tensor:
        """Return (batch, 1, BANDS) fractional bands to read from: a scaled frequency axis, with formants nudged."""
        mels = (_MEL_CORNER_HZ + self.centres).log()
        warped = (_MEL_CORNER_HZ + self.centres * random.log_uniform(0.85, 1.18)).log()
        bands = (warped - mels[0]) / (mels[1] - mels[0]) + 0.4 * random.curve(6, BANDS)
        return torch.where(random.bernoulli(0.15), torch.arange(BANDS, device=self.device), bands)


def _phrases(is_pause: np.ndarray) -> np.ndarray:
    """Return (5, n_phrases): where the pause before starts, the onset, the offset, and the pause and utterance end."""
    onsets, offsets = np.flatnonzero(np.diff(is_pause, prepend=True, append=True)).reshape(-1, 2).T
    if len(onsets) == 0:
        onsets, offsets = np.array([0]), np.array([len(is_pause)])
    ends = np.full_like(onsets, len(is_pause))
    return np.stack([np.append(0, offsets[:-1]), onsets, offsets, np.append(onsets[1:], len(is_pause)), ends])


def _resample(logs: Tensor, frames: Tensor, bands: Tensor) -> Tensor:
    """Read (batch, n, BANDS) at fractional frames and bands. Linear interpolation would blur what the network sees."""
    grid = torch.stack(torch.broadcast_tensors(bands / (BANDS - 1), frames / (logs.shape[1] - 1)), 3) * 2 - 1
    return functional.grid_sample(logs[:, None], grid, "bicubic", "border", align_corners=True)[:, 0]
