import io
import os
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from cortivox.errors import AudioError, InputError
from cortivox.frontend.audio import Recording, read_samples
from cortivox.frontend.samples import SampleConverter

SAMPLE = Path(__file__).parents[2] / "samples" / "sample.flac"
PCM = soundfile.read(SAMPLE, dtype="int16")[0]
SPEECH = (PCM / 32768).astype(np.float32)


class Pipe(io.RawIOBase):
    """Cannot seek, and gives an odd few bytes at a time."""

    def __init__(self, data):
        self.data = io.BytesIO(data)

    def read(self, size=-1):
        return self.data.read(min(size, 777))


def encoded(container_format, codec, samples=PCM):
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container_format) as container:
        track = container.add_stream(codec, rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
        frame.sample_rate = 16000
        container.mux(track.encode(frame) + track.encode(None))
    return buffer.getvalue()


def saved(samples=PCM, rate=16000, **kind):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, **{"format": "WAV"} | kind)
    return buffer.getvalue()


def likeness(a, b):
    """The best correlation at any delay."""
    size = len(a) + len(b)
    products = np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b, size).conj())
    return products.max() / np.linalg.norm(a) / np.linalg.norm(b)


def test_every_real_format_gives_the_same_speech(shared_data):
    folder = shared_data / "audio-formats" / "made"
    plain = soundfile.read(folder / "pcm16.wav")[0]
    for path in sorted(folder.glob("*.*")):
        recording = Recording(path, 16000, sample_rate=16000 if path.suffix == ".raw" else None)
        blocks = list(recording)
        assert bool(recording.warnings) == (path.name == "truncated.wav"), path.name
        if path.name == "no-samples.wav":
            assert not blocks
            continue
        expected = plain[: 11869 if recording.warnings else None]
        assert likeness(np.concatenate(blocks), expected) > 0.95, path.name
        assert recording.duration == pytest.approx(len(expected) / 16000, abs=0.13), path.name


def test_flac_that_libsndfile_stumbles_over_is_read_to_its_end(shared_data):
    for path in (shared_data / "audio-formats" / "picovoice").glob("*.flac"):
        with av.open(path) as container:
            expected = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
        np.testing.assert_array_equal(read_samples(path, 16000) * 32768, expected)


@pytest.mark.parametrize(
    "array",
    [
        PCM,
        PCM.astype(">i2"),
        PCM.tolist(),
        PCM.astype(np.int32) << 16,
        (PCM.astype(np.int32) + 32768).astype(np.uint16),
        PCM.astype(np.float64),
        SPEECH[:, None],
        SPEECH[None],
        np.stack([SPEECH, SPEECH]),
        np.stack([PCM, -PCM], axis=1),
        np.stack([0 * SPEECH, 2 * SPEECH], axis=1),
        np.stack([0 * SPEECH, SPEECH, -2 * SPEECH, 0 * SPEECH, 3 * SPEECH, 0 * SPEECH], axis=1),
    ],
)
def test_arrays_of_any_type_scale_and_layout_agree(array):
    np.testing.assert_allclose(read_samples(array, 16000, sample_rate=16000), SPEECH, atol=1e-6)


@given(st.integers(0, 2**32 - 1), st.sampled_from([8000, 16000, 44100]), st.sampled_from([1, 2, 3]), st.booleans())
def test_conversion_ignores_chunk_boundaries(seed, rate, n_channels, in_16_bit_units):
    random = np.random.default_rng(seed)
    signal = np.outer(SPEECH[:12000], random.normal(size=n_channels)) * (32768 if in_16_bit_units else 1)

    def converted(chunks):
        converter = SampleConverter(rate, 16000)
        return np.concatenate([*map(converter.feed, chunks), converter.finish()])

    chunks = np.split(signal, np.sort(random.integers(0, len(signal), 30)))
    np.testing.assert_array_equal(converted(chunks), converted([signal]))


def test_bytes_may_be_cut_within_a_sample():
    converter, data = SampleConverter(16000, 16000), PCM.tobytes()
    parts = [converter.feed(data[first : first + 333]) for first in range(0, len(data), 333)]
    np.testing.assert_array_equal(np.concatenate(parts), SPEECH)


@pytest.mark.parametrize("wrap", [io.BytesIO, Pipe])
@pytest.mark.parametrize(
    "data",
    [
        saved(),
        saved() + b"LIST\4\0\0\0INFO",
        saved(SPEECH, subtype="FLOAT"),
        saved(format="FLAC"),
        encoded("ipod", "alac"),
    ],
    ids=["wav", "trailing chunk", "float", "flac", "m4a"],
)
def test_open_files_and_pipes_read_as_paths_do(data, wrap):
    recording = Recording(wrap(data), 16000, sample_rate=8000)  # a header overrides the rate
    np.testing.assert_array_equal(np.concatenate(list(recording)), SPEECH)
    assert not recording.warnings


