"""The forward and backward passes through a soft tree's leaves, Gaussian or categorical."""

import math

from weald.runtime import elementary
from weald.runtime.arrays import F32x2
from weald.runtime.compiling import helper
from weald.runtime.lanes import exp, if_positive, lane_sum, lanes, log, maximum, splat
from weald.training.soft.kernel.arrays import Parameters, Workspace

_ROOT_2_PI = math.sqrt(2 * math.pi)


@helper
def prepare_factors(tree: Parameters, floor: float, work: Workspace) -> None:
    """Compute each leaf's Cholesky factor L, times the root of the variance scale, for a batch."""
    scale, sums = elementary.exp(tree.log_scales[-1] / 2), lanes(work.factor_sums)
    for leaf in range(len(tree.factors)):
        work.log_determinants[leaf] = 0.0
        for a in range(tree.factors.shape[1]):
            for b in range(a + 1):
                work.factors[leaf, a, b] = scale * tree.factors[leaf, a, b]
                sums[leaf, a, b] = splat(0.0)
            raw = float(tree.factors[leaf, a, a])
            softplus = max(raw, 0.0) + elementary.log(1 + elementary.exp(-abs(raw)))
            work.factors[leaf, a, a] = 1 / (scale * (floor + softplus))
            work.log_determinants[leaf] += elementary.log(scale * (floor + softplus) * _ROOT_2_PI)


@helper
def forward_gaussians(outputs: F32x2, targets: F32x2, work: Workspace) -> None:
    """Add log N(y; m, L Lᵀ) to each leaf's node, and turn its means m into u = L⁻¹ (y - m)."""
    u, y, nodes = lanes(outputs), lanes(targets), lanes(work.nodes)
    n_leaves, d, _ = work.factors.shape
    for leaf in range(n_leaves):
        score = nodes[n_leaves + leaf] - work.log_determinants[leaf]
        for a in range(d):
            error = y[a] - u[leaf * d + a]
            for b in range(a):
                error -= work.factors[leaf, a, b] * u[leaf * d + b]
            u[leaf * d + a] = error = error * work.factors[leaf, a, a]
            score -= 0.5 * error * error
        nodes[n_leaves + leaf] = score


@helper
def backward_gaussians(outputs: F32x2, work: Workspace) -> None:
    """Turn u into the derivative by the means, g = -r L⁻ᵀ u, for a leaf of posterior weight r.

    The derivative by L, which is added to `work.factor_sums`, is the lower triangle of g uᵀ, plus r
    / L on the diagonal.
    """
    u, nodes, sums = lanes(outputs), lanes(work.nodes), lanes(work.factor_sums)
    n_leaves, d, _ = work.factors.shape
    for leaf in range(n_leaves):
        r = nodes[n_leaves + leaf]
        for a in range(d - 1, -1, -1):
            g = r * u[leaf * d + a]
            for b in range(a + 1, d):
                g += work.factors[leaf, b, a] * u[leaf * d + b]
            g *= -work.factors[leaf, a, a]
            for b in range(a):
                sums[leaf, a, b] += g * u[leaf * d + b]
            sums[leaf, a, a] += g * u[leaf * d + a] + r * work.factors[leaf, a, a]
            u[leaf * d + a] = g


@helper
def finish_factors(tree: Parameters, gradient: Parameters, work: Workspace) -> None:
    """Carry the derivatives by L back to the raw factors and the variance scale."""
    scale, sums = elementary.exp(tree.log_scales[-1] / 2), lanes(work.factor_sums)
    for leaf in range(len(tree.factors)):
        for a in range(tree.factors.shape[1]):
            for b in range(a + 1):
                grad, entry = lane_sum(sums[leaf, a, b]), work.factors[leaf, a, b]
                gradient.factors[leaf, a, b] = scale * grad
                gradient.log_scales[-1] += grad * (entry if b < a else 1 / entry) / 2
            gradient.factors[leaf, a, a] /= 1 + elementary.exp(-float(tree.factors[leaf, a, a]))


@helper
def forward_classes(outputs: F32x2, targets: F32x2, work: Workspace) -> None:
    """Add the log softmax of each row's class to each leaf's node.

    The logits become the probabilities, less 1 for that class.
    """
    logits, label, nodes = lanes(outputs), lanes(targets)[0], lanes(work.nodes)
    n_leaves = len(work.factors)
    n_classes = len(logits) // n_leaves
    for leaf in range(n_leaves):
        first = leaf * n_classes
        top, picked, mass = logits[first], splat(0.0), splat(0.0)
        for k in range(1, n_classes):
            top = maximum(top, logits[first + k])
        for k in range(n_classes):
            picked = if_positive(abs(label - k), picked, logits[first + k])
            logits[first + k] = exp(logits[first + k] - top)
            mass += logits[first + k]
        nodes[n_leaves + leaf] += picked - top - log(mass)
        inverse = 1 / mass
        for k in range(n_classes):
            logits[first + k] = logits[first + k] * inverse - if_positive(abs(label - k), 0.0, 1.0)


@helper
def backward_classes(outputs: F32x2, work: Workspace) -> None:
    """Turn each leaf's errors into the derivatives by its logits, by its posterior weight."""
    errors, nodes, n_leaves = lanes(outputs), lanes(work.nodes), len(work.factors)
    n_classes = len(errors) // n_leaves
    for leaf in range(n_leaves):
        for k in range(n_classes):
            errors[leaf * n_classes + k] *= nodes[n_leaves + leaf]
