"""Explicit SIMD vectors for kernels.

Only generic LLVM operations are emitted, so one source compiles for AVX-512, AVX2, SSE and NEON. A vector supports
`+ - * / & | << >>` and comparisons, with a vector of the same type or with a scalar on either side. An `index` is an
integer or a tuple into a C-contiguous array; a vector covers that element and the next ones in memory.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

from cortivox.kernels.jit import step, target_features

VECTOR_BYTES = 64 if "avx512f" in target_features() else 32 if "avx" in target_features() else 16
LANES = VECTOR_BYTES // 4  # of float32 or int32
DOUBLE_LANES = VECTOR_BYTES // 8
WIDEST = 16  # rows padded to this many elements suit every processor

Vector = Any  # for annotations: the type exists only in compiled code
_INT32 = ir.IntType(32)


def padded(count: int, multiple: int = WIDEST) -> int:
    """Round `count` up to whole vectors."""
    return -(-count // multiple) * multiple


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = int(math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    offset = -memory.ctypes.data % 64
    return memory[offset : offset + size].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
    """Return a C-contiguous copy that starts on a cache line."""
    copy = aligned_zeros(array.shape, dtype)
    copy[...] = array
    return copy


class VectorType(types.Type):
    """The Numba type of `count` lanes of `dtype`; comparisons give boolean lanes."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}x{count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def operation(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any], like: Any = None) -> Any:
    """Define an intrinsic by `emit(builder, *values)`; with `like`, scalar arguments are spread to that vector type."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        if like is not None:
            values = [_spread(context, builder, *pair, like) for pair in zip(values, call.args, strict=True)]
        return emit(builder, *values)

    return result(*arguments), generate


def call_llvm(builder: Any, name: str, *values: Any, result: Any = None) -> Any:
    """Call the LLVM intrinsic `name`, overloaded on the type of the last value."""
    vector = values[-1].type
    element = {"float": "f32", "double": "f64"}.get(str(vector.element), str(vector.element))
    prototype = ir.FunctionType(result or vector, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.v{vector.count}{element}")
    return builder.call(function, values)


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    """Emit a vector of the lanes `order` of two vectors laid end to end."""
    order = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(order)), order))


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INT32(0))
    return shuffle(builder, first, empty, [0] * vector.count)


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _native(dtype: Any) -> VectorType:
    return VectorType(dtype, VECTOR_BYTES * 8 // dtype.bitwidth)


# Memory


def _address(context: Any, builder: Any, kinds: Any, values: Any, vector: VectorType) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    if isinstance(kinds[1], types.BaseTuple):
        pairs = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
        indices = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    else:
        indices = [context.cast(builder, values[1], kinds[1], types.intp)]
    if len(indices) != kinds[0].ndim or kinds[0].layout != "C":
        raise TypeError(f"a vector needs a C-contiguous array and one index per axis, not {kinds[:2]}")
    offset = indices[0]
    for index, size in zip(indices[1:], cgutils.unpack_tuple(builder, array.shape)[1:], strict=True):
        offset = builder.add(builder.mul(offset, size), index)
    if config.BOUNDSCHECK:
        for lane in (0, vector.count - 1):
            cgutils.do_boundscheck(context, builder, builder.add(offset, offset.type(lane)), array.nitems)
    return builder.bitcast(builder.gep(array.data, [offset]), context.get_value_type(vector).as_pointer())


def _loading(vector: VectorType, *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, call.args, values, vector), align=1)

    return vector(*kinds), generate


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load one register's worth of elements."""
    return _loading(_native(array.dtype), array, index)


@intrinsic(prefer_literal=True)
def load_lanes(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Load a constant `count` of elements."""
    return _loading(VectorType(array.dtype, count.literal_value), array, index, count)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store every lane."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, call.args, values, vector), align=1)

    return (types.none(array, index, vector), generate) if vector.dtype == array.dtype else None


@intrinsic
def lanes_of(_: Any, array: Any) -> Any:
    """Return how many elements of `array` a register holds, as a compile-time constant."""
    return operation(types.int64, (array,), lambda *_: ir.IntType(64)(_native(array.dtype).count))


# Lanes


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Fill a register with a scalar, keeping its type."""
    return operation(_native(scalar), (scalar,), lambda _, value: value, like=_native(scalar))


@step
def filled(array: np.ndarray, value: float) -> Vector:
    """Fill a register of the element type of `array` with a scalar."""
    return splat(array.dtype.type(value))


@intrinsic
def as_vector(_: Any, values: Any) -> Any:
    """Return a tuple's numbers as a vector of exactly that length."""

    def emit(builder: Any, packed: Any) -> Any:
        vector = ir.Constant(ir.VectorType(packed.type.element, values.count), ir.Undefined)
        for place, value in enumerate(cgutils.unpack_tuple(builder, packed)):
            vector = builder.insert_element(vector, value, _INT32(place))
        return vector

    return operation(VectorType(values.dtype, values.count), (values,), emit)


@intrinsic
def splat_like(_: Any, vector: Any, scalar: Any) -> Any:
    """Fill a vector of the same type as `vector` with a scalar."""
    return operation(vector, (vector, scalar), lambda _, __, value: value, like=vector)


@intrinsic
def lane_numbers(_: Any, vector: Any) -> Any:
    """Return 0, 1, 2... in the type of `vector`."""
    return operation(vector, (vector,), lambda _, value: ir.Constant(value.type, list(range(vector.count))))


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """Return one lane."""
    return operation(vector.dtype, (vector, index), lambda builder, *values: builder.extract_element(*values))


@intrinsic
def with_lane(_: Any, vector: Any, index: Any, scalar: Any) -> Any:
    """Return `vector` with one lane replaced."""
    kinds = (vector, index, vector.dtype)
    return operation(vector, kinds, lambda builder, old, place, new: builder.insert_element(old, new, place))


@intrinsic(prefer_literal=True)
def rotate(_: Any, vector: Any, distance: Any) -> Any:
    """Move every lane up by a constant distance, around the end."""
    order = [(place - distance.literal_value) % vector.count for place in range(vector.count)]
    return operation(vector, (vector, distance), lambda builder, value, _: shuffle(builder, value, value, order))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose lane by lane."""
    vector = _first_vector(chosen, otherwise)
    return operation(vector, (mask, chosen, otherwise), lambda builder, *values: builder.select(*values), like=vector)


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """Return a comparison's lanes as the bits of an integer."""

    def emit(builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.count)), ir.IntType(64))

    return operation(types.int64, (mask,), emit)


