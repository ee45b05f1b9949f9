"""The innermost loop of the integer products: a few rows of codes times a few panels of weights, in registers.

A 32-bit word holds four adjacent codes of a row, or an output's weights for those four inputs. Weights lie in panels of
`PANEL` outputs, in the same way for every processor:

    [panel][input // 4][output in panel][input % 4]

Narrow weights, which are many, are used so from a mapped file. Others are first copied to panels as wide as a tile,
which are read faster for a few rows.

Codes have seven bits, so no pair of products overflows 16 bits, and every method gives exactly the same sums.

    processor              any 8-bit weights   narrow weights, of 7 bits
    with dot products      `_dots`             `_dots`, and on AMD's Zen `_paired_dots`
    without                `_planned_shorts`   `_narrow_shorts`
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from cortivox.kernels.jit import target_features, target_name
from cortivox.kernels.simd.prefetch import emit_prefetch
from cortivox.kernels.simd.vectors import operation, shuffle

PANEL = 16
WIDEST_TILE = 64  # every layer's outputs are filled up to a multiple of this
TILE_ROWS = 4
GROUP = 4  # words of 8-bit weights whose products are added in 16 bits
RUN = 8  # the same for narrow weights
PAIRED_WORDS = (0, 3, 6)  # in a run, each with the next one: that keeps the adders as busy as the multipliers

_FEATURES = target_features()
_WIDE, _ARM = "avx512bw" in _FEATURES, "dotprod" in _FEATURES
HAS_DOTS = _ARM or ("avx512vnni" if _WIDE else "avxvnni") in _FEATURES
PAIRS_WORDS = HAS_DOTS and _WIDE and target_name().startswith("znver")  # Intel's adders and multipliers share ports
TILE_COLUMNS = PANEL if not _WIDE else WIDEST_TILE if HAS_DOTS else 2 * PANEL  # the sums must fit the registers
NARROW_TILE_ROWS = 5 if PAIRS_WORDS else 6 if HAS_DOTS else TILE_ROWS  # all that fit; streams want the shorter tiles

_REGISTER = 16 if _WIDE else 8 if "avx2" in _FEATURES else 4  # words
_BYTE, _WORD, _INDEX = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_BYTES, _SHORTS = ir.VectorType(_BYTE, 4 * _REGISTER), ir.VectorType(ir.IntType(16), 2 * _REGISTER)
_WORDS = ir.VectorType(_WORD, _REGISTER)
_COLUMNS = range(0, TILE_COLUMNS, _REGISTER)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    prototype = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}"), values)


def _add_dots(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    """Add to each lane the dot product of its four codes and its four weights."""
    if _ARM:
        operands = (builder.bitcast(words, _BYTES) for words in (weights, codes))
        return _call(builder, "aarch64.neon.sdot.v4i32.v16i8", _WORDS, sums, *operands)
    if HAS_DOTS:
        return _call(builder, f"x86.avx512.vpdpbusd.{32 * _REGISTER}", _WORDS, sums, codes, weights)
    return _add_shorts(builder, sums, _short_products(builder, codes, weights))


def _short_products(builder: Any, codes: Any, weights: Any) -> Any:
    """Return in each 16-bit lane the sum of its two codes times its two weights."""

    def halves(words: Any) -> tuple[Any, Any]:
        both, eight = builder.bitcast(words, _SHORTS), _SHORTS([8] * _SHORTS.count)
        return builder.ashr(builder.shl(both, eight), eight), builder.ashr(both, eight)

    if "avx2" in _FEATURES:
        name = "x86.avx512.pmaddubs.w.512" if _WIDE else "x86.avx2.pmadd.ub.sw"
        return _call(builder, name, _SHORTS, builder.bitcast(codes, _BYTES), builder.bitcast(weights, _BYTES))
    return builder.add(*map(builder.mul, halves(codes), halves(weights)))


def _add_shorts(builder: Any, sums: Any, shorts: Any) -> Any:
    """Add to each 32-bit lane the two signed 16-bit lanes in its place."""
    if "avx2" in _FEATURES:
        name = "x86.avx512.pmaddw.d.512" if _WIDE else "x86.avx2.pmadd.wd"
        return builder.add(sums, _call(builder, name, _WORDS, shorts, _SHORTS([1] * _SHORTS.count)))
    both, sixteen = builder.bitcast(shorts, _WORDS), _WORDS([16] * _REGISTER)
    return builder.add(
        sums, builder.add(builder.ashr(builder.shl(both, sixteen), sixteen), builder.ashr(both, sixteen))
    )


def _in_order(builder: Any, sums: Any) -> Any:
    """Pass sums through empty assembly, or LLVM would reorder the work until it no longer fits the registers."""
    if "avx2" not in _FEATURES:
        return sums
    return builder.asm(ir.FunctionType(sums.type, [sums.type]), "", "=v,0", [sums], side_effect=True)


def _add_bytes(builder: Any, left: Any, right: Any) -> Any:
    return builder.bitcast(builder.add(builder.bitcast(left, _BYTES), builder.bitcast(right, _BYTES)), _WORDS)


class _Tile:
    """Emits the body of one tile's function. `start` is the first word of the loop's current turn."""

    def __init__(self, function: Any, height: int, narrow: bool) -> None:
        self._narrow = narrow
        self.builder, self.rows, self.start = ir.IRBuilder(function.append_basic_block()), range(height), _INDEX(0)
        self._weights, self._starts, self._offsets, self._fits, self._codes, self._terms, self._dots = function.args[:7]
        self._n_words, self._row_words, self._ahead, self._pace = function.args[7:]
        self.sums = {place: self.builder.alloca(_WORDS) for place in product(self.rows, _COLUMNS)}

    def _index(self, stride: Any, count: int, first: Any, more: int = 0) -> Any:
        return self.builder.add(self.builder.add(self.builder.mul(stride, _INDEX(count)), first), _INDEX(more))

    def _vector_at(self, words: Any, index: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(words, [index]), _WORDS.as_pointer())

    def _spread(self, words: Any, index: Any) -> Any:
        first = self.builder.insert_element(_WORDS(None), self.builder.load(self.builder.gep(words, [index])), _WORD(0))
        return shuffle(self.builder, first, first, [0] * _REGISTER)

    def _load_line(self, words: Any, line: Any, column: int) -> Any:
        if self._narrow:
            index = self._index(self._index(self._n_words, column // PANEL, line), PANEL, _INDEX(column % PANEL))
        else:
            index = self._index(line, TILE_COLUMNS, _INDEX(column))
        return self.builder.load(self._vector_at(words, index), align=4)

    def _group(self) -> Any:
        return self.builder.udiv(self.start, _INDEX(GROUP))

    def codes(self, row: int, word: int) -> Any:
        return self._spread(self._codes, self._index(self._row_words, row, self.start, word))

    def weights(self, word: int) -> dict[int, Any]:
        line = self.builder.add(self.start, _INDEX(word))
        return {column: self._load_line(self._weights, line, column) for column in _COLUMNS}

    def offsets(self, column: int) -> Any:
        return self.builder.bitcast(self._load_line(self._offsets, self._group(), column), _SHORTS)

    def fits(self) -> Any:
        return self.builder.trunc(self.builder.load(self.builder.gep(self._fits, [self._group()])), ir.IntType(1))

    def update(self, row: int, column: int, add: Callable[..., Any], *operands: Any) -> None:
        sums = self.sums[row, column]
        added = add(self.builder, self.builder.load(sums), *operands)
        self.builder.store(_in_order(self.builder, added) if HAS_DOTS else added, sums)

    def turns(self, span: int, less_row_terms: bool = False) -> Iterator[None]:
        """Emit the whole function around the caller's loop body, which takes `span` words a turn."""
        builder = self.builder
        for (row, column), sums in self.sums.items():
            first = builder.load(self._vector_at(self._starts, _INDEX(column)), align=4)
            builder.store(builder.sub(first, self._spread(self._terms, _INDEX(row))) if less_row_terms else first, sums)
        with cgutils.for_range(builder, builder.udiv(self._n_words, _INDEX(span))) as loop:
            self.start = builder.mul(loop.index, _INDEX(span))
            for word in range(span):
                distance = builder.add(builder.mul(self.start, self._pace), _INDEX(word * PANEL))
                emit_prefetch(builder, builder.gep(self._weights, [builder.add(self._ahead, distance)]), level=2)
            yield
        for (row, column), sums in self.sums.items():
            builder.store(builder.load(sums), self._vector_at(self._dots, _INDEX(row * TILE_COLUMNS + column)), align=4)
        builder.ret_void()


