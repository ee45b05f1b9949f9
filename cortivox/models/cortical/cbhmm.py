"""The cascaded bidirectional HMM of Römer and Herbig: layers of states that predict downwards and diagnose upwards."""

from collections.abc import Sequence
from dataclasses import asdict
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike
from cortivox.models.cortical.beliefs import FilterResult, LayerBeliefs, SmoothResult, beliefs_by_label
from cortivox.models.cortical.circuit import Circuit, FlatHMM
from cortivox.models.cortical.decoding import Decoded, decode_gated, decode_synchronous
from cortivox.models.cortical.gated import GatedRecursion
from cortivox.models.cortical.layer import Layer, checked_layers, is_tree
from cortivox.models.cortical.projection import project
from cortivox.models.cortical.recursion import NO_COUNTS, BeliefStream, Smoother
from cortivox.models.cortical.scores import FixedScores, ScoreSource, TrainedScores
from cortivox.models.cortical.storage import layers_from_arrays, layers_to_arrays
from cortivox.models.cortical.synchronous import Coupling, SynchronousRecursion
from cortivox.models.cortical.training import Expectation, expect
from cortivox.models.formats.archive import load_archive, save_archive
from cortivox.models.toolkit.baum_welch import Training, baum_welch
from cortivox.models.toolkit.hmm import HMM
from cortivox.models.toolkit.markov_model import check_count
from cortivox.models.toolkit.trellis import as_floats, refuse_first, sequence_bounds

__all__ = ["CBHMM", "MODES", "Layer"]

MODES = ("gated", "fused", "bottom_up", "literal")


def check_mode(mode: str) -> str:
    """Return `mode` if it is one of `MODES`."""
    if mode not in MODES:
        raise InputError(f"mode is {mode!r}, expected one of {', '.join(MODES)}")
    return mode


