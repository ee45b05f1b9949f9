"""The recognisers that `transcribe` compares. `python -m benchmarks.systems PEER FILE` runs a peer on one file."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.inputs.sources import open_recording
from cortivox.errors import AudioError

RATE = 16000
OURS = {
    "fast": {"preset": "fast"},
    "balanced": {"preset": "balanced"},
    "accurate": {"preset": "accurate"},
    "en-us-gaussian": {"model": "en-us-gaussian"},
}
LARGE = {  # these are downloaded
    "parakeet": {"model": "parakeet"},
    "parakeet-fast": {"model": "parakeet", "preset": "fast"},
    "parakeet-accurate": {"model": "parakeet", "preset": "accurate"},
    "parakeet-ctc": {"model": "nvidia/parakeet-ctc-0.6b"},
}
ALL_OURS = OURS | LARGE
BASELINE = "pocketsphinx"

Transcriber = Callable[[Sequence[Utterance]], list[str]]


def load(system: str, jobs: int = 1, language: str = "en") -> Transcriber:
    """Return a function that reads and transcribes recordings, with the system's default settings.

    Only Whisper is told the language, which saves it a pass.
    """
    return _cortivox(ALL_OURS[system], jobs) if system in ALL_OURS else PEERS[system](language)


def command_line(system: str, path: str) -> list[str]:
    """Return a command that transcribes one file in a new process."""
    if system in ALL_OURS:
        options = [f"--{name}={value}" for name, value in ALL_OURS[system].items()]
        return [sys.executable, "-m", "cortivox", "transcribe", path, *options]
    return [sys.executable, "-m", "benchmarks.systems", system, path]


def samples_of(utterance: Utterance, rate: int = RATE) -> np.ndarray:
    """Return all the samples of an utterance, by the same reader for every system."""
    return np.concatenate([np.empty(0, np.float32), *open_recording(utterance, rate)])


def as_pcm16(samples: np.ndarray) -> np.ndarray:
    """Return samples in -1..1 as 16-bit integers; those of a 16-bit file come back exactly."""
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)


def _cortivox(settings: dict[str, Any], jobs: int) -> Transcriber:
    from cortivox import Recognizer

    recognizer = Recognizer(**settings)

    def transcribe(utterances: Sequence[Utterance]) -> list[str]:
        texts = []
        for result in recognizer.transcribe_many(utterances, jobs=jobs):
            if result.error:
                raise AudioError(result.error)
            texts.append(result.text)
        return texts

    return transcribe


def sphinx_decoder(**settings: Any) -> Any:
    """Return a PocketSphinx decoder with its default model."""
    from pocketsphinx import Decoder

    return Decoder(samprate=RATE, loglevel="FATAL", **settings)


def sphinx_text(decoder: Any, utterance: Utterance, live: bool = False) -> str:
    """Read one recording, and return what PocketSphinx hears in it; if `live`, without normalising on all of it."""
    decoder.reinit_feat()  # or the noise estimate of one file would leak into the next
    decoder.start_utt()
    decoder.process_raw(as_pcm16(samples_of(utterance)).tobytes(), full_utt=not live)
    decoder.end_utt()
    return hypothesis.hypstr if (hypothesis := decoder.hyp()) else ""


def _pocketsphinx(_language: str) -> Transcriber:
    decoder = sphinx_decoder()
    return lambda utterances: [sphinx_text(decoder, utterance) for utterance in utterances]


def _onnx_runtime(_language: str) -> Transcriber:
    """Its 8-bit encoder gets our passages and our greedy search, without our checks and exact word times."""
    from benchmarks.onnx_encoder import OnnxEncoder
    from cortivox.engine.inputs.sources import Cut
    from cortivox.engine.transducer.passages import passages
    from cortivox.engine.transducer.search import GREEDY, TokenSearch
    from cortivox.engine.transducer.words import written_words
    from cortivox.frontend.segmenter import Segmenter
    from cortivox.models.pretrained.boosts import Bonus
    from cortivox.models.pretrained.checkpoint import Checkpoint
    from cortivox.models.pretrained.transducer import Transducer

    encoder, model = OnnxEncoder(Checkpoint("parakeet")), Transducer(Checkpoint("parakeet"))
    search = TokenSearch(model.head, model.tokens, None, {}, Bonus(0, 0, 0))

    def transcribe(utterance: Utterance) -> str:
        segmenter = Segmenter(RATE, live=False)
        pieces = segmenter.feed(samples_of(utterance)) + segmenter.finish()
        cuts = (Cut(first / RATE, (first + len(signal)) / RATE, signal) for first, signal, _ in pieces)
        encoded = encoder.encode([passage.samples for passage in passages(cuts, RATE)])
        paths = (search.paths(steps, GREEDY)[0] for steps in encoded)
        return " ".join(word.text for path in paths for word in written_words(path.moves, model.tokens, 0.08))

    return lambda utterances: list(map(transcribe, utterances))


def _parakeet_float32(_language: str) -> Transcriber:
    """Cortivox around an encoder that is not quantised, to show what that costs in errors."""
    from unittest import mock

    from benchmarks.onnx_encoder import OnnxEncoder

    with mock.patch("cortivox.engine.backends.transducer.Encoder", lambda given, _: OnnxEncoder(given, "float32")):
        return _cortivox(LARGE["parakeet"], 1)


def _whisper(name: str, language: str) -> Transcriber:
    from faster_whisper import WhisperModel

    name += ".en" * (language == "en")  # the English-only models make fewer errors
    model = WhisperModel(str(_converted_whisper(name)), device="cpu", compute_type="int8", cpu_threads=1)

    def transcribe(utterance: Utterance) -> str:
        segments, _ = model.transcribe(samples_of(utterance), language=language, beam_size=1)  # its fastest search
        return " ".join(segment.text for segment in segments)

    return lambda utterances: list(map(transcribe, utterances))


def _converted_whisper(name: str) -> Path:
    """Return OpenAI's weights in faster-whisper's format; the first call needs the extra `neural` to convert them."""
    from platformdirs import user_cache_path

    folder = user_cache_path("cortivox-benchmarks") / name
    if not (folder / "tokenizer.json").exists():
        from ctranslate2.converters import TransformersConverter

        converter = TransformersConverter(f"openai/{name}", copy_files=["tokenizer.json"])
        converter.convert(str(folder), quantization="int8", force=True)
    return folder


PEERS: dict[str, Callable[[str], Transcriber]] = {
    BASELINE: _pocketsphinx,
    "onnx-runtime": _onnx_runtime,
    "parakeet-float32": _parakeet_float32,
    **{name: partial(_whisper, name) for name in ("whisper-tiny", "whisper-small")},
}

if __name__ == "__main__":
    print(*load(sys.argv[1])([Utterance(None, sys.argv[2])]))
