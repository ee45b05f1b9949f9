import pytest

from cortivox import Aligner, CortivoxError, KeywordSpotter, Recognizer, read_lexicon
from cortivox.models.builtin import builtin_dictionary_path
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.sentences import Sentences

MODEL = "en-us-gaussian"


@pytest.mark.parametrize("value", [5, b"bytes", object()])
@pytest.mark.parametrize("name", ["model", "dictionary", "lm", "grammar", "phrases", "words"])
def test_an_argument_of_a_wrong_type_is_named(name, value):
    with pytest.raises(CortivoxError, match=rf"^<?{name}\b.* {type(value).__name__}"):
        Recognizer(**{"model": MODEL, name: value})


@pytest.mark.parametrize("make", [Aligner, lambda **arguments: KeywordSpotter("yes", **arguments)])
def test_the_aligner_and_the_spotter_check_their_dictionary(make):
    with pytest.raises(CortivoxError, match="dictionary is of type dict, expected a path or a Lexicon"):
        make(model=MODEL, dictionary={"yes": "Y EH S"})


@pytest.mark.parametrize("grammar", ["yes | no", ["yes", "no"], "missing.gram"])
def test_what_is_no_grammar_points_to_phrases(grammar):
    with pytest.raises(CortivoxError, match=r"^grammar is .*JSGF text.*phrases="):
        Recognizer(MODEL, phrases=["stop"]).with_grammar(grammar)


def test_faulty_jsgf_text_is_not_taken_for_a_path():
    with pytest.raises(CortivoxError, match="expected ';'"):
        Recognizer(MODEL, grammar="public <answer> = yes | no")


def test_even_one_word_of_a_users_model_is_not_dropped_in_silence(caplog):
    words = [word for word in read_lexicon(builtin_dictionary_path()) if word.isalpha()][:300]
    Recognizer(MODEL, lm=kneser_ney(Sentences.of([[*words, "你好"]]), 1))
    assert "have no pronunciation and cannot be recognised, such as 你好" in caplog.text
