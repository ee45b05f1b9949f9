"""Vectors over rows of any length: the lanes past the end of a row are masked."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from cortivox.kernels.simd.vectors import shuffle

_INT32 = ir.IntType(32)


def _row_part(context: Any, builder: Any, call: Any, values: Any, vector: Any) -> tuple[Any, Any]:
    """Emit the address of `array[row, column]` and the mask of the lanes from there that lie within the row."""
    kind, array = call.args[0], context.make_array(call.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[axis], call.args[axis], types.intp) for axis in (1, 2))
    address = cgutils.get_item_pointer(context, builder, kind, array, [row, column], boundscheck=config.BOUNDSCHECK)
    places = ir.Constant(ir.VectorType(_INT32, vector.count), list(range(vector.count)))
    left = builder.trunc(builder.sub(builder.extract_value(array.shape, 1), column), _INT32)
    limits = shuffle(builder, builder.insert_element(places, left, _INT32(0)), places, [0] * vector.count)
    pointer = builder.bitcast(address, context.get_value_type(vector).as_pointer())
    return pointer, builder.icmp_signed("<", places, limits)


def _call_masked(builder: Any, action: str, vector: Any, result: Any, *values: Any) -> Any:
    prototype = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.masked.{action}.v{vector.count}f{vector.dtype.bitwidth}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)


@intrinsic
def load_part(_: Any, array: Any, row: Any, column: Any, filler: Any) -> Any:
    """Load floats from `array[row, column]` on; lanes past the end of the row come from the vector `filler`."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        address, mask = _row_part(context, builder, call, values, filler)
        return _call_masked(builder, "load", filler, values[3].type, address, _INT32(1), mask, values[3])

    return (filler(array, row, column, filler), generate) if filler.dtype == array.dtype else None


@intrinsic
def store_part(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Store floats from `array[row, column]` on, dropping the lanes past the end of the row."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> None:
        address, mask = _row_part(context, builder, call, values, vector)
        _call_masked(builder, "store", vector, ir.VoidType(), values[3], address, _INT32(1), mask)

    return (types.none(array, row, column, vector), generate) if vector.dtype == array.dtype else None
