"""From the paths of each utterance to the words, times and alternatives of a result."""

import heapq
from collections.abc import Sequence
from typing import Any, NamedTuple

from cortivox.engine.presets import Preset
from cortivox.engine.results import Result, Word, mean_confidence
from cortivox.engine.search.paths import Path
from cortivox.engine.vocabulary import Vocabulary
from cortivox.models.grammar.network import Match


class Clock(NamedTuple):
    """Where an utterance lies in its recording, in seconds."""

    start: float
    end: float
    step: float

    def time(self, n_steps: int) -> float:
        """Return the time after some steps."""
        return round(min(self.start + n_steps * self.step, self.end), 6)


class Reading(NamedTuple):
    """One way to hear one utterance."""

    words: tuple[Word, ...]
    score: float
    match: Match | None = None


def readings_of(paths: list[Path], clock: Clock, preset: Preset, vocabulary: Vocabulary) -> list[Reading]:
    """Return a reading for each path. Speech that a grammar does not cover has one reading, without words."""
    judge, accepts = preset.judge, preset.rejection.accepts
    if vocabulary.is_closed:
        paths = list(filter(accepts, paths)) if accepts(paths[0]) else []
    readings = []
    for path in paths:
        words = tuple(
            Word(span.word, clock.time(span.start), clock.time(span.end), judge.confidence(span))
            for span in path.spans
            if span.word is not None
        )
        readings.append(Reading(words, path.score, vocabulary.match([word.word for word in words]) if words else None))
    return readings or [Reading((), 0.0)]


def result_of(utterances: Sequence[list[Reading]], n_alternatives: int = 0, **fields: Any) -> Result:
    """Join the best reading of each utterance, and as alternatives the best combinations of their readings."""
    combinations = [_joined(choice) for choice in _best_combinations(utterances, n_alternatives)]
    alternatives = {alternative.text: alternative for alternative in combinations}
    return _joined([readings[0] for readings in utterances], alternatives=tuple(alternatives.values()), **fields)


def _joined(readings: Sequence[Reading], **fields: Any) -> Result:
    words = [word for reading in readings for word in reading.words]
    matches = [reading.match for reading in readings if reading.match]
    return Result.from_words(
        words,
        confidence=mean_confidence(words),
        rule=matches[0].rule if matches else None,
        tags=tuple(tag for match in matches for tag in match.tags),
        **fields,
    )


def _best_combinations(utterances: Sequence[list[Reading]], count: int) -> list[list[Reading]]:
    best: list[tuple[float, Any]] = [(0.0, None)][:count]  # a score and a linked list of readings, last first
    for readings in utterances:
        longer = ((score + reading.score, (reading, chosen)) for score, chosen in best for reading in readings)
        best = heapq.nlargest(count, longer, key=lambda combination: combination[0])
    combinations = []
    for _, chosen in best:
        combination = []
        while chosen:
            reading, chosen = chosen
            combination.append(reading)
        combinations.append(combination[::-1])
    return combinations
