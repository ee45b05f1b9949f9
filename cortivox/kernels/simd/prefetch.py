"""Asking for memory before it is needed."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32 = ir.IntType(32)
_READ, _DATA = _INT32(0), _INT32(1)


def emit_prefetch(builder: Any, address: Any, level: int = 1) -> None:
    """Emit a request to bring an address into the cache of that level."""
    arguments = [builder.bitcast(address, cgutils.voidptr_t), _READ, _INT32(4 - level), _DATA]
    prototype = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0"), arguments)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading an element of a C-contiguous array, counted flat. An index out of range does no harm."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> None:
        data = context.make_array(call.args[0])(context, builder, values[0]).data
        emit_prefetch(builder, builder.gep(data, [values[1]]))

    return types.none(array, types.intp), generate
