"""The one step that makes a result of what was heard in each utterance, for every task, file and stream."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import Any, NamedTuple

from cortivox.engine.results.doubles import doubled_words
from cortivox.engine.results.record import Rejection
from cortivox.engine.results.result import Result
from cortivox.engine.results.segments import interleaved
from cortivox.engine.results.words import AnyWord, mean_confidence
from cortivox.models.grammar.network import Match


class Hypothesis(NamedTuple):
    """One way to hear one utterance."""

    words: tuple[AnyWord, ...]
    score: float = 0.0
    match: Match | None = None
    rejected: Rejection | None = None  # in place of words


class Draft(NamedTuple):
    """What a task makes of one input."""

    utterances: Sequence[list[Hypothesis]]  # in order, each with its hypotheses, best first
    n_alternatives: int = 0
    fields: Mapping[str, Any] = {}  # further ones of the result

    @classmethod
    def of_channels(cls, drafts: Mapping[int | None, "Draft"]) -> "Draft":
        """Join the drafts of a recording's channels, giving each word its channel."""
        if None in drafts:
            return drafts[None]
        utterances = [
            [one._replace(words=tuple(replace(word, channel=channel) for word in one.words)) for one in hypotheses]
            for channel, draft in drafts.items()
            for hypotheses in draft.utterances
        ]
        utterances.sort(
            key=lambda hypotheses: min((one.words[0].start or 0 for one in hypotheses if one.words), default=0)
        )
        return next(iter(drafts.values()))._replace(utterances=utterances)

    def said_once(self) -> "Draft":
        """Return the draft without the words in which one channel only repeats another."""
        is_double = doubled_words(word for hypotheses in self.utterances for word in hypotheses[0].words)

        def without_doubles(heard: Hypothesis) -> Hypothesis:
            words = tuple(filterfalse(is_double, heard.words))
            return heard._replace(words=words, match=heard.match if words else None)

        return self._replace(utterances=[list(map(without_doubles, hypotheses)) for hypotheses in self.utterances])

    @classmethod
    def of_results(cls, results: Sequence[Result]) -> "Draft":
        """Take a stream's results for the utterances of one recording. Ranks stand in for their scores."""
        utterances = [
            [
                Hypothesis(heard.words, -rank, Match(heard.rule, heard.tags, slots=heard.slots), heard.rejected)
                for rank, heard in enumerate(result.alternatives or [result])
            ]
            for result in results
        ]
        return cls(utterances, max((len(result.alternatives) for result in results), default=0))


def finished(draft: Draft, warnings: tuple[str, ...] = (), **origin: Any) -> Result[Any]:
    """Join the best hypothesis of each utterance, and as alternatives the best combinations of their hypotheses."""
    combinations = [_joined(choice) for choice in _best_combinations(draft.utterances, draft.n_alternatives)]
    alternatives = tuple({alternative.text: alternative for alternative in combinations}.values())
    fields = {**draft.fields, **origin, "warnings": warnings + draft.fields.get("warnings", ())}
    return _joined([hypotheses[0] for hypotheses in draft.utterances], alternatives=alternatives, **fields)


def _joined(hypotheses: Sequence[Hypothesis], **fields: Any) -> Result[Any]:
    words = interleaved([word for hypothesis in hypotheses for word in hypothesis.words])
    matches = [hypothesis.match for hypothesis in hypotheses if hypothesis.match]
    rule, tags = matches[0].rule if matches else None, tuple(tag for match in matches for tag in match.tags)
    slots = {name: value for match in matches for name, value in match.slots.items()}
    refused = (hypothesis.rejected for hypothesis in hypotheses if hypothesis.rejected and not words)
    rejected = max(refused, key=lambda guess: (guess.reason != "no speech", guess.confidence), default=None)
    fields = {"confidence": mean_confidence(words), **fields}
    return Result.from_words(words, rule=rule, tags=tags, slots=slots, rejected=rejected, **fields)


def _best_combinations(utterances: Sequence[list[Hypothesis]], count: int) -> list[list[Hypothesis]]:
    best: list[tuple[float, Any]] = [(0.0, None)][:count]  # a score and a linked list of hypotheses, last first
    for hypotheses in utterances:
        longer = (
            (score + hypothesis.score, (hypothesis, chosen)) for score, chosen in best for hypothesis in hypotheses
        )
        best = heapq.nlargest(count, longer, key=lambda combination: combination[0])
    combinations = []
    for _, chosen in best:
        combination = []
        while chosen:
            hypothesis, chosen = chosen
            combination.append(hypothesis)
        combinations.append(combination[::-1])
    return combinations
