"""A soft tree in plain float64, a row and a leaf at a time."""

import numpy as np
from scipy.special import log_expit
from scipy.stats import multivariate_normal


def log_paths(logits):
    """From the gates' logits, in breadth-first order, to the leaves' log probabilities."""
    found = []
    for leaf in range(len(logits) + 1):
        node, total = len(logits) + leaf, 0.0
        while node:
            node, is_right = divmod(node - 1, 2)
            total += log_expit(logits[node] if is_right else -logits[node])
        found.append(total)
    return np.array(found)


def depths(n_gates):
    return np.log2(np.arange(n_gates) + 1).astype(int)


def log_normals(y, means, covariances):
    return np.array(
        [multivariate_normal.logpdf(y, *x) for x in zip(means, covariances, strict=True)]
    )


def differences(function, point, step=1e-6):
    """Return the derivatives by each entry of a point, along a last axis."""
    steps = np.eye(len(point)) * step
    sizes = np.broadcast_to(step, len(point))
    slopes = [
        (function(point + h) - function(point - h)) / (2 * s)
        for h, s in zip(steps, sizes, strict=True)
    ]
    return np.moveaxis(slopes, 0, -1)


def from_attributes(model, inputs):
    """Return one tree's path probabilities and leaf outputs, from what a user can read of it."""
    gates, leaves = model.gates_, model.leaves_
    logits = model.steepness_[depths(len(gates.intercepts))] * (
        gates.intercepts + gates.slopes @ inputs
    )
    return np.exp(log_paths(logits)), leaves.intercepts + leaves.slopes @ inputs
