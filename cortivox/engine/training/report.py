"""What training and adaptation tell of their work."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cortivox.engine.output.error_rate import ErrorCounts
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


@dataclass(frozen=True)
class AdaptationReport:
    """An adapted model, and how it came about."""

    model: AcousticModel
    method: str  # for the Gaussians: "MLLR and MAP", "shift" or "none"
    transcribed_seconds: float
    recognised_seconds: float  # of speech without a transcript, in which the recogniser was sure of its words
    skipped: Mapping[str, str]  # the reason for each utterance that could not be used
    taught_seconds: float  # of speech that the teacher transcribed
    changed: tuple[str, ...]  # any of "Gaussians", "network" and "language model"; none if the old model was kept
    errors_before: ErrorCounts | None  # against the teacher or the transcripts, if any speech was held aside
    errors_after: ErrorCounts | None  # of the adapted model, even if the old one was kept

    def lines(self) -> Iterator[str]:
        """Yield the report as text."""
        taught = f", {self.taught_seconds:,.1f} s of taught" if self.taught_seconds else ""
        yield (
            f"Learned from {self.transcribed_seconds:,.1f} s of transcribed{taught} and "
            f"{self.recognised_seconds:,.1f} s of recognised speech. Method: {self.method}."
        )
        if (before := self.errors_before) and (after := self.errors_after):
            truth = "the teacher" if self.taught_seconds else "the transcripts"
            yield (
                f"Word errors against {truth}, in {before.words:,} words that were held aside: "
                f"{before.rate:.1%} before, {after.rate:.1%} after."
            )
        yield f"Adapted: {', '.join(self.changed)}." if self.changed else "The model is the old one."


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
