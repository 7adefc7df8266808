"""Choosing an additive model's pairs: those whose coarse table explains most of what is left."""

from itertools import combinations

import numpy as np

from weald.runtime.arrays import F64, I64, Array
from weald.training.additive.axes import Axis
from weald.training.held_out import shuffled_sample

_MAX_FEATURES, _MAX_VALUES, _GRID = 48, 50_000, 8


def rank_pairs(axes: list[Axis], sizes: F64, gradients: Array, rows: I64) -> list[tuple[int, int]]:
    """Return the pairs of axes that gain more than by chance, the best first.

    `gradients` (n_outputs, n_rows) count in the `rows`, which were held out. Of many axes, only
    those whose curves have the largest `sizes` are paired. A monotonic one never is.
    """
    free = [k for k in np.argsort(-sizes, kind="stable").tolist() if not axes[k].direction]
    rows = shuffled_sample(rows, max(_MAX_VALUES // len(gradients), 2000))
    coarse = {k: axes[k].coarsened(_GRID) for k in sorted(free[:_MAX_FEATURES])}
    cells = {k: x.cells[rows].astype(np.int64) for k, x in coarse.items()}
    g, h = (gradients[x][:, rows].astype(np.float64) for x in "gh")
    squares, ridges, gains = g * g, 4 * h.mean(axis=1) + 1e-300, {}
    for a, b in combinations(coarse, 2):
        cell, gains[a, b] = cells[a] * coarse[b].size + cells[b], 0.0
        for k, ridge in enumerate(ridges):
            G, H, by_chance = (np.bincount(cell, x[k]) for x in (g, h, squares))
            gains[a, b] += ((G * G - by_chance) / (H + ridge)).sum()
    return sorted((pair for pair in gains if gains[pair] > 0), key=lambda pair: -gains[pair])
