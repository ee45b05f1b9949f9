"""How words become a CTC model's tokens."""

from cortivox.engine.recognition.lang import Dictionary, Lang
from cortivox.errors import ModelError
from cortivox.files import PathLike
from cortivox.models.builtin import builtin_dictionary_path, builtin_lm_path
from cortivox.models.ctc.model import CTCModel
from cortivox.models.ctc.speller import Speller
from cortivox.models.ctc.units import OPENER
from cortivox.models.formats.word_list import AddedWord, WordList
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.model import NGramModel
from cortivox.models.ngram.sentences import Sentences
from cortivox.models.word_graph import WordGraph
from cortivox.models.words.lexicon import Lexicon, Pronunciation, read_lexicon


class TokenLang(Lang):
    """Without a dictionary any word can be spelled. With one, free speech is limited to its words."""

    pronouncer: Speller

    def __init__(self, model: CTCModel, dictionary: Dictionary, language: str | None) -> None:
        self._model, self.has_language_model = model, language == "en"
        self.phones, self.has_own_dictionary = model.phones, dictionary is None
        lexicon = self._fitted(Lexicon({}) if dictionary is None else dictionary)
        common_words = read_lexicon(builtin_dictionary_path()) if language == "en" else None
        self.pronouncer = Speller(model.units, lexicon, language, common_words=common_words)

    def language_model(self) -> NGramModel | PathLike:
        """Return the English n-grams, or for another language a stand-in, which the search all but ignores."""
        if self.has_language_model:
            return builtin_lm_path()
        if not self.has_own_dictionary:
            raise ModelError("the CTC model is not English and so has no language model; give lm, grammar or phrases")
        words = (unit.removeprefix(OPENER) for unit in self._model.units)
        return kneser_ney(Sentences.of([[next(filter(self.pronouncer.pronunciations, words))]]), 1)

    def added_words(self, words: WordList | None) -> list[AddedWord]:
        """Read the user's list of words, in which a pronunciation is a spelling."""
        closed = self.pronouncer.closed
        return [word._replace(pronunciations=closed(word.pronunciations)) for word in super().added_words(words)]

    def pronounce_ngram(self, word: str, by_rule: bool) -> tuple[Pronunciation, ...]:
        """Return the spellings of a language model's word; those in the dictionary alone, if there is one."""
        speller = self.pronouncer
        return speller.pronunciations(word) if self.has_own_dictionary or word in speller.lexicon else ()

    def check_graph(self, graph: WordGraph, lm_name: str) -> None:
        """Refuse a language model in another script, since every word would then be an unknown one."""
        if self.has_own_dictionary and 2 * len(graph.unpronounced) > len(graph.words):
            examples = ", ".join(graph.words[index] for index in graph.unpronounced[:: len(graph.words) // 9 + 1][:3])
            raise ModelError(
                f"{lm_name}: the model's vocabulary cannot spell {len(graph.unpronounced):,} of its "
                f"{len(graph.words):,} words, such as {examples}"
            )
