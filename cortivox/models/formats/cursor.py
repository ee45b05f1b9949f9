"""Reading a binary file from front to back."""

import numpy as np
from numpy.typing import DTypeLike

from cortivox.errors import ModelError
from cortivox.files import PathLike


class Cursor:
    """A position in a file's bytes, with errors that name the file."""

    def __init__(self, data: bytes, source: PathLike, position: int = 0, byte_order: str = "<") -> None:
        self.data, self.source, self.position, self.byte_order = data, source, position, byte_order

    def require(self, condition: object, fault: str) -> None:
        """Raise a ModelError that states `fault` unless `condition` holds."""
        if not condition:
            raise ModelError(f"{self.source}: {fault}")

    def array(self, dtype: DTypeLike, count: int) -> np.ndarray:
        """Read `count` values without copying them."""
        dtype = np.dtype(dtype).newbyteorder(self.byte_order)  # type: ignore[arg-type]
        start, end = self.position, self.position + count * dtype.itemsize
        self.require(count >= 0, f"damaged: the count before byte {start} is {count}")
        self.require(end <= len(self.data), f"cut off: it has {len(self.data)} bytes, expected at least {end}")
        self.position = end
        return np.frombuffer(self.data, dtype, count, start)

    def integer(self) -> int:
        """Read a 32-bit integer."""
        return int(self.array("i4", 1)[0])

    def counted(self, dtype: DTypeLike) -> np.ndarray:
        """Read a count and that many values."""
        return self.array(dtype, self.integer())
