"""Senone scores from the learned quantiser, on a stream of samples."""

from collections import deque
from copy import copy
from functools import lru_cache
from typing import Protocol

import numpy as np

from cortivox.errors import InputError
from cortivox.frontend.filterbank import EnergyStream, FilterBank, Framing, mel_edges, triangles
from cortivox.frontend.samples import NO_SAMPLES
from cortivox.kernels.networks import quantiser as network
from cortivox.kernels.networks.dense import apply_last_layer
from cortivox.kernels.networks.quantiser import BANDS, FRAMES_PER_STEP, ROWS_PER_STEP
from cortivox.kernels.networks.tiles import TILE_ROWS
from cortivox.kernels.simd.vectors import aligned_copy, aligned_zeros, padded
from cortivox.models.acoustic.quantiser import NetworkShape, Quantiser
from cortivox.models.int8 import new_rows

STEPS_PER_PASS = 32  # the weights are read once in a pass, and its activations still fit the cache
_FRAMES_PER_TILE = TILE_ROWS * FRAMES_PER_STEP  # fewer cost as much, so a stream waits for this many
_WARP_KNEE = 5000 / 7600  # as a share of the highest filter edge, which a warp leaves in place


def band_edges(sample_rate: int, warp: float = 1.0) -> np.ndarray:
    """Return the corners of the network's mel filters, in Hz, scaled by `warp` up to a knee and less above it."""
    if not 0.7 <= warp <= 1.4:
        raise InputError(f"warp is {warp!r}, expected 0.7 to 1.4")
    top = min(7600, 0.475 * sample_rate)
    edges, knee = mel_edges(60, top, BANDS), _WARP_KNEE * top
    return edges + (warp - 1) * np.interp(edges, [0, knee, top], [0, knee, 0])


@lru_cache(maxsize=32)
def quantiser_bank(sample_rate: int, warp: float = 1.0, tempo: float = 1.0) -> FilterBank:
    """Return the front end of a quantiser: a 25 ms window every 10 ms, or `tempo` times that."""
    window = np.hamming(round(0.025 * sample_rate))
    framing = Framing(window, round(0.01 * tempo * sample_rate), 1 << (len(window) - 1).bit_length())
    bins = np.fft.rfftfreq(framing.n_fft, 1 / sample_rate)
    return FilterBank(framing, triangles(band_edges(sample_rate, warp), bins))


class Tap(Protocol):
    """Something else that is computed from the network's hidden values. A shallow copy must be able to go on alone."""

    def start(self) -> None:
        """Begin an utterance."""

    def take(self, stem: np.ndarray, residual: np.ndarray) -> None:
        """Take the stem's output and the last block's, a row for each new step. Both are overwritten afterwards."""


