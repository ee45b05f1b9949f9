"""Decoding audio files and pipes into blocks of frames: by libsndfile where it can, and otherwise by FFmpeg."""

import re
import shutil
import tempfile
import wave
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO, TextIOBase
from typing import Any, BinaryIO

import numpy as np
import soundfile

from cortivox.errors import AudioError
from cortivox.frontend.samples import MAX_CHANNELS

BLOCK_FRAMES = 1 << 16
HEADERLESS_SUFFIXES = frozenset({".raw", ".pcm"})
CONTAINER_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".rf64", ".aif", ".aifc", ".aiff", ".au", ".caf", ".sph", ".flac", ".ape", ".wv"}
    | {".mp2", ".mp3", ".aac", ".ac3", ".m4a", ".m4b", ".amr", ".oga", ".ogg", ".opus", ".spx", ".wma", ".mka"}
    | {".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".webm", ".wmv"}
)

_HEAD_BYTES = 12
_LIBSNDFILE_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"fLaC", b"OggS", b"NIST", b".snd", b"caff")
_FFMPEG_MAGIC = re.compile(rb"ID3|....ftyp|\x1aE\xdf\xa3|0&\xb2u|#!AMR|FLV\x01", re.DOTALL)
# Only formats that hold their own data, and no protocol: a playlist must not reach other files or the network.
_FFMPEG_OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,"
    "ogg,w64,wav,wv",
    "protocol_whitelist": "none",
}
_OVERSTATED_SIZE = re.compile(r"^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be \d+\)", re.MULTILINE)
_PLACEHOLDER_SIZE = 0x7F00_0000  # programs that write to a pipe put a size at least this large in the header
_UNKNOWN_FRAMES = 1 << 40
_CUT_SHORT = "is truncated; the part that it holds was read"


@dataclass
class Signal:
    """The part of a recording that is wanted, and what decoding finds out about it."""

    start: float = 0.0
    sample_rate: float = 0.0
    stated_seconds: float | None = None
    position: int = 0  # the frame that follows the last block
    faults: list[str] = field(default_factory=list)


class _UnknownFormatError(AudioError):
    """No decoder recognises the data."""


def decode(
    file: BinaryIO, path: str | None, suffix: str, raw_rate: float | None, signal: Signal
) -> Iterator[np.ndarray]:
    """Yield blocks of shape (frames, channels), keeping `signal` up to date.

    Decoding begins at or before `signal.start`. Data without a header are 16-bit PCM if `raw_rate` is given.
    """
    if isinstance(file, TextIOBase):
        raise AudioError("must be opened in binary mode")
    rewindable = hasattr(file, "seekable") and file.seekable() and file.tell() == 0
    source = _Replay(file)
    head = source.read(_HEAD_BYTES)
    has_magic = head.startswith(_LIBSNDFILE_MAGIC) or _FFMPEG_MAGIC.match(head)
    if raw_rate and not has_magic and suffix not in CONTAINER_SUFFIXES:
        yield from _pcm_blocks(file, head, raw_rate, 1, signal)
    elif not head:
        raise AudioError("is empty")
    elif not has_magic and suffix in HEADERLESS_SUFFIXES:
        raise AudioError("has no header; give its sample rate with --rate (sample_rate= in Python)")
    elif not rewindable:
        yield from _pipe_blocks(source, signal)
    else:
        try:
            yield from _file_blocks(file, path, head, signal)
        except _UnknownFormatError:
            if not raw_rate:
                raise
            file.seek(0)
            yield from _pcm_blocks(file, b"", raw_rate, 1, signal)


