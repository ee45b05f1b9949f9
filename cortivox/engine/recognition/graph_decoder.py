"""Recognition by a search through a graph of words: the decoder of every model that gives rows of scores."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, pairwise

import numpy as np

from cortivox.engine.batch.parallel import Map
from cortivox.engine.batch.workspaces import Workspaces
from cortivox.engine.inputs.sources import Clock, Cut, Source, Sources
from cortivox.engine.recognition.decoder import Decoder, OnlineDecoder
from cortivox.engine.recognition.noises import speech_of, without_noises
from cortivox.engine.recognition.vocabulary import Vocabulary
from cortivox.engine.results import Rejection, Word
from cortivox.engine.results.finishing import Hypothesis
from cortivox.engine.results.spelling import Spellings
from cortivox.engine.scoring.endpointer import PAUSE_SECONDS, Endpointer
from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.search.paths import Path, Search
from cortivox.engine.search.scored import ScoredSearch
from cortivox.engine.tuning.preset import Preset
from cortivox.frontend.segmenter import FILE_PAUSE_SECONDS

_PARTING_SECONDS = 0.5  # a live pause after which another utterance may have begun
_UNFINISHED_SECONDS = 2.5  # one that ends what is no whole command, if noise keeps the segmenter from doing so


class GraphDecoder(Decoder):
    """A scorer feeds a search, and the preset judges its paths."""

    def __init__(
        self, sources: Sources, preset: Preset, vocabulary: Vocabulary, new_search: Callable[[], Search]
    ) -> None:
        self.sources, self.preset, self.vocabulary = sources, preset, vocabulary
        self.searches = Workspaces(new_search)
        self.spellings = Spellings(word.written for word in vocabulary.added if word.written)

    def decode(self, source: Source, cuts: Iterable[Cut], n_best: int, each: Map) -> Iterable[list[Hypothesis]]:
        return chain.from_iterable(each(partial(self._utterances_in, source, n_best), cuts))

    def online(self, source: Source, n_best: int) -> OnlineDecoder:
        if (endpointer := source.new_endpointer(live=True)) is None:
            return _Online(self, source, n_best, source.new_scorer(live=True))
        return (_OnlineCommands if self.vocabulary.is_closed else _OnlineSpeech)(self, source, n_best, endpointer)

    def paths(self, scorer: Scorer, signal: np.ndarray, n_best: int = 1) -> list[Path]:
        """Search one whole utterance."""
        scored = ScoredSearch(scorer, self.searches)
        scored.feed(signal, final=True)
        return self.finished(scored, n_best)

    def finished(self, scored: ScoredSearch[Search], n_best: int) -> list[Path]:
        """End an utterance, and return its paths with the speech detector's verdict on them."""
        paths, scorer = scored.search.finish(n_best), scored.scorer
        scored.end()
        if self.vocabulary.is_closed:
            return [path._replace(speech=speech_of(path.spans, scorer)) for path in paths]
        return [without_noises(path, scorer, self.preset.confidence) for path in paths]

    def hypotheses(self, paths: list[Path], clock: Clock) -> list[Hypothesis]:
        """Return the timed and judged words of each path. Speech that a grammar does not cover has no words."""
        confidence, accepts = self.preset.confidence, self.preset.rejection.accepts
        if self.vocabulary.is_closed:
            if not accepts(paths[0]):
                return [Hypothesis((), rejected=self._rejection(paths[0]))]
            paths = list(filter(accepts, paths))
        hypotheses = []
        for path in paths:
            spoken = [span for span in path.spans if span.word is not None]
            words = tuple(
                Word(span.word or "", clock.time(span.start), clock.time(span.end), probability)
                for span, probability in zip(spoken, confidence.together(spoken), strict=True)
            )
            match = self.vocabulary.match([word.word for word in words], self.spellings.in_text) if words else None
            hypotheses.append(Hypothesis(self.spellings.in_words(words), path.score, match))
        return hypotheses

    def decode_cut(self, scorer: Scorer, n_best: int, cut: Cut) -> list[Hypothesis]:
        """Return the hypotheses of one whole utterance."""
        return self.hypotheses(self.paths(scorer, cut.signal, n_best), Clock(cut.start, cut.end, scorer.step_seconds))

    def decode_parts(
        self, source: Source, n_best: int, cut: Cut, pauses: list[float]
    ) -> list[tuple[Clock, list[Hypothesis]]]:
        """Decode the parts of an utterance between some pauses, which are given in seconds from its start."""
        edges = pairwise([0, *(round(pause * source.rate) for pause in pauses), len(cut.signal)])
        parts = [Cut(cut.start + a / source.rate, cut.start + b / source.rate, cut.signal[a:b]) for a, b in edges]
        with source.scorers.borrowed() as scorer:
            return [(Clock(*part[:2], source.step_seconds), self.decode_cut(scorer, n_best, part)) for part in parts]

    def _rejection(self, path: Path) -> Rejection | None:
        """Say why a path is not believed. One without words that fits the sound only means that nothing was said."""
        rejection, guess = self.preset.rejection, " ".join(span.word for span in path.spans if span.word)
        if guess:
            confidence, reason = rejection.verdict(path)
            return Rejection(self.spellings.in_text(guess), reason, confidence)
        return Rejection("", "mismatch", 0.0) if rejection.finds_speech(path) else None

    def _utterances_in(self, source: Source, n_best: int, cut: Cut) -> list[list[Hypothesis]]:
        with (source.pause_scorers if self.vocabulary.is_closed else source.scorers).borrowed() as scorer:
            whole = self.decode_cut(scorer, n_best, cut)
            # Noise hides pauses from the segmenter, so what a grammar rejects may be several commands.
            pauses = scorer.pauses(FILE_PAUSE_SECONDS) if not whole[0].words and isinstance(scorer, Endpointer) else []
        return [heard for _, heard in self.decode_parts(source, n_best, cut, pauses)] if pauses else [whole]


