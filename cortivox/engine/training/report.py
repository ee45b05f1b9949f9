"""What training and adaptation tell of their work."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cortivox.models.acoustic.model import AcousticModel

_BAR_WIDTH = 40
_MOST_NAMED = 20


@dataclass(frozen=True)
class TrainingReport:
    """A trained model, and how it came about."""

    model: AcousticModel
    n_utterances: int  # that were used
    seconds: float  # of their speech
    likelihoods: Mapping[str, Sequence[float]]  # by stage, the log-likelihood of an average frame in each pass
    skipped: Mapping[str, str]  # the reason for each utterance that could not be used
    misfits: Sequence[str]  # the utterances that were left out because they do not sound like their text, worst first
    guessed_words: Sequence[str]  # which the dictionary lacks
    unseen_phones: Sequence[str]

    def lines(self) -> Iterator[str]:
        """Yield the report as text."""
        yield "Log-likelihood of an average frame:"
        yield from _chart(self.likelihoods)
        if self.misfits:
            yield f"Left out, because they do not fit their text ({len(self.misfits):,}, the worst first):"
            yield from (f"  {name}" for name in self.misfits)
        if self.skipped:
            yield f"Skipped ({len(self.skipped):,}):"
            yield from (f"  {name}: {reason}" for name, reason in self.skipped.items())
        if self.guessed_words:
            yield f"Not in the dictionary, and pronounced by rule: {_some(self.guessed_words)}"
        if self.unseen_phones:
            yield f"Phones that were never heard, and so are untrained: {' '.join(self.unseen_phones)}"
        codebook = self.model.codebook
        yield (
            f"Trained {codebook.n_senones:,} senones on {self.n_utterances:,} utterances, "
            f"{self.seconds / 60:,.1f} minutes at {self.model.features.sample_rate} Hz."
        )


def _some(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest


def _chart(likelihoods: Mapping[str, Sequence[float]]) -> Iterator[str]:
    """Draw a bar for every third pass, counted from each stage's last."""
    rows = [
        (stage, number + 1, history[number])
        for stage, history in likelihoods.items()
        for number in range((len(history) - 1) % 3, len(history), 3)
    ]
    values = [value for _, _, value in rows]
    low, high, name_width = min(values), max(values), max(map(len, likelihoods))
    for stage, number, value in rows:
        bar = "#" * (1 + round((_BAR_WIDTH - 1) * (value - low) / max(high - low, 1e-9)))
        yield f"  {stage:<{name_width}} {number:>3} {value:>8.2f} {bar}"