def _add_word(tile: _Tile, word: int) -> None:
    weights = tile.weights(word)
    for row in tile.rows:
        codes = tile.codes(row, word)
        for column in _COLUMNS:
            tile.update(row, column, _add_dots, codes, weights[column])


def _add_pair(tile: _Tile, word: int) -> None:
    first_weights, second_weights = tile.weights(word), tile.weights(word + 1)
    for row in tile.rows:
        first_codes, second_codes = tile.codes(row, word), tile.codes(row, word + 1)
        for column in _COLUMNS:
            unsigned = _add_bytes(tile.builder, first_codes, second_weights[column])
            tile.update(row, column, _add_dots, unsigned, _add_bytes(tile.builder, second_codes, first_weights[column]))


def _add_in_shorts(tile: _Tile, n_words: int, first: Callable[[int], Any]) -> None:
    shorts = {(row, column): first(column) for row, column in tile.sums}
    for word in range(n_words):
        weights = tile.weights(word)
        for row in tile.rows:
            codes = tile.codes(row, word)
            for column in _COLUMNS:
                products = _short_products(tile.builder, codes, weights[column])
                shorts[row, column] = _in_order(tile.builder, tile.builder.add(shorts[row, column], products))
    for (row, column), sums in shorts.items():
        tile.update(row, column, _add_shorts, sums)