class QuantiserScorer:
    """A `Scorer` whose rows, one every 20 ms, are the network's log posteriors less the log priors.

    Nothing is carried from one utterance to the next. A `warp` above 1 moves the mel filters up, so that the voice
    seems deeper; the scores of a few warps can be averaged. A `tempo` above 1 spaces the frames and rows wider, so that
    the speech seems faster and costs less.
    """

    def __init__(self, quantiser: Quantiser, warp: float = 1.0, tempo: float = 1.0, tap: Tap | None = None) -> None:
        self._quantiser, self._trunk, self.tap = quantiser, quantiser.trunk, tap
        self._bank = quantiser_bank(quantiser.sample_rate, warp, tempo)
        self._memory = _new_memory(quantiser.shape)
        self._rows = new_rows(max(STEPS_PER_PASS, 2 * network.FIRST_PLACES), int(self._trunk.layers.table[:, 2].max()))
        self.start()

    @property
    def step_seconds(self) -> float:
        """The time between rows."""
        return FRAMES_PER_STEP // ROWS_PER_STEP * self._bank.framing.hop / self._quantiser.sample_rate

    @property
    def ready(self) -> int:
        """How many rows `fill` can give now."""
        return self._ready

    def start(self) -> None:
        """Begin an utterance, dropping the rows left of the last one."""
        memory = self._memory
        leading = memory.features[: network.STEM_PAST * BANDS], memory.first[: network.STEM_PAST * network.FIRST_PLACES]
        for array in (memory.band_sums, memory.level_sums, memory.recent, memory.means, memory.held, *leading):
            array.fill(0)
        self._stream = EnergyStream(self._bank)
        self._waiting: list[np.ndarray] = []
        self._energies = np.zeros((0, BANDS), np.float32)
        self._heads: deque[np.ndarray] = deque()
        self._n_samples = self._n_steps = self._ready = 0
        if self.tap:
            self.tap.start()

    def feed(self, samples: np.ndarray, final: bool) -> None:
        """Take the next mono float32 samples. `final` ends the utterance and releases its last rows."""
        self._n_samples += len(samples)
        n_done = self._n_steps * FRAMES_PER_STEP
        if not final and self._bank.framing.whole_frames(self._n_samples) < n_done + _FRAMES_PER_TILE:
            self._waiting.append(samples.copy())
            return
        fresh = self._stream.feed(np.concatenate([*self._waiting, samples]) if self._waiting else samples, final)
        self._waiting = []
        energies = np.concatenate([self._energies, fresh])
        n_frames = len(energies) if final else len(energies) // _FRAMES_PER_TILE * _FRAMES_PER_TILE
        self._energies = energies[n_frames:]
        self._advance(energies[:n_frames], final)

    def fill(self, rows: np.ndarray, weight: float, add: bool) -> None:
        """Write `weight` times the next rows of scores into `rows`, or add them to what it holds."""
        if len(rows) > self._ready or rows.shape[1] < padded(self._quantiser.n_senones):
            raise ValueError(f"{self._ready} rows of {self._quantiser.n_senones} scores cannot fill {rows.shape}")
        self._ready -= len(rows)
        while len(rows):
            heads = self._heads.popleft()
            if len(heads) > len(rows):
                self._heads.appendleft(heads[len(rows) :])
            apply_last_layer(self._trunk.layers, heads[: len(rows)], self._rows, rows, float(weight), bool(add))
            rows = rows[len(heads) :]

    def finished_copy(self) -> "QuantiserScorer":
        """Return a scorer with the rows that would be ready if the utterance ended now. This one can go on."""
        twin = copy(self)
        twin._stream, twin._heads, twin.tap = copy(self._stream), copy(self._heads), copy(self.tap)
        twin._memory = network.Memory._make(map(aligned_copy, self._memory))
        twin.feed(NO_SAMPLES, final=True)
        return twin

    def _advance(self, energies: np.ndarray, final: bool) -> None:
        """Run the trunk, at the end on into nothing until the delayed rows are out, and queue its head vectors."""
        shape = self._quantiser.shape
        n_steps = -(-len(energies) // FRAMES_PER_STEP) + final * shape.delay_steps
        out = np.empty((n_steps, ROWS_PER_STEP * shape.head), np.float32)
        for first in range(0, n_steps, STEPS_PER_PASS):
            last = first + STEPS_PER_PASS
            frames = energies[first * FRAMES_PER_STEP : last * FRAMES_PER_STEP]
            network.run_trunk(self._trunk, self._memory, self._rows, frames, out[first:last])
            if self.tap:
                count = len(out[first:last])
                self.tap.take(self._memory.second.reshape(STEPS_PER_PASS, -1)[:count], self._memory.residual[:count])
        early_rows = max(shape.delay_steps - self._n_steps, 0) * ROWS_PER_STEP
        late_rows = -len(energies) % FRAMES_PER_STEP * ROWS_PER_STEP // FRAMES_PER_STEP
        heads = out.reshape(-1, shape.head)[early_rows : n_steps * ROWS_PER_STEP - late_rows]
        self._heads.append(heads)
        self._ready += len(heads)
        self._n_steps += n_steps


def _new_memory(shape: NetworkShape) -> network.Memory:
    steps, past = STEPS_PER_PASS, network.STEM_PAST
    return network.Memory(
        band_sums=aligned_zeros((2, BANDS)),
        level_sums=aligned_zeros(2),
        features=aligned_zeros(((past + FRAMES_PER_STEP * steps) * BANDS, network.CHANNELS)),
        first=aligned_zeros(((past + 2 * steps) * network.FIRST_PLACES, shape.stem)),
        second=aligned_zeros((steps * network.SECOND_PLACES, shape.stem)),
        residual=aligned_zeros((steps, shape.width)),
        expanded=aligned_zeros((steps, 2 * shape.hidden)),
        gated=aligned_zeros((network.TAPS - 1 + steps, shape.hidden)),
        recent=aligned_zeros((shape.n_blocks * (network.TAPS - 1), shape.hidden)),
        means=aligned_zeros((shape.n_blocks, shape.hidden)),
        held=aligned_zeros((shape.n_blocks, shape.width)),
    )
