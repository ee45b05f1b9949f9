"""What rooms, noise, microphones and lines do to speech, imitated on mel energies (batch, frames, BANDS)."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cortivox.engine.batch.parallel import ordered_map
from cortivox.engine.neural.batch_random import BatchRandom
from cortivox.engine.neural.crops import CropSampler
from cortivox.engine.neural.labels import FRAME_RATE, band_energies
from cortivox.engine.neural.noises import random_sound
from cortivox.kernels.networks.quantiser import BANDS, CHANNELS

_SOUND_SECONDS = 8.0
_BABBLERS = 4


class Augmenter:
    """Passes clean crops through a random room, background and channel."""

    def __init__(self, sampler: CropSampler, sample_rate: int, n_sounds: int, rng: np.random.Generator) -> None:
        self._sampler, self._hertz = sampler, sampler.centres
        sounds = ordered_map(partial(_sound_energies, sample_rate), rng.spawn(n_sounds))
        self._sounds = torch.from_numpy(np.concatenate(list(sounds))).to(sampler.device)
        white = band_energies(rng.standard_normal(60 * sample_rate, np.float32), sample_rate)
        self._flutter = torch.from_numpy(white / white.mean(0)).to(sampler.device)  # how noise varies in each band
        # Levels are compared as they were before pre-emphasis, as a signal-to-noise ratio is.
        self._audibility = 1 / (self._hertz**2 + 200**2)
        self._audibility /= self._audibility.sum()

    def __call__(self, energies: Tensor, random: BatchRandom) -> Tensor:
        energies = self._unit_level(energies)
        energies = self._in_room(energies, random)
        energies = energies + self._background(random, energies.shape[1])
        energies = self._through_microphone(energies, random)
        energies = self._through_line(energies, random)
        return energies * random.decibels(-45, 10)  # an ordinary recording is at about 0 dB

    def _power(self, energies: Tensor) -> Tensor:
        """Return (batch, frames, 1): the audible power of each frame."""
        return (energies * self._audibility).sum(2, keepdim=True)

    def _unit_level(self, energies: Tensor) -> Tensor:
        """Scale each example so that its louder frames have a power of about one."""
        power = self._power(energies)
        amplitude = power.sum(1, keepdim=True) / (power.sqrt().sum(1, keepdim=True) + 1e-15)  # weighted by itself
        return energies / (amplitude**2 + 1e-20)

    def _in_room(self, energies: Tensor, random: BatchRandom) -> Tensor:
        """Add a diffuse tail that decays by 60 dB in 0.15 to 1 s."""
        n_frames = energies.shape[1]
        ages = torch.arange(n_frames, device=energies.device)
        response = (-math.log(1e6) / FRAME_RATE * ages / random.log_uniform(0.15, 1.0)).exp() * (ages > 0)
        response = response * (0.5 * torch.randn_like(response)).exp()
        response = response / response.sum(2, keepdim=True)
        tail = response[:, 0, (ages[:, None] - ages).clamp(min=0)] @ energies
        colour = (0.4 * random.curve(8, BANDS)).exp() * random.windows(self._flutter, n_frames)
        return self._unit_level(energies + tail * colour * random.decibels(-18, 6) * random.bernoulli(0.35))

    def _background(self, random: BatchRandom, n_frames: int) -> Tensor:
        """Return any of a sound that is not speech, a babble of other talkers, and hiss."""
        sound = self._unit_level(random.windows(self._sounds, n_frames) * (0.5 * random.curve(5, BANDS)).exp())
        talkers = (random.windows(self._sampler.log_energies, n_frames).float().exp() for _ in range(_BABBLERS))
        babble = self._unit_level(sum(map(self._unit_level, talkers)))
        hiss = random.windows(self._flutter, n_frames) * (self._hertz / 1000) ** random.uniform(0, 3)
        return (
            sound * random.decibels(-38, -6) * random.bernoulli(0.45)
            + babble * random.decibels(-32, -10) * random.bernoulli(0.12)
            + self._unit_level(hiss) * random.decibels(-65, -28) * random.bernoulli(0.5)
        )

    def _through_microphone(self, energies: Tensor, random: BatchRandom) -> Tensor:
        """Colour the sound, cut its bass, ride its gain, compress or gate it, and clip it."""
        n_frames = energies.shape[1]
        colour = random.uniform(0, 1.2) * random.curve(4, BANDS) + random.uniform(0, 0.7) * random.curve(14, BANDS)
        bass_cut = random.bernoulli(0.3) * (random.uniform(80, 380) / self._hertz) ** random.uniform(3, 10)
        drift = random.uniform(0, 0.6) * random.curve(2 + n_frames // FRAME_RATE, n_frames).mT
        energies = self._unit_level(energies * (colour + drift).exp() / (1 + bass_cut))

        power = self._power(energies)
        smooth = functional.avg_pool1d(power.mT, 7, 1, 3).mT
        energies = energies * (smooth + 1e-5) ** (random.uniform(-0.35, 0.35) * random.bernoulli(0.25))

        overload = (power / random.log_uniform(0.1, 2) - 1).clamp(min=0) * random.bernoulli(0.06)
        splatter = self._power(energies) * random.windows(self._flutter, n_frames)
        return (energies + 0.3 * splatter * overload / (1 + overload)) / (1 + overload) ** 0.8

    def _through_line(self, energies: Tensor, random: BatchRandom) -> Tensor:
        """Code the sound coarsely, and cut its treble as a telephone, a lower sample rate or a codec does."""
        coding_error = torch.randn_like(energies) * random.uniform(0.1, 0.6) * random.bernoulli(0.15)
        holes = (torch.rand_like(energies) < random.uniform(0, 0.15) * self._hertz / 4000) & random.bernoulli(0.05)
        energies = energies * (coding_error - 4.0 * holes).exp()

        narrow = random.bernoulli(0.2)
        cutoff = torch.where(narrow, random.uniform(3300, 4000), random.uniform(4500, 7600))
        passed = torch.sigmoid((cutoff - self._hertz) / random.log_uniform(15, 120))
        kept = energies * passed
        flutter = random.windows(self._flutter, energies.shape[1])
        leakage = kept.mean(2, keepdim=True) * random.decibels(-70, -35) * random.curve(3, BANDS).exp()
        rounding = random.decibels(-75, -35) * random.bernoulli(0.5) * (energies.amax(2, keepdim=True) > 0)
        return torch.where(narrow | random.bernoulli(0.1), kept + (leakage + rounding) * flutter, energies)


def _sound_energies(sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    energies = band_energies(random_sound(rng, sample_rate, _SOUND_SECONDS), sample_rate)
    return energies / energies.mean()


def mask_features(features: Tensor, random: BatchRandom) -> Tensor:
    """Blank a few runs of bands and of frames (SpecAugment), in every channel but the constant one."""
    n_frames = features.shape[1]

    def runs(size: int, count: int, longest: float) -> Tensor:
        starts, lengths = torch.rand(2, random.n_examples, count, 1, device=random.device)
        offsets = torch.arange(size, device=random.device) - (starts * (size + longest) - longest)
        return ((offsets >= 0) & (offsets < lengths * longest)).any(1)

    masked = (runs(n_frames, n_frames // 60, 14)[:, :, None] | runs(BANDS, 2, 8)[:, None]) & random.bernoulli(0.75)
    return features * ~(masked[..., None] & (torch.arange(CHANNELS, device=random.device) < CHANNELS - 1))
