"""Linear algebra for kernels: standardise a column, and solve small symmetric systems.

Each row of a system is one SIMD value of `runtime.lanes`.
"""

import math

import numpy as np

from weald.runtime.arrays import F64, U32, F64x2, Record
from weald.runtime.compiling import inlined, outlined
from weald.runtime.intrinsics import add_in_any_order
from weald.runtime.lanes import lanes


@outlined
def standardise(out: F64, stats: Record, column: F64, rows: U32, weights: F64) -> None:
    """Write a column's z-scores in these rows to `out`, with 0 for missing, and fill in `stats`."""
    n, low, high = np.uint64(len(rows)), math.inf, -math.inf
    for i in range(n):
        x = out[i] = column[rows[i]]
        low, high = x if x < low else low, x if x > high else high
    total = weight = squares = 0.0
    for i in range(n):  # Sums are taken from the least value, so that a large offset is harmless.
        is_known = out[i] == out[i]
        total = add_in_any_order(total, weights[i] * (out[i] - low) if is_known else 0.0)
        weight = add_in_any_order(weight, weights[i] if is_known else 0.0)
    centre = min(low + total / weight, high) if weight > 0 else 0.0
    for i in range(n):
        out[i] = out[i] - centre if out[i] == out[i] else 0.0
        squares = add_in_any_order(squares, weights[i] * out[i] * out[i])
    std = math.sqrt(squares / weight) if low < high else 0.0
    factor = 1 / std if std > 1e-150 else 0.0
    for i in range(n):
        out[i] *= factor
    stats.centre, stats.std = centre, std if factor else 0.0
    stats.low, stats.high = low, high


@inlined
def copy(out: F64, values: F64) -> None:
    for j in range(len(out)):
        out[j] = values[j]


@inlined
def dot(a: F64, b: F64, n: int) -> float:
    total = 0.0
    for i in range(np.uint64(n)):
        total = add_in_any_order(total, a[i] * b[i])
    return total


@inlined
def eliminate(system: F64x2, pivot: int, size: int) -> None:
    """Take one step of Gaussian elimination.

    In a Gram matrix, the block after the pivot becomes the Gram matrix of the later columns'
    residuals on the pivot's column.
    """
    rows, p = lanes(system), np.uint64(pivot)
    scaled = rows[p] * (1 / system[p, p])
    for i in range(p + np.uint64(1), np.uint64(size)):
        rows[i] -= scaled * system[p, i]


@outlined
def back_substitute(system: F64x2, n_unknowns: int, column: int) -> None:
    """Replace a right-hand column by its solution, once the unknowns are eliminated."""
    for i in range(n_unknowns - 1, -1, -1):
        for j in range(i + 1, n_unknowns):
            system[i, column] -= system[i, j] * system[j, column]
        system[i, column] /= system[i, i]
