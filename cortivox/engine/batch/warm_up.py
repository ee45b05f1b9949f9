"""Running a recogniser or a stream once, so that it has loaded, compiled and cached all that later calls need."""

from typing import Any

import numpy as np

from cortivox.frontend.audio import read_samples
from cortivox.models.builtin import builtin_sample_path

RATE, _TELEPHONE_RATE = 16000, 8000


def sample_speech(rate: int = RATE) -> np.ndarray:
    """Return the built-in recording of "turn on the kitchen light"."""
    return read_samples(builtin_sample_path(), rate)


def warm_up_recognizer(recognizer: Any) -> None:
    """Give it a file, a telephone's band, a call, a mix, sound that is no speech, and a stream."""
    speech, seconds = sample_speech(), np.arange(2 * RATE) / RATE
    recognizer.transcribe(builtin_sample_path(), alternatives=2, jobs=2).format("srt")
    recognizer.transcribe(sample_speech(_TELEPHONE_RATE), _TELEPHONE_RATE)
    recognizer.transcribe(np.stack([np.pad(speech, (0, len(speech))), np.pad(speech, (len(speech), 0))]), RATE)
    recognizer.transcribe(np.stack([speech, -speech], axis=1), RATE, channel="mix")
    recognizer.transcribe(np.sin(6 * np.pi * seconds).clip(0) * (seconds * 140 % 1 - 0.5), RATE)
    warm_up_stream(recognizer.stream(RATE))


def warm_up_stream(stream: Any) -> None:
    """Feed and finish a stream at `RATE`, of a recogniser or of a spotter."""
    for chunk in np.array_split(np.pad(sample_speech(), RATE), 20):
        stream.feed(chunk)
        getattr(stream, "partial", None)
    stream.finish()
