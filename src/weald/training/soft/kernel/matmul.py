"""The two matrix products of training. Each takes two rows of weights at a time, to share loads."""

from weald.runtime.arrays import F32x2, F32x3
from weald.runtime.compiling import helper
from weald.runtime.lanes import lanes, spread, total


@helper
def project(weights: F32x2, tile: F32x2, result: F32x2) -> None:
    """result = weights @ tile, for as many of the tile's inputs as the weights have."""
    x, out = lanes(tile), lanes(result)
    for i in range(0, len(weights), 2):
        k, first, second = min(i + 1, len(weights) - 1), spread(0.0), spread(0.0)
        for j in range(weights.shape[1]):
            first += weights[i, j] * x[j]
            second += weights[k, j] * x[j]
        out[i], out[k] = first, second


@helper
def add_products(sums: F32x2, left: F32x3, right: F32x3, n_tiles: int) -> None:
    """sums[i, j] += the sum over rows of left[i] * right[j]. `sums` has an even length."""
    a, b, n_columns = lanes(left), lanes(right), sums.shape[1]
    for i in range(0, len(sums), 2):
        for j in range(0, n_columns, 2):
            k = min(j + 1, n_columns - 1)
            top_j = top_k = low_j = low_k = spread(0.0)
            for t in range(n_tiles):
                top, low, by_j, by_k = a[t, i], a[t, i + 1], b[t, j], b[t, k]
                top_j, top_k = top_j + top * by_j, top_k + top * by_k
                low_j, low_k = low_j + low * by_j, low_k + low * by_k
            sums[i, j] += total(top_j)
            sums[i + 1, j] += total(low_j)
            if k > j:
                sums[i, k] += total(top_k)
                sums[i + 1, k] += total(low_k)
