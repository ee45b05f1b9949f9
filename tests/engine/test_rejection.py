from pathlib import Path

import numpy as np
import pytest

from cortivox import GrammarError, InputError, KeywordSpotter, Recognizer
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.output.error_rate import count_errors
from cortivox.engine.search import paths as decoding
from cortivox.engine.tuning.rejection import RejectionSettings
from cortivox.frontend.audio import read_samples

RATE = 16000
SAMPLES = Path(__file__).parents[2] / "samples"
COMMAND, WORDS = SAMPLES / "command.flac", "turn on the kitchen light"
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@pytest.fixture(scope="module", params=["en-us", "en-us-gaussian"])
def recognizer(request):
    return Recognizer(request.param, phrases=[WORDS, "turn off the kitchen light", "open the window", "stop"])


@pytest.fixture(scope="module")
def will_we_ever_forget_it(shared_data):
    return shared_data / "arctic-slt" / "audio" / "slt_a0005.flac"


def test_the_misfit_is_that_of_the_worst_stretch():
    rng, rejection = np.random.default_rng(0), RejectionSettings(tolerance=2)
    for _ in range(50):
        lengths, fits = rng.integers(1, 20, 6), -rng.exponential(20, 6)
        edges = np.append(0, lengths.cumsum())
        spans = [decoding.Span("a", (0,), edges[i], edges[i + 1], 0, acoustic=fits[i]) for i in range(6)]
        worst = max((-fits - 2 * lengths)[first:stop].sum() for first in range(7) for stop in range(first, 7))
        assert rejection.misfit(decoding.Path(spans, 0, True)) == pytest.approx(worst)
    assert rejection.verdict(decoding.Path(spans, 0, False)) == (0, "incomplete")


def test_a_long_command_may_fit_worse_than_a_short_one_but_must_be_speech():
    rejection = RejectionSettings(tolerance=2, allowance=8, long_allowance=100, least_speech=1)
    bad, good = (decoding.Span("a", (0,) * 5, 0, 10, 0, acoustic=fit) for fit in (-60, -20))
    assert [rejection.accepts(decoding.Path([bad] + n * [good], 0, True)) for n in (0, 6)] == [False, True]
    assert rejection.verdict(decoding.Path([good] * 3, 0, True, speech=1 + 1.6)) == (0.5, "no speech")


def test_the_rejected_guess_and_its_reason_reach_the_caller(recognizer):
    near = recognizer.with_grammar(phrases=["turn on the bathroom radio"])
    result = near.transcribe(COMMAND)
    assert (result.text, result.rejected.text, result.rejected.reason) == ("", "turn on the bathroom radio", "mismatch")
    assert result.to_dict()["rejected"]["confidence"] < 0.5
    for stream, guesses in ((near.stream(), []), (near.stream(rejected=True), [result.rejected.text])):
        assert [one.rejected.text for one in stream.feed(read_samples(COMMAND, RATE)) + stream.finish()] == guesses
    assert recognizer.transcribe(COMMAND).rejected is recognizer.transcribe(np.zeros(RATE), RATE).rejected is None


def test_sensitivity_is_the_threshold_on_that_confidence():
    phrases = ["turn on the garage light"]
    confidence = Recognizer(phrases=phrases).transcribe(COMMAND).rejected.confidence
    texts = [Recognizer(phrases=phrases, sensitivity=1 - k * confidence).transcribe(COMMAND).text for k in (1.1, 0.9)]
    assert texts == ["", *phrases]
    with pytest.raises(InputError, match="sensitivity is 2"):
        Recognizer(phrases=phrases, sensitivity=2)


def test_unk_takes_the_speech_that_no_phrase_covers(recognizer):
    listed = recognizer.with_grammar(phrases=[WORDS, "[unk]"])
    assert [listed.transcribe(path).text for path in (COMMAND, SAMPLES / "sample.flac")] == [WORDS, "[unk]"]
    assert recognizer.with_grammar('public <a> = turn on "[unk]" {what};').transcribe(COMMAND).slots == {
        "what": "[unk]"
    }
    with pytest.raises(GrammarError, match="stands for any speech"):
        KeywordSpotter("hello [unk]")


def test_a_spoken_number_of_a_range_is_an_integer(recognizer):
    grammar = "public <a> = the next train (leaves | arrives) in about (1..60) {wait} (minutes | hours) {unit};"
    assert recognizer.with_grammar(grammar).transcribe(SAMPLES / "corpus" / "11.flac").slots == {
        "wait": 5,
        "unit": "minutes",
    }


def test_slots_and_rejected_guesses_keep_the_spelling_of_added_words(recognizer):
    grammar = "public <a> = turn on the (kitchen light) {what} {kind=kitchen light};"
    result = recognizer.with_words(["Kitchen Light"]).with_grammar(grammar).transcribe(COMMAND)
    assert result.slots == {"what": "Kitchen Light", "kind": "kitchen light"}
    strict = Recognizer(phrases=["turn off the kitchen light"], words=["Kitchen Light"], sensitivity=0.01)
    assert strict.transcribe(COMMAND).rejected.text == "turn off the Kitchen Light"


