"""Exact draws from a block of mixtures: pick a component, then draw from it."""

import numpy as np
from scipy.special import ndtri

from weald.distributions.components import Components, eliminate, pivot_floors
from weald.runtime.arrays import F64, F64x2, F64x3, I64x2
from weald.runtime.compiling import kernel
from weald.runtime.streams import derive_seed, uniform


def draw(parts: Components, scale: F64, n_samples: int, seed: int, first_row: int) -> F64x3:
    """Return (n, n_samples, d) draws. Each row of the whole batch has a stream of its own."""
    n_rows, n_outputs, _ = parts.means.shape
    picks = np.empty((n_rows, n_samples), np.int64)
    levels = np.empty((n_rows, n_outputs, n_samples))
    _roll(parts.weights.cumsum(axis=1), seed, first_row, picks, levels)
    covariances = np.take_along_axis(parts.covariances, picks[:, None, None], axis=3)
    floors, every_row = pivot_floors(covariances), np.ones(n_rows, bool)
    noise = np.zeros_like(levels)
    for j in range(n_outputs):
        _, column = eliminate(covariances, floors, j, every_row)
        noise[:, j:] += column[:, j:] * ndtri(levels[:, j, None])
    draws: F64x3 = np.take_along_axis(parts.means, picks[:, None], axis=2) + noise * scale[:, None]
    return draws.transpose(0, 2, 1)


@kernel
def _roll(cumulative: F64x2, seed: int, first_row: int, picks: I64x2, levels: F64x3) -> None:
    """Pick components by their cumulative weights, and fill `levels` uniformly within (0, 1)."""
    n_rows, n_outputs, n_samples = levels.shape
    for i in range(n_rows):
        row_seed = derive_seed(seed, first_row + i)
        for sample in range(n_samples):
            position = sample * (n_outputs + 1)
            mass = uniform(row_seed, position) * cumulative[i, -1]
            pick, n_left = 0, cumulative.shape[1]
            while n_left > 1:
                half = n_left // 2
                pick += half if cumulative[i, pick + half - 1] <= mass else 0
                n_left -= half
            picks[i, sample] = pick
            for j in range(n_outputs):
                levels[i, j, sample] = max(uniform(row_seed, position + 1 + j), 2.0**-54)
