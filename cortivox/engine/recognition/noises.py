"""Stray words in open transcription: a bark or a clatter that the speech detector half believes."""

from collections.abc import Iterable, Iterator
from statistics import fmean

from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.scoring.speech import speech_in
from cortivox.engine.search.paths import Path, Span
from cortivox.engine.tuning.calibration import Calibration, probability

_PAUSE_SECONDS = 0.3  # between phrases
_SURE_SPEECH = 5.0  # mean log odds; clear speech has about 8
_REACH = 5.5  # a phrase this far below the utterance's surest is no voice, not even a faint one
_FEW_WORDS, _LEAST_LONE_CONFIDENCE = 2, 0.5  # so few, without sure speech, are more often a noise than misheard


def speech_of(spans: Iterable[Span], scorer: Scorer) -> float:
    """Return the detector's mean log odds in the words among some spans."""
    return speech_in(scorer, ((span.start, span.end) for span in spans if span.word))


def without_noises(path: Path, scorer: Scorer, confidence: Calibration[Span]) -> Path:
    """Take the words out of each phrase against which the detector and the words' confidence together speak."""
    phrases = [(speech_of(spans, scorer), spans) for spans in _phrases(path, _PAUSE_SECONDS / scorer.step_seconds)]
    least = max((speech for speech, _ in phrases), default=0) - _REACH
    needed = _LEAST_LONE_CONFIDENCE if sum(len(spans) for _, spans in phrases) <= _FEW_WORDS else 0.0
    noises = {
        span.start
        for speech, spans in phrases
        if speech < _SURE_SPEECH
        and (speech < least or fmean(confidence.together(spans)) < max(probability(-speech), needed))
        for span in spans
        if speech_of([span], scorer) < _SURE_SPEECH  # a sentence may follow a tune without a pause
    }
    return path._replace(spans=[span._replace(word=None) if span.start in noises else span for span in path.spans])


def _phrases(path: Path, pause_steps: float) -> Iterator[list[Span]]:
    phrase: list[Span] = []
    for span in path.spans:
        if span.word and phrase and span.start - phrase[-1].end >= pause_steps:
            yield phrase
            phrase = []
        if span.word:
            phrase.append(span)
    if phrase:
        yield phrase
