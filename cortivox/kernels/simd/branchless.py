"""Choices that the processor cannot guess. A wrong guess costs more than working out both sides."""

from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from cortivox.kernels.jit import step

SET_SIZE = 64  # a set of small numbers is the bits of a uint64
NO_MEMBERS = np.uint64(0)


@intrinsic
def choose(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Return `chosen if condition else otherwise`, in the type of `chosen`, and keep LLVM from making that a jump."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        selected = builder.select(values[0], values[1], context.cast(builder, values[2], call.args[2], call.args[1]))
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return chosen(types.boolean, chosen, otherwise), generate


@step
def with_member(members: np.uint64, number: int, belongs: bool) -> np.uint64:
    """Return a set, with `number` added if it `belongs`."""
    return members | np.uint64(belongs) << np.uint64(number)


@step
def pop_member(members: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the least member of a set that is not empty, and the others."""
    return trailing_zeros(members), members & members - np.uint64(1)
