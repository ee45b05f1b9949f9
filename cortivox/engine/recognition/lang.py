"""How words become a model's phones, and what it says by default: what Kaldi keeps in a `lang` folder."""

from abc import ABC, abstractmethod

from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike, check_path
from cortivox.models.acoustic.model import AcousticModel, Topic
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.builtin import builtin_dictionary_path, builtin_lm_path
from cortivox.models.formats.word_list import AddedWord, WordList, read_word_list
from cortivox.models.ngram.model import NGramModel
from cortivox.models.word_graph import WordGraph
from cortivox.models.words.lexicon import Lexicon, Pronunciation, read_lexicon
from cortivox.models.words.pronouncer import Pronouncer

Dictionary = Lexicon | PathLike | None


class Lang(ABC):
    """A model's phones with a dictionary. It never changes, so threads may share it."""

    phones: PhoneSet
    pronouncer: Pronouncer
    has_own_dictionary: bool
    topic: Topic | None = None  # is mixed into `language_model`

    @abstractmethod
    def language_model(self) -> NGramModel | PathLike:
        """Return the n-gram model to use when the user gives none."""

    @abstractmethod
    def pronounce_ngram(self, word: str, by_rule: bool) -> tuple[Pronunciation, ...]:
        """Return the pronunciations of a language model's word: the dictionary's, or if allowed those by rule."""

    def added_words(self, words: WordList | None) -> list[AddedWord]:
        """Read the user's list of words into lower case, and pronounce those that come without phones."""
        added = [] if words is None else read_word_list(words, self.pronouncer, self.phones.names)
        return [word._replace(word=word.word.lower(), written=word.word) for word in added]

    def pronouncer_with(self, added: list[AddedWord]) -> Pronouncer:
        """Return the pronouncer, with further words if there are any."""
        return self.pronouncer.with_words({w.word: w.pronunciations for w in added}) if added else self.pronouncer

    def check_graph(self, graph: WordGraph, lm_name: str) -> None:  # noqa: B027 (most can use any)
        """Refuse the graph of an n-gram model that this kind of model cannot use."""

    def _fitted(self, dictionary: Lexicon | PathLike) -> Lexicon:
        if not isinstance(dictionary, Lexicon):
            check_path("dictionary", dictionary, "a Lexicon")
            dictionary = read_lexicon(dictionary)
        return dictionary.fitted_to(self.phones.names)


class PhoneLang(Lang):
    """An acoustic model that names no language and brings no dictionary is English if it has the phones.

    Its phones may serve another language, if the user brings that language's dictionary.
    """

    def __init__(self, model: AcousticModel, dictionary: Dictionary = None, language: str | None = None) -> None:
        self._model, self.phones, self.has_own_dictionary = model, model.phones, dictionary is None
        own = model.language or ("en" if model.lexicon is None and self._has_english_phones() else None)
        if own and language and dictionary is None and not own.lower().startswith(language):
            raise InputError(
                f"{model.name} is a model of {own!r}, not of {language!r}; use parakeet to transcribe, "
                "or a model of that language"
            )
        self.language, self.topic = language or own, model.topic
        self.pronouncer = Pronouncer(
            self._own_lexicon() if dictionary is None else self._fitted(dictionary), self.language
        )

    def language_model(self) -> NGramModel | PathLike:
        if self._model.ngrams is not None:
            return self._model.ngrams
        if self.language != "en":
            raise ModelError(f"{self._model.name}: the model has no language model; give --lm, --grammar or --phrases")
        return builtin_lm_path()

    def pronounce_ngram(self, word: str, by_rule: bool) -> tuple[Pronunciation, ...]:
        listed = self.pronouncer.lexicon.pronunciations(word)
        return listed or (self.pronouncer.phrase_pronunciations(word) if by_rule else ())

    def _own_lexicon(self) -> Lexicon:
        if self._model.lexicon is not None:
            return self._model.lexicon
        if self.language != "en":
            raise ModelError(f"{self._model.name}: the model lacks the English phones; give its dictionary with --dict")
        return self._fitted(builtin_dictionary_path())

    def _has_english_phones(self) -> bool:
        return set(self._fitted(builtin_dictionary_path()).phones) <= set(self.phones.names)
