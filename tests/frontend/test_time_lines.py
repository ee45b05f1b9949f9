"""Times are the player's, the track is its default, and every part of a file is read."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from cortivox import AudioError, InputError
from cortivox.engine.batch.corpus import find_utterances
from cortivox.frontend.audio import Recording, read_samples
from cortivox.frontend.ffmpeg import _in_time, _Run
from cortivox.frontend.reading import ReadState
from tests.frontend.media import RATE, placed, sentence, start_of, write_media
from tests.frontend.test_audio import Pipe, saved

FIRST, SECOND = sentence(4), sentence(9)
KINDS = [("mp4", "aac"), ("mkv", "aac"), ("webm", "libopus"), ("ts", "mp2")]


def read(audio, **options):
    recording = Recording(audio, RATE, **options)
    return np.concatenate(list(recording)), recording.warnings


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_sound_that_starts_late_keeps_its_place_in_the_picture(tmp_path, suffix, codec):
    path = write_media(tmp_path / f"a.{suffix}", FIRST, codec=codec, video_seconds=7, stamp=lambda time: time + 4)
    samples, warnings = read(path)
    assert start_of(FIRST, samples) == pytest.approx(4, abs=0.03) and not warnings
    assert start_of(FIRST, read(path, start=3)[0]) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_missing_packets_leave_silence(tmp_path, suffix, codec):
    both = placed(11, (0, 4), (8, 9))
    path = write_media(
        tmp_path / f"a.{suffix}", both, codec=codec, stamp=lambda time: None if 3.5 < time < 7.5 else time
    )
    samples, warnings = read(path)
    assert start_of(SECOND, samples) - start_of(FIRST, samples) == pytest.approx(8, abs=0.1) and not warnings


def test_a_wild_time_stamp_costs_nothing(tmp_path):
    both = placed(6, (0, 4), (3, 9))
    samples, warnings = read(write_media(tmp_path / "a.mkv", both, stamp=lambda time: time + 1e8 * (time > 2.9)))
    assert start_of(SECOND, samples) == pytest.approx(3, abs=0.1) and "leap ahead" in warnings[0]


def test_a_clock_that_starts_again_goes_on(tmp_path):
    parts = [write_media(tmp_path / "a.ts", part, codec="mp2").read_bytes() for part in (FIRST, SECOND)]
    assert start_of(SECOND, read(io.BytesIO(b"".join(parts)))[0]) == pytest.approx(len(FIRST) / RATE, abs=0.1)


@pytest.mark.parametrize(
    ("stamps", "seconds"),
    [
        ([0, 1, 1800, 3, 4], 5),  # a stray one
        ([0, 1, -1800, 3, 4], 5),
        ([0, 0, 0, 0, 0], 5),  # a clock that stands still
        ([0, 1, 1.8, 2.8, 3.8], 4.8),  # a fast one
        (range(0, 3_000_000, 3000), 1000 + 6 * 2999),  # gaps, until they have used up what is allowed
    ],
)
def test_time_stamps_are_followed_within_reason(stamps, seconds):
    runs = (_Run(stamp, np.ones((10, 1), np.float32), 10, None) for stamp in stamps)
    assert sum(run.seconds for run in _in_time(runs, 0, ReadState())) == pytest.approx(
        seconds, rel=0.2 * (seconds > 9) + 1e-9
    )


def test_a_broadcast_may_change_its_layout_and_rate(tmp_path):
    first = write_media(tmp_path / "a.aac", FIRST, rate=16000).read_bytes()
    second = write_media(tmp_path / "b.aac", np.stack([SECOND, SECOND], axis=1), layout="stereo").read_bytes()
    samples, _ = read(io.BytesIO(first + second))
    assert start_of(FIRST, samples) < 0.1 < 2.8 < start_of(SECOND, samples) < 3.3


@pytest.mark.parametrize("wrap", [io.BytesIO, Pipe])
@pytest.mark.parametrize("kind", ["OGG OPUS", "OGG VORBIS", "WAV PCM_16"])
def test_every_link_of_a_chain_is_read_whatever_its_rate_and_layout(kind, wrap):
    kind = dict(zip(("format", "subtype"), kind.split(), strict=True))
    other = soxr.resample(np.stack([SECOND, SECOND], axis=1), RATE, 48000)
    data = saved(FIRST, **kind) + saved(other, 48000, **kind)
    samples, warnings = read(wrap(data))
    assert (start_of(FIRST, samples), start_of(SECOND, samples)) == pytest.approx((0, len(FIRST) / RATE), abs=0.001)
    assert not warnings and len(read(wrap(data), start=4, end=5)[0]) == RATE


@pytest.mark.parametrize("wrap", [io.BytesIO, Pipe])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_wav_is_read_past_a_size_that_is_too_small_but_not_into_a_tag(subtype, wrap):
    whole, short = saved(FIRST, subtype=subtype), saved(FIRST[:16000], subtype=subtype)
    np.testing.assert_array_equal(read(wrap(short + whole[len(short) :]))[0], FIRST)
    for tag in (b"ID3\3\0\0\0\0\1\0" + bytes(128), b"TAG" + b"x" * 125):
        np.testing.assert_array_equal(read(wrap(short + tag))[0], FIRST[:16000])


@pytest.mark.skipif(sys.platform == "win32", reason="files are not sparse there")
def test_wav_is_read_past_four_gibibytes(tmp_path):
    """The sizes in its header have wrapped around. The file is sparse, and has 64 channels to be short."""
    header, frames = saved(np.zeros((16, 64)), subtype="DOUBLE"), np.tile(FIRST[:, None], 64).astype("<f8")
    with (tmp_path / "a.wav").open("wb") as file:
        file.write(header)
        file.seek(len(header) + 2**32)
        file.write(frames.tobytes())
    np.testing.assert_allclose(read_samples(tmp_path / "a.wav", RATE, start=(2**23 + 16) / RATE), FIRST, atol=1e-6)


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_the_default_track_is_read_and_the_others_are_named(tmp_path, suffix):
    path = write_media(tmp_path / f"a.{suffix}", FIRST, SECOND, default=1)
    samples, (notice,) = read(path)
    assert start_of(SECOND, samples) < 0.1 and "track 2 (aac, mono) was read; --track chooses another: 1" in notice
    assert start_of(FIRST, read_samples(path, RATE, track=1)) < 0.1
    with pytest.raises(AudioError, match=r"no audio track 3; it has 1 \(aac, mono\); 2 \(aac"):
        read_samples(path, RATE, track=3)


def test_ogg_may_have_tracks_too(tmp_path):
    path = write_media(tmp_path / "a.ogg", FIRST, SECOND, codec="libopus")
    assert start_of(SECOND, read_samples(path, RATE, track=2)) < 0.1 and "--track" in read(path)[1][0]


def test_a_missing_track_or_channel_is_refused_with_those_that_there_are():
    with pytest.raises(AudioError, match="no audio track 2; it has only 1"):
        read_samples(io.BytesIO(saved()), RATE, track=2)
    with pytest.raises(AudioError, match="no channel 3; it has channels 1 and 2"):
        read_samples(np.zeros((99, 2)), RATE, RATE, channel=3)
    for wrong in ({"channel": 0}, {"channel": "left"}, {"channel": True}, {"track": 0}, {"track": "1"}):
        with pytest.raises(InputError, match="from 1"):
            read_samples(FIRST, RATE, RATE, **wrong)


def test_a_folder_gives_the_formats_of_cameras_and_broadcasts(tmp_path):
    for name, codec in {"a.ts": "mp2", "b.m2ts": "ac3", "c.webm": "libopus"}.items():
        write_media(tmp_path / name, FIRST, codec=codec)
    (tmp_path / "c.webm").rename(tmp_path / "c.weba")
    write_media(tmp_path / "d.mxf", FIRST, codec="pcm_s16le", video_seconds=3)
    found = list(find_utterances(tmp_path))
    assert [utterance.id for utterance in found] == list("abcd")
    assert all(start_of(FIRST, read(utterance.path)[0]) < 0.1 for utterance in found)


def test_dts_is_read():
    """PyAV cannot write it: ffmpeg -f lavfi -i sine=440:r=16000:d=0.3 -c:a dca -strict -2 -b:a 192k tone.dts"""
    samples, warnings = read(Path(__file__).with_name("tone.dts"))
    assert len(samples) == pytest.approx(0.3 * RATE, abs=512) and not warnings
    assert np.abs(np.fft.rfft(samples, RATE)).argmax() == 440


PCM = (FIRST * 32767).astype("<i2")
NOT_MONO_16_BIT = {
    "s32": PCM.astype("<i4") << 16,
    "s32 of finer sound": (FIRST * 0.9 * 2**31).astype("<i4"),
    "f32": FIRST,
    "f32 of finer sound": FIRST * np.float32(0.9),
    "s24": (PCM.astype("<i4") << 16).view(np.uint8).reshape(-1, 4)[:, 1:],
    "big-endian": PCM.astype(">i2"),
    "stereo": np.stack([PCM, PCM], axis=1),
    "one side": np.stack([0 * PCM, PCM], axis=1),
    "two talkers": np.stack([PCM, np.roll(PCM, 9000)], axis=1),
}


@pytest.mark.parametrize("wrap", [io.BytesIO, Pipe])
@pytest.mark.parametrize("kind", NOT_MONO_16_BIT)
def test_headerless_audio_of_another_kind_is_refused(kind, wrap):
    with pytest.raises(AudioError, match="not mono 16-bit PCM"):
        read_samples(wrap(NOT_MONO_16_BIT[kind].tobytes()), RATE, RATE)


def test_headerless_noise_tones_and_clipped_speech_are_taken():
    noise, tone = np.random.default_rng(0).normal(0, 6000, 40000), 9000 * np.sin(np.arange(40000) * np.pi / 2 + 0.2)
    for samples in (noise, noise / 5000, tone, 0 * tone, 30.0 * PCM, PCM[::2]):
        pcm = samples.clip(-32768, 32767).astype("<i2")
        np.testing.assert_array_equal(read_samples(io.BytesIO(pcm.tobytes()), RATE, RATE) * 32768, pcm)


def test_no_real_speech_is_taken_for_another_kind_of_pcm(shared_data):
    for name in ("meetings", "wake-words", "fsdd", "noise"):
        for path in sorted(path for path in (shared_data / name).rglob("*") if path.suffix in (".wav", ".flac"))[:60]:
            pcm = soundfile.read(path, dtype="int16", frames=170_000)[0]
            assert len(read_samples(io.BytesIO(pcm.tobytes()), RATE, RATE)) == len(pcm)


def test_dts_that_poses_as_a_wav_file_is_read(tmp_path):
    words = np.frombuffer(Path(__file__).with_name("tone.dts").read_bytes() * 8, ">i2").astype(np.int16)
    soundfile.write(tmp_path / "disc.wav", words.reshape(-1, 2), 44100, "PCM_16")
    samples, _ = read(tmp_path / "disc.wav")
    assert np.abs(np.fft.rfft(samples[2000:3600])).argmax() == 44
