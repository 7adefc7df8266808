"""Finding and clipping gross outliers in a regression target, such as 99999 for "missing".

A long tail is no such error, and neither is a rare group that the inputs set apart. Both belong
in the mean. So a target is an outlier only if it lies beyond a gap that the tail below it cannot
explain, and no column singles out its row. A sentinel of nines needs only a gap, however many
rows have it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.models.offset import Offset
from weald.runtime.arrays import F64, I64, Array, Mask
from weald.runtime.streams import stream
from weald.runtime.warning import warn
from weald.tables.examples import Examples
from weald.tables.names import quote_list
from weald.tables.targets.target import Target

# The least ratio of an outlier's distance from the median to that of the farthest other target.
# The ratio must be ten times as large for each further fortieth of the rows that are outliers.
_MIN_GAP, _TENFOLD_FRACTION = 5.0, 0.025
_SIGNIFICANCE = 1e-3  # The probability that a Pareto tail leaves a gap wide enough.
_MIN_TAIL, _MAX_TAIL = 5, 30  # The targets below a gap by which the tail is judged.
_MAX_FRACTION, _MAX_OUTLIERS = 0.05, 50_000
_MAX_DISTINCT = 10  # More outliers must all be one value, as a sentinel for "missing" is.
_SENTINELS = [10.0**digits - 1 for digits in range(2, 13)]  # For "missing", with either sign.
_COMPARED_ROWS, _COMPARED_VALUES = 1_000, 2**22


class Wording(NamedTuple):
    """How the warning numbers the rows, and how it spells the setting that turns clipping off."""

    numbers: Array
    counting: str = "counting from 0"
    setting: str = "clip_outliers=False"


def clip_outliers(
    rows: Examples,
    target: Target,
    what: str = "y",
    wording: Wording | None = None,
    offset: Offset | None = None,
) -> Examples:
    """Clip each outlier to the range of the other targets, and warn about the first such output."""
    limits = np.array([_limits_of_output(rows, k) for k in range(target.n_outputs)]).T
    if np.isinf(limits).all():
        return rows
    clipped = rows.y.clip(*limits)
    if offset is not None:
        clipped = np.where(_are_explained(rows, clipped == rows.y, offset), rows.y, clipped)
    if (moved := (clipped != rows.y) & ~np.isnan(rows.y)).any():
        k = int(moved.any(axis=0).argmax())
        found = np.flatnonzero(moved[:, k])
        places = np.flatnonzero(rows.row_mask) if rows.shard.is_whole else rows.shard.positions()
        numbers, counting, setting = wording or Wording(places)
        name = target.describe(k, what)
        warn(
            "outliers",
            f"{name} is {rows.y[found[0], k]:.8g} in row {numbers[found[0]]} ({counting}), where "
            f"the others run from {limits[0, k]:.8g} to {limits[1, k]:.8g}. It is taken as "
            f"{clipped[found[0], k]:.8g}"
            + f", and rows {quote_list(numbers[found[1:]].tolist())} likewise" * (len(found) > 1)
            + f". Correct it or, if it is real and must count in full, use {setting}.",
        )
    if rows.bounds is None:
        return replace(rows, y=clipped)
    return replace(
        rows, y=clipped, bounds=np.where(moved[..., None], clipped[..., None], rows.bounds)
    )


def _are_explained(rows: Examples, are_usual: Array, offset: Offset) -> Array:
    """Mark the targets that are like the usual ones once their exposure or offset is taken out.

    An offset may be on the scale of y or of its log, so either will do. Collective.
    """
    terms, explained = offset.terms(rows.table)[:, None], np.zeros(rows.y.shape, bool)
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = [(np.log(rows.y) - terms, np.log(_MIN_GAP), 0.0)]
    if not offset.is_exposure:
        scales.append((rows.y - terms, 0.0, _MIN_GAP / 2))
    for rest, margin, widths in scales:
        counted = are_usual & np.isfinite(rest)
        ends = np.max([-rest, rest], axis=1, where=counted, initial=-np.finfo(np.float32).max)
        depth, high = rows.shard.comm.max(ends)
        margin += widths * (high + depth)
        explained |= (-depth - margin <= rest) & (rest <= high + margin)
    return explained


def _limits_of_output(rows: Examples, k: int) -> Array:
    """Like `_find_limits`, among the rows that have an exact value of output k."""
    if rows.shard.comm.max(np.isnan(rows.y[:, k]).any()):
        rows = rows.where(~np.isnan(rows.y[:, k]))
    return _find_limits(rows.y[:, k], rows) if rows.shard.n_rows else np.array([-np.inf, np.inf])


def _find_limits(y: F64, rows: Examples) -> Array:
    """Return the range of one output's targets without its outliers; infinite if it has none."""
    shard = rows.shard
    n_rows = shard.n_rows
    max_k = min(max(int(_MAX_FRACTION * n_rows), min(n_rows // 10, 3), 1), _MAX_OUTLIERS)
    # Distances are halved, so that none overflows.
    distances = np.abs(y / 2 - np.quantile(shard.sample(y), 0.5, method="lower") / 2)
    if (sentinels := _find_sentinels(y, distances, rows)) is not None:
        return shard.extremes(y[~sentinels])
    n_own = min(max_k + _MAX_TAIL + 1, len(y))
    least = np.partition(distances, -n_own)[-n_own] if n_own else 0.0
    own = np.flatnonzero((distances >= least) & (distances > 0))
    own = own[np.argsort(-distances[own], kind="stable")[:n_own]]
    found = shard.comm.concatenate(np.c_[-distances[own], shard.positions()[own], y[own]])
    found = found[np.lexsort(found.T[::-1])]
    farthest, positions, values = -found[:, 0], found[:, 1].astype(np.int64), found[:, 2]
    for k in _wide_gaps(farthest, max_k, n_rows)[::-1].tolist():
        are_few = len(np.unique(values[:k])) <= (_MAX_DISTINCT if k <= _MAX_DISTINCT else 1)
        if are_few and not _are_clustered(rows, positions[:k]):
            return shard.extremes(y[distances <= farthest[k]])
    return np.array([-np.inf, np.inf])


def _find_sentinels(y: F64, distances: F64, rows: Examples) -> Mask | None:
    """Return a mask of the targets such as -999 that lie far beyond all others, or None."""
    shard = rows.shard
    farthest = shard.comm.max(distances[~np.isin(np.abs(y), _SENTINELS)].max(initial=0))
    sentinels: Mask = distances / _MIN_GAP > farthest
    some = np.sort(shard.comm.concatenate(shard.positions()[sentinels][:_COMPARED_ROWS]))
    some = stream(0).permutation(some[:_COMPARED_ROWS])
    return sentinels if farthest and len(some) and not _are_clustered(rows, some) else None


def _wide_gaps(farthest: F64, max_k: int, n_rows: int) -> I64:
    """Return each k for which the first k of these descending distances lie beyond a wide gap.

    In a Pareto tail, the k-th gap between logs times k is exponential, with the same mean for
    every k. So one such gap, against the sum of m others, has the tail (1 + gap / sum) ** -m.
    """
    gaps = -np.diff(np.log(farthest))
    scaled, wide = gaps * np.arange(1, len(farthest)), []
    least = np.log(_MIN_GAP) + np.log(10) * np.arange(len(gaps)) / n_rows / _TENFOLD_FRACTION
    for i in np.flatnonzero((gaps >= least)[:max_k]).tolist():
        tail = scaled[i + 1 :][: int(np.clip(n_rows // 3, _MIN_TAIL, _MAX_TAIL))]
        needed = tail.sum() * (_SIGNIFICANCE ** (-1 / len(tail)) - 1) if len(tail) else np.inf
        if len(tail) >= _MIN_TAIL and scaled[i] > needed:
            wide.append(i + 1)
    return np.array(wide, np.int64)


def _are_clustered(rows: Examples, positions: I64) -> bool:
    """Return whether any column has the rows at these positions closer together than chance would.

    Of k random rows, the range holds at most a fraction s with probability below k s ** (k - 1).
    """
    n_rows, n_columns = rows.shard.n_rows, rows.table.n_columns
    size = min(n_rows, _COMPARED_ROWS, max(_COMPARED_VALUES // n_columns, 50))
    own, others = (
        rows.gather(some).table.block(slice(None))
        for some in (positions[:_MAX_DISTINCT], stream(0).choice(n_rows, size, replace=False))
    )
    k = len(np.unique(np.nan_to_num(own), axis=0))  # Copies of one row are no evidence.
    outside: Mask = (others < own.min(axis=0)) | (others > own.max(axis=0))
    outside |= np.where(np.isnan(others), ~np.isnan(own).any(axis=0), np.isnan(own).all(axis=0))
    return bool(k * (1 - outside.mean(axis=0).max()) ** (k - 1) * n_columns < 0.05)
