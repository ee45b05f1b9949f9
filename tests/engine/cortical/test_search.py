import gzip
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cortivox import InputError, Recognizer
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.output.error_rate import count_errors
from cortivox.engine.recognition.vocabulary import OpenVocabulary
from cortivox.frontend.audio import read_samples
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.sentences import Sentences

COMMAND = Path(__file__).parents[3] / "samples" / "command.flac"
SPOKEN = "turn on the kitchen light"
PHRASES = [SPOKEN, "turn off the kitchen light", "turn on the bedroom light", "open the door"]
MODEL = "en-us-gaussian"


@pytest.fixture(scope="module")
def cortical():
    return Recognizer(MODEL, phrases=PHRASES, search="cortical")


@pytest.fixture(scope="module")
def free_speech():
    return Recognizer(search="cortical")


@pytest.fixture(scope="module")
def samples():
    return read_samples(COMMAND, 16000)


def test_finds_the_beam_searchs_path_and_scores(cortical, samples):
    decoders = cortical._decoder, Recognizer(MODEL, phrases=PHRASES)._decoder
    ours, theirs = (decoder.paths(decoder.sources.audio.new_scorer(), samples)[0] for decoder in decoders)
    assert ours.complete
    assert [span[:5] for span in ours.spans] == [span[:5] for span in theirs.spans]
    assert ours.score == pytest.approx(theirs.score, abs=0.05)
    for field in ("acoustic", "language"):
        np.testing.assert_allclose(
            *([getattr(span, field) for span in path.spans] for path in (ours, theirs)), atol=0.05
        )
    assert all(0.5 < span.posterior <= 1 for span in ours.spans if span.word)


@pytest.mark.parametrize("mode", ["fused", "bottom_up"])
def test_synchronous_modes_recognise(mode):
    assert (
        Recognizer(MODEL, phrases=PHRASES[::3], search="cortical", cortical_mode=mode).transcribe(COMMAND).text
        == SPOKEN
    )


def test_takes_an_ngram_model_with_added_words():
    lm = kneser_ney(Sentences.of([phrase.replace("kitchen", "hall").split() for phrase in PHRASES]), 3)
    assert (
        Recognizer(MODEL, lm=lm, words=["Kitchen"], search="cortical").transcribe(COMMAND).text
        == "turn on the Kitchen light"
    )


def test_speech_outside_the_phrases_and_no_speech_give_no_words(cortical):
    assert cortical.with_grammar(phrases=["yes", "no", "stop"]).transcribe(COMMAND).text == ""
    assert cortical.transcribe(np.zeros(8000), 16000).text == ""


def test_unknown_speech_is_heard_but_has_no_beliefs(free_speech):
    recognizer = free_speech.with_grammar(phrases=["turn on the [unk]", "open the door"])
    assert recognizer.transcribe(COMMAND).text == "turn on the [unk]"
    with pytest.raises(InputError, match="beliefs cannot show"):
        recognizer.beliefs(COMMAND)


def test_threads_copies_and_streams_agree(cortical, samples):
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(pickle.loads(pickle.dumps(cortical)).transcribe, [COMMAND] * 3))
    assert results == [cortical.transcribe(COMMAND)] * 3
    stream, heard, partials = cortical.stream(), [], set()
    for chunk in np.array_split(samples, 20):
        heard += stream.feed(chunk)
        partials.add(stream.partial)
    assert [result.text for result in heard + stream.finish()] == [SPOKEN]
    assert any(partial.startswith("turn on") for partial in partials)


@pytest.mark.parametrize("n_chunks", [1, 7, 300])
def test_free_speech_gives_the_same_words_for_any_chunks(free_speech, n_chunks):
    talk = read_samples(COMMAND.with_name("sample.flac"), 16000)
    heard = []
    for chunks in (np.array_split(talk, 3), np.array_split(talk, n_chunks)):
        stream = free_speech.stream()
        heard.append([result for chunk in chunks for result in stream.feed(chunk)] + stream.finish())
    assert heard[0] == heard[1]
    assert count_errors([COMMAND.with_name("sample.txt").read_text()], [" ".join(r.text for r in heard[0])]).rate < 0.2


def test_free_speech_has_alternatives_and_silence_has_no_words(free_speech):
    result = free_speech.transcribe(COMMAND, alternatives=3)
    assert result.text == result.alternatives[0].text == free_speech.transcribe(COMMAND).text
    assert len({alternative.text for alternative in result.alternatives}) == 3
    assert free_speech.transcribe(np.zeros(8000), 16000).text == free_speech.transcribe(np.zeros(10), 16000).text == ""


def test_a_synchronous_mode_refuses_the_builtin_model_without_loading_it(monkeypatch):
    monkeypatch.delattr(OpenVocabulary, "automaton")
    with pytest.raises(InputError, match=r"at most 3,000 distinct words.*gated search takes any size"):
        Recognizer(MODEL, search="cortical", cortical_mode="fused")
    with pytest.raises(InputError, match="mode is 'quick'"):
        Recognizer(MODEL, phrases=PHRASES, search="cortical", cortical_mode="quick")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("counts", "limit"), [((50_000, 9), "3,000 distinct words"), ((9, 10**8), "2,000,000 n-grams")]
)
def test_a_large_language_model_is_refused_by_its_header(tmp_path, pack, counts, limit):
    (tmp_path / "large.lm").write_bytes(pack(b"\\data\\\nngram 1=%d\nngram 2=%d\n" % counts))
    with pytest.raises(InputError, match=f"at most {limit}"):
        Recognizer(MODEL, lm=tmp_path / "large.lm", search="cortical", cortical_mode="fused")


def test_a_grammar_of_thousands_of_words(cortical):
    words = [word for word in cortical._backend.lang.pronouncer.lexicon if word.isalpha()][::20][:5000]
    phrases = [" ".join(row) for row in np.random.default_rng(0).choice(words, (750, 8))]
    large = cortical.with_grammar(phrases=[*phrases, *PHRASES])
    assert large.transcribe(COMMAND).text == SPOKEN


def test_errs_as_seldom_as_the_beam_search_on_an4(shared_data):
    utterances = read_corpus(shared_data / "an4" / "test")[::6]
    rates = []
    for search in ("cortical", "viterbi"):
        results = Recognizer(MODEL, lm=shared_data / "an4" / "an4.lm", search=search).transcribe_many(utterances)
        rates.append(count_errors([each.text for each in utterances], [each.text for each in results]).rate)
    assert rates[0] < min(rates[1] + 0.03, 0.35)
