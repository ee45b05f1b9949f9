"""Decoding audio files and pipes into blocks of frames: by libsndfile where it can, and otherwise by FFmpeg."""

import math
import re
import shutil
import tempfile
import wave
from collections.abc import Generator, Iterator
from contextlib import suppress
from io import BytesIO, TextIOBase
from typing import Any, BinaryIO

import numpy as np
import soundfile

from cortivox.errors import AudioError
from cortivox.frontend.chains import is_sound, links, outgrown_data
from cortivox.frontend.pcm import headerless_blocks, pcm_blocks
from cortivox.frontend.reading import BLOCK_FRAMES, CUT_SHORT, ReadState, UnknownFormatError
from cortivox.frontend.samples import MAX_CHANNELS

HEADERLESS_SUFFIXES = frozenset({".raw", ".pcm"})
CONTAINER_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".rf64", ".aif", ".aifc", ".aiff", ".au", ".caf", ".sph", ".flac", ".ape", ".wv"}
    | {".mp2", ".mp3", ".aac", ".ac3", ".m4a", ".m4b", ".amr", ".oga", ".ogg", ".opus", ".spx", ".wma", ".mka"}
    | {".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".webm", ".wmv"}
    | {".3g2", ".asf", ".bwf", ".dts", ".eac3", ".ec3", ".f4v", ".m2t", ".m2ts", ".mpga", ".mxf", ".ts", ".vob"}
    | {".weba"}
)

_HEAD_BYTES = 12
_LIBSNDFILE_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"fLaC", b"OggS", b"NIST", b".snd", b"caff")
_FFMPEG_MAGIC = re.compile(rb"ID3|....ftyp|\x1aE\xdf\xa3|0&\xb2u|#!AMR|FLV\x01", re.DOTALL)
_DTS_SYNC = re.compile(rb"\xfe\x7f\x01\x80|\xff\x1f\x00\xe8")
_OVERSTATED_SIZE = re.compile(r"^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be \d+\)", re.MULTILINE)
_PLACEHOLDER_SIZE = 0x7F00_0000  # programs that write to a pipe put a size at least this large in the header
_PLAIN_SUBTYPES = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")  # need no header
_UNKNOWN_FRAMES = 1 << 40
_LONG_OPUS_FRAMES = 1 << 20  # enough to make up for loading PyAV


def decode(
    file: BinaryIO, path: str | None, suffix: str, raw_rate: float | None, state: ReadState
) -> Iterator[np.ndarray]:
    """Yield blocks of shape (frames, channels), keeping `state` up to date.

    Decoding begins at or before `state.start`. Data without a header are 16-bit PCM if `raw_rate` is given.
    """
    if isinstance(file, TextIOBase):
        raise AudioError("must be opened in binary mode")
    rewindable = hasattr(file, "seekable") and file.seekable() and file.tell() == 0
    source = _Replay(file)
    head = source.read(_HEAD_BYTES)
    has_magic = head.startswith(_LIBSNDFILE_MAGIC) or _FFMPEG_MAGIC.match(head)
    if raw_rate and not has_magic and suffix not in CONTAINER_SUFFIXES:
        yield from headerless_blocks(file, head, raw_rate, state)
    elif not head:
        raise AudioError("is empty")
    elif not has_magic and suffix in HEADERLESS_SUFFIXES:
        raise AudioError("has no header; give its sample rate with --rate (sample_rate= in Python)")
    elif not rewindable:
        yield from _pipe_blocks(source, state)
    else:
        try:
            yield from _file_blocks(file, path, head, state)
        except UnknownFormatError:
            if not raw_rate:
                raise
            file.seek(0)
            yield from headerless_blocks(file, b"", raw_rate, state)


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


def _pipe_blocks(source: Any, state: ReadState) -> Iterator[np.ndarray]:
    """Decode 16-bit WAV as it arrives. Other formats may need to seek, so they go through a temporary file."""
    header = None
    source.seen.seek(0)
    with suppress(wave.Error, EOFError, RuntimeError), wave.open(source, "rb") as reader:
        header = reader.getparams()
    if header and header.sampwidth == 2:
        state.check_track(["only 1"])
        state.change_rate(header.framerate)
        n_bytes, stop = 2 * header.nchannels * header.nframes, state.position + header.nframes
        is_stated = 0 < n_bytes < _PLACEHOLDER_SIZE
        yield from pcm_blocks(source.file, b"", header.nchannels, state, n_bytes if is_stated else math.inf)
        state.faults += [CUT_SHORT] if is_stated and state.position < stop else []
        rest = _Replay(source.file)
        if (following := rest.read(9)).startswith(b"RIFF"):
            yield from _copied_blocks(rest, state)
        elif is_sound(following):
            yield from pcm_blocks(source.file, following, header.nchannels, state)
    else:
        yield from _copied_blocks(source, state)


def _copied_blocks(source: _Replay, state: ReadState) -> Iterator[np.ndarray]:
    with tempfile.TemporaryFile() as copy:
        copy.write(source.seen.getvalue())
        shutil.copyfileobj(source.file, copy)
        yield from _file_blocks(copy, None, source.seen.getvalue()[:_HEAD_BYTES], state)


