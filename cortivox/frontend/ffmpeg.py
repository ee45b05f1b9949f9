"""Decoding a track with FFmpeg's libraries, on the time line that a player shows."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from cortivox.errors import AudioError
from cortivox.frontend.reading import BLOCK_FRAMES, CUT_SHORT, ReadState, UnknownFormatError

# Only formats that hold their own data, and no protocol: a playlist must not reach other files or the network.
_OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dts,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,ogg,truehd,w64,wav,wv",
    "protocol_whitelist": "none",
}
# Before version 19, PyAV fails on a tag that is not UTF-8 unless told otherwise. It then dropped the argument.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
_GUESSED_LENGTH = ("aac", "ac3", "dts", "eac3", "mpeg", "mpegts", "amr")  # from the bit rate, for want of an index
_STAMPED = ("asf", "avi", "flv", "matroska", "mov", "mpeg", "mxf", "ogg")  # for the rest, FFmpeg makes stamps up
_MOST_PLANES = 7  # that PyAV can be trusted to count
_JITTER_SECONDS = 0.1  # time stamps are often off by less, and mean nothing by it
_SILENCE_SECONDS, _SILENCE_PER_SOUND = 7200, 10  # all that gaps may add: this long, and so many times the sound


class _Run(NamedTuple):
    """Frames that follow each other without a jump in their time stamps."""

    stamp: float
    frames: np.ndarray  # (n_frames, n_channels) float32
    sample_rate: int
    centre: int | None

    @property
    def seconds(self) -> float:
        return len(self.frames) / self.sample_rate


def ffmpeg_blocks(file: BinaryIO, state: ReadState, zero: float) -> Iterator[np.ndarray]:
    """Yield what follows `state.position` in a file that begins `zero` seconds into the recording."""
    try:
        container = av.open(file, "r", container_options=_OPTIONS, **_LENIENT)
    except (av.FFmpegError, OSError) as error:
        raise UnknownFormatError(
            "is not audio in a known format (for headerless 16-bit PCM, give the sample rate with --rate)"
        ) from error
    with container:
        track, origin = _chosen_track(container, state), (container.start_time or 0) / av.time_base
        if track.duration and track.time_base:
            start = origin if track.start_time is None else float(track.start_time * track.time_base)
            state.stated_seconds = zero + start - origin + float(track.duration * track.time_base)
        now = zero
        for run in _in_time(_runs(container, track, state), origin, state):
            now += run.seconds
            state.change_rate(run.sample_rate)
            if (n_new := min(round(now * run.sample_rate) - state.position, len(run.frames))) > 0:
                state.position, state.centre = state.position + n_new, run.centre
                yield run.frames[-n_new:]
        if now == zero and (state.faults or state.stated_seconds):
            raise AudioError("is damaged: none of its audio can be decoded")
        if container.format.name not in _GUESSED_LENGTH and now < 0.98 * (state.stated_seconds or 0) - 0.2:
            state.faults += [] if any(fault.startswith("is ") for fault in state.faults) else [CUT_SHORT]


def _chosen_track(container: Any, state: ReadState) -> Any:
    if not (tracks := container.streams.audio):
        raise AudioError("has no audio track")
    names = [_described(track, number) for number, track in enumerate(tracks, 1)]
    state.check_track(names)
    is_default = [bool(track.disposition & av.stream.Disposition.default) for track in tracks]
    index = state.track - 1 if state.track else int(np.argmax(is_default))
    if len(tracks) > 1 and not state.track:
        read = names.pop(index)
        state.faults.append(f"audio track {read} was read; --track chooses another: {'; '.join(names)}")
    return tracks[index]


def _described(track: Any, number: int) -> str:
    decoder = track.codec_context
    facts = [track.metadata.get("title"), track.language != "und" and track.language]
    facts += [decoder.codec.canonical_name, decoder.layout.name] if decoder else ["unknown codec"]
    return f"{number} ({', '.join(' '.join(fact.split())[:60] for fact in facts if fact)})"


def _in_time(runs: Iterator[_Run], origin: float, state: ReadState) -> Iterator[_Run]:
    """Keep runs at their time stamps: fill gaps with silence, and trim a little overlap.

    A stamp that goes far back, or wildly ahead, starts a new clock. One that the next does not bear out is ignored.
    """
    now, allowance = origin, float(_SILENCE_SECONDS)
    for run, following in pairwise(chain(runs, [None])):
        assert run
        gap = run.stamp - now
        if following:
            gap = min(gap, following.stamp - run.seconds - now, key=abs)
        if gap > allowance:
            state.faults.append("has time stamps that leap ahead by hours; those gaps were left out")
        elif gap > _JITTER_SECONDS:
            allowance -= gap
            silence, n_silent = np.zeros((BLOCK_FRAMES, run.frames.shape[1]), np.float32), round(gap * run.sample_rate)
            yield from (run._replace(frames=silence[: n_silent - done]) for done in range(0, n_silent, BLOCK_FRAMES))
        is_overlap = _JITTER_SECONDS < -gap < run.seconds / 4
        yield run._replace(frames=run.frames[round(-gap * run.sample_rate) :]) if is_overlap else run
        now += run.seconds + (gap if abs(gap) > _JITTER_SECONDS else 0)
        allowance += _SILENCE_PER_SOUND * run.seconds


def _runs(container: Any, track: Any, state: ReadState) -> Iterator[_Run]:
    """Gather a codec's small frames into large ones. This loop is all that Python does for each, so it does little."""
    queue, tick = av.AudioFifo(), float(track.time_base or 0)
    stamp = expected = (container.start_time or 0) / av.time_base
    is_stamped = container.format.name.startswith(_STAMPED)
    for frame in _decoded_frames(container, track, state):
        time = frame.pts * tick if is_stamped and frame.pts is not None else expected
        frame.pts = None
        if abs(time - expected) > _JITTER_SECONDS or queue.samples >= BLOCK_FRAMES:
            yield from _drained(queue, stamp)
        try:
            queue.write(frame)
        except ValueError:  # another rate or layout, as between the programmes of a broadcast
            yield from _drained(queue, stamp)
            queue = av.AudioFifo()
            queue.write(frame)
        if queue.samples == frame.samples:
            stamp = expected = time
        expected += frame.samples / frame.sample_rate
    yield from _drained(queue, stamp)


