"""Audio as the transducer's encoder hears it: in passages."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NoReturn

import numpy as np

from cortivox.engine.inputs.batching import BatchingSource
from cortivox.engine.inputs.sources import Cut
from cortivox.engine.transducer.passages import Passage, passages
from cortivox.errors import InputError
from cortivox.frontend.audio import read_samples
from cortivox.models.builtin import builtin_primer_path
from cortivox.models.pretrained.encoder import Encoder

_WORD_OR_TWO_SECONDS = 1.5


class PassageSource(BatchingSource):
    """Its rows are the encoder's, which only the transducer's search can read."""

    def __init__(self, encoder: Encoder, language: str | None) -> None:
        super().__init__(encoder.encode)
        self.rate, self.step_seconds, self.language = encoder.sample_rate, encoder.step_seconds, language

    def new_scorer(self, *_: object, **__: object) -> NoReturn:
        raise InputError("Parakeet's transducer has no rows of scores and so takes only audio; use a CTC model")

    def signals_in(self, cuts: list[Cut]) -> Iterable[np.ndarray]:
        return (passage.samples for passage in self.passages(cuts))

    def passages(self, cuts: Iterable[Cut]) -> Iterator[Passage]:
        """Join the utterances of a recording."""
        return map(self.in_language, passages(cuts, self.rate))

    def in_language(self, passage: Passage) -> Passage:
        """Put a lone word or two after an equally loud sentence of their language, or they may become English."""
        if passage.edges[-1] >= _WORD_OR_TWO_SECONDS or (primer := _primer(self.language, self.rate)) is None:
            return passage
        return Passage(passage.cuts, passage.rate, primer * passage.samples.std())


class NoScores(PassageSource):
    """Refuses rows of scores from elsewhere."""

    open = new_converter = PassageSource.new_scorer


@cache
def _primer(language: str | None, rate: int) -> np.ndarray | None:
    if language is None or not (path := builtin_primer_path(language)).exists():
        return None
    samples = read_samples(path, rate)
    return samples / samples.std()
