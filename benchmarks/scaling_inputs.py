"""The inputs of `scaling`: seeded, made when first needed, and with speech from a corpus that is repeated."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from itertools import cycle, islice
from math import isqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from benchmarks.conditions import joined
from benchmarks.scaling_jobs import N_STATES, RATE, TOKENS, Call, Command
from benchmarks.systems import as_pcm16, samples_of
from cortivox import build_lm, read_lexicon
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.models.builtin import builtin_dictionary_path

_CONTAINER_RATE = 44100
_ENCODED_SECONDS = 120  # a longer container repeats these packets, since encoding is slow
_FRAMES_PER_TOKEN = 3
_PAUSE_TOKENS = 20
_SENTENCE_WORDS = 12


class Amounts(NamedTuple):
    """How much of an input each size has. Large is ten times usual, unless the input only accompanies another."""

    unit: str
    small: int
    usual: int
    grows: bool = True

    def at(self, size: str, share: float) -> int:
        """Return the amount for a job that takes a `share` of what is usual."""
        if size == "small":
            return self.small
        return round(self.usual * share) * (10 if size == "large" else 1) if self.grows else self.usual


_AUDIO = Amounts("s of audio", 1, 720)
_FRAMES = Amounts("frames", 100, 100_000)
_CTC_FRAMES = Amounts("frames", 50, 36_000)
_PHRASES = Amounts("phrases", 10, 1000)
_ENTRIES = Amounts("entries", 10, 30_000)
_TEXT = Amounts("words", 100, 300_000)
_SCORED = Amounts("words", 12, 30_000)
AMOUNTS = {
    **dict.fromkeys(("recording", "transcript", "samples", "stereo_m4a", "corpus"), _AUDIO),
    **dict.fromkeys(("emissions", "observations", "states"), _FRAMES),
    **dict.fromkeys(("scores", "scored_text"), _CTC_FRAMES),
    **dict.fromkeys(("phrases", "grammar"), _PHRASES),
    **dict.fromkeys(("dictionary", "headwords"), _ENTRIES),
    **dict.fromkeys(("text", "arpa"), _TEXT),
    **dict.fromkeys(("references", "hypotheses"), _SCORED),
    "training_corpus": Amounts("s of audio", 30, 120),
    "short_files": Amounts("files of 1 s", 1, 1000),
    "new_words": Amounts("words", 10, 1000),
    "n_words": Amounts("words", 3, 10_000),
    "transitions": Amounts("transitions", 16, 100_000),
    "clip": Amounts("s of audio", 1, 30, grows=False),
    "few_phrases": Amounts("phrases", 10, 10, grows=False),
}


class Inputs:
    """Each name in `AMOUNTS` is a method that takes a path without a suffix and an amount, and returns the input."""

    def __init__(self, speech: Path, folder: Path) -> None:
        self._speech, self._folder = speech, folder
        self._made: dict[tuple[str, int], Any] = {}

    def of(self, job: Command | Call, size: str) -> dict[str, Any]:
        """Return a job's inputs by name."""
        return {name: self._input(name, AMOUNTS[name].at(size, job.share)) for name in job.inputs}

    @staticmethod
    def largest(job: Command | Call) -> str:
        """Say how large a job's growing input gets."""
        growing = (amounts for amounts in map(AMOUNTS.__getitem__, job.inputs) if amounts.grows)
        return next((f"{amounts.at('large', job.share):,} {amounts.unit}" for amounts in growing), "")

    def recording(self, path: Path, seconds: int) -> Path:
        """Whole utterances in one FLAC file, so one second stands for the shortest of them."""
        path.mkdir()
        return Path(joined([utterance for utterance, _ in self._spoken(seconds)], path)[0].usable_path)

    clip = recording

    def transcript(self, path: Path, seconds: int) -> Path:
        """What the recording says."""
        return _written(path, (utterance.text for utterance, _ in self._spoken(seconds)))

    def samples(self, path: Path, seconds: int) -> Path:
        """The recording as 16-bit samples."""
        return _saved(path, self._samples(seconds))

    def stereo_m4a(self, path: Path, seconds: int) -> Path:
        """Speech as a phone saves it."""
        import av

        samples = self._samples(min(seconds, _ENCODED_SECONDS))[None]
        frame = av.AudioFrame.from_ndarray(samples, format="s16", layout="mono")
        frame.sample_rate = RATE
        with av.open(path.with_suffix(".m4a"), "w") as container:
            stream = container.add_stream("aac", rate=_CONTAINER_RATE, layout="stereo")
            encoded = [bytes(packet) for packet in (*stream.encode(frame), *stream.encode(None))]
            for first, data in zip(range(0, seconds * _CONTAINER_RATE, stream.frame_size), cycle(encoded)):
                packet = av.Packet(data)
                packet.stream, packet.time_base = stream, Fraction(1, _CONTAINER_RATE)
                packet.pts = packet.dts = first
                container.mux(packet)
        return path.with_suffix(".m4a")

    def corpus(self, path: Path, seconds: int) -> Path:
        """A folder of utterances, each with its text beside it."""
        path.mkdir()
        for number, (utterance, samples) in enumerate(self._spoken(seconds)):
            soundfile.write(path / f"{number}.wav", samples, RATE)
            _written(path / str(number), [utterance.text])
        return path

    training_corpus = corpus

    def short_files(self, path: Path, n_files: int) -> Path:
        """A folder with a file for each second of a recording."""
        path.mkdir()
        for number, samples in enumerate(self._samples(n_files)[: n_files * RATE].reshape(n_files, RATE)):
            soundfile.write(path / f"{number}.wav", samples, RATE)
        return path

    def few_phrases(self, path: Path, n_phrases: int) -> Path:
        """The openings of the first utterances."""
        return _written(path, (" ".join(text.split()[:3]) for text in islice(self._texts(), n_phrases)))

    def phrases(self, path: Path, n_phrases: int) -> Path:
        """Phrases of four words, one a line."""
        return _written(path, self._sentences(4 * n_phrases, 4))

    def grammar(self, path: Path, n_phrases: int) -> Path:
        """The phrases in JSGF, tagged and with optional words around them."""
        choices = " |\n".join(f"{phrase} {{{n}}}" for n, phrase in enumerate(self._sentences(4 * n_phrases, 4)))
        rules = ["#JSGF V1.0;", "grammar task;", "public <said> = [please] <it> [now];", f"<it> = {choices};"]
        return _written(path, rules, ".jsgf")

    def text(self, path: Path, n_words: int) -> Path:
        """Sentences with capitals and full stops; every tenth has a number."""
        sentences = enumerate(self._sentences(n_words))
        return _written(path, (f"{words.capitalize()}{'' if n % 10 else f' {n:,}'}." for n, words in sentences))

    def arpa(self, path: Path, n_words: int) -> Path:
        """The trigram model of the text."""
        build_lm(self._input("text", n_words)).write_arpa(path.with_suffix(".arpa"))
        return path.with_suffix(".arpa")

    def references(self, path: Path, n_words: int) -> Path:
        """A Kaldi table of sentences."""
        return _written(path, _numbered(self._sentences(n_words)))

    def hypotheses(self, path: Path, n_words: int) -> Path:
        """The references, with one word in ten left out or replaced by one or two."""
        rng = np.random.default_rng(1)

        def heard(word: str) -> str:
            return rng.choice(["", "wrong", "too many"]) if rng.random() < 0.1 else word

        return _written(path, _numbered(" ".join(map(heard, said.split())) for said in self._sentences(n_words)))

    def new_words(self, path: Path, n_words: int) -> Path:
        """Words that no dictionary has, without pronunciations."""
        return _written(path, _invented(n_words))

    headwords = new_words

    def dictionary(self, path: Path, n_entries: int) -> Path:
        """The headwords, with their letters as phones."""
        return _written(path, (f"{word} {' '.join(word)}" for word in _invented(n_entries)), ".dict")

    def scores(self, path: Path, n_frames: int) -> Path:
        """Noisy CTC logits that spell the corpus's sentences, each token in one frame before its blanks."""
        spelled = "".join(text + "_" * _PAUSE_TOKENS for text in self._scored(n_frames)).replace(" ", "|")
        best = np.zeros(len(spelled) * _FRAMES_PER_TOKEN, int)
        best[::_FRAMES_PER_TOKEN] = [TOKENS.index(token) if token in TOKENS else 0 for token in spelled]
        logits = 2 * np.random.default_rng(0).standard_normal((len(best), len(TOKENS)), np.float32)
        logits[np.arange(len(best)), best] += 12
        return _saved(path, logits)

    def scored_text(self, path: Path, n_frames: int) -> Path:
        """What the scores spell."""
        return _written(path, self._scored(n_frames))

    def states(self, path: Path, n_frames: int) -> Path:
        """Numbers that stay for five frames each."""
        return _saved(path, _states(n_frames))

    def observations(self, path: Path, n_frames: int) -> Path:
        """Eight dimensions of noise around a mean for each state."""
        rng = np.random.default_rng(0)
        return _saved(path, rng.normal(rng.normal(0, 2, (N_STATES, 8))[_states(n_frames)]))

    def emissions(self, path: Path, n_frames: int) -> Path:
        """Noisy log-likelihoods that favour the states."""
        return _saved(path, np.random.default_rng(0).normal(3 * np.eye(N_STATES)[_states(n_frames)] - 5))

    def transitions(self, path: Path, n_entries: int) -> Path:
        """A dense transition matrix."""
        n_states = isqrt(n_entries)
        return _saved(path, np.random.default_rng(0).dirichlet(np.ones(n_states), n_states))

    def n_words(self, _path: Path, n_words: int) -> int:
        """The amount itself, for jobs that build their own input."""
        return n_words

    def _input(self, name: str, amount: int) -> Any:
        if (name, amount) not in self._made:
            self._made[name, amount] = getattr(self, name)(self._folder / f"{name}-{amount}", amount)
        return self._made[name, amount]

    @cached_property
    def _pool(self) -> list[tuple[Utterance, np.ndarray]]:
        """The corpus's utterances with their samples, the shortest one first."""
        pool = [(one, as_pcm16(samples_of(one))) for one in read_corpus(self._speech) if one.text and not one.error]
        pool.insert(0, pool.pop(np.argmin([len(samples) for _, samples in pool])))
        return pool

    @cached_property
    def _vocabulary(self) -> np.ndarray:
        words = [word for word in read_lexicon(builtin_dictionary_path()) if word.isalpha()]
        return np.random.default_rng(0).permutation(np.array(words, object))

    def _spoken(self, seconds: int) -> Iterator[tuple[Utterance, np.ndarray]]:
        return _enough(cycle(self._pool), seconds * RATE, lambda spoken: len(spoken[1]))

    def _samples(self, seconds: int) -> np.ndarray:
        return np.concatenate([samples for _, samples in self._spoken(seconds)])

    def _texts(self) -> Iterator[str]:
        return cycle(str(utterance.text).lower() for utterance, _ in self._pool)

    def _scored(self, n_frames: int) -> Iterator[str]:
        return _enough(self._texts(), n_frames, lambda text: (len(text) + _PAUSE_TOKENS) * _FRAMES_PER_TOKEN)

    def _sentences(self, n_words: int, length: int = _SENTENCE_WORDS) -> Iterator[str]:
        """Return English words in no order, as frequent as Zipf's law has them."""
        weights = 1 / np.arange(1, len(self._vocabulary) + 1)
        drawn = np.random.default_rng(0).choice(
            self._vocabulary, (n_words // length, length), p=weights / weights.sum()
        )
        return map(" ".join, drawn)


def _enough(items: Iterator[Any], amount: int, size_of: Callable[[Any], int]) -> Iterator[Any]:
    while amount > 0:
        yield (item := next(items))
        amount -= size_of(item)


def _invented(n_words: int) -> Iterator[str]:
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    return map("".join, np.random.default_rng(0).choice(syllables, (n_words, 4)).tolist())


def _states(n_frames: int) -> np.ndarray:
    return np.random.default_rng(1).integers(N_STATES, size=n_frames // 5).repeat(5)


def _numbered(lines: Iterable[str]) -> Iterator[str]:
    return (f"utterance{number} {line}" for number, line in enumerate(lines))


def _written(path: Path, lines: Iterable[str | None], suffix: str = ".txt") -> Path:
    path.with_suffix(suffix).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path.with_suffix(suffix)


def _saved(path: Path, array: np.ndarray) -> Path:
    np.save(path, array)
    return path.with_suffix(".npy")
