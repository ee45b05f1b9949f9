"""Word and phone times for a known text."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cortivox.engine.alignment.boundaries import GaussianBoundaries
from cortivox.engine.alignment.runs import believed
from cortivox.engine.alignment.script import Script
from cortivox.engine.alignment.tracker import Finder, Followed, Tracker
from cortivox.engine.alignment.transcript import Transcript
from cortivox.engine.alignment.tuning import GAUSSIAN, LEARNED, Tuning
from cortivox.engine.alignment.verdict import Verdict
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.batch.pipeline import Job, Pipeline, Progress
from cortivox.engine.presets import by_width, named_preset
from cortivox.engine.results import Phone, Result, Word
from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.setup import Dictionary, Model, loaded_model, setup_of
from cortivox.engine.sources import Source
from cortivox.engine.workspaces import Workspaces
from cortivox.errors import InputError
from cortivox.files import PathLike, read_text
from cortivox.frontend.audio import Audio
from cortivox.frontend.segmenter import Piece, whole_utterances
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.ctc.model import CTCModel
from cortivox.models.formats.word_list import WordList

if TYPE_CHECKING:
    from cortivox.engine.ctc.alignment import TokenBoundaries


class _Timed(NamedTuple):
    """A spoken word that was heard; a token such as "$5" has several."""

    word: str
    place: int
    phones: tuple[Phone, ...]
    continues: bool
    confidence: float


class _Part(NamedTuple):
    """What one utterance of a recording holds."""

    words: list[_Timed]
    sound_seconds: float  # of everything but pauses and noises


class Aligner(Pipeline):
    """Finds when each word and phone of a text is spoken. One may serve many threads, and it pickles small.

    The text need not be exact: words that nobody says come back without times, and sound that it lacks is passed over.

    Args:
        model: "en-us", "en-us-gaussian", a model file, a Sphinx folder, or a CTC model as for `Recognizer`.
        dictionary: pronunciations, in place of the model's.
        words: further pronunciations, as a file or a mapping.
        preset: "fast", "balanced" or "accurate": the width of the search, which matters where the text is imperfect.
    """

    def __init__(
        self,
        model: Model = "en-us",
        *,
        dictionary: Dictionary = None,
        words: WordList | None = None,
        preset: str = "balanced",
    ) -> None:
        model = loaded_model(model)
        tuning, self._boundaries = _method_for(model)
        self._tuning = replace(tuning, preset=named_preset(by_width(tuning.preset), preset))
        self._setup = setup = setup_of(model, dictionary, self._tuning.preset)
        self.sample_rate = setup.sample_rate
        self._pronouncer = setup.pronouncer_with(setup.added_words(self._kept("words", words)))
        self._finder = Finder(setup, self._tuning, self._pronouncer.pronunciations)
        self._scorers = Workspaces(setup.new_scorer)

    def align(
        self, audio: Audio, text: str | os.PathLike[str], sample_rate: float | None = None, *, jobs: int | None = None
    ) -> Result:
        """Align a path, a binary file, or an array with its `sample_rate`, of any length.

        `text` is plain text, SubRip or WebVTT, or a `pathlib.Path` to such a file. `jobs` threads share a long
        recording. A text that is empty or does not match the audio raises `InputError`. A CTC model also takes its
        (T, V) scores, or an iterator over chunks of them.
        """
        if not isinstance(text, str | os.PathLike):
            raise InputError(f"the text is a {type(text).__name__}, expected a string or a pathlib.Path")
        text = text if isinstance(text, str) else read_text(text)
        if self._setup.is_scores(audio, sample_rate):
            source = self._setup.scores
            return source.result(audio, partial(self._aligned, "the input", text, source, 0.0, map))
        return self._run(audio, sample_rate, jobs, text=text)

    def align_many(
        self,
        corpus: PathLike | Iterable[Utterance],
        executor: Executor | None = None,
        *,
        jobs: int | None = None,
        sample_rate: float | None = None,
        progress: Progress | None = None,
    ) -> Generator[Result, None, None]:
        """Yield a result for each utterance of a corpus folder or a list, in order. A failure is in its `error`."""
        utterances = read_corpus(corpus) if isinstance(corpus, str | os.PathLike) else corpus
        return self._run_many(utterances, executor, jobs, sample_rate, progress)

    def _process(self, job: Job, text: str | None = None) -> Result:
        utterance = job.utterance
        name = (utterance.path if utterance.end is None and not utterance.start else utterance.id) or "the audio"
        pieces = whole_utterances(job.blocks(), self.sample_rate)
        return self._aligned(name, text or utterance.text or "", self._setup, utterance.start, job.map, pieces)

    def _aligned(
        self,
        name: str,
        text: str,
        source: Source,
        offset: float,
        each: Callable[..., Iterator],
        pieces: Iterator[Piece],
    ) -> Result:
        """Align the utterances of one input, which begins at `offset`. `each` is a `map` that may use threads."""
        transcript = Transcript(text, self._pronouncer)
        script = Script(transcript.tokens)
        if not script:
            cause = "has no words that the dictionary can pronounce" if transcript.tokens else "is empty"
            raise InputError(f"{name}: its text {cause}")

        tracker = Tracker(self._finder, script)
        scorers = self._scorers if source is self._setup else Workspaces(source.new_scorer)

        def scored(piece: Piece) -> tuple[float, Scorer, tuple[Scorer, np.ndarray]]:
            start, scorer = offset + piece.start_sample / source.sample_rate, scorers.take()
            return start, scorer, self._setup.fed_scorer(scorer, piece.samples)

        def followed() -> Iterator[tuple[float, np.ndarray, Followed]]:
            for start, taken, (scorer, signal) in each(scored, pieces):
                path = tracker.follow(scorer, signal)
                scorers.give_back(taken)
                yield start, signal, path

        return self._result_of(name, transcript, script, list(each(partial(self._timed, script), followed())))

    def _timed(self, script: Script, followed: tuple[float, np.ndarray, Followed]) -> _Part:
        start, signal, (sounds, found) = followed
        if not found:
            return _Part([], sum(sound.end - sound.start for sound in sounds) * self._setup.step_seconds)
        times, names = self._boundaries.phone_edges(sounds, signal, start), self._setup.phones.names
        words = []
        for word in found:
            edges, confidence = times[word.sound], self._tuning.confidence(sounds[word.sound])
            phones = tuple(map(Phone, map(names.__getitem__, word.phones), edges, edges[1:]))
            words.append(_Timed(script.words[word.arc], word.place, phones, word.continues, confidence))
        return _Part(words, sum(edges[-1] - edges[0] for edges in times))

    def _result_of(self, name: str, transcript: Transcript, script: Script, parts: list[_Part]) -> Result:
        heard = believed((word for part in parts for word in part.words), len(script))
        by_token = {script.token_numbers[place]: list(said) for place, said in groupby(heard, attrgetter("place"))}
        layout = zip(transcript.tokens, transcript.lines, transcript.shown(), strict=True)
        words = [
            _word(token.written, by_token.get(number, []), line, shown)
            for number, (token, line, shown) in enumerate(layout)
        ]
        word_seconds = sum(word.phones[-1].end - word.phones[0].start for word in heard)
        verdict = Verdict(
            n_tokens=len(words),
            n_heard=len(by_token),
            n_phones=sum(len(word.phones) for word in heard),
            mean_confidence=fmean(word.confidence for word in heard) if heard else 0.0,
            word_seconds=word_seconds,
            other_seconds=max(sum(part.sound_seconds for part in parts) - word_seconds, 0.0),
        )
        return Result.from_words(
            words,
            warnings=verdict.check(name),
            confidence=verdict.confidence,
            by_rule=tuple(self._pronouncer.by_rule(word.word for word in heard)),
            cues=transcript.retimed_cues(words),
        )


def _method_for(model: AcousticModel | CTCModel) -> tuple[Tuning, "GaussianBoundaries | TokenBoundaries"]:
    if isinstance(model, CTCModel):  # imported here because it brings SciPy
        from cortivox.engine.ctc.alignment import CTC_TUNING, TokenBoundaries

        return CTC_TUNING, TokenBoundaries(model)
    tuning = LEARNED if model.quantiser else GAUSSIAN
    return tuning, GaussianBoundaries(model, tuning.preset.search.frames_per_step)


def _word(written: str, said: list[_Timed], line: int, shown: str | None) -> Word:
    if not said:
        return Word(written, None, None, 0.0, (), line, shown)
    phones = tuple(phone for word in said for phone in word.phones)
    return Word(written, phones[0].start, phones[-1].end, min(word.confidence for word in said), phones, line, shown)
