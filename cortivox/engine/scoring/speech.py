"""Where there is speech, and scores in which other sound is a pause."""

import math
from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np

from cortivox.engine.batch.workspaces import Workspaces
from cortivox.engine.scoring.endpointer import Endpointer
from cortivox.engine.scoring.quantiser_scorer import STEPS_PER_PASS, QuantiserScorer
from cortivox.engine.scoring.scorer import Scorer, ready_rows
from cortivox.kernels.networks.detector import Workspace, detect_speech
from cortivox.kernels.networks.quantiser import ROWS_PER_STEP
from cortivox.kernels.simd.vectors import aligned_zeros, padded
from cortivox.models.acoustic.detector import SpeechDetector, builtin_detector
from cortivox.models.acoustic.quantiser import Quantiser
from cortivox.models.int8 import new_rows

SAMPLE_RATE = 16000
STEP_SECONDS = 0.04


class Gating(NamedTuple):
    """How the detector changes scores. All but the weight are log odds of speech."""

    weight: float  # the nats that silence and noise gain for each one by which a step falls short
    floor: float  # below this it falls short...
    reach: float  # ...and also this far below the highest so far in the utterance


class SpeechTap:
    """Runs the detector beside a quantiser. `log_odds` has a value for each step that has its rows."""

    def __init__(self, detector: SpeechDetector, quantiser: Quantiser) -> None:
        self._layers, self._delay = detector.layers, quantiser.shape.delay_steps
        n_inputs, (_, width, n_gates, _, n_outputs) = detector.layers.table[:, 2:].T.tolist()
        self._rows, self._n_units = new_rows(STEPS_PER_PASS, max(n_inputs)), n_gates // 3
        sizes = width, n_gates, n_gates, self._n_units, padded(n_outputs)
        self._space = Workspace._make(aligned_zeros((STEPS_PER_PASS, size)) for size in sizes)

    @property
    def log_odds(self) -> np.ndarray:
        """Of speech, from the start of the utterance."""
        return self._outputs[self._delay :]

    def start(self) -> None:
        """Begin an utterance."""
        self._state, self._outputs = np.zeros((1, self._n_units), np.float32), np.zeros(0, np.float32)

    def take(self, stem: np.ndarray, residual: np.ndarray) -> None:
        """Take the hidden values of the next steps."""
        self._state = self._state.copy()  # a copy of this tap may share the old one
        detect_speech(self._layers, stem, residual, self._rows, self._space, self._state)
        self._outputs = np.concatenate([self._outputs, self._space.log_odds[: len(stem), 0]])


class TappedQuantiser(NamedTuple):
    """A quantiser, and the detector that runs beside it."""

    network: QuantiserScorer
    tap: SpeechTap

    @classmethod
    def new(cls, quantiser: Quantiser | None = None, warp: float = 1.0, tempo: float = 1.0) -> "TappedQuantiser":
        """Return one for a quantiser that the detector reads, by default the built-in one."""
        detector = builtin_detector()
        quantiser = quantiser or detector.quantiser
        tap = SpeechTap(detector, quantiser)
        return cls(QuantiserScorer(quantiser, warp, tempo, tap), tap)


