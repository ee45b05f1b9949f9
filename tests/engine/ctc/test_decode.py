from collections import defaultdict
from dataclasses import replace
from itertools import groupby, product

import numpy as np
import pytest
from scipy.special import logsumexp

from cortivox import CTCModel, InputError, Lexicon, ModelError, Recognizer
from cortivox.engine.alignment.forced import all_rows
from cortivox.engine.backends.ctc import CTCBackend
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.ctc.prefixes import SpellingCosts
from cortivox.engine.ctc.presets import CTC_PRESETS
from cortivox.frontend.audio import read_samples
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.sentences import Sentences
from tests.engine.ctc.networks import LETTERS, LM, VOCABULARIES, blurred, pause, scores_of


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer(LETTERS, lm=LM)


@pytest.mark.parametrize("model", VOCABULARIES.values(), ids=VOCABULARIES)
def test_known_unknown_and_doubled_letters_in_every_convention(model):
    decode = Recognizer(model, lm=LM).decode
    for text in ("the cat sat on the mat", "hello little cat", "zebra saw the quokka wombat", "all log", ""):
        assert decode(scores_of(model, text)).text == text


def test_a_long_unknown_word_that_begins_like_a_known_one_loses_nothing():
    known = "pneumonoultramicroscopicsilicovolcanoconiosis"
    lm = kneser_ney(Sentences.of([["the", known, "sat"], ["a", "cat"]] * 5), 3)
    text = f"the {known[:-2]}y sat a cat"
    heard = Recognizer(LETTERS, lm=lm).decode(scores_of(LETTERS, text, lead=40)).text
    assert heard == text


def test_case_and_punctuation_of_the_network_are_folded():
    model = VOCABULARIES["both cases and punctuation"]
    assert Recognizer(model, lm=LM).decode(scores_of(model, "Hello, little CAT.")).text == "hello little cat"


def sentence_log_prob(lm, words):
    marked = ["<s>", *words, "</s>"]
    return sum(lm.log_prob(marked[: last + 1]) for last in range(1, len(marked)))


@pytest.mark.parametrize("seed", range(12))
def test_the_best_path_through_listed_words_is_that_of_an_enumeration(seed):
    model, rng = CTCModel(["_", "|", "a", "b"]), np.random.default_rng(seed)
    words = ["a", "b", "aa", "ab", "bab"]
    lm = kneser_ney(Sentences.of([list(rng.choice(words, 3)) for _ in range(9)] + [words]), 2)
    preset = CTC_PRESETS["accurate"]
    # The weights are the test's own: a lattice keeps one start for each word end, so a near tie can hide the second.
    search = replace(preset.search, language_weight=0.55, word_penalty=0.6, beam=1e3, lattice_beam=100)
    preset = replace(preset, search=search, spelling=None, token_beam=np.inf)
    rows = rng.normal(0, 3, (7, 4))
    rows[:, 1] = np.minimum(rows[:, 1], rows[:, 0])  # a spare delimiter, which is forgiven, is never worth taking
    weight, penalty = preset.search.language_weight, preset.search.word_penalty
    totals = {
        " ".join(said): max(scores) + weight * sentence_log_prob(lm, said) + penalty * len(said)
        for said, scores in alignments(rows, ["", " ", "a", "b"]).items()
        if set(said) <= set(words)
    }
    result = Recognizer(model, lm=lm, preset=preset).decode(rows, alternatives=2)
    assert [reading.text for reading in result.alternatives] == sorted(totals, key=totals.get, reverse=True)[:2]


def alignments(rows, texts):
    """Return the score of every alignment of each sequence of words."""
    paths, scores = np.array(list(product(range(len(texts)), repeat=len(rows)))), defaultdict(list)
    for path, score in zip(paths.tolist(), rows[np.arange(len(rows)), paths].sum(axis=1), strict=True):
        scores[tuple("".join(texts[column] for column, _ in groupby(path)).split())].append(score)
    return scores


@pytest.mark.parametrize("seed", range(12))
def test_free_speech_sums_the_alignments_as_an_enumeration_does(seed):
    model, rng = CTCModel(["_", "▁a", "▁b", "c"]), np.random.default_rng(seed)
    words = ["a", "b", "ac", "bcc"]
    lm = kneser_ney(Sentences.of([list(rng.choice(words, 3)) for _ in range(9)] + [words]), 1)
    preset, rows = CTC_PRESETS["accurate"], rng.normal(0, 2, (6, 4))
    weight, penalty, costs = preset.search.language_weight, preset.search.word_penalty, SpellingCosts(2, 0.5)
    totals = {
        " ".join(said): logsumexp(scores)
        + sum(penalty + weight * (lm.log_prob([word]) if word in words else -2 - 0.5 * len(word)) for word in said)
        for said, scores in alignments(rows, ["", " a", " b", "c"]).items()
    }
    recognizer = Recognizer(model, lm=lm, preset=replace(preset, spelling=costs, token_beam=20))
    readings = [reading.text for reading in recognizer.decode(rows, alternatives=50).alternatives]
    expected = [text for text in sorted(totals, key=totals.get, reverse=True) if text != readings[0]]
    assert readings[1:4] == expected[:3] and totals[readings[0]] > max(totals.values()) - 1


