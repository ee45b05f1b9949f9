"""Samples to the steps of a FastConformer encoder: utterances in batches, and a batch on several threads."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cortivox.kernels.networks.attention import MAX_STEPS, QUERIES_AT_ONCE, Attention
from cortivox.kernels.networks.conformer import Batch, Workspace, run_stage
from cortivox.kernels.networks.subsampling import FRAMES_PER_STEP, SPAN, Images
from cortivox.kernels.networks.tiles import NARROW_TILE_ROWS, WIDEST_TILE
from cortivox.kernels.simd.vectors import WIDEST, aligned_zeros, padded
from cortivox.models.int8 import new_rows, open_layers, pack_layers
from cortivox.models.pretrained.checkpoint import Checkpoint
from cortivox.models.pretrained.conversion import VERSION, convert_encoder, open_encoder
from cortivox.models.pretrained.features import count_frames, mel_bank, mel_frames
from cortivox.models.pretrained.projections import new_room
from cortivox.models.pretrained.shape import HOP, SAMPLE_RATE, ConformerShape

FAST_TEMPO = 1.3

_ROWS_AT_ONCE = 300  # through a layer: enough to hide the reading of its weights, while their codes stay in the cache
_FEWEST_ROWS = 16  # for a thread, which reads all weights however few its rows are
_CONTEXT_STEPS = 48  # heard on each side of a cut in a long utterance


class _Window(NamedTuple):
    """Samples that are encoded together, and the steps of theirs that count."""

    samples: np.ndarray
    n_steps: int
    first_kept: int
    out: np.ndarray


class Encoder:
    """The encoder of a Parakeet checkpoint. Threads may share it, and processes share its mapped weights.

    With `fast`, frames lie further apart, so that the speech seems faster and costs less.
    """

    sample_rate = SAMPLE_RATE

    def __init__(self, checkpoint: Checkpoint, fast: bool = False) -> None:
        self._checkpoint, self._fast, self._shape = checkpoint, fast, checkpoint.shape
        self._network = open_encoder(
            checkpoint.converted("encoder", VERSION, partial(convert_encoder, shape=self._shape))
        )
        self._hop = round(HOP * FAST_TEMPO) if fast else HOP
        self._bank = mel_bank(self._shape.n_bands, self._hop)
        self._idle_batches: list[Batch] = []
        self._idle_spaces: list[Workspace] = []
        self.width, self.step_seconds = self._shape.width, FRAMES_PER_STEP * self._hop / SAMPLE_RATE

    def encode(self, utterances: Sequence[np.ndarray], threads: int = 1) -> list[np.ndarray]:
        """Return float32 (n_steps, width) for each array of mono samples, with at least one step.

        An utterance's steps depend neither on the others nor on `threads`. One of over 512 steps is encoded in
        overlapping windows, so time and memory grow only with its length.
        """
        encoded = [np.empty((self._count_steps(samples), self.width), np.float32) for samples in utterances]
        windows = (window for pair in zip(utterances, encoded, strict=True) for window in self._windows(*pair))
        with ThreadPoolExecutor(max(threads - 1, 1)) as helpers:
            for group in _batched(windows):
                self._encode_batch(group, threads, helpers)
        return encoded

    def _count_steps(self, samples: np.ndarray) -> int:
        return -(-count_frames(len(samples), self._hop) // FRAMES_PER_STEP)

    def _windows(self, samples: np.ndarray, out: np.ndarray) -> Iterator[_Window]:
        n_steps, step = len(out), FRAMES_PER_STEP * self._hop
        n_windows = 1 if n_steps <= MAX_STEPS else -(-n_steps // (MAX_STEPS - 2 * _CONTEXT_STEPS))
        for first, stop in pairwise(n_steps * number // n_windows for number in range(n_windows + 1)):
            begin, end = max(first - _CONTEXT_STEPS, 0), stop + _CONTEXT_STEPS
            heard = samples[begin * step : end * step]
            yield _Window(heard, self._count_steps(heard), first - begin, out[first:stop])

    def _encode_batch(self, windows: list[_Window], threads: int, helpers: ThreadPoolExecutor) -> None:
        starts = np.cumsum([0, *(window.n_steps for window in windows)]).tolist()
        n_threads = max(min(threads, starts[-1] // _FEWEST_ROWS), 1)
        edges = [
            min(padded(starts[-1] * number // n_threads, NARROW_TILE_ROWS), starts[-1])
            for number in range(n_threads + 1)
        ]
        with self._borrowed(n_threads) as (batch, spaces):
            self._fill_frames(batch, windows, starts)
            own, *others = zip(edges, edges[1:], spaces, strict=False)
            for stage in range(2 * self._shape.n_blocks + 1):
                running = [helpers.submit(run_stage, self._network, batch, stage, *share) for share in others]
                run_stage(self._network, batch, stage, *own)
                for future in running:
                    future.result()
            for window, start in zip(windows, starts, strict=False):
                window.out[:] = batch.residual[start + window.first_kept :][: len(window.out), : self.width]

    def _fill_frames(self, batch: Batch, windows: list[_Window], starts: list[int]) -> None:
        border = 0  # a row of zeros, which two utterances share
        for window, (first, stop) in zip(windows, pairwise(starts), strict=True):
            frames = mel_frames(self._bank, window.samples)
            batch.utterances[first:stop] = first, stop, border, border + len(frames) + 2
            batch.frames[border + 1 : border + 1 + len(frames), 1:] = frames
            border += 1 + len(frames)
            batch.frames[border] = 0

    @contextmanager
    def _borrowed(self, n_threads: int) -> Iterator[tuple[Batch, list[Workspace]]]:
        """Lend buffers. After an interruption a helper may still be writing to them, so they are not taken back."""
        batch = _take(self._idle_batches) or _new_batch(self._shape)
        spaces = [_take(self._idle_spaces) or _new_workspace(self._shape) for _ in range(n_threads)]
        yield batch, spaces
        self._idle_batches.append(batch)
        self._idle_spaces.extend(spaces)


def _take(idle: list[Any]) -> Any:
    try:
        return idle.pop()
    except IndexError:
        return None


def _batched(windows: Iterator[_Window]) -> Iterator[list[_Window]]:
    group: list[_Window] = []
    n_rows = 0
    for window in windows:
        if n_rows + window.n_steps > MAX_STEPS:
            yield group
            group, n_rows = [], 0
        group.append(window)
        n_rows += window.n_steps
    if group:
        yield group


def _new_batch(shape: ConformerShape) -> Batch:
    residual, mixed, gated = (aligned_zeros((MAX_STEPS, shape.width + WIDEST)) for _ in range(3))
    projected = aligned_zeros((MAX_STEPS, 3 * shape.width + shape.head_width))
    frames = aligned_zeros((MAX_STEPS * (FRAMES_PER_STEP + 1) + 1, 1 + shape.n_bands))
    heads = projected.reshape(-1, shape.head_width)
    return Batch(np.zeros((MAX_STEPS, 4), np.int64), frames, residual, projected, heads, mixed, gated)


def _new_workspace(shape: ConformerShape) -> Workspace:
    widest = max(shape.hidden, 2 * shape.width, shape.stem_width)
    n_places = (
        SPAN * (1 + shape.n_bands // 2),
        SPAN * (1 + shape.n_bands // 4),
        shape.n_bands // 4,
        shape.n_bands // 8,
    )
    images = Images._make(aligned_zeros((count, shape.channels)) for count in n_places)
    hidden = aligned_zeros((_ROWS_AT_ONCE, widest + WIDEST))
    return Workspace(new_room(_ROWS_AT_ONCE, widest), _new_attention(shape.head_width), images, hidden)


def _new_attention(head_width: int) -> Attention:
    memory = pack_layers([], [(MAX_STEPS, head_width), (head_width, MAX_STEPS)])
    by_content, by_position = aligned_zeros((2, QUERIES_AT_ONCE, MAX_STEPS + WIDEST_TILE + WIDEST))
    return Attention(
        memory=open_layers(memory, changing=True),
        words=memory["weights"],
        columns=memory["columns"],
        rows=new_rows(2 * QUERIES_AT_ONCE, max(MAX_STEPS, head_width)),
        centre=aligned_zeros(head_width),
        by_content=by_content,
        by_position=by_position,
        digits=aligned_zeros((2 * QUERIES_AT_ONCE, head_width)),
    )
