"""Finding phrases in recordings and in live sound."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import count
from os import PathLike

from cortivox.engine.backends.loading import Model, load_backend
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.pipeline import Job, Pipeline, Progress
from cortivox.engine.batch.recipe import rereadable
from cortivox.engine.inputs.live import LiveSignal
from cortivox.engine.inputs.sources import Clock, Source
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.results import Result, Word
from cortivox.engine.results.finishing import Draft, Hypothesis, finished
from cortivox.engine.search.scored import ScoredSearch
from cortivox.engine.spotting.finder import Hits, KeywordFinder, new_detections
from cortivox.engine.tuning.preset import PresetName
from cortivox.engine.tuning.rejection import threshold_for
from cortivox.frontend.audio import Audio, Channel, Selection
from cortivox.frontend.segmenter import Piece
from cortivox.models.formats.word_list import WordList

_BATCH_SECONDS = 0.16  # the quantiser scores this much at a time, and batches that keep in step add no wait to that
_OVERHANG_SECONDS = 0.015  # of a batch's last window


@dataclass(frozen=True)
class _Config:
    keywords: tuple[str, ...]  # as they were read: they may have been in a pipe or an iterator
    model: Model
    dictionary: Dictionary
    words: WordList | None
    sensitivity: float
    preset: PresetName
    language: str | None


class KeywordSpotter(Pipeline[Result]):
    """Finds phrases in speech. Each hit is one of a result's `words`, with times and a score as its `confidence`.

    One spotter may serve many threads, and it pickles small.

    >>> [hit.word for hit in KeywordSpotter(["kitchen light", "garage"]).spot("samples/command.flac").words]
    ['kitchen light']

    Args:
        keywords: a phrase, a list of phrases, or a file with one on each line. A string is read if it names a file.
        model: "en-us", "en-us-gaussian", a model file, a Sphinx folder, or a CTC model as for `Recognizer`.
        language: the one that is spoken, such as "de", in which numbers are read; default: the model's.
        dictionary: pronunciations, in place of the model's.
        words: further pronunciations, as a file or a mapping.
        sensitivity: from 0 to 1. A hit needs a score of one less this, so more finds more, true and false.
        preset: "fast", "balanced" or "accurate": the width of the search, which matters for long lists.
    """

    def __init__(
        self,
        keywords: str | Iterable[str] | PathLike[str],
        model: Model = "en-us",
        *,
        language: str | None = None,
        dictionary: Dictionary = None,
        words: WordList | None = None,
        sensitivity: float = 0.5,
        preset: PresetName = "balanced",
    ) -> None:
        self._threshold = threshold_for(sensitivity)
        backend, words = load_backend(model, dictionary, preset, language), rereadable(words)
        is_phrase = isinstance(keywords, str) and not os.path.isfile(keywords)  # noqa: PTH113 (never raises)
        self._finder = backend.keyword_finder([str(keywords)] if is_phrase else keywords, words)
        self.keywords = self._finder.phrases
        config = _Config(self.keywords, model, dictionary, words, sensitivity, preset, language)
        super().__init__(config, self._finder.sources)

    def spot(
        self,
        audio: Audio,
        sample_rate: float | None = None,
        *,
        channel: Channel = "auto",
        track: int | None = None,
        jobs: int | None = None,
    ) -> Result:
        """Find the keywords in a path, a binary file, or an array with its `sample_rate`, of any length.

        `channel` and `track` are as for `Recognizer.transcribe`. A CTC model also takes its (T, V) scores, or an
        iterator over chunks of them.
        """
        return self._run(
            audio, sample_rate, jobs, self._sources.is_scores(audio, sample_rate), Selection(channel, track)
        )

    def spot_many(
        self,
        inputs: Iterable[Audio | Utterance],
        executor: Executor | None = None,
        *,
        jobs: int | None = None,
        sample_rate: float | None = None,
        channel: Channel = "auto",
        track: int | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Result]:
        """Yield a result for each input in order, on `jobs` threads or any executor. A failure is in its `error`."""
        return self._run_many(inputs, executor, jobs, sample_rate, progress, Selection(channel, track))

    def stream(
        self, sample_rate: float | None = None, *, scores: bool = False, runs_on: bool = False
    ) -> "KeywordStream":
        """Begin listening to live audio at `sample_rate`, which defaults to the model's, or to rows of `scores`.

        With `runs_on`, speech straight after a keyword does not lower its score, as suits a wake word.
        """
        return KeywordStream(self._finder, self._sources.of_stream(scores), sample_rate, self._threshold, runs_on)

    def _process(self, job: Job) -> Draft:
        hits = self._finder.hits_in(job.source, self._threshold, job.cuts(), job.map)
        return Draft([[_numbered(hits, count())]])


class KeywordStream(LiveSignal):
    """Live spotting. `feed` and `finish` return a result for each hit, pause or no pause."""

    def __init__(
        self, finder: KeywordFinder, source: Source, sample_rate: float | None, threshold: float, runs_on: bool = False
    ) -> None:
        self._runs_on = runs_on
        self._scored = ScoredSearch(source.new_scorer(live=True), finder.searches)
        self._hits, self._lines = Hits(finder, threshold), count()
        self._lead_in = finder.new_lead_in(source)
        super().__init__(source, sample_rate, self._scored.feed)

    def _take(self, pieces: list[Piece]) -> list[Result]:
        results = []
        for piece in pieces:
            results += super()._take([self._lead_in.extended(piece)])
        return results

    def _is_batch_due(self, searched: float, heard: float) -> bool:
        return (heard - _OVERHANG_SECONDS) // _BATCH_SECONDS > (searched - _OVERHANG_SECONDS) // _BATCH_SECONDS

    def _results(self, clock: Clock, final: bool) -> list[Result]:
        found = [one._replace(quiet_after=1.0) if self._runs_on else one for one in new_detections(self._scored, final)]
        hits = self._hits.among(found, clock, self._lead_in.seam / self._rate)
        return [
            finished(Draft([[_numbered([hit], self._lines)]]), offset=hit.start, duration=hit.end - hit.start)
            for hit in hits
        ]


def _numbered(hits: list[Word], lines: Iterator[int]) -> Hypothesis:
    """Give each hit a line of its own, as subtitles show them."""
    return Hypothesis(tuple(replace(hit, line=next(lines)) for hit in hits))
