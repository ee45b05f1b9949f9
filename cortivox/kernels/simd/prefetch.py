"""Asking for memory before it is needed."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_READ, _ALL_CACHES, _DATA = (ir.IntType(32)(value) for value in (0, 3, 1))


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading an element of a C-contiguous array, counted flat. An index out of range does no harm."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> None:
        data = context.make_array(call.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        arguments = [address, _READ, _ALL_CACHES, _DATA]
        prototype = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0"), arguments)

    return types.none(array, types.intp), generate
