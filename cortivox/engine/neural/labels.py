"""What the quantiser learns from: mel energies with a senone for each frame, found by forced alignment."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cortivox.engine.alignment.forced import ForcedAligner, StateAlignment, all_rows
from cortivox.engine.scoring.gaussian_scorer import GaussianScorer
from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer, quantiser_bank
from cortivox.engine.search.settings import SearchSettings
from cortivox.frontend.filterbank import EnergyStream
from cortivox.kernels.networks.quantiser import ENERGY_FLOOR
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.words.pronouncer import Pronouncer

FRAME_RATE = 100  # of the energies and the labels
MAX_SECONDS = 120  # of one utterance, all of whose scores are held at once

_FEWEST_FRAMES = 4
# Dividing by the priors favours rare senones, so that words would spread into the pauses with each realignment.
_PAUSE_BONUS = 3.0


class Example(NamedTuple):
    """One labelled utterance, in frames of 10 ms."""

    log_energies: np.ndarray  # (n_frames, BANDS) float16
    senones: np.ndarray  # (n_frames,) int32
    fit: float = 0.0  # by how much its senones trail the best one at an average frame
    weight: float = 1.0  # how often it is drawn, against the others


def hours_of(examples: Iterable[Example]) -> float:
    """Return how much sound the examples hold."""
    return sum(len(example.senones) for example in examples) / (3600 * FRAME_RATE)


def band_energies(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the quantiser's mel energies of a whole utterance: (n_frames, BANDS) float32."""
    return EnergyStream(quantiser_bank(sample_rate)).feed(samples, final=True)


def log_energies(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the energies in the compact form that an `Example` holds."""
    return np.log(band_energies(samples, sample_rate) + ENERGY_FLOOR).astype(np.float16)


class Labeller:
    """Aligns speech with its text, by the model's quantiser if it has one and otherwise by its Gaussians."""

    def __init__(self, model: AcousticModel, pronouncer: Pronouncer) -> None:
        self._model, self._pronouncer = model, pronouncer
        self._rate = model.features.sample_rate
        self._hop = quantiser_bank(self._rate).framing.hop
        self._aligner = ForcedAligner(model.phones, pronouncer.pronunciations, SearchSettings())

    def example(self, samples: np.ndarray, text: str) -> Example | None:
        """Return the labelled frames of one utterance, or None if it is too long or cannot be aligned."""
        tokens = self._pronouncer.tokens(text)
        has_usable_length = _FEWEST_FRAMES * self._hop < len(samples) <= MAX_SECONDS * self._rate
        if not has_usable_length or not all(token.readings for token in tokens):
            return None
        words = [word for token in tokens for word in token.readings[0]]
        alignment, hop = self._align(words, samples)
        if alignment is None:
            return None
        energies = log_energies(samples, self._rate)
        steps = np.minimum(np.arange(len(energies)) * self._hop // hop, len(alignment.senones) - 1)
        return Example(energies, alignment.senones[steps].astype(np.int32), alignment.fit)

    def _align(self, words: list[str], samples: np.ndarray) -> tuple[StateAlignment | None, int]:
        """Return the alignment and the samples in each of its steps."""
        model, n_senones = self._model, self._model.phones.n_senones
        if model.quantiser is None:
            rows, hop = all_rows(GaussianScorer(model), samples, n_senones), model.features.hop
        else:  # two passes, a frame apart, give labels at 10 ms, in which no state is skipped
            scorer = QuantiserScorer(model.quantiser)
            even, odd = (all_rows(scorer, samples[start:], n_senones) for start in (0, self._hop))
            rows, hop = np.empty((len(even) + len(odd), n_senones), np.float32), self._hop
            rows[::2], rows[1::2] = even, odd
            fillers = model.phones.filler_senones
            rows[:, fillers] = rows[:, fillers].max(1, keepdims=True) + _PAUSE_BONUS
        return self._aligner.align_states(words, rows), hop
