"""What a recogniser asks of any kind of model: hypotheses for whole utterances, and for live ones."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from cortivox.engine.batch.parallel import Map
from cortivox.engine.inputs.sources import Clock, Cut, Source, Sources
from cortivox.engine.results.finishing import Hypothesis
from cortivox.engine.tuning.rejection import threshold_for
from cortivox.errors import InputError
from cortivox.files import PathLike
from cortivox.models.formats.word_list import WordList
from cortivox.models.grammar.model import Grammar
from cortivox.models.ngram.model import NGramModel

LanguageModel = NGramModel | PathLike | None
GrammarSource = Grammar | PathLike | None
Phrases = Iterable[str] | PathLike | None
SearchName = Literal["viterbi", "cortical"]
CorticalMode = Literal["gated", "fused", "bottom_up", "literal"]


@dataclass(frozen=True, kw_only=True)
class DecoderConfig:
    """What may be said, and how to search for it: those arguments of `Recognizer`."""

    lm: LanguageModel = None
    grammar: GrammarSource = None
    phrases: Phrases = None
    words: WordList | None = None
    sensitivity: float = 0.5
    search: SearchName = "viterbi"
    cortical_mode: CorticalMode = "gated"

    def __post_init__(self) -> None:
        threshold_for(self.sensitivity)
        for name, choices in ("search", get_args(SearchName)), ("cortical_mode", get_args(CorticalMode)):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} is {value!r}, expected {' or '.join(map(repr, choices))}")


class OnlineDecoder(ABC):
    """The changing state of one signal's decoding, for one utterance after another."""

    has_endpointer = False
    is_patient = False  # whether a short pause in the sound leaves it to the endpointer to end an utterance

    @abstractmethod
    def feed(self, signal: np.ndarray, final: bool) -> None:
        """Take the next part of an utterance, which this begins if none is open."""

    @abstractmethod
    def partial(self) -> str:
        """Return the best guess at the words of the open utterance."""

    @abstractmethod
    def finish(self, clock: Clock) -> list[Hypothesis]:
        """Return at least one hypothesis, best first, for the utterance whose final part has been fed."""

    def finish_parts(self, clock: Clock) -> list[tuple[Clock, list[Hypothesis]]]:
        """Like `finish`, for a decoder that may find several utterances in what was taken for one."""
        return [(clock, self.finish(clock))]

    def seconds_to_endpoint(self, now: float) -> float:
        """With an endpointer: return when to ask again, or 0 if speech is over at `now` seconds of the utterance."""
        raise NotImplementedError


class Decoder(ABC):
    """A model and what it may say. Threads may share it."""

    sources: Sources

    @abstractmethod
    def decode(self, source: Source, cuts: Iterable[Cut], n_best: int, each: Map) -> Iterable[list[Hypothesis]]:
        """Return the hypotheses of each utterance of one recording, in order. `each` may use threads."""

    @abstractmethod
    def online(self, source: Source, n_best: int) -> OnlineDecoder:
        """Return the state for one live signal."""
