"""Keywords and commands to fit thresholds on, cut from any transcribed speech and passed through poorer channels."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import fftconvolve

from cortivox import Aligner, Word
from cortivox.engine.batch.corpus import read_corpus
from cortivox.frontend.audio import read_samples

RATE = 16000
PHRASE_LENGTHS = (1, 1, 1, 2, 2, 3)
SHORTEST_EDGE_SECONDS = 0.25  # nobody begins or ends a command with a swallowed word
PAUSE_SECONDS = 0.25


class Speech(NamedTuple):
    """A recording and its timed words."""

    samples: np.ndarray
    words: tuple[Word, ...]

    @property
    def text(self) -> str:
        return " ".join(word.word for word in self.words)

    def times_of(self, phrase: str) -> list[tuple[float, float]]:
        """Return the start and end of each time that a phrase is said."""
        n_words = len(phrase.split())
        runs = (self.words[first : first + n_words] for first in range(len(self.words)))
        return [(run[0].start, run[-1].end) for run in runs if " ".join(word.word for word in run) == phrase]


def aligned(corpus: Path) -> list[Speech]:
    """Return the utterances of a corpus in which every word was found."""
    utterances = read_corpus(corpus)
    speech = []
    for utterance, result in zip(utterances, Aligner().align_many(utterances), strict=True):
        if result.words and all(word.start is not None for word in result.words):
            words = tuple(Word(w.word.lower().strip(".,?!"), w.start, w.end) for w in result.words)
            speech.append(Speech(read_samples(utterance.path, RATE), words))
    return speech


def cut_phrases(speech: Sequence[Speech], rng: np.random.Generator) -> Iterator[Speech]:
    """Yield different short phrases without end, each alone between two pauses as faint as its recording's."""
    seen = set()
    while True:
        samples, words = speech[rng.integers(len(speech))]
        first = rng.integers(len(words))
        run = words[first : first + rng.choice(PHRASE_LENGTHS)]
        text = " ".join(word.word for word in run)
        if text in seen or min(word.end - word.start for word in (run[0], run[-1])) < SHORTEST_EDGE_SECONDS:
            continue
        seen.add(text)
        clip = np.pad(samples[round(run[0].start * RATE) : round(run[-1].end * RATE)], round(PAUSE_SECONDS * RATE))
        floor = np.percentile(samples[: len(samples) // 160 * 160].reshape(-1, 160).std(axis=1), 3)
        timed = tuple(word.shifted(PAUSE_SECONDS - run[0].start) for word in run)
        yield Speech((clip + rng.normal(0, floor / 2 + 1e-5, len(clip))).astype(np.float32), timed)


def through_channels(speech: Sequence[Speech], rng: np.random.Generator) -> list[Speech]:
    """Leave half of the recordings as they are, sample a quarter at 8 kHz, and play a quarter in a noisy room."""
    channels = [lambda samples: samples, _telephone, lambda samples: samples, lambda samples: _room(samples, rng)]
    return [Speech(channels[number % 4](one.samples), one.words) for number, one in enumerate(speech)]


def _telephone(samples: np.ndarray) -> np.ndarray:
    return read_samples(read_samples(samples, 8000, RATE), RATE, 8000)


def _room(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add echoes 6 dB below the direct sound that die in 0.4 s, and noise 20 dB below."""
    echoes = rng.normal(size=RATE // 3) * 10 ** (-3 * np.arange(RATE // 3) / (0.4 * RATE))
    heard = samples + fftconvolve(samples, 0.5 * echoes / np.linalg.norm(echoes))[: len(samples)]
    noise = fftconvolve(rng.normal(size=len(samples)), 0.8 ** np.arange(32), "same")
    return (heard + 0.1 * heard.std() * noise / noise.std()).astype(np.float32)
