"""Give the points that a search found as few digits as serve: 3.5, and not 3.4999999999999853."""

import numpy as np

from weald.design.search.evolution import Objectives
from weald.design.search.region import Region
from weald.design.search.space import Space
from weald.runtime.arrays import Array, F64x2, Mask

_DIGITS = 3, 5, 8  # Below the leading one of a column's range.
_TRIES, _TYPED_DIGITS, _ALL_DIGITS = 24, 6, 12


def rounded(space: Space, points: F64x2, digits: int, noise: F64x2 | float = 0.5) -> F64x2:
    """Round the free real columns, down or up: `noise` is added, in units of the last digit.

    The parts of a fixed sum all get the same decimals.
    """
    is_real, (weights, low, high) = (space.width > 0) & ~space.is_discrete, space.constraints
    places = digits - np.floor(np.log10(np.where(is_real, space.width, 1.0)) + 0.02)
    for parts in (weights[low == high] != 0) & is_real:
        places[parts] = places[parts].max(initial=-np.inf)
    up, down = 10 ** places.clip(0, 300), 10 ** (-places).clip(0)  # Both are exact.
    with np.errstate(over="ignore"):
        found = np.floor(points * up / down + noise) / up * down + 0.0
    return np.where(is_real & np.isfinite(found), found, points)


def tidy(
    region: Region,
    points: F64x2,
    rng: np.random.Generator,
    objectives: Objectives,
    limits: F64x2,
    digits: tuple[int, ...] = _DIGITS,
    held: Array | bool = False,
) -> F64x2:
    """Return for each point a rounding that is in the space, and has objectives within its limits.

    Several are tried, since a sum of rounded parts may not be the rounded sum. Where none serves,
    as beside a tree's thresholds, the columns are rounded one by one. `held` marks values to keep.
    """
    space, points, left = region.space, points.copy(), np.arange(len(points))
    is_typed = (points == space.low) | (points == space.high)
    is_typed = is_typed & (rounded(space, points, _TYPED_DIGITS) == points) | held

    def round_left(columns: Mask, n_digits: int, n_tries: int) -> Mask:
        noise = rng.random((len(left), n_tries, points.shape[1])).clip(1e-4, 1 - 1e-4)
        noise[:, :3], before = [[0.5], [1e-4], [1 - 1e-4]], points[left, None]
        tried = np.where(
            columns & ~is_typed[left, None], rounded(space, before, n_digits, noise), before
        )
        flat = tried.reshape(-1, points.shape[1])
        if region.kept.products:
            flat = rounded(space, region.kept.solve_products(flat, None), _ALL_DIGITS)
        if (serves := space.allows(flat)).any():
            own = limits[left].repeat(n_tries, axis=0)[serves]
            serves[serves] = (objectives(flat[serves]) <= own).all(axis=1)
        serves, tried = serves.reshape(len(left), n_tries), flat.reshape(tried.shape)
        is_done = np.asarray(serves.any(axis=1))
        points[left[is_done]] = tried[is_done, serves[is_done].argmax(axis=1)]
        return is_done

    for n_digits in digits:
        left = left[~round_left(space.is_free, n_digits, _TRIES)]
        is_long = np.abs(rounded(space, points[left], n_digits) - points[left]) > 0
        for j in np.flatnonzero((is_long & ~is_typed[left]).any(axis=0)):
            round_left(np.arange(points.shape[1]) == j, n_digits, 3)
    return points