def _dots(tile: _Tile) -> None:
    for _ in tile.turns(GROUP):
        for word in range(GROUP):
            _add_word(tile, word)


def _paired_dots(tile: _Tile) -> None:
    """Winograd's inner product (1968): two additions replace one of two multiplications.

    a0 w0 + a1 w1 = (a0 + w1)(a1 + w0) - a0 a1 - w0 w1, where the last two terms belong to a row and to a column alone.
    With 7-bit weights, a0 raised by 64 and a1 lowered by 64, the first factor is an unsigned byte and the second a
    signed one, as the instruction wants them.
    """
    for _ in tile.turns(RUN, less_row_terms=True):
        for word in range(RUN):
            if word - 1 not in PAIRED_WORDS:
                (_add_pair if word in PAIRED_WORDS else _add_word)(tile, word)


def _planned_shorts(tile: _Tile) -> None:
    """Widening to 32 bits costs as much as multiplying, so a group's products are added in 16 bits first.

    A sum of codes times weights lies within 64 * sum(|weights|) of 64 * sum(weights): started from minus the latter, it
    cannot overflow if the former fits. The few groups with larger weights are widened word by word.
    """
    for _ in tile.turns(GROUP):
        with tile.builder.if_else(tile.fits()) as (fitting, otherwise):
            with fitting:
                _add_in_shorts(tile, GROUP, tile.offsets)
            with otherwise:
                for word in range(GROUP):
                    _add_word(tile, word)


def _narrow_shorts(tile: _Tile) -> None:
    """Narrow weights are scaled so that a whole run fits 16 bits, whatever the codes."""
    for _ in tile.turns(RUN):
        _add_in_shorts(tile, RUN, lambda _: _SHORTS(None))


_ANY_METHOD = _dots if HAS_DOTS else _planned_shorts
_NARROW_METHOD = _paired_dots if PAIRS_WORDS else _dots if HAS_DOTS else _narrow_shorts


