"""The forward and backward passes through Gaussian leaves, for targets that are intervals or gaps.

A leaf's outputs are m + L u, for a standard normal u. Each observation in turn updates the mean b
and the covariance C of u, as in a Kalman filter, and the exact values come first. The derivative of
the log likelihood by m is then L⁻ᵀ b, and that by L is L⁻ᵀ (b bᵀ + C - I). This is exact for a row
with at most one interval. Each further interval takes u as normal, which it nearly is.

`moments` is (n_leaves, d + 2, d, WIDTH): for each leaf C, then b, and then scratch space.
"""

import math

from weald.runtime.arrays import F32, F32x2, F32x3, F32x4
from weald.runtime.compiling import helper
from weald.runtime.lanes import Lanes, if_positive, lane_sum, lanes, log, maximum, splat
from weald.training.soft.kernel.arrays import Workspace
from weald.training.soft.kernel.normal import truncate

_ROOT_2_PI = math.sqrt(2 * math.pi)
_ROUNDING = 1e-7  # A smaller fraction of a variance cannot be told from 0.
_POINT = 1e-12  # The width that stands for an exact value.


@helper
def forward_intervals(outputs: F32x2, targets: F32x2, moments: F32x4, work: Workspace) -> None:
    """Add the log likelihood to each leaf's node, and turn its means into b."""
    means, y, state, nodes = lanes(outputs), lanes(targets), lanes(moments), lanes(work.nodes)
    n_leaves, d, _ = work.factors.shape
    for leaf in range(n_leaves):
        for a in range(d + 1):
            for b in range(d):
                state[leaf, a, b] = splat(1.0 * (a == b))
    # All but the last output come up twice: first for the rows where they are exact.
    for turn in range(2 * d - 1):
        j, step = turn % d, y[d + turn % d]
        early, late = 1.0 * (turn < d), 1.0 * (turn >= d - 1)
        is_due = if_positive(abs(step), late, if_positive(step + 1, early, 0.0))
        if lane_sum(is_due) > 0:
            for leaf in range(n_leaves):
                error = y[j] - means[leaf * d + j]
                nodes[n_leaves + leaf] += _observe(
                    work.factors[leaf, j, : j + 1], error, step, is_due, moments[leaf], turn + 1
                )
    for leaf in range(n_leaves):
        for a in range(d):
            means[leaf * d + a] = state[leaf, d, a]


@helper
def _observe(
    factor: F32, error: Lanes, step: Lanes, is_due: Lanes, moments: F32x3, n_turns: int
) -> Lanes:
    """Update a leaf's moments by one output, in the lanes that are due, and return its score.

    `factor` is the output's row of L, and `error` the way from its m to its interval's start.
    """
    state, j, d = lanes(moments), len(factor) - 1, moments.shape[1]
    n, gain = min(n_turns, d), state[d + 1]  # The rest of u is as it started.
    variance, prior = splat(0.0), 0.0
    for a in range(n):
        gain[a] = splat(0.0)
    for b in range(j + 1):
        entry = factor[b] if b < j else 1 / factor[b]
        error, prior = error - entry * state[d, b], prior + entry * entry
        for a in range(n):
            gain[a] += entry * state[b, a]
    for b in range(j + 1):
        variance += (factor[b] if b < j else 1 / factor[b]) * gain[b]
    inverse = 1 / math.sqrt(maximum(variance, _ROUNDING * prior))
    step = if_positive(abs(step), step, _POINT)
    x, length, mean, left = truncate(error * inverse, step * inverse)
    shift = if_positive(is_due, mean * inverse, 0.0)
    shrink = if_positive(is_due, (1 - left) * inverse * inverse, 0.0)
    for a in range(n):
        state[d, a] += shift * gain[a]
        for b in range(n):
            state[a, b] -= shrink * gain[a] * gain[b]
    per_unit = length * maximum(1 / abs(step), 1.0) * (1 / _ROOT_2_PI)
    return if_positive(is_due, log(per_unit) - x * x / 2, 0.0)


@helper
def backward_intervals(moments: F32x4, work: Workspace) -> None:
    """Add the lower triangle of -r L⁻ᵀ C to `work.factor_sums`, for a leaf of posterior weight r.

    The rest of the gradient is that of exact values, with b in the place of u.
    """
    state, nodes, sums = lanes(moments), lanes(work.nodes), lanes(work.factor_sums)
    n_leaves, d, _ = work.factors.shape
    for leaf in range(n_leaves):
        for a in range(d - 1, -1, -1):
            for c in range(a + 1):
                g = state[leaf, a, c]
                for b in range(a + 1, d):
                    g -= work.factors[leaf, b, a] * state[leaf, b, c]
                state[leaf, a, c] = g = g * work.factors[leaf, a, a]
                sums[leaf, a, c] -= nodes[n_leaves + leaf] * g
