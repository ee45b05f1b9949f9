"""Someone else's CTC network as an acoustic model: its tokens are phones, and a word's spellings its pronunciations.

Each phone is an HMM of two states, the token and the blank after it. A pause is the blank alone.

    token -> blank -> leave       either state may stay, and the token may leave at once...
      '----------------^          ...unless the same token comes next
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.ctc.units import BLANK, DELIMITER, Units, spoken_name, unit_names
from cortivox.models.scores import checked_scores
from cortivox.models.state_graph import ctc_graph, log_likelihood
from cortivox.models.words.strings import fold

MAX_TOKENS = 20_000
MAX_CELLS = 100_000_000  # frames times states, in a likelihood
BLANK_PHONE = 0

Network = Callable[[np.ndarray], Any]

_LOOKAHEAD_CLASSES = 63  # with the column for any phone, a whole number of vectors
_TRANSITIONS = np.array([[[1, 1, 1], [0, 1, 1]], [[1, 1, 0], [0, 1, 1]]], np.float32)  # the second is for repeats


class CTCModel:
    """The token list of a CTC network, which is all that the search needs to know of it. Immutable.

    Its (T, V) scores may be logits, log-probabilities or probabilities, as an array, a tensor, nested lists or a batch
    of one. -inf is allowed, but NaN, +inf or a frame of nothing but -inf raises `InputError`.

    Args:
        vocabulary: the token of each column of the scores, as a list or a mapping from token to column. Words are
            parted by a delimiter ("|" or " "), or marked as in SentencePiece ("▁the") or WordPiece ("##ing").
        blank: the blank's column. One past the end adds it to a vocabulary that does not list it.
        frame_seconds: the time between rows.
        delimiter: the token between words, if it is an unusual one.
        language: chooses how numbers in texts are read. Only "en" has a default language model.
        network: a function from mono float32 samples to (T, V) scores. With one, the model takes audio too. It
            must be safe to call from several threads, and must pickle to run in other processes.
        sample_rate: of the samples that `network` takes.

    >>> model = CTCModel(["<pad>", "|", "N", "O"], blank=0, frame_seconds=0.02)
    >>> model.encode("no on")
    [2, 3, 1, 3, 2]
    """

    def __init__(
        self,
        vocabulary: Sequence[str] | Mapping[str, int],
        blank: int = 0,
        frame_seconds: float = 0.02,
        *,
        delimiter: str | None = None,
        language: str | None = "en",
        network: Network | None = None,
        sample_rate: int = 16000,
    ) -> None:
        tokens = _listed(vocabulary)
        if not isinstance(blank, int | np.integer) or not -len(tokens) <= blank <= len(tokens):
            raise ModelError(f"blank is {blank!r}, expected a column of the {len(tokens)} tokens or the one after them")
        if not isinstance(frame_seconds, int | float | np.floating) or not 0.001 <= frame_seconds <= 1:
            raise ModelError(f"frame_seconds is {frame_seconds!r}, expected seconds from 0.001 to 1, such as 0.02")
        if delimiter is not None and delimiter not in tokens:
            raise ModelError(f"the delimiter {delimiter!r} is not in the vocabulary")
        self.vocabulary = (*tokens, BLANK) if blank == len(tokens) else tokens
        self.blank, self.frame_seconds = int(blank) % len(self.vocabulary), float(frame_seconds)
        self.language, self.network, self.sample_rate = language, network, sample_rate
        self._written = unit_names(self.vocabulary, self.blank, delimiter)
        self._spoken = [spoken_name(name) for name in self._written]
        self.units = Units(self._spoken)
        if not list(self.units):
            raise ModelError("the vocabulary has no letters to spell words with")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("phones", "phone_of_token")}

    @classmethod
    def from_pretrained(cls, name_or_folder: PathLike, *, language: str | None = "en", fast: bool = False) -> Self:
        """Load a CTC model in the format of the transformers library, with its network.

        Parakeet runs on our own kernels, and with `fast` it takes longer steps. Others need the extra `neural`.
        """
        from cortivox.models.formats.hugging_face import load_network

        network = load_network(name_or_folder, fast)
        return cls(
            network.tokens,
            network.blank,
            network.frame_seconds,
            delimiter=network.delimiter,
            language=language,
            network=network,
            sample_rate=network.sample_rate,
        )

    @cached_property
    def phones(self) -> PhoneSet:
        """The units as HMMs. A phone's senone is its own number, and the blank is the first."""
        names = (BLANK, *self.units.closer, *self.units)
        own = np.arange(len(names), dtype=np.int32)
        classes = own % _LOOKAHEAD_CLASSES
        triphones = np.tile(own[None, :, None, None], (4, 1, 1, min(len(names), _LOOKAHEAD_CLASSES)))
        senones = np.tile(np.stack([own, np.full_like(own, BLANK_PHONE)], axis=1), (len(_TRANSITIONS), 1))
        matrices = np.arange(len(_TRANSITIONS), dtype=np.int32).repeat(len(names))
        repeats = own + len(names)
        return PhoneSet(names, (BLANK_PHONE,), 0 * own, classes, triphones, senones, matrices, _TRANSITIONS, repeats)

    @cached_property
    def phone_of_token(self) -> np.ndarray:
        """(V,) int32. Tokens that differ in letter case share a phone, and those that spell nothing join the blank."""
        numbers = {name: number for number, name in enumerate(self.phones.names)}
        return np.array([numbers.get(name, BLANK_PHONE) for name in self._spoken], np.int32)

    def encode(self, text: str) -> list[int]:
        """Return the columns that spell a text. Letter case is folded where the vocabulary lacks the one given."""
        written, spoken = Units(self._written), self.units
        columns = {name: index for names in (self._spoken, self._written) for index, name in _first_places(names)}
        labels: list[str] = []
        for word in text.split():
            spellings = written.spellings(word) or spoken.spellings(fold(word))
            if not spellings:
                raise InputError(f"the vocabulary cannot spell {word!r}")
            labels += [DELIMITER] * bool(labels and spoken.closer) + list(spellings[0])
        return [columns[label] for label in labels]

    def log_likelihood(self, log_probs: Any, text: str | Sequence[int]) -> float:
        """Return the log probability of a text, or of a list of columns, summed over its alignments with (T, V) scores.

        It is minus the CTC loss, and -inf if the text does not fit into T rows. Subwords can spell a text in several
        ways, and `encode` picks one, so give your tokeniser's columns for those.

        >>> model = CTCModel(["<pad>", "a"])
        >>> round(math.exp(model.log_likelihood(np.log([[0.5, 0.5], [0.5, 0.5]]), "a")), 6)
        0.75
        """
        from scipy.special import log_softmax

        labels = np.asarray(self.encode(text) if isinstance(text, str) else text)
        is_label = np.isin(labels, np.delete(np.arange(len(self.vocabulary)), self.blank))
        if labels.ndim != 1 or not is_label.all():
            raise InputError(f"expected a text, or a list of columns below {len(self.vocabulary)} without the blank")
        rows = checked_scores(log_probs, len(self.vocabulary), np.float64)
        if not len(rows):
            return -math.inf if len(labels) else 0.0
        if len(rows) * (2 * len(labels) + 2) > MAX_CELLS:
            raise InputError(f"frames times twice the labels exceed {MAX_CELLS:,}; score the text in parts")
        return log_likelihood(ctc_graph(labels.astype(int), self.blank), log_softmax(rows, axis=1))


def _listed(vocabulary: Any) -> tuple[str, ...]:
    if isinstance(vocabulary, Mapping):
        if set(vocabulary.values()) != set(range(len(vocabulary))):
            raise ModelError("a vocabulary that is a mapping must give each token a column, from 0 and without gaps")
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    tokens = tuple(vocabulary) if isinstance(vocabulary, Sequence | np.ndarray) else ()
    if not tokens or not all(isinstance(token, str) for token in tokens):
        raise ModelError("the vocabulary must be a list of strings, or a mapping from each to its column")
    if len(tokens) > MAX_TOKENS:
        raise ModelError(f"the vocabulary has {len(tokens):,} tokens; the limit is {MAX_TOKENS:,}")
    return tuple(map(str, tokens))


def _first_places(names: Sequence[str]) -> list[tuple[int, str]]:
    """Number the names backwards, so that a dictionary made of them keeps the first place of each."""
    return list(enumerate(names))[::-1]