def test_wav_on_a_pipe_is_given_before_the_pipe_closes():
    reading, writing = os.pipe()
    os.write(writing, saved()[:8044])
    watchdog = threading.Timer(60, os.close, [writing])
    watchdog.start()
    with os.fdopen(reading, "rb") as pipe:
        first = next(iter(Recording(pipe, 16000)))
    assert watchdog.is_alive()
    watchdog.cancel()
    os.close(writing)
    np.testing.assert_array_equal(first, SPEECH[: len(first)])


@pytest.mark.parametrize("name", ["a.raw", "a.wav", "a"])
def test_headerless_audio_needs_a_rate(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff\xfb" + PCM.tobytes())  # this first sample looks like the start of an MP3
    with pytest.raises(AudioError, match="--rate"):
        read_samples(tmp_path / name, 16000)
    np.testing.assert_array_equal(read_samples(tmp_path / name, 16000, sample_rate=16000)[1:], SPEECH)


@pytest.mark.parametrize("wrap", [io.BytesIO, Pipe])
@pytest.mark.parametrize("kind", ["WAV", "AIFF", "AU", "W64", "RF64", "NIST", "FLAC", "OGG", "MP3"])
def test_a_truncated_file_gives_what_it_holds_and_says_so(kind, wrap):
    data = saved(format=kind)
    whole, cut = Recording(wrap(data), 16000), Recording(wrap(data[: len(data) * 2 // 3]), 16000)
    assert sum(map(len, whole)) == pytest.approx(len(PCM), abs=2000) and not whole.warnings
    samples = np.concatenate(list(cut))
    assert 0.3 < len(samples) / len(PCM) < 0.8 and likeness(samples, SPEECH[: len(samples)]) > 0.9
    assert len(cut.warnings) == 1 and "truncated" in cut.warnings[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"Dear diary,\n" * 40, "not audio"),
        (saved()[:20], "damaged"),
        (saved(format="FLAC")[:90] + bytes(3000), "damaged"),
        (saved(np.append(SPEECH, np.nan), subtype="FLOAT"), "NaN"),
        (saved(rate=1), "sample rate"),
        (saved(np.zeros((10, 100))), "100 channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, data, cause):
    (tmp_path / "bad.wav").write_bytes(data)
    with pytest.raises(AudioError, match=rf"bad\.wav: .*{cause}"):
        read_samples(tmp_path / "bad.wav", 16000)


@given(st.sampled_from(["WAV", "AIFF", "FLAC", "OGG", "MP3"]), st.integers(0, 2**32 - 1))
def test_damage_anywhere_gives_audio_or_an_audio_error(kind, seed):
    random = np.random.default_rng(seed)
    data = np.frombuffer(saved(PCM[:9000], format=kind), np.uint8).copy()
    data[random.integers(0, random.choice([60, len(data)]), 4)] = random.integers(0, 256, 4)
    try:
        assert np.isfinite(read_samples(io.BytesIO(data.tobytes()), 16000)).all()
    except AudioError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{folder}/other.aac\n#EXT-X-ENDLIST\n"),
        ("list.mp3", "ffconcat version 1.0\nfile other.aac\n"),
    ],
)
def test_a_playlist_cannot_open_other_files(tmp_path, name, text):
    (tmp_path / "other.aac").write_bytes(encoded("adts", "aac"))
    assert len(read_samples(tmp_path / "other.aac", 16000))
    (tmp_path / name).write_text(text.format(folder=tmp_path))
    with pytest.raises(AudioError, match="not audio"):
        read_samples(tmp_path / name, 16000)


@pytest.mark.parametrize("audio", [None, np.zeros((2, 2, 2)), np.zeros(9, complex), ["a"], [[1, 2], [3]]])
def test_other_things_are_not_audio(audio):
    with pytest.raises(InputError, match="audio must be"):
        read_samples(audio, 16000, sample_rate=16000)


def test_an_array_needs_its_rate_and_a_file_needs_binary_mode():
    with pytest.raises(InputError, match="sample_rate"):
        read_samples(SPEECH, 16000)
    with SAMPLE.open() as file, pytest.raises(AudioError, match="binary mode"):
        read_samples(file, 16000)


@pytest.mark.parametrize("data", [saved(), saved(format="FLAC"), encoded("ipod", "alac")], ids=["wav", "flac", "m4a"])
def test_a_part_is_exactly_its_samples(data):
    np.testing.assert_array_equal(read_samples(io.BytesIO(data), 16000, start=1.5, end=2.25), SPEECH[24000:36000])
    with pytest.raises(AudioError, match="ends before"):
        read_samples(io.BytesIO(data), 16000, start=99)


def test_memory_stays_flat(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros((6_000_000, 2), np.int16), 22050)
    tracemalloc.start()
    n_samples = sum(map(len, Recording(tmp_path / "long.wav", 16000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_samples == round(6_000_000 * 16000 / 22050) and peak < 5e6


def test_ffmpeg_is_loaded_only_when_needed():
    code = (
        "import sys; from cortivox.frontend.audio import *; read_samples(sys.argv[1], 8000); print('av' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, SAMPLE], text=True) == "False\n"