class CBHMM:
    """Any number of layers, top first, over frames of (T, V) natural-log emissions.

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
        if mode != "gated" and is_tree(layers) and (len(layers) > 1 or layers[0].transitions.shape[0] > len(layers[0])):
            layers = project(Circuit(layers))[0]
        self._adopt(layers)

    @property
    def mode(self) -> str:
        """One of `MODES`."""
        return self._coupling.mode

    def filter(self, frames: ArrayLike) -> FilterResult:
        """Return each layer's belief at each frame, given the frames so far."""
        filtered = self._recursion.filter(self._log_emissions(frames), None)
        ending = self._recursion.end(filtered, NO_COUNTS)
        log_likelihood = float(filtered.log_likelihoods.sum()) + ending.log_probability
        beliefs = self._recursion.split(filtered.plain(in_place=True))
        return FilterResult(beliefs, filtered.log_likelihoods, log_likelihood, ending.partial)

    def stream(self, lag: int = 0) -> BeliefStream:
        """Return a filter to feed frame by frame. With a `lag`, each belief waits for that many more frames."""
        return BeliefStream(self._recursion, check_count("lag", lag, least=0), self._log_emissions)

    def smooth(self, frames: ArrayLike, *, lag: int | None = None, mirrored: bool = False) -> SmoothResult:
        """Return each layer's belief at each frame, given all frames or the next `lag`.

        With `mirrored`, a synchronous model runs a second filter backwards in time instead of retracing the first.
        """
        recursion, log_emissions = self._recursion, self._log_emissions(frames)
        if mirrored and (isinstance(recursion, GatedRecursion) or lag is not None):
            raise InputError("mirrored smoothing is for the synchronous modes, and takes no lag")
        if lag is not None:
            stream = self.stream(lag)
            posteriors = tuple(map(np.vstack, zip(stream.feed(log_emissions), stream.finish(), strict=True)))
            assert stream.ending is not None
            return SmoothResult(
                posteriors, stream.log_likelihood + stream.ending.log_probability, stream.ending.partial
            )
        smoother = Smoother(recursion, log_emissions)
        if mirrored and isinstance(recursion, SynchronousRecursion):
            posteriors = recursion.mirror(log_emissions)
        else:
            posteriors = recursion.split(smoother.rows())
        return SmoothResult(posteriors, smoother.log_likelihood, smoother.ending.partial)

    def beliefs(self, frames: ArrayLike) -> tuple[LayerBeliefs, ...]:
        """Return each layer's predicted, filtered and smoothed beliefs, summed by label."""
        return beliefs_by_label(self._recursion, self.layers, self._log_emissions(frames))

    def decode(self, frames: ArrayLike) -> Decoded:
        """Return each layer's best path and its segments."""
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

        With `emissions`, an `HMM` that has a state for each column, `frames` are its observations and its emission
        parameters are trained too. Gated layers get exact EM. Synchronous ones are trained as in the `fused` mode,
        which may lose likelihood in a step, so the best step is kept.
        """
        if tol is not None and not isinstance(tol, Real):
            raise InputError(f"tol is {tol!r}, expected a number or None")
        source: ScoreSource = FixedScores(frames) if emissions is None else TrainedScores.of(emissions, frames)
        start = self if self.mode == "gated" else self._with(self.layers, mode="fused")
        tried: list[tuple[float, tuple[CBHMM, ScoreSource]]] = []

        def count(state: tuple[CBHMM, ScoreSource]) -> tuple[float, Expectation]:
            log_emissions = self._log_emissions(state[1].log_emissions)
            found = expect(state[0]._recursion, log_emissions, sequence_bounds(lengths, len(log_emissions)))
            tried[:] = [max([*tried, (found.log_likelihood, state)], key=lambda step: step[0])]
            return found.log_likelihood, found

        def update(state: tuple[CBHMM, ScoreSource], found: Expectation) -> tuple[CBHMM, ScoreSource]:
            return state[0]._with(found.layers()), state[1].trained(found.posteriors)

        fitted = baum_welch((start, source), count, update, iterations=check_count("n_iter", n_iter), tolerance=tol)
        count(fitted.model)
        model, source = tried[0][1]
        self._adopt(model.layers)
        source.keep()
        self.training = fitted.training
        return self

    def flatten(self) -> FlatHMM:
        """Return the plain HMM over the bottom layer's states that a gated model equals."""
        return self._circuit("flatten").flatten()

    def project(self, mode: str = "fused", *, by_label: Sequence[int] = (), **options: Any) -> "CBHMM":
        """Return the synchronous model whose layers keep this gated one's mean durations.

        Bottom states that share a column become one, as do the states with one label in the layers `by_label`.
        """
        return CBHMM(project(self._circuit("project"), by_label)[0], mode, **options)

    def save(self, path: PathLike) -> None:
        """Write the model as one safetensors file."""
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
        self._recursion = (
            GatedRecursion(Circuit(layers)) if self.mode == "gated" else SynchronousRecursion(layers, self._coupling)
        )
        self._used = np.unique(layers[-1].numbers("columns"))

    def _with(self, layers: Sequence[Layer], **changes: Any) -> "CBHMM":
        return CBHMM(layers, **(asdict(self._coupling) | changes))

    def _circuit(self, action: str) -> Circuit:
        if not isinstance(self._recursion, GatedRecursion):
            raise InputError(f"cannot {action} a model in the mode {self.mode!r}, expected 'gated'")
        return self._recursion.circuit

    def _log_emissions(self, frames: ArrayLike) -> np.ndarray:
        rows = as_floats("log_emissions", frames)
        needed, exact = int(self._used[-1]) + 1, self.layers[-1].columns is None
        width = rows.shape[-1] if rows.ndim == 2 and len(rows) else -1
        if width < needed or (exact and width > needed):
            expected = f"{needed}{'' if exact else ' or more'}"
            raise InputError(
                f"log_emissions has shape {rows.shape}, expected (n_frames, {expected}) with a frame or more"
            )
        if not (rows if len(self._used) == width else rows[:, self._used]).max() < np.inf:
            refuse_first("log_emissions", rows, ~(rows < np.inf), "a number or -inf")
        return rows