class _Online(OnlineDecoder):
    def __init__(self, decoder: GraphDecoder, source: Source, n_best: int, scorer: Scorer) -> None:
        self._decoder, self._source, self._n_best = decoder, source, n_best
        self._scored = ScoredSearch(scorer, decoder.searches)

    def feed(self, signal: np.ndarray, final: bool) -> None:
        self._scored.feed(signal, final)

    def partial(self) -> str:
        text = " ".join(span.word for span in self._scored.search.partial() if span.word)
        return self._decoder.spellings.in_text(text)

    def finish(self, clock: Clock) -> list[Hypothesis]:
        return self._decoder.hypotheses(self._decoder.finished(self._scored, self._n_best), clock)


class _OnlineSpeech(_Online):
    """Ends an utterance at a pause in the speech, whatever other sound goes on."""

    has_endpointer = True

    def __init__(self, decoder: GraphDecoder, source: Source, n_best: int, endpointer: Endpointer) -> None:
        super().__init__(decoder, source, n_best, endpointer)
        self._endpointer = endpointer

    def seconds_to_endpoint(self, now: float) -> float:
        return max(self._endpointer.earliest_end(now) - now, 0.0)


class _OnlineCommands(_OnlineSpeech):
    """Waits longer while a command may go on. If the wait joined what does not belong together, it parts that again."""

    is_patient = True

    def finish_parts(self, clock: Clock) -> list[tuple[Clock, list[Hypothesis]]]:
        whole = self.finish(clock)
        if whole[0].words or not (pauses := self._endpointer.pauses(_PARTING_SECONDS)):
            return [(clock, whole)]
        cut = Cut(clock.start, clock.end, self._endpointer.samples)
        return self._decoder.decode_parts(self._source, self._n_best, cut, pauses)

    def seconds_to_endpoint(self, now: float) -> float:
        if (end := self._endpointer.earliest_end(now)) > now:
            return end - now
        return min(max(end - PAUSE_SECONDS + self._final_pause() - now, 0.0), PAUSE_SECONDS)

    def _final_pause(self) -> float:
        """Return how long a pause ends the utterance. It is decoded afresh, since a search cannot finish and go on."""
        decoder, samples = self._decoder, self._endpointer.samples
        last_part = [round(pause * self._source.rate) for pause in self._endpointer.pauses(_PARTING_SECONDS)[-1:]]
        with self._source.scorers.borrowed() as scorer:
            for first in [0, *last_part]:
                if decoder.preset.rejection.accepts(path := decoder.paths(scorer, samples[first:])[0]):
                    may_go_on = (decoder.vocabulary.automaton.sources == path.spans[-1].history).any()
                    return FILE_PAUSE_SECONDS if may_go_on else PAUSE_SECONDS
        return _UNFINISHED_SECONDS