@pytest.mark.parametrize("seconds", [0.01, 0.08])
@pytest.mark.parametrize("model", VOCABULARIES.values(), ids=VOCABULARIES)
def test_what_the_network_is_sure_of_stays_however_unlikely_it_is(model, seconds):
    model = CTCModel(model.vocabulary, model.blank, seconds)
    text = "um the the the c cat xqzzyvw uh uh pneumonoultramicroscopic on on"
    assert Recognizer(model, lm=LM).decode(scores_of(model, text, lead=10.5)).text == text


def test_another_language_needs_no_language_model():
    german = CTCModel(["_", "|", *"abcdefghijklmnopqrstuvwxyzäöüß"])
    rows = blurred(german, "grüne größe the", "grüne größe tee", 0.5)
    assert Recognizer(german, language="de").decode(rows).text == "grüne größe tee"
    assert Recognizer(german, language="de-AT", phrases=["3"]).decode(scores_of(german, "drei")).text == "drei"


def test_the_language_model_decides_close_calls_and_doubt_shows(recognizer):
    result = recognizer.decode(
        blurred(LETTERS, "the cat sat on the mat", "the cat sat on the cat", 0.1), alternatives=3
    )
    assert result.text == "the cat sat on the mat" == result.alternatives[0].text
    assert len({reading.text for reading in result.alternatives}) == len(result.alternatives) > 1
    assert result.words[-1].confidence < min(word.confidence for word in result.words[:-1]) <= 1


def test_words_last_from_their_first_letter_to_their_last(recognizer):
    rows = scores_of(LETTERS, "the cat")
    late_delimiter = np.concatenate([rows[:14], pause(LETTERS, 0.5), rows[14:]])
    result = recognizer.decode(late_delimiter)
    assert [(word.start, word.end) for word in result.words] == [(0.1, 0.26), (0.84, 1.0)]
    assert result.duration == pytest.approx(0.02 * len(late_delimiter))


def test_spare_delimiters_cost_nothing():
    bar, decode = [LETTERS.vocabulary.index("|")], Recognizer(LETTERS, phrases=["the cat"]).decode
    plain = decode(scores_of(LETTERS, "the cat"))
    spare = decode(scores_of(LETTERS, 2 * bar + LETTERS.encode("the") + 3 * bar + LETTERS.encode("cat") + 2 * bar))
    assert spare.text == "the cat" and spare.confidence == pytest.approx(plain.confidence, abs=0.01)


def test_a_command_whose_letters_just_lose_to_the_blank_is_still_heard():
    faint = scores_of(LETTERS, "cat")
    faint[:, LETTERS.blank] = faint.max(axis=1) + 1
    assert Recognizer(LETTERS, phrases=["cat", "dog"]).decode(faint).text == "cat"


def test_a_grammar_corrects_tags_and_rejects():
    decode = Recognizer(LETTERS, grammar="public <call> = call (Zoë {z} | room 12 {r});").decode
    result = decode(blurred(LETTERS, "call room twelve", "call roam twelve", 3))
    assert (result.text, result.rule, result.tags) == ("call room twelve", "call", ("r",))
    assert decode(scores_of(LETTERS, "call zoe")).tags == ("z",)
    assert decode(scores_of(LETTERS, "what time is it")).text == ""


def test_added_words_win_close_calls_and_may_have_their_own_spelling(recognizer):
    rows = blurred(LETTERS, "hello kubectl", "hello cubectl", 1)
    with_words = Recognizer(LETTERS, lm=LM, words={"Kubectl": 10, "c3po": "t h r e e p i o"})
    assert recognizer.decode(rows).text == "hello cubectl"
    assert with_words.decode(rows).text == "hello Kubectl"
    assert with_words.decode(scores_of(LETTERS, "threepio sat")).text == "c3po sat"


def test_a_dictionary_serves_a_network_of_phones():
    model = CTCModel(["<b>", "K", "AE", "T", "DH", "AH"])
    dictionary = Lexicon({"cat": "K AE1 T", "the": "DH AH0"})
    assert Recognizer(model, lm=LM, dictionary=dictionary).decode(scores_of(model, [4, 5, 1, 2, 3])).text == "the cat"