def _tile_function(module: Any, narrow: bool, height: int, arguments: list[Any]) -> Any:
    prototype = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(module, prototype, f"tile_{narrow}_{height}")
    if function.is_declaration:
        function.linkage = "internal"
        if _ARM:  # Numba's target may lack the feature; llvmlite's own `add` takes no such attribute
            set.add(function.attributes, '"target-features"="+neon,+dotprod"')
        (_NARROW_METHOD if narrow else _ANY_METHOD)(_Tile(function, height, narrow))
    return function


def _tile_product(narrow: bool, height: int) -> Any:
    """Define the intrinsic that multiplies `height` rows of `words` into as many of `dots` (n_rows, TILE_COLUMNS).

    `place` is the first word of the tile's weights, its first column, and the words of a row. `tops` is the first row
    of `words` and of `dots`. Narrow weights are prefetched: `ahead` is the first word to fetch, counted from the
    tile's, and how far to move on for each word of a row.
    """

    def generate(context: Any, builder: Any, call: Any, values: Any) -> None:
        def address(number: int, first: Any, count: Any = None) -> Any:
            array = context.make_array(call.args[number])(context, builder, values[number])
            if config.BOUNDSCHECK and count is not None:
                for index in (first, builder.sub(builder.add(first, count), _INDEX(1))):
                    cgutils.do_boundscheck(context, builder, index, array.nitems)
            return builder.gep(array.data, [first])

        (word, column, n_words), (row, dots_row) = (cgutils.unpack_tuple(builder, value) for value in values[7:9])
        row_words = builder.extract_value(context.make_array(call.args[4])(context, builder, values[4]).shape, 1)
        n_weights, planned = builder.mul(n_words, _INDEX(TILE_COLUMNS)), not (narrow or HAS_DOTS)
        group, n_groups = (builder.udiv(count, _INDEX(GROUP * TILE_COLUMNS)) for count in (word, n_weights))
        arguments = [
            address(0, word, n_weights),
            address(1, column, _INDEX(TILE_COLUMNS)),
            address(2, builder.mul(group, _INDEX(TILE_COLUMNS))),
            address(3, group, n_groups if planned else None),
            address(4, builder.mul(row, row_words), builder.add(builder.mul(row_words, _INDEX(height - 1)), n_words)),
            address(5, row, _INDEX(height)),
            address(6, builder.mul(dots_row, _INDEX(TILE_COLUMNS)), _INDEX(height * TILE_COLUMNS)),
            *(n_words, row_words, *cgutils.unpack_tuple(builder, values[9])),
        ]
        builder.call(_tile_function(builder.module, narrow, height, arguments), arguments)

    @intrinsic
    def multiply_tile(
        _: Any,
        weights: Any,
        starts: Any,
        offsets: Any,
        fits: Any,
        words: Any,
        row_terms: Any,
        dots: Any,
        place: Any,
        tops: Any,
        ahead: Any,
    ) -> Any:
        numbers = (types.UniTuple(types.intp, count) for count in (3, 2, 2))
        return types.none(weights, starts, offsets, fits, words, row_terms, dots, *numbers), generate

    return multiply_tile


full_tile, single_row = _tile_product(False, TILE_ROWS), _tile_product(False, 1)
narrow_full_tile, narrow_single_row = _tile_product(True, NARROW_TILE_ROWS), _tile_product(True, 1)


@intrinsic
def pair_up(_: Any, words: Any) -> Any:
    """Return a register of codes as `_paired_dots` takes them."""
    shifts = [64 * ((word % RUN in PAIRED_WORDS) - (word % RUN - 1 in PAIRED_WORDS)) for word in range(_REGISTER)]
    constant = _BYTES([shift for shift in shifts for _ in range(4)])
    return operation(words, (words,), lambda builder, value: _add_bytes(builder, value, constant))


@intrinsic
def add_row_terms(_: Any, sums: Any, paired: Any) -> Any:
    """Add the products a0 a1 within a register from `pair_up`."""

    def emit(builder: Any, before: Any, value: Any) -> Any:
        partners = [word + 1 if word % RUN in PAIRED_WORDS else _REGISTER for word in range(_REGISTER)]
        return _add_dots(builder, before, value, shuffle(builder, value, _WORDS(None), partners))

    return operation(sums, (sums, paired), emit)
