"""The words of a corpus: how they are pronounced in training, and what the model keeps of them."""

import logging
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from cortivox.engine.training.config import TrainingConfig
from cortivox.engine.training.graphs import Transcript
from cortivox.errors import InputError
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.builtin import builtin_dictionary_path
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.sentences import Sentences
from cortivox.models.words.lexicon import Lexicon, read_lexicon
from cortivox.models.words.pronouncer import Pronouncer
from cortivox.models.words.text import TextReader

MAX_PHONES = 500
SILENCE_NAME = "SIL"
_MOST_UNLISTED = 0.3  # the share of running words beyond which the dictionary is taken for the wrong one

_log = logging.getLogger(__name__)


class Language:
    """A dictionary, which is the user's, the built-in one or the spelling of the `texts` themselves."""

    def __init__(self, texts: Sequence[str], config: TrainingConfig) -> None:
        dictionary, graphemes, tag = config.dictionary, config.graphemes, config.language
        self._is_builtin = dictionary is None and not graphemes
        if self._is_builtin and tag and not TextReader(language=tag).is_english:
            raise InputError(f"the built-in dictionary is English; for {tag!r} give --dict or --graphemes")
        self.tag = "en" if self._is_builtin else tag or None
        source = _spellings(texts, self.tag) if graphemes else dictionary
        self.lexicon = source if isinstance(source, Lexicon) else read_lexicon(source or builtin_dictionary_path())
        self.phones = _silence_first(self.lexicon.phones)
        self._numbers = {phone: number for number, phone in enumerate(self.phones)}
        self.pronouncer = Pronouncer(self.lexicon, self.tag)
        self.phone_ids = cache(self._phone_ids)
        if not graphemes:
            self._require_coverage(texts)

    def guessed_words(self, transcripts: Iterable[Transcript]) -> list[str]:
        """Return the words that the dictionary lacks, which are pronounced by rule."""
        return self.pronouncer.by_rule(word for transcript in transcripts for word in _first_reading(transcript))

    def given_to(self, model: AcousticModel, transcripts: Sequence[Transcript]) -> AcousticModel:
        """Return the model with what it needs to work alone."""
        if self._is_builtin:
            return replace(model, language=self.tag)
        lexicon = self.lexicon
        if guessed := {word: self.pronouncer.pronunciations(word) for word in self.guessed_words(transcripts)}:
            lexicon = Lexicon(dict(lexicon.items()) | guessed)
        ngrams = kneser_ney(Sentences.of(map(_first_reading, transcripts)))
        return replace(model, language=self.tag, lexicon=lexicon, ngrams=ngrams)

    def _phone_ids(self, word: str) -> list[list[int]]:
        return [[self._numbers[phone] for phone in phones] for phones in self.pronouncer.pronunciations(word)]

    def _require_coverage(self, texts: Sequence[str]) -> None:
        reader = TextReader(self.pronouncer, self.tag)
        words = [word for sentence in reader.sentences("\n".join(texts)) for word in sentence]
        unlisted = [word for word in words if word not in self.pronouncer]
        if len(unlisted) > _MOST_UNLISTED * len(words):
            name = "the built-in English dictionary" if self._is_builtin else "the dictionary"
            examples = ", ".join(list(dict.fromkeys(unlisted))[:5])
            raise InputError(
                f"{name} lacks {len(unlisted):,} of the {len(words):,} words of the transcripts, such as {examples}; "
                "give a --dict that has them, or train with --graphemes"
            )


def _silence_first(phones: Sequence[str]) -> tuple[str, ...]:
    """Return a model's phones: the dictionary's silence or a new one, and then those of speech."""
    if len(phones) > MAX_PHONES:
        raise InputError(f"there are {len(phones)} different phones; the limit is {MAX_PHONES}")
    silence = next((phone for phone in phones if phone.upper() == SILENCE_NAME), SILENCE_NAME)
    if not (speech := [phone for phone in phones if phone != silence]):
        raise InputError("the dictionary has no phones other than silence")
    return (silence, *speech)


def _first_reading(transcript: Transcript) -> list[str]:
    return [word for readings in transcript for word in readings[0]]


def _spellings(texts: Sequence[str], tag: str | None) -> Lexicon:
    """Return a dictionary whose phones are the letters of each word."""
    tokens = TextReader(language=tag).tokens("\n".join(texts))
    words = {word for token in tokens for word in token.readings[0]}
    letters = {word: [letter for letter in word if unicodedata.category(letter)[0] in "LM"] for word in words}
    if not any(letters.values()):
        raise InputError("the transcripts have no words that are written with letters")
    return Lexicon({word: [spelled] for word, spelled in letters.items() if spelled})
