"""How words become a CTC model's tokens."""

from cortivox.engine.ctc.presets import CTCPreset
from cortivox.engine.recognition.lang import Dictionary, Lang
from cortivox.errors import ModelError
from cortivox.files import PathLike
from cortivox.models.builtin import builtin_dictionary_path, builtin_lm_path
from cortivox.models.ctc.fragments import with_fragments
from cortivox.models.ctc.model import CTCModel
from cortivox.models.ctc.speller import Speller
from cortivox.models.formats.word_list import AddedWord, WordList
from cortivox.models.word_graph import WordGraph
from cortivox.models.words.lexicon import Lexicon, Pronunciation, read_lexicon


class TokenLang(Lang):
    """Without a dictionary any word can be spelled. With one, free speech is limited to its words."""

    pronouncer: Speller

    def __init__(self, model: CTCModel, dictionary: Dictionary, preset: CTCPreset) -> None:
        self._model, self._preset = model, preset
        self.phones, self.has_own_dictionary = model.phones, dictionary is None
        lexicon = self._fitted(Lexicon({}) if dictionary is None else dictionary)
        common_words = read_lexicon(builtin_dictionary_path()) if model.language == "en" else None
        self.pronouncer = Speller(model.units, lexicon, model.language, common_words=common_words)

    def language_model(self) -> PathLike:
        if self._model.language != "en":
            raise ModelError("the CTC model is not English and so has no language model; give lm, grammar or phrases")
        return builtin_lm_path()

    def added_words(self, words: WordList | None) -> list[AddedWord]:
        """Read the user's list of words, in which a pronunciation is a spelling."""
        closed = self.pronouncer.closed
        return [word._replace(pronunciations=closed(word.pronunciations)) for word in super().added_words(words)]

    def pronounce_ngram(self, word: str, by_rule: bool) -> tuple[Pronunciation, ...]:
        """Return the spellings of a language model's word; those in the dictionary alone, if there is one."""
        speller = self.pronouncer
        return speller.pronunciations(word) if self.has_own_dictionary or word in speller.lexicon else ()

    def for_free_speech(self, graph: WordGraph, lm_name: str) -> WordGraph:
        """Return the graph with a way to spell out any other word, unless a dictionary limits them."""
        if not self.has_own_dictionary:
            return graph
        if 2 * len(graph.unpronounced) > len(graph.words):
            examples = ", ".join(graph.words[index] for index in graph.unpronounced[:: len(graph.words) // 9 + 1][:3])
            raise ModelError(
                f"{lm_name}: the model's vocabulary cannot spell {len(graph.unpronounced):,} of its "
                f"{len(graph.words):,} words, such as {examples}"
            )
        costs, search = self._preset.spelling, self._preset.search
        if costs is None:
            return graph
        surplus = search.word_penalty / search.language_weight  # the search takes each unit for a word
        return with_fragments(graph, self._model, costs._replace(word=costs.word - surplus, unit=costs.unit + surplus))
