"""The cascaded bidirectional HMM of Römer and Herbig: layers of states that predict downwards and diagnose upwards."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike
from cortivox.models.cortical.circuit import Circuit, FlatHMM
from cortivox.models.cortical.inference.decoding import decode_gated, decode_synchronous
from cortivox.models.cortical.inference.gated import GatedRecursion
from cortivox.models.cortical.inference.recursion import NO_COUNTS, block_spans
from cortivox.models.cortical.inference.smoothing import Smoother, beliefs_by_label
from cortivox.models.cortical.inference.stream import BeliefStream
from cortivox.models.cortical.inference.synchronous import Coupling, SynchronousRecursion
from cortivox.models.cortical.layer import Layer, checked_layers, is_tree
from cortivox.models.cortical.projection import project
from cortivox.models.cortical.results import Decoded, FilterResult, LayerBeliefs, SmoothResult
from cortivox.models.cortical.storage import layers_from_arrays, layers_to_arrays
from cortivox.models.cortical.training.emissions import TrainedEmissions
from cortivox.models.cortical.training.fitting import Estimate, Trainer
from cortivox.models.formats.archive import load_archive, save_archive
from cortivox.models.toolkit.baum_welch import Training
from cortivox.models.toolkit.checks import as_floats, check_count, refuse_first
from cortivox.models.toolkit.hmm import HMM
from cortivox.models.toolkit.trellis import sequence_bounds

__all__ = ["CBHMM", "MODES", "Layer"]

MODES = ("gated", "fused", "bottom_up", "literal")


def check_mode(mode: str) -> str:
    """Return `mode` if it is one of `MODES`."""
    if mode not in MODES:
        raise InputError(f"mode is {mode!r}, expected one of {', '.join(MODES)}")
    return mode


class CBHMM:
    """Up to 16 layers, top first, over frames of (T, V) natural-log emissions.

    To change a layer, build a new model. A frame that no state explains keeps its prediction and is listed in a
    result's `dead_frames`, and a sequence that cannot end is marked `partial`.

    Args:
        layers: gated layers, which a synchronous mode projects for itself, or synchronous ones.
        mode: `gated` moves a layer only when the one below finishes, and is exact. In the others every layer steps
            at every frame: `fused` joins prediction and evidence, `bottom_up` has no prediction from above, and
            `literal` is the recursion as published, which locks onto its first guess.
        floor: the share of each synchronous prediction that is spread over all states.
        feedback: in `fused`, the weight of the prediction from above, from 0 to 1.
        up: in `bottom_up` and `literal`, pass beliefs up by P(parent | child) and not by P(child | parent).

    >>> words = Layer([0.5, 0.5], [[0.0, 0.9], [0.9, 0.0]], end=[0.1, 0.1], names=["no", "oh"])
    >>> steps = [[0.5, 0.5, 0], [0, 0.5, 0], [0, 0, 0.5]]
    >>> sounds = Layer([1, 0, 1], steps, end=[0, 0.5, 0.5], parents=[0, 0, 1], columns=[0, 1, 1])
    >>> CBHMM([words, sounds]).decode(np.log([[0.1, 0.9], [0.9, 0.1], [0.2, 0.8]])).labels
    (['oh', 'no'], [2, 0, 1])
    """

    training: Training | None = None  # how the last `fit` went

    def __init__(
        self,
        layers: Sequence[Layer],
        mode: str = "gated",
        *,
        floor: float = 1e-12,
        feedback: float = 1.0,
        up: bool = False,
    ) -> None:
        for name, value in (("floor", floor), ("feedback", feedback)):
            if not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise InputError(f"{name} is {value!r}, expected a number from 0 to 1")
        self._coupling = Coupling(check_mode(mode), float(floor), float(feedback), bool(up))
        layers = checked_layers(layers)
        if mode == "gated" and not is_tree(layers):
            raise InputError("the layers have links, but the gated mode expects parents; choose mode='fused'")
        is_plain_hmm = len(layers) == 1 and layers[0].transitions.shape[0] == len(layers[0])  # which suits every mode
        if mode != "gated" and is_tree(layers) and not is_plain_hmm:
            layers = project(Circuit(layers)).layers
        self._adopt(layers)

    @property
    def mode(self) -> str:
        """One of `MODES`."""
        return self._coupling.mode

    def filter(self, frames: ArrayLike) -> FilterResult:
        """Return each layer's (T, N) belief at each of the (T, V) frames, given the frames so far.

        >>> weather = CBHMM([Layer([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])])
        >>> weather.filter(np.log([[0.5, 0.5], [0.8, 0.2]])).filtered[0].round(2).tolist()
        [[0.5, 0.5], [0.8, 0.2]]
        """
        filtered = self._recursion.filter(self._log_emissions(frames), None)
        ending = self._recursion.end(filtered, NO_COUNTS)
        log_likelihood = float(filtered.log_likelihoods.sum()) + ending.log_probability
        beliefs = self._recursion.split(filtered.plain(in_place=True))
        return FilterResult(beliefs, filtered.log_likelihoods, log_likelihood, ending.partial)

    def stream(self, lag: int = 0) -> BeliefStream:
        """Return a filter to feed frame by frame. With a `lag`, each belief waits for that many more frames.

        >>> stream = CBHMM([Layer([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])]).stream(lag=1)
        >>> [stream.feed(frame)[0].round(2).tolist() for frame in np.log([[0.5, 0.5], [0.8, 0.2]])]
        [[], [[0.74, 0.26]]]
        >>> stream.finish()[0].round(2).tolist()
        [[0.8, 0.2]]
        """
        return BeliefStream(self._recursion, check_count("lag", lag, least=0), self._log_emissions)

    def smooth(self, frames: ArrayLike, *, lag: int | None = None, mirrored: bool = False) -> SmoothResult:
        """Return each layer's (T, N) belief at each of the (T, V) frames, given all frames or the next `lag`.

        With `mirrored`, a synchronous model runs a second filter backwards in time instead of retracing the first.

        >>> weather = CBHMM([Layer([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])])
        >>> weather.smooth(np.log([[0.5, 0.5], [0.8, 0.2]])).posteriors[0].round(2).tolist()
        [[0.74, 0.26], [0.8, 0.2]]
        """
        recursion, log_emissions = self._recursion, self._log_emissions(frames)
        if mirrored and (isinstance(recursion, GatedRecursion) or lag is not None):
            raise InputError("mirrored smoothing is for the synchronous modes, and takes no lag")
        if lag is not None:
            return self._smooth_with_lag(log_emissions, lag)
        smoother = Smoother(recursion, log_emissions)
        if mirrored and isinstance(recursion, SynchronousRecursion):
            rows = recursion.mirror(log_emissions)
        else:
            rows = smoother.rows()
        return SmoothResult(recursion.split(rows), smoother.log_likelihood, smoother.ending.partial)

    def beliefs(self, frames: ArrayLike) -> tuple[LayerBeliefs, ...]:
        """Return each layer's (T, n_labels) predicted, filtered and smoothed beliefs, summed by label.

        >>> sky = Layer([0.5, 0.25, 0.25], np.eye(3), labels=[0, 1, 1], names=["dry", "wet"])
        >>> (found,) = CBHMM([sky]).beliefs(np.log([[0.2, 0.8, 0.8]]))
        >>> found.labels, found.predicted.round(2).tolist(), found.filtered.round(2).tolist()
        (('dry', 'wet'), [[0.5, 0.5]], [[0.2, 0.8]])
        """
        return beliefs_by_label(self._recursion, self._log_emissions(frames))

    def decode(self, frames: ArrayLike) -> Decoded:
        """Return each layer's best (T,) path through (T, V) frames, and its segments.

        >>> weather = CBHMM([Layer([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], names=["sun", "rain"])])
        >>> decoded = weather.decode(np.log([[0.9, 0.1], [0.9, 0.1], [0.01, 0.99]]))
        >>> [(segment.label, segment.start, segment.end) for segment in decoded.segments[0]]
        [('sun', 0, 2), ('rain', 2, 3)]
        """
        if isinstance(self._recursion, GatedRecursion):
            return decode_gated(self._recursion, self._log_emissions(frames))
        return decode_synchronous(self._recursion, self._log_emissions(frames))

    def fit(
        self,
        frames: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        emissions: HMM | None = None,
        n_iter: int = 10,
        tol: float | None = 1e-2,
    ) -> Self:
        """Re-estimate the layers from sequences laid end to end, skipping those that no path fits; see `training`.

        `frames` are (T, V) log emissions, and `lengths` sum to T. With `emissions`, an `HMM` that has a state for each
        column, `frames` are its observations and its emission parameters are trained too. Gated layers get exact EM.
        Synchronous ones are trained as in the `fused` mode, which may lose likelihood, so the best step is kept.

        >>> weather = CBHMM([Layer([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])])
        >>> certain = np.where(np.eye(2)[[0, 0, 1, 1]], 0, -np.inf)
        >>> weather.fit(certain).layers[0].transitions.toarray().round(2).tolist()
        [[0.5, 0.5], [0.0, 1.0]]
        """
        if tol is not None and not isinstance(tol, Real):
            raise InputError(f"tol is {tol!r}, expected a number or None")
        trained = None if emissions is None else TrainedEmissions.of(emissions, frames)
        log_emissions = self._log_emissions(frames if trained is None else trained.log_emissions)
        coupling = self._coupling if self.mode == "gated" else replace(self._coupling, mode="fused")
        trainer = Trainer(partial(_recursion_of, coupling), log_emissions, sequence_bounds(lengths, len(log_emissions)))
        best, self.training = trainer.run(Estimate(self.layers, trained), check_count("n_iter", n_iter), tol)
        self._adopt(best.layers)
        if best.emissions is not None:
            best.emissions.keep()
        return self

    def flatten(self) -> FlatHMM:
        """Return the plain HMM over the bottom layer's N states that a gated model equals.

        >>> words, sounds = Layer([1], [[0.5]], end=[0.5]), Layer([1], [[0.6]], end=[0.4], parents=[0])
        >>> flat = CBHMM([words, sounds]).flatten()
        >>> flat.transitions.toarray().tolist(), flat.end.tolist()
        ([[0.8]], [0.2])
        """
        return self._circuit("flatten").flatten()

    def project(self, mode: str = "fused", *, by_label: Sequence[int] = (), **options: Any) -> "CBHMM":
        """Return the synchronous model whose layers keep this gated one's mean durations; `options` are the class's.

        Bottom states that share a column become one, as do the states with one label in the layers `by_label`.

        >>> words, sounds = Layer([1], [[0.5]], end=[0.5]), Layer([1], [[0.6]], end=[0.4], parents=[0])
        >>> CBHMM([words, sounds]).project("fused", feedback=0.25).layers[0].end.round(2).tolist()
        [0.2]
        """
        circuit, n_upper = self._circuit("project"), len(self.layers) - 1
        if not isinstance(by_label, Collection) or not all(depth in range(n_upper) for depth in by_label):
            raise InputError(f"by_label is {by_label!r:.60}, expected a list of layer numbers below {n_upper}")
        return CBHMM(project(circuit, by_label).layers, mode, **options)

    def save(self, path: PathLike) -> None:
        """Write the layers and the mode as one safetensors file, whole or not at all."""
        layers, arrays = layers_to_arrays(self.layers)
        save_archive(path, "cbhmm", {"layers": layers, "options": asdict(self._coupling)}, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model that `save` wrote."""
        settings, arrays = load_archive(path, "cbhmm")
        try:
            return cls(layers_from_arrays(settings["layers"], arrays), **settings["options"])
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise ModelError(f"{path}: a damaged CBHMM ({error})") from error

    def _adopt(self, layers: Sequence[Layer]) -> None:
        self.layers = tuple(layers)
        self._recursion = _recursion_of(self._coupling, self.layers)
        self._used = np.unique(layers[-1].numbers("columns"))

    def _circuit(self, action: str) -> Circuit:
        if not isinstance(self._recursion, GatedRecursion):
            raise InputError(f"cannot {action} a model in the mode {self.mode!r}, expected 'gated'")
        return self._recursion.circuit

    def _smooth_with_lag(self, log_emissions: np.ndarray, lag: int) -> SmoothResult:
        stream = self.stream(lag)
        parts = [stream.feed(log_emissions[span]) for span in block_spans(self._recursion, len(log_emissions))]
        posteriors = tuple(map(np.vstack, zip(*parts, stream.finish(), strict=True)))
        assert stream.ending is not None
        return SmoothResult(posteriors, stream.log_likelihood + stream.ending.log_probability, stream.ending.partial)

    def _log_emissions(self, frames: ArrayLike) -> np.ndarray:
        """Return the frames if they suit the bottom layer. Floats are not copied: each block is converted in turn."""
        is_float_array = isinstance(frames, np.ndarray) and frames.dtype in (np.float32, np.float64)
        rows = np.asarray(frames) if is_float_array else as_floats("log_emissions", frames)
        needed, exact = int(self._used[-1]) + 1, self.layers[-1].columns is None
        width = rows.shape[-1] if rows.ndim == 2 and len(rows) else -1
        if width < needed or (exact and width > needed):
            expected = f"{needed}{'' if exact else ' or more'}"
            raise InputError(
                f"log_emissions has shape {rows.shape}, expected (n_frames, {expected}) with a frame or more"
            )
        if not (rows if len(self._used) == width else rows.max(axis=0)[self._used]).max() < np.inf:
            is_used = np.isin(np.arange(width), self._used)
            refuse_first("log_emissions", rows, is_used & ~(rows < np.inf), "a number or -inf")
        return rows


def _recursion_of(coupling: Coupling, layers: Sequence[Layer]) -> GatedRecursion | SynchronousRecursion:
    return GatedRecursion(Circuit(layers)) if coupling.mode == "gated" else SynchronousRecursion(layers, coupling)
