"""16-bit PCM that is read as it arrives: without a header, or as WAV on a pipe."""

import math
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from cortivox.errors import AudioError
from cortivox.frontend.reading import BLOCK_FRAMES, ReadState

_JUDGED_SAMPLES = 8192
_N_JUDGEMENTS = 20  # a live stream is not stopped later than that
_FEWEST_VALUES = 100  # a tone may fall in step with any pattern
_LOPSIDED, _JAGGED = 0.4, 0.6  # shares by which one outcome of a comparison outnumbers the other
_LARGEST_MEAN_STEP = 19_000  # random bytes have 21,845


def pcm_blocks(
    file: BinaryIO, data: bytes, n_channels: int, state: ReadState, n_bytes: float = math.inf
) -> Iterator[np.ndarray]:
    """Yield the frames of `data` and of up to `n_bytes` that follow it in the file."""
    read_available = getattr(file, "read1", file.read)
    while True:
        if n_frames := len(data) // (2 * n_channels):
            state.position += n_frames
            yield np.frombuffer(data, "<i2", n_frames * n_channels).reshape(n_frames, n_channels)
        if not n_bytes or not (more := read_available(int(min(2 * BLOCK_FRAMES, n_bytes)))):
            return
        data, n_bytes = data[2 * n_channels * n_frames :] + more, n_bytes - len(more)


def headerless_blocks(file: BinaryIO, data: bytes, sample_rate: float, state: ReadState) -> Iterator[np.ndarray]:
    """Yield the frames of mono PCM, unless its first sounds show that the data are something else."""
    state.check_track(["only 1"])
    state.change_rate(sample_rate)
    unjudged, n_judged = np.empty(0, np.int32), 0
    for block in pcm_blocks(file, data, 1, state):
        unjudged = np.append(unjudged, block) if n_judged < _N_JUDGEMENTS else unjudged[:0]
        while len(unjudged) >= _JUDGED_SAMPLES and n_judged < _N_JUDGEMENTS:
            samples, unjudged = np.split(unjudged, [_JUDGED_SAMPLES])
            n_judged += bool(samples.any())
            if _is_interleaved(samples) and len(np.unique(samples)) >= _FEWEST_VALUES:
                raise AudioError(
                    "is not mono 16-bit PCM, as audio without a header must be; it looks like stereo or wider "
                    "samples. Save it as WAV"
                )
        yield block


def _is_interleaved(samples: np.ndarray) -> bool:
    """In true samples, the even ones behave as the odd ones do, and each is nearest to its neighbours."""
    steps, leaps = np.abs(np.diff(samples)), np.abs(samples[2:] - samples[:-2])
    thirds = np.abs(samples[3:] - samples[:-3])  # 24-bit samples repeat their pattern after three
    phases = [(steps[::2], steps[1::2]), (leaps[::2], leaps[1::2]), *((thirds[::3], thirds[at::3]) for at in (1, 2))]
    lopsided = max(abs(_excess(one[: len(other)], other)) for one, other in phases)
    return lopsided > _LOPSIDED or _excess(steps[:-1], leaps) > _JAGGED or steps.mean() > _LARGEST_MEAN_STEP


def _excess(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.sign(one - other).mean())