def _drained(queue: Any, stamp: float) -> Iterator[_Run]:
    if queue.samples:
        frame = queue.read()
        frame.pts, names = None, [channel.name for channel in frame.layout.channels]
        # Lossless formats give any six channels the names of surround sound, so there the sound itself must tell.
        centre = names.index("FC") if len(names) > 4 and "FC" in names and frame.format.name == "fltp" else None
        if frame.format.name == "fltp" and len(names) <= _MOST_PLANES:
            frames = np.stack(list(frame.to_ndarray()), axis=1)  # a resampler takes ten times as long
        else:
            frames = av.AudioResampler("flt").resample(frame)[0].to_ndarray().reshape(frame.samples, -1)
        yield _Run(stamp, frames, frame.sample_rate, centre)


def _decoded_frames(container: Any, track: Any, state: ReadState) -> Iterator[Any]:
    n_bad, ends_badly = 0, False
    try:
        for packet in container.demux(track):
            try:
                yield from packet.decode()
                ends_badly = ends_badly and not packet.size
            except av.FFmpegError:
                n_bad, ends_badly = n_bad + 1, True
    except (av.FFmpegError, OSError, IndexError):
        n_bad, ends_badly = n_bad + 1, True
    if n_bad > ends_badly:
        state.faults.append(f"is damaged; {n_bad} of its packets could not be decoded and were left out")
    elif ends_badly:
        state.faults.append(CUT_SHORT)
