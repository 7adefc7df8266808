"""The two small matrix products of soft-tree training, vectorised over a tile of rows.

Each takes two rows of weights at a time, so that one load serves both.
"""

from weald.runtime.arrays import F32x2, F32x3
from weald.runtime.compiling import helper
from weald.runtime.lanes import lane_sum, lanes, splat


@helper
def project(weights: F32x2, tile: F32x2, result: F32x2) -> None:
    """Set `result` to `weights @ tile`, using as many of the tile's inputs as the weights have."""
    x, out = lanes(tile), lanes(result)
    for i in range(0, len(weights), 2):
        k, first, second = min(i + 1, len(weights) - 1), splat(0.0), splat(0.0)
        for j in range(weights.shape[1]):
            first += weights[i, j] * x[j]
            second += weights[k, j] * x[j]
        out[i], out[k] = first, second


@helper
def add_products(sums: F32x2, left: F32x3, right: F32x3, n_tiles: int) -> None:
    """Add to `sums[i, j]` the sum of `left[i] * right[j]` over the rows of `n_tiles` tiles.

    `left` and `right` are (tiles, n, WIDTH), and `sums` must have an even length.
    """
    a, b, n_columns = lanes(left), lanes(right), sums.shape[1]
    for i in range(0, len(sums), 2):
        for j in range(0, n_columns, 2):
            k = min(j + 1, n_columns - 1)
            top_j = top_k = low_j = low_k = splat(0.0)
            for t in range(n_tiles):
                top, low, by_j, by_k = a[t, i], a[t, i + 1], b[t, j], b[t, k]
                top_j, top_k = top_j + top * by_j, top_k + top * by_k
                low_j, low_k = low_j + low * by_j, low_k + low * by_k
            sums[i, j] += lane_sum(top_j)
            sums[i + 1, j] += lane_sum(low_j)
            if k > j:
                sums[i, k] += lane_sum(top_k)
                sums[i + 1, k] += lane_sum(low_k)
