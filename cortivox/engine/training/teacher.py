"""A larger model writes the transcripts that a corpus lacks."""

import logging
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cortivox.engine.backends.loading import Model, load_backend
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.pipeline import Job, Pipeline
from cortivox.engine.inputs.sources import Source
from cortivox.engine.recognition.decoder import DecoderConfig
from cortivox.engine.results import AnyResult
from cortivox.engine.results.finishing import Draft
from cortivox.engine.training.inputs import name_of

_log = logging.getLogger(__name__)


class Teacher(Pipeline[AnyResult]):
    """Transcribes with any model, which is told the language of its pupil."""

    def __init__(self, model: Model, language: str | None) -> None:
        config = DecoderConfig()
        self._decoder = load_backend(model, language=language).decoder(config)
        super().__init__(config, self._decoder.sources)

    def transcribe(
        self, utterances: Sequence[Utterance], sample_rate: int | None, jobs: int, on_work: Callable[[float], None]
    ) -> list[AnyResult]:
        """Return a result for each utterance. `on_work` is told each further share that is done."""

        def report(_seconds: float, share_of_one: float) -> None:
            on_work(share_of_one / len(utterances))

        results = list(self._run_many(utterances, None, jobs, sample_rate, report))
        for utterance, result in zip(utterances, results, strict=True):
            for warning in result.warnings:
                _log.warning("%s: %s", name_of(utterance), warning)
        return results

    def _process(self, job: Job) -> Draft:
        return Draft(list(self._decoder.decode(job.source, job.cuts(), 1, job.map)))


def texts_of_cuts(
    source: Source, utterance: Utterance, sample_rate: int | None, taught: AnyResult
) -> Iterator[tuple[np.ndarray, str]]:
    """Cut a recording as the pupil does, and yield the samples and the text of each part that has words."""
    middles = np.array([(word.start, word.end) for word in taught.words], float).reshape(-1, 2).mean(axis=1)
    for channel, cut in source.channel_cuts(source.open(utterance, None, sample_rate), utterance):
        within = (taught.words[place] for place in np.flatnonzero((cut.start <= middles) & (middles < cut.end)))
        if words := [word.word for word in within if word.channel in (None, channel)]:
            yield cut.signal, " ".join(words)
