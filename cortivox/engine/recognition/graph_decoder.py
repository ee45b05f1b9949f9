"""Recognition by a search through a graph of words: the decoder of every model that gives rows of scores."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, pairwise

import numpy as np

from cortivox.engine.batch.parallel import Map
from cortivox.engine.batch.workspaces import Workspaces
from cortivox.engine.inputs.sources import Clock, Cut, Source, Sources
from cortivox.engine.recognition.decoder import Decoder, OnlineDecoder
from cortivox.engine.recognition.vocabulary import Vocabulary
from cortivox.engine.results import Word
from cortivox.engine.results.finishing import Hypothesis
from cortivox.engine.results.spelling import Spellings
from cortivox.engine.scoring.endpointer import PAUSE_SECONDS, Endpointer
from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.search.paths import Path, Search
from cortivox.engine.search.scored import ScoredSearch
from cortivox.engine.tuning.preset import Preset
from cortivox.frontend.segmenter import FILE_PAUSE_SECONDS


class GraphDecoder(Decoder):
    """A scorer feeds a search, and the preset judges its paths."""

    def __init__(
        self, sources: Sources, preset: Preset, vocabulary: Vocabulary, new_search: Callable[[], Search]
    ) -> None:
        self.sources, self.preset, self.vocabulary = sources, preset, vocabulary
        self.searches = Workspaces(new_search)
        self.spellings = Spellings(word.written for word in vocabulary.added if word.written)
        self._scorers = {source: Workspaces(partial(self._new_scorer, source)) for source in sources[:2]}

    def decode(self, source: Source, cuts: Iterable[Cut], n_best: int, each: Map) -> Iterable[list[Hypothesis]]:
        return chain.from_iterable(each(partial(self._utterances_in, source, n_best), cuts))

    def online(self, source: Source, n_best: int) -> OnlineDecoder:
        return _Online(self, source, n_best)

    def paths(self, scorer: Scorer, signal: np.ndarray, n_best: int = 1) -> list[Path]:
        """Search one whole utterance."""
        scored = ScoredSearch(scorer, self.searches)
        scored.feed(signal, final=True)
        return _finished(scored, n_best)

    def hypotheses(self, paths: list[Path], clock: Clock) -> list[Hypothesis]:
        """Return the timed and judged words of each path. Speech that a grammar does not cover has no words."""
        confidence, accepts = self.preset.confidence, self.preset.rejection.accepts
        if self.vocabulary.is_closed:
            paths = list(filter(accepts, paths)) if accepts(paths[0]) else []
        hypotheses = []
        for path in paths:
            words = tuple(
                Word(span.word, clock.time(span.start), clock.time(span.end), confidence(span))
                for span in path.spans
                if span.word is not None
            )
            match = self.vocabulary.match([word.word for word in words]) if words else None
            hypotheses.append(Hypothesis(self.spellings.in_words(words), path.score, match))
        return hypotheses or [Hypothesis(())]

    def decode_cut(self, scorer: Scorer, n_best: int, cut: Cut) -> list[Hypothesis]:
        """Return the hypotheses of one whole utterance."""
        return self.hypotheses(self.paths(scorer, cut.signal, n_best), Clock(cut.start, cut.end, scorer.step_seconds))

    def _new_scorer(self, source: Source) -> Scorer:
        """Commands may have noise between them, so their scorer notes the pauses if it can."""
        return (source.new_endpointer(live=False) if self.vocabulary.is_closed else None) or source.new_scorer()

    def _utterances_in(self, source: Source, n_best: int, cut: Cut) -> list[list[Hypothesis]]:
        with self._scorers[source].borrowed() as scorer:
            whole = self.decode_cut(scorer, n_best, cut)
            # Noise hides pauses from the segmenter, so what a grammar rejects may be several commands.
            if (
                whole[0].words
                or not isinstance(scorer, Endpointer)
                or not (pauses := scorer.pauses(FILE_PAUSE_SECONDS))
            ):
                return [whole]
            rate = source.rate
            edges = pairwise([0, *(round(pause * rate) for pause in pauses), len(cut.signal)])
            parts = (Cut(cut.start + a / rate, cut.start + b / rate, cut.signal[a:b]) for a, b in edges)
            return [self.decode_cut(scorer, n_best, part) for part in parts]


class _Online(OnlineDecoder):
    def __init__(self, decoder: GraphDecoder, source: Source, n_best: int) -> None:
        self._decoder, self._source, self._n_best = decoder, source, n_best
        self._endpointer = source.new_endpointer(live=True)
        self._scored = ScoredSearch(self._endpointer or source.new_scorer(live=True), decoder.searches)
        self.has_endpointer = self._endpointer is not None

    def feed(self, signal: np.ndarray, final: bool) -> None:
        self._scored.feed(signal, final)

    def partial(self) -> str:
        text = " ".join(span.word for span in self._scored.search.partial() if span.word)
        return self._decoder.spellings.in_text(text)

    def finish(self, clock: Clock) -> list[Hypothesis]:
        return self._decoder.hypotheses(_finished(self._scored, self._n_best), clock)

    def seconds_to_endpoint(self, now: float) -> float:
        assert self._endpointer
        if (wait := self._endpointer.earliest_end(now) - now) > 0:
            return wait
        if self._decoder.vocabulary.is_closed and not self._is_whole_command(self._endpointer.samples):
            self._endpointer.wait_for_more(now)
            return PAUSE_SECONDS
        return 0.0

    def _is_whole_command(self, samples: np.ndarray) -> bool:
        """Decode the utterance afresh, since the stream's own search could not go on once it had finished."""
        with self._source.scorers.borrowed() as scorer:
            return self._decoder.preset.rejection.accepts(self._decoder.paths(scorer, samples)[0])


def _finished(scored: ScoredSearch[Search], n_best: int) -> list[Path]:
    paths = scored.search.finish(n_best)
    scored.end()
    return paths
