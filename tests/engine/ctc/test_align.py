import numpy as np
import pytest

from cortivox import Aligner, InputError
from tests.engine.ctc.networks import LETTERS, VOCABULARIES, blurred, pause, scores_of

SPOKEN = "hello little cat the dog sat on twelve logs"


@pytest.fixture(scope="module")
def align():
    return Aligner(model=LETTERS).align


@pytest.mark.parametrize("model", VOCABULARIES.values(), ids=VOCABULARIES)
def test_each_unit_starts_where_the_network_wrote_it(model):
    text, columns = "Hello, little cat! The dog sat on 12 logs.", model.encode(SPOKEN)
    result = Aligner(model=model).align(scores_of(model, columns), text)
    starts = [(5 + 3 * place) for place, column in enumerate(columns) if model.vocabulary[column] not in "| "]
    assert result.text == text and result.confidence > 0.9 and not result.by_rule
    assert [round(phone.start / model.frame_seconds) for word in result.words for phone in word.phones] == starts
    assert result.words[-1].end == pytest.approx((starts[-1] + 2) * model.frame_seconds)


def test_mistakes_in_the_text_stay_local(align):
    rows = scores_of(LETTERS, SPOKEN)
    times = {word.word: (word.start, word.end) for word in align(rows, SPOKEN).words}
    result = align(rows, "hello little cat the enormous dog sat on logs")
    assert [(word.start, word.end) for word in result.words] == [times.get(w.word, (None, None)) for w in result.words]
    doubtful = align(blurred(LETTERS, SPOKEN, SPOKEN.replace("dog", "fog"), 6), SPOKEN).words
    assert min(doubtful, key=lambda word: word.confidence).word == "dog"


def test_another_text_is_refused(align):
    with pytest.raises(InputError, match="does not match"):
        align(scores_of(LETTERS, SPOKEN), "nobody expects a visit from my grandmother")


def test_long_scores_in_chunks(align):
    words = np.random.default_rng(0).choice(SPOKEN.split(), (40, 20))
    sentences = [" ".join(sentence) for sentence in words]
    rows = np.concatenate([part for text in sentences for part in (pause(LETTERS, 2), scores_of(LETTERS, text))])
    result = align(iter(np.array_split(rows, 99)), "\n".join(sentences))
    assert all(word.confidence > 0.9 for word in result.words)
    assert result.words[-1].end == pytest.approx(result.duration - 0.12)