def _file_blocks(file: BinaryIO, path: str | None, head: bytes, state: ReadState) -> Iterator[np.ndarray]:
    for link, has_tracks in links(file, head):
        try:
            yield from _link_blocks(link, path if link is file else None, head, has_tracks, state)
        except UnknownFormatError as error:
            if state.position:
                state.faults.append(CUT_SHORT)
            elif head.startswith(_LIBSNDFILE_MAGIC) or _FFMPEG_MAGIC.match(head):
                raise AudioError("is damaged, or in an encoding that cannot be decoded") from error
            else:
                raise


def _link_blocks(
    file: BinaryIO, path: str | None, head: bytes, has_tracks: bool, state: ReadState
) -> Iterator[np.ndarray]:
    zero, first, is_empty = state.seconds, state.position, False
    outgrown = outgrown_data(file) if head.startswith(b"RIFF") else None
    file.seek(0)
    if head.startswith(_LIBSNDFILE_MAGIC) and not has_tracks:
        # A TypeError means that the name ends in .raw, which soundfile believes more than the header.
        source = path if path and path.isprintable() else file  # a path is faster, if its name can be encoded
        with suppress(soundfile.SoundFileError, TypeError), _ForwardSoundFile(source) as sound:
            is_empty = not 0 < sound.frames < _UNKNOWN_FRAMES
            if outgrown and sound.subtype in _PLAIN_SUBTYPES:
                with _ForwardSoundFile(
                    outgrown, "r", sound.samplerate, sound.channels, sound.subtype, "LITTLE", "RAW"
                ) as raw:
                    yield from _libsndfile_blocks(raw, state)
                return
            state.faults += (
                ["holds more audio than its header says, which was left out"] if outgrown and not is_empty else []
            )
            if not _suits_ffmpeg(sound, file, state):
                n_frames = yield from _libsndfile_blocks(sound, state)
                if n_frames:  # it finds none in a file that was never closed
                    state.faults += [CUT_SHORT] if _is_cut_short(sound, file, n_frames) else []
                    return
    from cortivox.frontend.ffmpeg import ffmpeg_blocks  # loading PyAV takes longer than reading most files

    file.seek(0)
    try:
        yield from ffmpeg_blocks(file, state, zero)
    except UnknownFormatError:
        if not is_empty or state.position > first:
            raise


def _suits_ffmpeg(sound: soundfile.SoundFile, file: BinaryIO, state: ReadState) -> bool:
    """FFmpeg names the channels of surround sound, and decodes Opus faster, but cannot seek to a sample.

    It also knows the DTS that discs pass off as 16-bit stereo.
    """
    if (sound.format, sound.subtype, sound.channels) == ("WAV", "PCM_16", 2):
        place, _, start = file.tell(), file.seek(0), file.read(4096)
        file.seek(place)
        return bool(_DTS_SYNC.search(start))
    is_long_opus = sound.subtype == "OPUS" and sound.frames > _LONG_OPUS_FRAMES
    return sound.format == "OGG" and (sound.channels > 2 or (is_long_opus and not state.start))


class _ForwardSoundFile(soundfile.SoundFile):
    """Hides that the file can seek. Otherwise soundfile seeks after each read, which is slow in compressed audio."""

    def seekable(self) -> bool:
        return False


def _libsndfile_blocks(sound: soundfile.SoundFile, state: ReadState) -> Generator[np.ndarray, None, int]:
    """Yield blocks, and return the number of the frame that follows them."""
    if sound.channels > MAX_CHANNELS:
        raise AudioError(f"has {sound.channels} channels; the limit is {MAX_CHANNELS}")
    state.check_track(["only 1"])
    state.change_rate(sound.samplerate)
    first, state.centre = state.position, None
    if sound.frames < _UNKNOWN_FRAMES:
        state.stated_seconds = (first + sound.frames) / sound.samplerate
        if (n_unwanted := round(state.start * sound.samplerate) - first) > 0:
            with suppress(soundfile.SoundFileError):
                state.position += sound.seek(min(n_unwanted, sound.frames))
    dtype = "int16" if sound.subtype == "PCM_16" else "float32"
    while len(block := sound.read(BLOCK_FRAMES, dtype, always_2d=True)):
        state.position += len(block)
        yield block
    return state.position - first


def _is_cut_short(sound: soundfile.SoundFile, file: BinaryIO, n_frames: int) -> bool:
    """Whether the header promised more. libsndfile mostly corrects the length, and says so only in its log."""
    if sound.format == "NIST":
        file.seek(0)
        stated = re.search(rb"sample_count -i (\d+)", file.read(1024))
        return bool(stated and n_frames < int(stated[1]))
    if overstated := _OVERSTATED_SIZE.search(sound.extra_info):
        return int(overstated[1]) < _PLACEHOLDER_SIZE
    return n_frames < sound.frames < _UNKNOWN_FRAMES or "lacks an end-of-stream" in sound.extra_info