def test_a_command_is_taken_and_other_speech_is_not(recognizer):
    assert recognizer.transcribe(COMMAND).text == WORDS
    results = list(recognizer.transcribe_many([SAMPLES / "corpus"], alternatives=3))
    assert [(result.text, result.error) for result in results] == [("", None)] * 12
    assert not any(alternative.text for result in results for alternative in result.alternatives)


def test_half_a_command_is_not_completed(recognizer):
    assert recognizer.transcribe(read_samples(COMMAND, RATE, end=0.8), RATE).text == ""


@pytest.mark.parametrize("search", ["viterbi", "cortical"])
@pytest.mark.parametrize("fade", [6, 60])
def test_noise_is_not_forced_onto_a_short_command(search, fade):
    time = np.arange(2 * RATE) / RATE
    sound = np.random.default_rng(0).normal(size=len(time)) + 3 * np.sin(2 * np.pi * 400 * time)
    beats = 0.1 * sound * np.exp(-fade * (time % 0.25))
    result = Recognizer(phrases=["yes", "no", "up", "it", "two"], search=search).transcribe(beats, RATE, alternatives=3)
    assert (result.text, [alternative.text for alternative in result.alternatives]) == ("", [""])


@pytest.mark.parametrize("search", ["viterbi", "cortical"])
def test_commands_with_noise_between_them_are_all_found_in_a_file(search):
    time, command = np.arange(2 * RATE) / RATE, read_samples(COMMAND, RATE)
    knocks = np.random.default_rng(0).normal(0, command.std(), len(time)) * np.exp(-60 * (time % 0.25))
    once = np.concatenate([command, knocks])
    words = Recognizer(phrases=[WORDS, "stop"], search=search).transcribe(np.tile(once, 3), RATE).words
    assert [word.word for word in words] == WORDS.split() * 3
    assert np.diff([word.end for word in words[2::5]]) == pytest.approx([len(once) / RATE] * 2, abs=0.05)


def test_a_sentence_that_returns_to_the_start_must_still_be_finished(recognizer):
    assert recognizer.with_grammar(f"public <a> = ({WORDS})* immediately afterwards;").transcribe(COMMAND).text == ""


def test_each_utterance_is_judged_by_itself(recognizer):
    other, pause = read_samples(SAMPLES / "sample.flac", RATE), np.zeros(2 * RATE)
    samples = np.concatenate([other, pause, read_samples(COMMAND, RATE), pause, other])
    stream = recognizer.stream()
    assert [result.text for result in stream.feed(samples) + stream.finish()] == [WORDS]
    assert recognizer.transcribe(samples, RATE).text == WORDS


def test_a_sentence_is_not_forced_onto_a_short_command(recognizer, will_we_ever_forget_it):
    assert recognizer.with_grammar("public <a> = yes | no | stop;").transcribe(will_we_ever_forget_it).text == ""


def test_two_phrases_are_never_mixed(recognizer, will_we_ever_forget_it):
    phrases = ["will we go", "never forget it"]
    assert recognizer.with_grammar(phrases=phrases).transcribe(will_we_ever_forget_it).text in ["", *phrases]


def test_all_public_rules_are_alternatives_even_if_they_may_be_empty(recognizer):
    grammar = f"public <a> = (please | kindly)*; public <b> = [thanks]; public <c> = [{WORDS}];"
    assert recognizer.with_grammar(grammar).transcribe(COMMAND).rule == "c"


def test_weights_count_only_beside_each_other(recognizer):
    grammars = (f"public <a> = /{10 * scale}/ yes | /{scale}/ {WORDS};" for scale in (1, 0.001, 1000))
    first, *others = (recognizer.with_grammar(grammar).transcribe(COMMAND) for grammar in grammars)
    assert first.text == WORDS
    assert others == [first, first]


def test_telephone_digits_are_taken_and_read_speech_is_not(shared_data):
    recognizer, digits = Recognizer(phrases=DIGITS), read_corpus(shared_data / "fsdd" / "test")
    texts = [result.text for result in recognizer.transcribe_many(digits)]
    assert count_errors([digit.text for digit in digits], texts).rate <= 0.08
    others = recognizer.transcribe_many(read_corpus(shared_data / "librispeech-dev-other")[::4])
    assert np.mean([not result.text for result in others]) >= 0.9


@pytest.mark.parametrize("options", [{"model": "en-us-gaussian"}, {"search": "cortical", "cortical_mode": "fused"}])
def test_a_weaker_listener_does_not_take_real_digits_for_noise(options, shared_data):
    results = Recognizer(phrases=DIGITS, **options).transcribe_many(read_corpus(shared_data / "fsdd" / "test"))
    assert np.mean([not result.text for result in results]) <= 0.02
