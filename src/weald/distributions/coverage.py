"""Empirical coverage of central intervals at fixed levels, from the targets' CDF values."""

import numpy as np

from weald.runtime.arrays import F64x2

LEVELS = np.r_[np.arange(1, 10) / 10, 0.95]
"""The nominal levels at which coverage is measured."""


def coverage(ranks: F64x2) -> F64x2:
    """Return the coverage at each of LEVELS, (n_levels, d), from the CDF at each target, (n, d)."""
    inside = np.abs(ranks - 0.5) <= LEVELS[:, None, None] / 2
    return np.asarray(inside.sum(axis=1) / max(len(ranks), 1))
