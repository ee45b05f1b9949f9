"""The decoder around a stand-in encoder that hears tones as tokens, and with the real network on the samples."""

import json
import pickle
from itertools import pairwise

import numpy as np
import pytest
from click.testing import CliRunner

from cortivox import Aligner, InputError, KeywordSpotter, Recognizer, read_samples
from cortivox.cli import transcribe
from cortivox.engine import recognizer as recognizer_module
from cortivox.engine.backends import transducer as backend_module
from cortivox.engine.inputs.sources import Cut
from cortivox.engine.transducer import speech_checks
from cortivox.engine.transducer.passages import SHORT_SECONDS, passages
from tests.engine.transducer import heads

RATE, STEP = 16000, 1280
TONES = {400: "▁Uno", 1200: {"▁dos": 0, "▁dós": 2}, 2400: {"▁zzz": 0, "▁yyy": 0.1, "▁xxx": 0.2}}
TOKENS = ["▁Uno", "▁dos", "▁dós", "▁zzz", "▁yyy", "▁xxx", *"▁abcdefgh", "<blank>"]


class ToneEncoder:
    """Writes a token where a tone begins. In a signal of over `deaf_past` seconds it misses the second tone."""

    sample_rate, step_seconds, deaf_past = RATE, STEP / RATE, np.inf

    def __init__(self, *_):
        ToneEncoder.seconds_heard = []

    def encode(self, signals, threads=1):
        ToneEncoder.seconds_heard += [len(signal) / RATE for signal in signals]
        return list(map(self.frames, signals))

    def frames(self, signal):
        steps = np.pad(signal, (0, -len(signal) % STEP)).reshape(-1, STEP)
        levels = np.abs(np.fft.rfft(steps))[:, np.array(list(TONES)) * STEP // RATE]
        tones = [list(TONES)[row.argmax()] if row.max() > 100 else None for row in levels]
        missed = (None, 1200) if len(signal) > self.deaf_past * RATE else (None,)
        pairs = pairwise([None, *tones])
        return heads.frames_of(TOKENS, ["<blank>" if now in (*missed, old) else TONES[now] for old, now in pairs])


def sound(*parts):
    """A pair is a tone's pitch and its seconds; a number is a pause."""
    pairs = [part if isinstance(part, tuple) else (0, part) for part in (0.5, *parts, 0.5)]
    signal = np.concatenate([np.sin(2 * np.pi * pitch * np.arange(seconds * RATE) / RATE) for pitch, seconds in pairs])
    return (0.5 * signal + np.random.default_rng(0).normal(0, 1e-4, len(signal))).astype(np.float32)


def hear_speech(monkeypatch, chance):
    def chances(samples):
        return chance * (np.abs(samples[: len(samples) // 640 * 640]).reshape(-1, 640).max(axis=1) > 0.1)

    monkeypatch.setattr(speech_checks, "speech_probabilities", chances)


@pytest.fixture(autouse=True)
def tones(request, monkeypatch):
    def load_backend(_, dictionary, preset, language):
        return backend_module.TransducerBackend(heads.obedient_checkpoint(TOKENS), dictionary, preset, language)

    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(backend_module, "Encoder", ToneEncoder)
        monkeypatch.setattr("cortivox.engine.transducer.timing.EnglishTimer.is_english", lambda *_: False)
        monkeypatch.setattr(recognizer_module, "load_backend", load_backend)
        hear_speech(monkeypatch, 1.0)


@pytest.mark.parametrize("seed", range(20))
def test_no_short_utterance_is_heard_alone_and_no_passage_is_too_long(seed):
    rng = np.random.default_rng(seed)
    cuts = [Cut(0, size, np.full(size, place)) for place, size in enumerate(rng.choice([1, 1, 3, 9, 30], 12).tolist())]
    joined = list(passages(cuts, rate=1))
    assert all(SHORT_SECONDS <= len(passage.samples) <= 40 for passage in joined)
    assert [cut.signal[0] for passage in joined for cut in passage.cuts] == list(range(12))


def test_utterances_are_heard_together_and_timed_in_the_recording():
    recognizer = Recognizer("tones")
    result = recognizer.transcribe(sound((400, 0.4), 30, (1200, 0.4)), RATE, alternatives=2)
    assert [reading.text for reading in result.alternatives] == ["Uno dos", "Uno dós"]
    assert [word.start for word in result.words] == pytest.approx([0.5, 30.9], abs=0.09)
    assert result.words[0].confidence > result.words[1].confidence
    (seconds,) = ToneEncoder.seconds_heard
    assert seconds < 3


def test_speech_that_got_no_words_is_decoded_again(monkeypatch):
    monkeypatch.setattr(ToneEncoder, "deaf_past", 2.5)
    signal = sound((400, 0.4), 0.5, (1200, 1.0), 0.5, (400, 0.4))
    result = Recognizer("tones").transcribe(signal, RATE)
    assert result.text == "Uno dos Uno" and result.words[1].start == pytest.approx(1.4, abs=0.09)
    hear_speech(monkeypatch, 0.0)
    assert Recognizer("tones").transcribe(signal, RATE).text == "Uno Uno"


def test_doubtful_words_need_speech(monkeypatch):
    signal = sound((400, 0.4), 2, (2400, 0.4))
    assert Recognizer("tones").transcribe(signal, RATE).text == "Uno zzz"
    hear_speech(monkeypatch, 0.3)
    assert Recognizer("tones").transcribe(signal, RATE).text == "Uno"


@pytest.mark.parametrize("size", [800, 100_000])
def test_a_stream_gives_each_word_once_and_hears_it_after_the_last(size):
    recognizer, signal = Recognizer("tones"), sound((400, 0.4), 2, (1200, 0.8), 2, (400, 0.4))
    stream, results, partials = recognizer.stream(RATE), [], set()
    for chunk in np.split(signal, range(size, len(signal), size)):
        results += stream.feed(chunk)
        partials.add(stream.partial)
    results += stream.finish()
    assert [result.text for result in results] == ["Uno", "dos", "Uno"]
    assert [result.words[0].start for result in results] == pytest.approx([0.5, 2.9, 5.7], abs=0.09)
    assert size > RATE or partials == {"", "Uno", "dos"}
    assert ToneEncoder.seconds_heard[-1] > 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"phrases": ["go"]}, "cannot follow a grammar.*use en-us"),
        ({"lm": "any.arpa"}, "cannot use an n-gram model.*parakeet-ctc"),
        ({"dictionary": "any.dict"}, "or a dictionary"),
        ({"search": "cortical"}, "cortical"),
        ({"language": "de"}, "does not know the language 'de', only en"),
        ({"words": ["北京"]}, "cannot be written"),
        ({"preset": "acurate"}, "expected one of"),
    ],
)
def test_what_a_transducer_cannot_do_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Recognizer("tones", **settings)


