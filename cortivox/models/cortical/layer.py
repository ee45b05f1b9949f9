"""One layer of a CBHMM, and the checks that a stack of them must pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from cortivox.errors import InputError
from cortivox.models.cortical.matrices import row_sums
from cortivox.models.toolkit.checks import TOLERANCE, as_floats, check_shape
from cortivox.models.toolkit.trellis import canonical_csr

MAX_LAYERS = 16


@dataclass(frozen=True, eq=False)
class Layer:
    """The N states of one layer, such as words, phones or phone states. Layers are listed from the top down.

    Gated layers form a tree through `parents`; synchronous layers are joined by `link`.

    Attributes:
        initial: (N,) probabilities of the first state; below a gated layer, of the first of each parent's children.
        transitions: (N, N) dense or scipy.sparse, from row to column. A gated layer may append rows and columns for
            *junctions*, which are passed within a frame and so let many states share one set of successors.
        end: (N,) probability of ending the sequence or, below a gated layer, of finishing the parent. It adds to one
            with each row of `transitions`. Without it the rows add to one and a sequence may stop anywhere.
        parents: (N,) the state of the layer above that each state belongs to.
        link: (N, N below) how often each state occurs together with each state of the layer below, at any scale.
        columns: (N,) the column of emissions that scores each state of the bottom layer; by default its own number.
        ties: (N,) gated states with one number are copies, and `fit` pools their transitions and ends.
        labels: (N,) a number that states with one meaning share; by default each state's own.
        names: the name of each label.

    >>> weather = Layer([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], names=["sun", "rain"])
    >>> len(weather), weather.name_of(1)
    (2, 'rain')
    """

    initial: Any
    transitions: Any
    end: Any = None
    parents: Any = None
    link: Any = None
    columns: Any = None
    ties: Any = None
    labels: Any = None
    names: Sequence[str] | None = None

    def __len__(self) -> int:
        return len(self.initial)

    def numbers(self, field: str) -> np.ndarray:
        """Return `columns` or `labels`, with the default filled in."""
        value = getattr(self, field)
        return np.arange(len(self)) if value is None else value

    def name_of(self, label: int) -> str | int:
        """Return the name of a label, or the label itself in a layer without names."""
        return int(label) if self.names is None else self.names[label]


def is_tree(layers: Sequence[Layer]) -> bool:
    """Return whether the layers are gated ones, which have parents in place of links."""
    return all(layer.link is None for layer in layers)


def checked_layers(layers: Sequence[Layer]) -> tuple[Layer, ...]:
    """Return private copies of the layers, with read-only vectors and CSR matrices, or raise InputError."""
    if not isinstance(layers, Sequence) or not all(isinstance(layer, Layer) for layer in layers):
        raise InputError(f"layers is {layers!r:.60}, expected a list of Layer objects")
    if not 1 <= len(layers) <= MAX_LAYERS:
        raise InputError(f"there are {len(layers)} layers, expected 1 to {MAX_LAYERS}")
    checked: list[Layer] = []
    for depth, layer in enumerate(layers):
        try:
            checked.append(_converted(layer))
            _check_place(checked, is_tree(layers), is_bottom=depth == len(layers) - 1)
        except InputError as error:
            raise InputError(f"layer {depth}: {error}") from None
    return tuple(checked)


def _converted(layer: Layer) -> Layer:
    initial = _weights("initial", layer.initial, ndim=1)
    transitions = _weights("transitions", layer.transitions, ndim=2)
    n_states, n_rows = len(initial), transitions.shape[0]
    if transitions.shape != (n_rows, n_rows) or n_rows < n_states:
        raise InputError(f"transitions has shape {transitions.shape}, expected ({n_states}, {n_states})")
    end = None if layer.end is None else check_shape("end", _weights("end", layer.end, ndim=1), (n_states,))
    sums = row_sums(transitions)
    if end is not None and (end == 1).all() and np.allclose(sums, 1, atol=TOLERANCE):
        end = None  # an end of ones beside full rows is the textbook way to say "stop anywhere"
    if end is not None:
        sums[:n_states] += end
    _check_sums("row {} of transitions" + ("" if end is None else ", with its end,"), sums)
    numbers = {
        name: _numbers(name, getattr(layer, name), n_states) for name in ("parents", "columns", "ties", "labels")
    }
    link = None if layer.link is None else _weights("link", layer.link, ndim=2)
    for vector in (initial, end, *numbers.values()):
        if vector is not None:
            vector.flags.writeable = False  # kernels index by these without checking again
    names = _names(layer.names)
    layer = replace(layer, initial=initial, transitions=transitions, end=end, link=link, names=names, **numbers)
    if names is not None and len(names) <= layer.numbers("labels").max():
        raise InputError(f"there are {len(names)} names, expected {layer.numbers('labels').max() + 1}")
    return layer


def _check_place(layers: Sequence[Layer], tree: bool, is_bottom: bool) -> None:
    """Check the last of `layers` against the one above it."""
    layer, above = layers[-1], layers[-2] if len(layers) > 1 else None
    if (layer.parents is not None) != (tree and above is not None):
        raise InputError("expected either parents in every layer but the top, or a link in every layer but the bottom")
    if not tree and (layer.link is None) != is_bottom:
        raise InputError("expected a link in every layer but the bottom")
    if layer.columns is not None and not is_bottom:
        raise InputError("has columns, expected them in the bottom layer only")
    if not tree:
        check_shape("transitions", layer.transitions, (len(layer), len(layer)))
    if above is None or not tree:
        _check_sums("initial", layer.initial.sum(keepdims=True))
    elif layer.parents.max() >= len(above):
        raise InputError(f"parents holds {layer.parents.max()}, expected 0 to {len(above) - 1}")
    else:
        _check_sums("initial, over the children of parent {},", np.bincount(layer.parents, layer.initial, len(above)))
    if above is not None and not tree:
        check_shape("the link to it", above.link, (len(above), len(layer)))
        for kind, sums in (("row", row_sums(above.link)), ("column", row_sums(above.link.T))):
            if not sums.all():
                raise InputError(f"{kind} {sums.argmin()} of the link to it is all zero, expected a positive entry")


def _weights(name: str, value: Any, ndim: int) -> Any:
    """Return a copy of a vector, or of a matrix as CSR, whose values are finite and not negative."""
    array: Any = value if sparse.issparse(value) and ndim == 2 else as_floats(name, value)
    if array.ndim != ndim or 0 in array.shape:
        raise InputError(f"{name} has shape {array.shape}, expected a non-empty {'matrix' if ndim == 2 else 'vector'}")
    if ndim == 2:
        array = sparse.csr_array(canonical_csr(array) if sparse.issparse(array) else array)
        array.eliminate_zeros()
    else:
        array = array.copy()
    values = array.data if ndim == 2 else array
    wrong = ~(np.isfinite(values) & (values >= 0))
    if wrong.any():
        raise InputError(f"{name} holds {values[wrong][0]}, expected finite values that are not negative")
    return array


def _numbers(name: str, value: Any, n_states: int) -> np.ndarray | None:
    if value is None:
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} is not rectangular, expected integers of shape ({n_states},)") from None
    if array.dtype.kind not in "iu" or array.shape != (n_states,):
        raise InputError(f"{name} is {array.dtype} of shape {array.shape}, expected integers of shape ({n_states},)")
    wrong = (array < 0) | (array > np.iinfo(np.int32).max)
    if wrong.any():
        raise InputError(f"{name} holds {array[wrong][0]}, expected numbers from 0 that fit 32 bits")
    return array.astype(np.int32)


def _names(value: Any) -> tuple[str, ...] | None:
    if value is not None and not isinstance(value, Iterable):
        raise InputError(f"names is {value!r:.60}, expected a name for each label")
    return None if value is None else tuple(map(str, value))


def _check_sums(subject: str, sums: np.ndarray) -> None:
    worst = int(np.abs(sums - 1).argmax())
    if abs(sums[worst] - 1) > TOLERANCE:
        raise InputError(f"{subject.format(worst)} sums to {sums[worst]:.6g}, expected 1")
