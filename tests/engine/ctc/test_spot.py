import numpy as np
import pytest

from cortivox import GrammarError, KeywordSpotter
from tests.engine.ctc.networks import LETTERS, VOCABULARIES, blurred, pause, scores_of


@pytest.mark.parametrize("model", VOCABULARIES.values(), ids=VOCABULARIES)
def test_whole_words_are_found_and_parts_of_words_are_not(model):
    spot = KeywordSpotter(["Cat", "the mat", "log 2"], model).spot
    assert spot(scores_of(model, "cat sat on the mat by log two")).text == "Cat the mat log 2"
    assert spot(scores_of(model, "the bobcat ate the matter of cattle")).text == ""


def test_a_hit_has_the_times_of_its_letters_and_a_score_that_falls_with_the_fit():
    spot = KeywordSpotter("smart mirror", LETTERS).spot
    rows = np.concatenate([pause(LETTERS, 100), scores_of(LETTERS, "a smart mirror")])
    (clear,), (doubtful,) = spot(rows).words, spot(blurred(LETTERS, "smart mirror", "smart mirrur", 3)).words
    assert (clear.start, clear.end) == pytest.approx((100.22, 100.92))
    assert 0.5 < doubtful.confidence < clear.confidence


def test_a_stream_of_scores_gives_the_same_hits():
    spotter, rows = KeywordSpotter(["cat"], LETTERS), scores_of(LETTERS, "the cat saw the other little cat")
    stream = spotter.stream()
    early = [hit for row in rows for hit in stream.feed(row[None])]
    assert early and tuple(hit.words[0] for hit in early + stream.finish()) == spotter.spot(rows).words


def test_a_keyword_that_cannot_be_spelled_is_named():
    with pytest.raises(GrammarError, match="привет"):
        KeywordSpotter(["привет"], LETTERS)