class _Replay:
    """A pipe that can go back to its start, by remembering what was read."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.seen = BytesIO()

    def read(self, size: int) -> bytes:
        data = self.seen.read(size)
        while len(data) < size and (more := self.file.read(min(size - len(data), BLOCK_FRAMES))):
            self.seen.write(more)
            data += more
        return data


def _pipe_blocks(source: Any, signal: Signal) -> Iterator[np.ndarray]:
    """Decode 16-bit WAV as it arrives. Other formats may need to seek, so they go through a temporary file."""
    header = None
    source.seen.seek(0)
    with suppress(wave.Error, EOFError, RuntimeError), wave.open(source, "rb") as reader:
        header = reader.getparams()
    if header and header.sampwidth == 2:
        is_stated = 0 < 2 * header.nchannels * header.nframes < _PLACEHOLDER_SIZE
        for block in _pcm_blocks(source.file, b"", header.framerate, header.nchannels, signal):
            if is_stated and signal.position >= header.nframes:
                surplus, signal.position = signal.position - header.nframes, header.nframes
                yield block[: len(block) - surplus]
                return
            yield block
        if is_stated:
            signal.faults.append(_CUT_SHORT)
        return
    with tempfile.TemporaryFile() as copy:
        copy.write(source.seen.getvalue())
        shutil.copyfileobj(source.file, copy)
        yield from _file_blocks(copy, None, source.seen.getvalue()[:_HEAD_BYTES], signal)


def _pcm_blocks(file: BinaryIO, data: bytes, rate: float, n_channels: int, signal: Signal) -> Iterator[np.ndarray]:
    signal.sample_rate = rate
    read_available = getattr(file, "read1", file.read)
    while True:
        n_frames = len(data) // (2 * n_channels)
        if n_frames:
            signal.position += n_frames
            yield np.frombuffer(data, "<i2", n_frames * n_channels).reshape(n_frames, n_channels)
        if not (more := read_available(2 * BLOCK_FRAMES)):
            return
        data = data[2 * n_channels * n_frames :] + more


def _file_blocks(file: BinaryIO, path: str | None, head: bytes, signal: Signal) -> Iterator[np.ndarray]:
    file.seek(0)
    opened = False
    if head.startswith(_LIBSNDFILE_MAGIC):
        # A TypeError means that the name ends in .raw, which soundfile believes more than the header.
        source = path if path and path.isprintable() else file  # a path is faster, if its name can be encoded
        with suppress(soundfile.SoundFileError, TypeError), _ForwardSoundFile(source) as sound:
            opened = True
            if (yield from _libsndfile_blocks(sound, signal)):
                signal.faults += [_CUT_SHORT] if _is_cut_short(sound, file, signal.position) else []
                return
    file.seek(0)
    try:
        yield from _ffmpeg_blocks(file, signal)
    except _UnknownFormatError as error:
        if opened and (signal.position or not signal.stated_seconds):
            signal.faults += [_CUT_SHORT] if signal.position else []
        elif head.startswith(_LIBSNDFILE_MAGIC) or _FFMPEG_MAGIC.match(head):
            raise AudioError("is damaged, or in an encoding that cannot be decoded") from error
        else:
            raise


class _ForwardSoundFile(soundfile.SoundFile):
    """Hides that the file can seek. Otherwise soundfile seeks after each read, which is slow in compressed audio."""

    def seekable(self) -> bool:
        return False


def _libsndfile_blocks(sound: soundfile.SoundFile, signal: Signal) -> Generator[np.ndarray, None, bool]:
    """Yield blocks, and return whether there were any: libsndfile finds none in a file that was never closed."""
    if sound.channels > MAX_CHANNELS:
        raise AudioError(f"has {sound.channels} channels; the limit is {MAX_CHANNELS}")
    signal.sample_rate = sound.samplerate
    signal.stated_seconds = sound.frames / sound.samplerate if sound.frames < _UNKNOWN_FRAMES else None
    if signal.start and signal.stated_seconds:
        with suppress(soundfile.SoundFileError):
            signal.position = sound.seek(min(round(signal.start * sound.samplerate), sound.frames))
    dtype = "int16" if sound.subtype == "PCM_16" else "float32"
    while len(block := sound.read(BLOCK_FRAMES, dtype, always_2d=True)):
        signal.position += len(block)
        yield block
    return signal.position > 0


def _is_cut_short(sound: soundfile.SoundFile, file: BinaryIO, n_frames: int) -> bool:
    """Whether the header promised more. libsndfile mostly corrects the length, and says so only in its log."""
    if sound.format == "NIST":
        file.seek(0)
        stated = re.search(rb"sample_count -i (\d+)", file.read(1024))
        return bool(stated and n_frames < int(stated[1]))
    if overstated := _OVERSTATED_SIZE.search(sound.extra_info):
        return int(overstated[1]) < _PLACEHOLDER_SIZE
    return n_frames < sound.frames < _UNKNOWN_FRAMES or "lacks an end-of-stream" in sound.extra_info


def _ffmpeg_blocks(file: BinaryIO, signal: Signal) -> Iterator[np.ndarray]:
    """Yield the blocks of the first audio track that follow those which libsndfile already gave."""
    import av

    # Before version 19, PyAV fails on a tag that is not UTF-8 unless told otherwise. It then dropped the argument.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    try:
        container = av.open(file, "r", container_options=_FFMPEG_OPTIONS, **lenient)
    except (av.FFmpegError, OSError) as error:
        raise _UnknownFormatError(
            "is not audio in a known format (for headerless 16-bit PCM, give the sample rate with --rate)"
        ) from error
    with container:
        if not container.streams.audio:
            raise AudioError("has no audio track")
        track = container.streams.audio[0]
        if track.duration and track.time_base:
            signal.stated_seconds = float(track.duration * track.time_base)
        n_decoded = 0
        for frame in _gathered(_decoded_frames(container, track, signal)):
            signal.sample_rate = frame.sample_rate
            n_decoded += frame.samples
            if (n_new := n_decoded - signal.position) > 0:
                signal.position = n_decoded
                yield frame.to_ndarray().reshape(frame.samples, -1)[-n_new:]
        if not n_decoded and (signal.faults or signal.stated_seconds):
            raise AudioError("is damaged: none of its audio can be decoded")
        # Without an index, the length of these formats is only a guess from the bit rate.
        is_exact = container.format.name not in ("aac", "ac3", "mpeg", "mpegts", "amr")
        if is_exact and n_decoded and n_decoded / signal.sample_rate < 0.98 * (signal.stated_seconds or 0) - 0.2:
            signal.faults[:] = signal.faults or [_CUT_SHORT]


def _decoded_frames(container: Any, track: Any, signal: Signal) -> Iterator[Any]:
    import av

    n_bad, ends_badly = 0, False
    try:
        for packet in container.demux(track):
            try:
                yield from packet.decode()
                ends_badly &= not packet.size
            except av.FFmpegError:
                n_bad, ends_badly = n_bad + 1, True
    except (av.FFmpegError, OSError, IndexError):
        n_bad, ends_badly = n_bad + 1, True
    if n_bad > ends_badly:
        signal.faults.append(f"is damaged; {n_bad} of its packets could not be decoded and were left out")
    elif ends_badly:
        signal.faults.append(_CUT_SHORT)


def _gathered(frames: Iterator[Any]) -> Iterator[Any]:
    """Gather a codec's small frames into large float ones, in the layout and rate of the first even if those change."""
    import av

    resampler = kind = target = None
    for frame in frames:
        if (latest := (frame.format.name, frame.layout.name, frame.sample_rate)) != kind:
            yield from resampler.resample(None) if resampler else ()
            kind, target = latest, target or (frame.layout, frame.sample_rate)
            resampler = av.AudioResampler("flt", *target, frame_size=BLOCK_FRAMES)
        frame.pts = None
        yield from resampler.resample(frame)  # type: ignore[union-attr]
    yield from resampler.resample(None) if resampler else ()