class SpeechGate:
    """A `Scorer` that raises the scores of silence and noise where the detector hears no speech.

    No search then finds words there, and other sound costs a command nothing.

    Args:
        scorer: gives the rows.
        tapped: its network is one of the streams of `scorer` if `is_shared`, and is otherwise run here.
        fillers: the senones of silence and noise.
    """

    def __init__(
        self, scorer: Scorer, tapped: TappedQuantiser, is_shared: bool, fillers: np.ndarray, gating: Gating
    ) -> None:
        self._scorer, self._tapped, self._fillers, self._gating = scorer, tapped, fillers, gating
        self._fed = [scorer] if is_shared else [scorer, tapped.network]
        self.step_seconds = scorer.step_seconds
        self._steps_per_row = scorer.step_seconds / (ROWS_PER_STEP * tapped.network.step_seconds)
        self._n_rows, self._is_over, self._doubts = 0, False, np.zeros(0)

    @property
    def ready(self) -> int:
        """How many rows `fill` can give now."""
        n_judged = math.floor(len(self._tapped.tap.log_odds) / self._steps_per_row)
        return self._scorer.ready if self._is_over else min(self._scorer.ready, n_judged - self._n_rows)

    def start(self) -> None:
        """Begin an utterance."""
        self._n_rows, self._is_over, self._doubts = 0, False, np.zeros(0)
        for scorer in self._fed:
            scorer.start()

    def feed(self, samples: np.ndarray, final: bool) -> None:
        """Take the next mono float32 samples."""
        self._is_over = final
        for scorer in self._fed:
            scorer.feed(samples, final)

    def fill(self, rows: np.ndarray, weight: float, add: bool) -> None:
        """Write or add `weight` times the next rows of scores."""
        if self._n_rows + len(rows) > len(self._doubts):
            self._doubts = self._doubts_of(self._tapped.tap.log_odds, self._n_rows + self.ready)
        self._scorer.fill(rows, weight, add)
        self._raise_fillers(rows, self._doubts, weight)
        self._n_rows += len(rows)

    def preview(self, network: QuantiserScorer, n_senones: int) -> np.ndarray:
        """Return the further rows that one of the scorer's networks would give if the utterance ended now."""
        twin = network.finished_copy()
        listening = twin if network is self._tapped.network else self._tapped.network.finished_copy()
        rows = ready_rows(twin, n_senones)
        self._raise_fillers(rows, self._doubts_of(cast(SpeechTap, listening.tap).log_odds, self._n_rows + len(rows)), 1)
        return rows

    def mean_log_odds(self, rows: np.ndarray) -> float:
        """Return the detector's verdict on some rows that have been taken, given by their numbers."""
        log_odds = self._tapped.tap.log_odds
        return float(log_odds.take(self._steps_of(rows), mode="clip").mean()) if len(log_odds) else -math.inf

    def _steps_of(self, rows: np.ndarray) -> np.ndarray:
        return ((rows + 0.5) * self._steps_per_row).astype(int)

    def _doubts_of(self, log_odds: np.ndarray, n_rows: int) -> np.ndarray:
        """Return what silence and noise gain in each of the first rows."""
        if not len(log_odds):
            return np.zeros(n_rows)
        needed = np.maximum(np.maximum.accumulate(log_odds) - self._gating.reach, self._gating.floor)
        return self._gating.weight * np.maximum(needed - log_odds, 0).take(
            self._steps_of(np.arange(n_rows)), mode="clip"
        )

    def _raise_fillers(self, rows: np.ndarray, doubts: np.ndarray, weight: float) -> None:
        if np.count_nonzero(doubts := doubts[self._n_rows : self._n_rows + len(rows)]):
            rows[:, self._fillers] += weight * doubts[:, None]


def speech_in(scorer: Scorer, stretches: Iterable[tuple[int, int]]) -> float:
    """Return the mean log odds of speech between some starts and ends of a scorer's rows; without a detector, inf."""
    gate = scorer.scorer if isinstance(scorer, Endpointer) else scorer
    if not isinstance(gate, SpeechGate) or not (rows := [row for stretch in stretches for row in range(*stretch)]):
        return math.inf
    return gate.mean_log_odds(np.array(rows))


def speech_probabilities(samples: np.ndarray) -> np.ndarray:
    """Return the chance that each 40 ms of an utterance is speech, in any language. The samples are mono, at 16 kHz."""
    with _TAPPED.borrowed() as (network, tap):
        network.start()
        network.feed(samples, final=True)
        return 0.5 + 0.5 * np.tanh(tap.log_odds / 2)


_TAPPED = Workspaces(TappedQuantiser.new)