def _converting(vector: Any, dtype: Any, instruction: str) -> Any:
    result = VectorType(dtype.instance_type, vector.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane's value to a NumPy type; floats become integers by truncation."""
    source, target = vector.dtype, dtype.instance_type
    wider = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        instruction = "fptosi" if isinstance(target, types.Integer) else "fpext" if wider else "fptrunc"
    elif isinstance(target, types.Float):
        instruction = "sitofp" if source.signed else "uitofp"
    else:
        instruction = "trunc" if not wider else "sext" if source.signed else "zext"
    return _converting(vector, dtype, instruction)


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """Read each lane's bits as a NumPy type of the same size."""
    return _converting(vector, dtype, "bitcast")


# Arithmetic


def _comparison(symbol: str, dtype: Any) -> Callable[..., Any]:
    kind = "fcmp_ordered" if isinstance(dtype, types.Float) else "icmp_signed" if dtype.signed else "icmp_unsigned"
    return lambda builder, left, right: getattr(builder, kind)(symbol, left, right)


def _choice(symbol: str, dtype: Any) -> Callable[..., Any]:
    compare = _comparison(symbol, dtype)
    return lambda builder, left, right: builder.select(compare(builder, left, right), left, right)


def _reduction(vector: Any, combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            low, high = (shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
            value = combine(builder, low, high)
        return builder.extract_element(value, _INT32(0))

    return operation(vector.dtype, (vector,), emit)


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend` for floats, fused where the processor can."""
    vector = _first_vector(left, right, addend)
    return operation(vector, (left, right, addend), lambda b, *values: call_llvm(b, "fmuladd", *values), like=vector)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Return the larger of each pair of lanes."""
    vector = _first_vector(left, right)
    return operation(vector, (left, right), _choice(">", vector.dtype), like=vector)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Return the smaller of each pair of lanes."""
    vector = _first_vector(left, right)
    return operation(vector, (left, right), _choice("<", vector.dtype), like=vector)


@intrinsic
def square_root(_: Any, vector: Any) -> Any:
    """Return each lane's square root."""
    return operation(vector, (vector,), lambda builder, value: call_llvm(builder, "sqrt", value))


@intrinsic
def nearest(_: Any, vector: Any) -> Any:
    """Round each lane to the nearest whole number."""
    return operation(vector, (vector,), lambda builder, value: call_llvm(builder, "rint", value))


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """Return the largest lane."""
    return _reduction(vector, _choice(">", vector.dtype))


@intrinsic
def smallest(_: Any, vector: Any) -> Any:
    """Return the smallest lane."""
    return _reduction(vector, _choice("<", vector.dtype))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""
    return _reduction(vector, ir.IRBuilder.fadd if isinstance(vector.dtype, types.Float) else ir.IRBuilder.add)


def _define_operator(function: Any, emitter: Callable[[Any], Callable[..., Any]], gives_mask: bool = False) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, _: Any) -> Any:
            vector = _first_vector(*kinds)
            if vector is None or not all(kind == vector or isinstance(kind, types.Number) for kind in kinds):
                return None
            return signature(VectorType(types.boolean, vector.count) if gives_mask else vector, *kinds)

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        vector = _first_vector(*call.args)
        spread = [_spread(context, builder, *pair, vector) for pair in zip(values, call.args, strict=True)]
        return emitter(vector.dtype)(builder, *spread)

    for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *kinds)(generate)


def _define_arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def emitter(dtype: Any) -> Callable[..., Any]:
        return getattr(ir.IRBuilder, on_floats if isinstance(dtype, types.Float) else on_integers)

    for function in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        _define_operator(function, emitter)


def _define_comparison(name: str, symbol: str) -> None:
    _define_operator(getattr(operator, name), lambda dtype: _comparison(symbol, dtype), gives_mask=True)


_define_arithmetic("add", "fadd", "add")
_define_arithmetic("sub", "fsub", "sub")
_define_arithmetic("mul", "fmul", "mul")
_define_arithmetic("truediv", "fdiv", "")
_define_arithmetic("and", "", "and_")
_define_arithmetic("or", "", "or_")
_define_arithmetic("lshift", "", "shl")
_define_arithmetic("rshift", "", "ashr")
_define_comparison("lt", "<")
_define_comparison("le", "<=")
_define_comparison("gt", ">")
_define_comparison("ge", ">=")
_define_comparison("eq", "==")
