"""What a recogniser, a spotter and an aligner ask of a model, and the one place where a model declines."""

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np

from cortivox.engine.recognition.decoder import Decoder, DecoderConfig
from cortivox.errors import InputError
from cortivox.models.formats.word_list import WordList

if TYPE_CHECKING:  # a short run loads only the task that it does
    from cortivox.engine.alignment.text_aligner import TextAligner
    from cortivox.engine.cortical.beliefs import SpeechBeliefs
    from cortivox.engine.spotting.finder import KeywordFinder

Task = Literal[
    "follow a grammar or a list of phrases",
    "use an n-gram model or a dictionary",
    "spot keywords",
    "align text",
    "run the cortical search or show its beliefs",
]

_WITH_WORD_GRAPHS = "en-us, or a CTC model such as nvidia/parakeet-ctc-0.6b"
_ABLE_MODELS: dict[Task, str] = {"run the cortical search or show its beliefs": "an acoustic model such as en-us"}


class Backend:
    """A loaded model under one preset. It never changes, so threads may share it and all that it returns.

    A kind of model writes the methods for the tasks that it can do.
    """

    kind: str  # as messages name it
    languages: tuple[str, ...]  # the codes of those that it may hear; none if the model does not say

    def decoder(self, config: DecoderConfig) -> Decoder:
        """Return a decoder for what may be said."""
        raise NotImplementedError

    def keyword_finder(self, phrases: Iterable[str] | PathLike[str], words: WordList | None) -> "KeywordFinder":
        """Return a finder of some phrases, given further pronunciations."""
        self.refuse("spot keywords")

    def text_aligner(self, words: WordList | None) -> "TextAligner":
        """Return an aligner, given further pronunciations."""
        self.refuse("align text")

    def beliefs(self, decoder: Any, config: DecoderConfig, samples: np.ndarray, text: str | None) -> "SpeechBeliefs":
        """Return the CBHMM's beliefs among all that one of this backend's decoders may say, or along a text."""
        self.refuse("run the cortical search or show its beliefs")

    def refuse(self, task: Task) -> NoReturn:
        """Say that this model cannot do a task, and which can."""
        raise InputError(f"{self.kind} cannot {task}; use {_ABLE_MODELS.get(task, _WITH_WORD_GRAPHS)}")
