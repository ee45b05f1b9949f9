"""The learned quantiser: a small network with 8-bit weights that scores senones from mel energies."""

from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, fields
from functools import cached_property

import numpy as np

from cortivox.errors import ModelError
from cortivox.files import PathLike
from cortivox.kernels.networks import quantiser as network
from cortivox.kernels.simd.vectors import WIDEST, aligned_copy
from cortivox.models.formats.archive import load_archive, save_archive
from cortivox.models.int8 import open_layers, pack_layers

KIND = "quantiser"
MAX_BLOCKS = 64
MAX_WIDTH = 4096
MAX_DELAY_STEPS = 9  # with the analysis window, this keeps the look-ahead under 0.4 s

_PARTS = ("weights", "scales", "biases")
_LARGEST_VALUE = 1e4  # far above any trained value, and low enough that no sum overflows


@dataclass(frozen=True)
class NetworkShape:
    """The sizes of a quantiser's layers, each a multiple of 16, and its number of blocks."""

    stem: int = 64  # channels of the two convolutions
    width: int = 256  # of the residual path
    hidden: int = 384  # units in a block
    n_blocks: int = 16
    head: int = 128  # the vector from which a row of senone scores is made

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            unit, most = (1, MAX_BLOCKS) if name == "n_blocks" else (WIDEST, MAX_WIDTH)
            if type(value) is not int or value % unit or not unit <= value <= most:
                raise ModelError(f"the network's {name} is {value!r}, expected a multiple of {unit} up to {most}")

    @property
    def delay_steps(self) -> int:
        """The steps of 40 ms that the network looks ahead."""
        return min(self.n_blocks, MAX_DELAY_STEPS)

    @property
    def delays(self) -> np.ndarray:
        """Which blocks look one step ahead: (n_blocks,) bool, spread evenly."""
        return np.diff(np.arange(self.n_blocks + 1) * self.delay_steps // self.n_blocks) > 0

    def layer_sizes(self, n_senones: int) -> dict[str, tuple[int, int]]:
        """Return the outputs and inputs of each dense layer, in the order in which they run."""
        sizes = {
            "first": (self.stem, network.STEM_SPAN * network.FIRST_HEIGHT * network.CHANNELS),
            "second": (self.stem, network.STEM_SPAN * network.SECOND_HEIGHT * self.stem),
            "projection": (self.width, network.SECOND_PLACES * self.stem),
        }
        for block in range(self.n_blocks):
            sizes[f"blocks.{block}.expand"] = (2 * self.hidden, self.width)
            sizes[f"blocks.{block}.contract"] = (self.width, self.hidden)
        return sizes | {"head": (network.ROWS_PER_STEP * self.head, self.width), "senones": (n_senones, self.head)}


@dataclass(frozen=True, eq=False)
class Quantiser:
    """A trained network. Immutable, so threads may share it.

    For each layer of `shape.layer_sizes`, `arrays` holds `NAME.weights` (outputs, inputs) as int8, and `NAME.scales`
    and `NAME.biases` (outputs,) as float32. `filters` (n_blocks, TAPS + 2, hidden) are the blocks' filters over time.
    The last layer's biases already have the senones' log priors taken off.
    """

    sample_rate: int
    n_senones: int
    shape: NetworkShape
    arrays: Mapping[str, np.ndarray]

    def __post_init__(self) -> None:
        if type(self.sample_rate) is not int or not 1000 <= self.sample_rate <= 384000:
            raise ModelError(f"the network's sample rate is {self.sample_rate!r}, expected 1000 to 384000")
        if type(self.n_senones) is not int or self.n_senones < 1:
            raise ModelError(f"the network's number of senones is {self.n_senones!r}, expected at least 1")
        self._require("filters", (self.shape.n_blocks, network.TAPS + 2, self.shape.hidden), np.float32)
        for name, size in self.shape.layer_sizes(self.n_senones).items():
            self._require(f"{name}.weights", size, np.int8)
            self._require(f"{name}.scales", size[:1], np.float32)
            self._require(f"{name}.biases", size[:1], np.float32)

    def _require(self, name: str, shape: tuple[int, ...], dtype: type) -> None:
        array = self.arrays.get(name)
        if array is None or array.shape != shape or array.dtype != dtype:
            found = "missing" if array is None else f"{array.dtype} {array.shape}"
            raise ModelError(f"the network's array {name!r} is {found}, expected {np.dtype(dtype)} {shape}")
        if dtype is np.float32 and not np.abs(array).max() <= _LARGEST_VALUE:
            raise ModelError(f"the network's array {name!r} holds values beyond {_LARGEST_VALUE:g}")

    @cached_property
    def trunk(self) -> network.Trunk:
        """The weights, laid out for this processor's kernels."""
        names = self.shape.layer_sizes(self.n_senones)
        weights, scales, biases = ([self.arrays[f"{name}.{part}"] for name in names] for part in _PARTS)
        layers = open_layers(pack_layers(zip(weights, scales, biases, strict=True)))
        return network.Trunk(layers, aligned_copy(self.arrays["filters"]), self.shape.delays)

    def __reduce__(self) -> tuple[object, ...]:
        # Part of `trunk` suits one kind of processor, so it must not travel to another machine.
        return Quantiser, (self.sample_rate, self.n_senones, self.shape, dict(self.arrays))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return everything as arrays, for the model format."""
        return {**self.arrays, "sizes": np.array([self.sample_rate, self.n_senones, *astuple(self.shape)], np.int64)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Quantiser":
        """Return the quantiser that `to_arrays` gave."""
        weights = dict(arrays)
        sizes = weights.pop("sizes", np.zeros(0))
        if sizes.shape != (2 + len(fields(NetworkShape)),):
            raise ModelError("the network's array 'sizes' is missing or damaged")
        sample_rate, n_senones, *shape = sizes.tolist()
        return cls(sample_rate, n_senones, NetworkShape(*shape), weights)

    def save(self, path: PathLike) -> None:
        """Write the quantiser as a file of its own."""
        save_archive(path, KIND, {}, self.to_arrays())

    @classmethod
    def load(cls, path: PathLike) -> "Quantiser":
        """Read a file that `save` wrote."""
        arrays = load_archive(path, KIND).arrays
        try:
            return cls.from_arrays(arrays)
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from error
