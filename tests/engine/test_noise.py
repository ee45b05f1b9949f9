"""Sound that is not speech, and the gates on real noise and real commands."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import noise as trials
from cortivox import KeywordSpotter, Recognizer, load_model, read_samples
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.ctc.source import blank_without_speech
from cortivox.engine.output.error_rate import count_errors
from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer
from cortivox.engine.scoring.scorer import ready_rows
from cortivox.engine.scoring.speech import STEP_SECONDS, TappedQuantiser, speech_probabilities
from cortivox.models.acoustic.detector import builtin_detector
from cortivox.models.builtin import builtin_detector_path
from cortivox.models.formats.archive import load_archive
from tests.engine.test_stream import COMMAND, RATE, noise

BOTH_MODELS = pytest.mark.parametrize("model", ["en-us", "en-us-gaussian"])
INTERLUDE = 2.9, 12.9  # seconds
TUNE = noise("tune", 3).astype(np.float32)
AROUND_A_TUNE = np.concatenate([COMMAND, TUNE, COMMAND])


@pytest.fixture(scope="module")
def ordering(shared_data):
    return Recognizer(grammar=shared_data / "coffee-orders" / "orders.gram")


class Hidden:
    def start(self):
        self.steps = []

    def take(self, stem, residual):
        self.steps += zip(stem.copy(), residual.copy(), strict=True)


def test_the_kernel_agrees_with_a_plain_gru():
    arrays, quantiser = load_archive(builtin_detector_path(), "speech detector").arrays, builtin_detector().quantiser
    scorer = QuantiserScorer(quantiser, tap=(hidden := Hidden()))
    scorer.feed(AROUND_A_TUNE, final=True)

    def layer(name, values):
        return arrays[f"{name}.weights"] @ values * arrays[f"{name}.scales"] + arrays[f"{name}.biases"]

    def sigmoid(values):
        return 0.5 + 0.5 * np.tanh(values / 2)

    state, expected = np.zeros(64), []
    for stem, residual in hidden.steps:
        both = layer("stem", stem / np.sqrt(np.mean(stem**2))) + layer(
            "residual", residual / np.sqrt(np.mean(residual**2))
        )
        given, own = (
            layer("input_gates", np.maximum(both, 0)).reshape(3, -1),
            layer("state_gates", state).reshape(3, -1),
        )
        reset, keep = sigmoid(given[:2] + own[:2])
        state = keep * state + (1 - keep) * np.tanh(given[2] + reset * own[2])
        expected.append(sigmoid(layer("output", state)[0]))
    assert speech_probabilities(AROUND_A_TUNE) == pytest.approx(expected[quantiser.shape.delay_steps :], abs=0.06)


def test_the_detector_hears_words_and_not_the_tune_between_them():
    chances = speech_probabilities(AROUND_A_TUNE)
    times = (np.arange(len(chances)) + 0.5) * STEP_SECONDS
    assert len(chances) == pytest.approx(len(AROUND_A_TUNE) / RATE / STEP_SECONDS, abs=1)
    assert chances[(times > 0.5) & (times < 1.2)].min() > 0.9
    assert chances[abs(times - len(AROUND_A_TUNE) / RATE / 2) < 1.2].max() < 0.1


def test_neither_chunks_nor_previews_change_the_verdict():
    (whole, expected), (chunked, tap) = TappedQuantiser.new(), TappedQuantiser.new()
    whole.feed(AROUND_A_TUNE, final=True)
    for chunk in np.array_split(AROUND_A_TUNE, 37):
        chunked.feed(chunk, final=False)
        chunked.finished_copy()
    chunked.feed(chunk[:0], final=True)
    assert np.array_equal(tap.log_odds, expected.log_odds)


def test_a_retrained_network_gets_the_same_help_from_the_built_in_one():
    model = load_model("en-us")
    arrays = dict(model.quantiser.arrays) | {"senones.biases": model.quantiser.arrays["senones.biases"] + 1}
    retrained = replace(model, quantiser=replace(model.quantiser, arrays=arrays))
    assert [builtin_detector().reads(one.quantiser) for one in (model, retrained)] == [True, False]
    rows = []
    for backend in map(SenoneBackend, (model, retrained)):
        scorer = backend.sources(backend.commands).audio.new_scorer()
        scorer.feed(AROUND_A_TUNE, final=True)
        rows.append(ready_rows(scorer, model.phones.n_senones))
    np.testing.assert_allclose(rows[1], rows[0] + 1, atol=1e-3)


@BOTH_MODELS
def test_a_kitchen_wakes_nothing_and_gives_no_command(model, shared_data):
    kitchen, recognizer = read_samples(shared_data / "noise" / "kitchen.flac", RATE), Recognizer(model)
    spotter, commands = KeywordSpotter(trials.WAKE_WORDS, model), recognizer.with_grammar(phrases=trials.COMMANDS)
    for listener, hear in ((spotter, spotter.spot), (commands, commands.transcribe)):
        assert (hear(kitchen, RATE).text, trials.streamed(listener, kitchen)) == ("", [])
    assert len(recognizer.transcribe(kitchen, RATE).words) <= (0 if model == "en-us" else 4)


@BOTH_MODELS
def test_a_tune_between_two_sentences_gives_no_words(model, shared_data):
    words = Recognizer(model).transcribe(shared_data / "faults" / "audio" / "interlude.ogg").words
    assert not [word for word in words if INTERLUDE[0] < word.start < INTERLUDE[1]]
    assert words[0].start < INTERLUDE[0] < INTERLUDE[1] < words[-1].end


def test_parakeets_ctc_network_may_write_only_near_speech():
    scores = np.tile(np.float32([0, -9]), (round(len(AROUND_A_TUNE) / RATE / 0.08), 1))
    times = np.flatnonzero(blank_without_speech(scores, AROUND_A_TUNE, 0.08, blank=1).argmax(axis=1)) * 0.08
    assert len(COMMAND) / RATE < times[0] < len(AROUND_A_TUNE) / RATE / 2 < times[-1] < len(COMMAND) / RATE + 3


def test_a_short_word_is_not_taken_for_another_command(shared_data):
    folder = shared_data / "faults" / "commands"
    result = Recognizer(phrases=folder / "phrases.txt").transcribe(folder / "four.wav")
    assert (result.text, result.rejected.reason) == ("", "mismatch")


@pytest.mark.parametrize("speaker", ["jackson", "nicolas", "yweweler"])
def test_repeated_digits_are_heard_but_for_one(speaker, shared_data):
    folder = shared_data / "faults" / "commands"
    text = Recognizer(grammar=folder / "digits.gram").transcribe(folder / f"{speaker}.flac").text
    assert count_errors(["four four nine nine nine two two eight eight six six one one"], [text]).rate <= 1 / 13


@pytest.mark.parametrize(("snr", "least"), [(24, 0.975), (6, 0.93)])
def test_long_orders_are_understood_in_a_kitchen(ordering, snr, least):
    orders = [(slots, trials.in_kitchen(samples, snr, n)) for n, (slots, samples) in enumerate(trials.coffee_orders())]
    assert np.mean([ordering.transcribe(samples, RATE).slots == slots for slots, samples in orders]) >= least
    heard = [[result.slots for result in trials.streamed(ordering, samples)] == [slots] for slots, samples in orders]
    assert np.mean(heard) >= least


def test_other_speech_is_no_order(ordering):
    assert not any(ordering.transcribe(samples, RATE).text for _, samples in trials.spoken("librispeech-dev-other", 6))


def test_wake_words_are_found_in_a_kitchen(shared_data):
    spotter, said = KeywordSpotter(trials.WAKE_WORDS), enumerate(trials.spoken("wake-words", 2))
    assert np.mean([key in spotter.spot(trials.in_kitchen(x, 6, n), RATE).text for n, (key, x) in said]) >= 0.9


def test_an_order_may_follow_a_wake_word_without_a_pause(ordering):
    said, orders = trials.spoken("wake-words", 12), trials.coffee_orders(7)
    assert trials.orders_after_waking(KeywordSpotter(trials.WAKE_WORDS), ordering, said, orders) >= 0.9
