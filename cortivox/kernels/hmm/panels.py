"""A vector times a dense matrix: the inner loop of the dense HMM kernels, by sums or, with `best`, by max and plus.

The matrix is stored as panels of columns, each `PANEL_VECTORS` registers wide, so that a product reads it in one sweep.
Its rows, and the factors that multiply them, are read in fours; their padding must be neutral.
"""

import numpy as np

from cortivox.kernels.jit import step
from cortivox.kernels.simd.vectors import Vector, filled, fma, lanes_of, load, maximum, store

PANEL_VECTORS = 4
ROWS_AT_ONCE = 4
PRODUCT = 0  # the row of the workspace `vectors` that receives a product


@step
def _extend(so_far: Vector, row: Vector, factor: float, best: bool) -> Vector:
    return maximum(so_far, row + factor) if best else fma(row, factor, so_far)


@step
def _merge(left: Vector, right: Vector, best: bool) -> Vector:
    return maximum(left, right) if best else left + right


@step
def _extend_four(
    so_far: tuple[Vector, ...], matrix: np.ndarray, panel: int, row: int, factor: float, best: bool
) -> tuple[Vector, ...]:
    lanes = lanes_of(matrix)
    return (
        _extend(so_far[0], load(matrix, (panel, row, 0)), factor, best),
        _extend(so_far[1], load(matrix, (panel, row, lanes)), factor, best),
        _extend(so_far[2], load(matrix, (panel, row, 2 * lanes)), factor, best),
        _extend(so_far[3], load(matrix, (panel, row, 3 * lanes)), factor, best),
    )


@step
def multiply(
    factors: np.ndarray, source: int, depth: int, matrix: np.ndarray, vectors: np.ndarray, best: bool, turn: int
) -> None:
    """Set `vectors[PRODUCT]` to `factors[source, :depth]` times `matrix`.

    Odd turns take the panels backwards, so that the ones still in the cache come first.
    Split into smaller steps, this compiles to code that is half again as slow on large matrices.
    """
    lanes, nothing = lanes_of(matrix), filled(matrix, -np.inf if best else 0.0)
    width, line = PANEL_VECTORS * lanes, np.uint64(source)
    for place in range(len(matrix)):
        panel = len(matrix) - 1 - place if turn & 1 else place
        if vectors.shape[1] - panel * width > 2 * lanes:
            even = odd = (nothing, nothing, nothing, nothing)  # apart, so that eight chains of arithmetic overlap
            for row in range(0, depth, 2):
                even = _extend_four(even, matrix, panel, row, factors[line, np.uint64(row)], best)
                odd = _extend_four(odd, matrix, panel, row + 1, factors[line, np.uint64(row + 1)], best)
            for part in range(PANEL_VECTORS):
                if panel * width + part * lanes < vectors.shape[1]:
                    store(vectors, (PRODUCT, panel * width + part * lanes), _merge(even[part], odd[part], best))
            continue
        # A last panel that is half empty or more goes one register at a time, in four chains.
        for column in range(0, vectors.shape[1] - panel * width, lanes):
            a = b = c = d = nothing
            for row in range(0, depth, ROWS_AT_ONCE):
                a = _extend(a, load(matrix, (panel, row, column)), factors[line, np.uint64(row)], best)
                b = _extend(b, load(matrix, (panel, row + 1, column)), factors[line, np.uint64(row + 1)], best)
                c = _extend(c, load(matrix, (panel, row + 2, column)), factors[line, np.uint64(row + 2)], best)
                d = _extend(d, load(matrix, (panel, row + 3, column)), factors[line, np.uint64(row + 3)], best)
            store(vectors, (PRODUCT, panel * width + column), _merge(_merge(a, b, best), _merge(c, d, best), best))
