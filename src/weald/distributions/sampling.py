"""Random samples from Gaussian mixtures: pick a component, then draw from its normal."""

import numpy as np
from scipy.special import ndtri

from weald.distributions.components import Components, eliminate, pivot_floors
from weald.runtime.arrays import F64, F64x2, F64x3, I64x2
from weald.runtime.compiling import kernel
from weald.runtime.streams import derive_seed, uniform


def draw(block: Components, scale: F64, n_samples: int, seed: int, first_row: int) -> F64x3:
    """Return (n, n_samples, d) draws. Each row of the whole batch has a stream of its own."""
    n_rows, n_outputs, _ = block.means.shape
    picks = np.empty((n_rows, n_samples), np.int64)
    uniforms = np.empty((n_rows, n_outputs, n_samples))
    _draw_uniforms(block.weights.cumsum(axis=1), seed, first_row, picks, uniforms)
    covariances = np.take_along_axis(block.covariances, picks[:, None, None], axis=3)
    floors, every_row = pivot_floors(covariances), np.ones(n_rows, bool)
    noise = np.zeros_like(uniforms)
    for j in range(n_outputs):
        _, column = eliminate(covariances, floors, j, every_row)
        noise[:, j:] += column[:, j:] * ndtri(uniforms[:, j, None])
    draws: F64x3 = np.take_along_axis(block.means, picks[:, None], axis=2) + noise * scale[:, None]
    return draws.transpose(0, 2, 1)


@kernel
def _draw_uniforms(
    cumulative: F64x2, seed: int, first_row: int, picks: I64x2, uniforms: F64x3
) -> None:
    """Pick each sample's component, and draw a uniform number in (0, 1) for each of its outputs.

    `cumulative` (n, K) holds the cumulative weights. The results go to `picks` (n, n_samples) and
    `uniforms` (n, d, n_samples).
    """
    n_rows, n_outputs, n_samples = uniforms.shape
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
                uniforms[i, j, sample] = max(uniform(row_seed, position + 1 + j), 2.0**-54)
