"""How words become a model's phones, and what it says by default: what Kaldi keeps in a `lang` folder."""

from abc import ABC, abstractmethod

from cortivox.errors import ModelError
from cortivox.files import PathLike, check_path
from cortivox.models.acoustic.model import AcousticModel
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

    @abstractmethod
    def language_model(self) -> NGramModel | PathLike:
        """Return the n-gram model to use when the user gives none."""

    @abstractmethod
    def pronounce_ngram(self, word: str, by_rule: bool) -> tuple[Pronunciation, ...]:
        """Return the pronunciations of a language model's word: the dictionary's, or if allowed those by rule."""

    def added_words(self, words: WordList | None) -> list[AddedWord]:
        """Read the user's list of words into lower case, and pronounce those that come without phones."""
        added = [] if words is None else read_word_list(words, self.pronouncer, self.phones.names)
        return [word._replace(word=word.word.lower()) for word in added]

    def pronouncer_with(self, added: list[AddedWord]) -> Pronouncer:
        """Return the pronouncer, with further words if there are any."""
        return self.pronouncer.with_words({w.word: w.pronunciations for w in added}) if added else self.pronouncer

    def for_free_speech(self, graph: WordGraph, lm_name: str) -> WordGraph:
        """Return the graph of an n-gram model with whatever else this kind of model can say."""
        return graph

    def _fitted(self, dictionary: Lexicon | PathLike) -> Lexicon:
        if not isinstance(dictionary, Lexicon):
            check_path("dictionary", dictionary, "a Lexicon")
            dictionary = read_lexicon(dictionary)
        return dictionary.fitted_to(self.phones.names)


class PhoneLang(Lang):
    """An acoustic model that names no language and brings no dictionary is English if it has the phones."""

    def __init__(self, model: AcousticModel, dictionary: Dictionary = None) -> None:
        self._model, self.phones, self.has_own_dictionary = model, model.phones, dictionary is None
        self.language = model.language or ("en" if model.lexicon is None and self._has_english_phones() else None)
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
