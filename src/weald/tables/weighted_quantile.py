"""The quantile of weighted values, by the inverse of their empirical distribution function."""

from typing import Any

import numpy as np

from weald.runtime.arrays import Array


def weighted_quantile(values: Array, weights: Array, level: Any) -> Array:
    """Return the least value along the last axis with `level` of the weight at or below it.

    `level` is one number, or one for each entry of the result.
    """
    order = values.argsort(axis=-1)
    below = weights[order].cumsum(axis=-1)
    is_short = below / below[..., -1:] < np.expand_dims(level, -1)
    place = is_short[..., :-1].sum(axis=-1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, place, -1), -1)[..., 0]