def test_a_transducer_takes_no_scores():
    for attempt in (lambda it: it.decode(np.zeros((3, 9))), lambda it: it.stream(scores=True)):
        with pytest.raises(InputError, match="takes only audio"):
            attempt(Recognizer("tones"))


@pytest.mark.slow
def test_parakeet_writes_the_samples_alike_on_any_route(request):
    folder, recognizer = request.config.rootpath / "samples", Recognizer("parakeet")
    paths = sorted((folder / "corpus").glob("*.flac"))[:3]
    alone = [recognizer.transcribe(path, jobs=jobs) for jobs, path in enumerate(paths, 1)]
    assert list(pickle.loads(pickle.dumps(recognizer)).transcribe_many(paths[::-1], jobs=2)) == alone[::-1]
    assert alone[1].text == "The children played in the garden all afternoon."
    aligned = Aligner().align(paths[1], alone[1].text)
    edges = np.array([[(word.start, word.end) for word in result.words] for result in (alone[1], aligned)])
    assert np.abs(edges[0] - edges[1]).mean() < 0.02
    stream = recognizer.stream()
    assert (stream.feed(read_samples(paths[1], RATE)) + stream.finish())[0].text == alone[1].text


@pytest.mark.slow
def test_parakeet_takes_each_of_its_languages():
    assert len(Recognizer("parakeet").languages) == 25
    assert Recognizer("parakeet", language="de").languages == ("de",)


@pytest.mark.slow
@pytest.mark.parametrize("language", ["de", "es", "fr"])
def test_parakeet_keeps_two_lone_words_in_the_language_that_it_is_given(language, shared_data):
    recognizer, english = Recognizer("parakeet", language=language), {"yeah", "okay", "sure", "mm-hmm", "uncle"}
    endings = []
    for whole in recognizer.transcribe_many([shared_data / "languages" / language]):
        endings.append(read_samples(whole.path, RATE, None, whole.words[-2:][0].start, whole.words[-1].end + 0.2))
    heard = [
        result.text.lower().strip(".?!").split() for result in recognizer.transcribe_many(endings, sample_rate=RATE)
    ]
    assert sum(not words or bool(english & set(words)) for words in heard) <= 0.1 * len(heard)


@pytest.mark.slow
def test_parakeet_from_the_command_line(request, tmp_path):
    (tmp_path / "names.txt").write_text("KitChën\n", encoding="utf-8")
    audio, output = request.config.rootpath / "samples" / "command.flac", tmp_path / "out.jsonl"
    arguments = [audio, "--language", "en-GB", "--words", tmp_path / "names.txt", "-o", output]
    run = CliRunner().invoke(transcribe.command, list(map(str, arguments)), env={"CORTIVOX_MODEL": "parakeet"})
    assert run.exit_code == 0 and json.loads(output.read_text("utf-8"))["text"] == "Turn on the KitChën light."
    for task in (lambda: Aligner("parakeet"), lambda: KeywordSpotter("go", "parakeet")):
        with pytest.raises(InputError, match="use en-us"):
            task()


@pytest.mark.slow
def test_parakeet_ctc_keeps_its_words_and_does_every_task(request):
    audio, model = request.config.rootpath / "samples" / "command.flac", "nvidia/parakeet-ctc-0.6b"
    text = "turn on the kitchen light"
    recognizer = Recognizer(model)
    assert recognizer.transcribe(audio).text == text
    assert recognizer.with_grammar(phrases=[text, "turn off the kitchen light"]).transcribe(audio).text == text
    assert recognizer.with_grammar(phrases=["call home"]).transcribe(audio).text == ""
    assert [hit.word for hit in KeywordSpotter(["kitchen", "garage"], model).spot(audio).words] == ["kitchen"]
    found, exact = ([word.start for word in Aligner(name).align(audio, text).words] for name in (model, "en-us"))
    assert found == pytest.approx(exact, abs=0.2)