@pytest.mark.parametrize("size", [1, 7, 500])
def test_chunks_give_what_the_whole_gives(recognizer, size):
    texts = ["the cat sat on the mat", "hello quokka"]
    rows = np.concatenate([scores_of(LETTERS, texts[0]), pause(LETTERS, 2), scores_of(LETTERS, texts[1])])
    whole, stream, buffer = recognizer.decode(rows), recognizer.stream(), np.empty_like(rows[:size])
    results, partials = [], set()
    for chunk in np.split(rows, range(size, len(rows), size)):
        buffer[: len(chunk)] = chunk
        results += stream.feed(buffer[: len(chunk)])
        partials.add(stream.partial)
    results += stream.finish()
    assert [result.text for result in results] == texts
    assert tuple(word for result in results for word in result.words) == whole.words
    assert size == 500 or any(partial.startswith("the cat") for partial in partials)
    assert recognizer.decode(iter(np.split(rows, range(size, len(rows), size)))) == whole


def test_long_input_without_pauses_is_cut_between_words(recognizer):
    text = " ".join(["the cat sat on the mat"] * 150)
    rows = np.concatenate([pause(LETTERS, 70), scores_of(LETTERS, text)])
    segmenter = CTCBackend(LETTERS).sources(CTC_PRESETS["fast"]).scores.new_segmenter(live=False)
    lengths = [len(piece.samples) for piece in segmenter.feed(rows) + segmenter.finish()]
    assert max(lengths) <= 3000 and sum(lengths) == len(rows)
    result = recognizer.decode(rows)
    assert result.text == text and result.words[-1].end == pytest.approx(0.02 * (len(rows) - 6))


def test_every_form_of_scores_reads_alike(recognizer):
    logits = scores_of(LETTERS, "a cat saw the dog")
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    one_hot = np.where(logits > 6, 0, -np.inf)
    forms = [logits + 100, np.log(probabilities), probabilities, one_hot, logits[None], logits.tolist()]
    for form in [*forms, logits.astype(np.float16), np.asfortranarray(logits, np.float64)]:
        assert recognizer.decode(form).text == "a cat saw the dog"
    assert recognizer.decode(logits[:0]).text == recognizer.decode(logits[:1]).text == ""


def with_frame(value):
    rows = scores_of(LETTERS, "cat")
    rows[3] = value
    return rows


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (np.zeros((9, 30)), r"shape \(9, 30\).*\(frames, 31\)"),
        (np.zeros((31, 9)), "transpose"),
        (np.zeros(16000), "shape"),
        (with_frame(np.nan), "NaN in frame 3"),
        (with_frame(np.inf), r"\+inf in frame 3"),
        (with_frame(-np.inf), "nothing but -inf in frame 3"),
        ("speech.wav", "array of numbers"),
        (None, "array of numbers"),
    ],
)
def test_bad_scores_are_named(recognizer, scores, message):
    with pytest.raises(InputError, match=message):
        recognizer.decode(scores)


def test_a_few_unspellable_words_are_dropped_but_most_are_an_error():
    lacking = CTCModel(["_", "|", *"abcdefghijklmnopqrstuvxyz"])
    assert Recognizer(lacking, lm=LM).decode(scores_of(lacking, "the cat")).text == "the cat"
    for letters in ("abct", "абвгд"):
        with pytest.raises(ModelError, match="vocabulary cannot spell"):
            Recognizer(CTCModel(["_", "|", *letters]), lm=LM)


def test_what_a_ctc_model_cannot_do_is_said(recognizer, request):
    with pytest.raises(InputError, match="takes scores, not audio"):
        recognizer.transcribe(request.config.rootpath / "samples" / "command.flac")
    with pytest.raises(InputError, match=r"a CTC model cannot run the cortical search.*such as en-us"):
        Recognizer(LETTERS, lm=LM, search="cortical")


def test_an_acoustic_model_decodes_senone_scores(request):
    backend = SenoneBackend("en-us-gaussian")
    samples = read_samples(request.config.rootpath / "samples" / "command.flac", 16000)
    rows = all_rows(backend.sources(backend.speech).audio.new_scorer(), samples, backend.lang.phones.n_senones)
    recognizer = Recognizer("en-us-gaussian", phrases=["turn on the kitchen light", "turn off the kitchen light"])
    stream = recognizer.stream(scores=True)
    assert recognizer.decode(rows).text == (stream.feed(rows) + stream.finish())[0].text == "turn on the kitchen light"
