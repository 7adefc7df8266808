"""Infer a regressor's support from its training targets, and the scale for censored ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from weald.distributions.truncated import log_normal_mass
from weald.runtime.arrays import F64, F64x2
from weald.tables.examples import Examples
from weald.tables.names import find_positions
from weald.tables.reading.columns import error_context
from weald.tables.targets.support import Support, parse_support
from weald.tables.targets.target import LEAST_ATOM, Target

_SHARE_BOUNDS = 1.0, 100.0
_LARGEST_WHOLE = 2.0**40  # Larger floats are whole, or nearly so, whatever they measure.
_LEAST_CENSORED = 0.05  # With a smaller fraction, `predict` stays a mean of y, and not of its log.
_FITTED_ROWS = 5000


def declare_support(given: Any, target: Target) -> Target:
    """Return the target with what the `support` parameter declares. Others keep their bounds."""
    by_output = dict.fromkeys(range(target.n_outputs), given)
    if isinstance(given, dict):
        with error_context("support"):
            positions = find_positions(target.names, target.n_outputs, list(given))
        by_output = dict.fromkeys(by_output, "auto") | dict(
            zip(positions, given.values(), strict=True)
        )
    declared = map(parse_support, by_output.values())
    pairs = zip(declared, zip(*target.real_support, strict=True), strict=True)
    outputs = [(*new, True) if new else (*old[:3], False) for new, old in pairs]
    return replace(target, support=Support.of(outputs))


def refuse_outside_support(target: Target, rows: Examples, what: str) -> None:
    """Raise for a target that its declared support rules out."""
    support = target.real_support
    if not support.is_declared.any():
        return
    outside = support.excludes(*rows.intervals) & support.is_declared
    for k in np.flatnonzero(outside.any(axis=0)).tolist():
        problem = f"{target.describe(k, what)} is not {support.in_words(k)}"
        rows.refuse_rows(outside[:, k], problem, "Correct those rows, or declare another support.")


def infer_support(
    target: Target, rows: Examples, has_offset: bool = False, time: int | None = None
) -> Target:
    """Fill in the supports that were not declared, and how censored targets are modelled.

    An offset or an exposure can take a target beyond any pile of values, so only 0 is then a bound.
    A target that grows with the `time` may be passing 100, and is not taken for a percentage.
    """
    shard, support, outputs, wants_logs = rows.shard, target.real_support, [], []
    is_censored = bool(shard.comm.max(rows.bounds is not None))
    for k, (low, high) in enumerate(zip(*(x.T for x in rows.intervals), strict=True)):
        least, most, is_whole = _describe(low, high, rows)
        ends = shard.gather(shard.sample_positions, np.c_[low, high].__getitem__)
        ends = ends[np.isfinite(ends).any(axis=1)]
        exact, bounds = ends[ends[:, 0] == ends[:, 1], 0], (0.0 if least >= 0 else -np.inf, np.inf)
        if len(exact) and not has_offset:
            bounds = _bounds(exact, least, most, is_whole, _grows(rows, k, time))
        if is_censored:
            bounds, suits_logs = _censored_bounds(ends, bounds, least >= 0 and support.high[k] > 0)
            wants_logs.append(suits_logs and len(exact) <= (1 - _LEAST_CENSORED) * len(ends))
        declared = tuple(x[k] for x in support)
        outputs.append(declared if support.is_declared[k] else (*bounds, is_whole, False))
    support = Support.of(outputs)
    on_log_scale = is_censored and all(wants_logs) and bool((support.low >= 0).all())
    target = replace(target, support=support, is_censored=is_censored, on_log_scale=on_log_scale)
    n_at_bounds = shard.comm.sum(np.count_nonzero(support.is_at_bound(rows.y)))
    return replace(target, fraction_at_bounds=float(n_at_bounds / shard.n_rows / target.n_outputs))


def _censored_bounds(
    ends: F64x2, bounds: tuple[float, float], is_positive: bool
) -> tuple[tuple[float, float], bool]:
    """Give up the bounds that censored values may lie beyond. Also tell whether logs suit them."""
    (low, high), (first, last) = bounds, ends[ends[:, 0] < ends[:, 1]].T
    has_zeros = (ends == 0).all(axis=1).mean() >= LEAST_ATOM
    suits_logs = is_positive and not has_zeros and _fits_log_scale(ends)
    if np.isinf(first).any() and (last.min() <= low or not (ends == low).all(axis=1).any()):
        is_remote = np.isinf(first).sum() < _LEAST_CENSORED * len(ends) and last.min() > 0
        low = 0.0 if is_positive and (suits_logs or is_remote) else -np.inf
    if (first >= high).any() or (np.isinf(last).any() and not (ends == high).all(axis=1).any()):
        high = np.inf
    return (low, high), suits_logs and np.isinf(high)


def widen_support(target: Target, rows: Examples) -> Target:
    """Give up any inferred bound, or wholeness, that these further rows contradict."""
    support, (low, high), comm = target.real_support, rows.intervals, rows.shard.comm
    is_fraction = (low == high) & (low != low.round())
    below, above, has_fractions = (
        comm.max(x.any(axis=0)) for x in (high < support.low, low > support.high, is_fraction)
    )
    floor = np.where((support.low > 0) & ~comm.max((high < 0).any(axis=0)), 0.0, -np.inf)
    support = support._replace(
        low=np.where(below, floor, support.low),
        high=np.where(above, np.inf, support.high),
        is_integer=support.is_integer & ~has_fractions,
    )
    return replace(target, support=support, fraction_at_bounds=None)


def _describe(low: F64, high: F64, rows: Examples) -> tuple[float, float, bool]:
    """Return the least and greatest finite end of all workers' rows, and if all are whole."""
    ends = low if rows.bounds is None else np.r_[low, high]
    ends = ends[np.isfinite(ends)]
    own = [-ends.min(initial=np.inf), ends.max(initial=-np.inf), (ends != ends.round()).any()]
    least, most, has_fractions = rows.shard.comm.max(np.array(own))
    return -least, most, not has_fractions and max(least, most) < _LARGEST_WHOLE


def _grows(rows: Examples, k: int, time: int | None) -> bool:
    """Tell whether nearly all of an output's highest values are in the last times. Collective."""
    if time is None:
        return False
    pairs = np.c_[rows.table.column(time), rows.y[:, k]]
    pairs = rows.shard.gather(rows.shard.sample_positions, pairs.__getitem__)
    if not len(pairs := pairs[~np.isnan(pairs).any(axis=1)]):
        return False
    is_late, is_high = (pairs >= np.quantile(pairs, [0.6, 0.95], axis=0).diagonal()).T
    return bool(is_late[is_high].mean() > 0.8)


def _bounds(y: F64, least: float, most: float, is_whole: bool, grows: bool) -> tuple[float, float]:
    """Return the bounds of exact values, of which `y` is a sample.

    With no negative value among n rows, a bound at 0 costs at most 1 / (n + 1) of coverage. Any
    other bound needs evidence, since it stops a search for inputs.
    """
    values, counts = np.unique(y, return_counts=True)
    low, high = 0.0 if least >= 0 else -np.inf, np.inf
    if len(values) > 1 and values[0] == least and _piles_up(values, counts, is_whole):
        low = least + 0.0
    if len(values) > 1 and values[-1] == most and _piles_up(-values[::-1], counts[::-1], is_whole):
        high = most + 0.0
    elif least >= 0 and len(values) > 2 and not grows:
        high = next((x for x in _SHARE_BOUNDS if _crowds_under(y, most, x, is_whole)), high)
    return low, high


def _piles_up(values: F64, counts: F64, is_whole: bool) -> bool:
    """Tell whether the first of some ascending values is so common that it must be a bound.

    On an even scale, that holds if a tail that thinned out as a Poisson's does would have put five
    rows on the next step. It also holds if the value is far commoner than its neighbours, and than
    replicates or heaping at round numbers make other values.
    """
    first, steps = counts[0], np.diff(values[:5] / 2)
    is_even = np.allclose(steps, steps[0], 1e-4, 0) and (len(steps) > 2 or is_whole)
    if is_even and first * min(first / counts[1], 1) / 2 >= 5 and first >= 0.01 * counts.sum():
        return True
    excesses = (counts / scipy.ndimage.median_filter(counts, 9, mode="mirror"))[1:-1]
    usual: Any = np.quantile(excesses, 0.95, method="lower") if len(excesses) else 1.0
    least = max(3 * counts[1:6].mean(), 2 * usual * np.median(counts[1:6]))
    return bool(first >= max(4, 0.005 * counts.sum(), least))


def _crowds_under(y: F64, most: float, bound: float, is_whole: bool) -> bool:
    """Tell whether values look like a fraction or a percentage that comes up against its bound.

    A few rows near it suffice if the values span the whole scale, or a fractional one ends exactly
    there. Otherwise a tail that thinned out geometrically must have put five rows beyond it.
    """
    if not 0.9 * bound <= most <= bound or (is_whole and bound == 1):
        return False
    near, nearest = (int((y >= x * bound).sum()) for x in (0.9, 0.95))
    if y.min() <= 0.1 * bound or (most == bound and not is_whole):
        return bool(near >= max(2 if most == bound else 3, 0.01 * len(y)))
    return bool(nearest**2 >= 5 * max(near - 2 * nearest, nearest, 1))


def _fits_log_scale(ends: F64x2) -> bool:
    """Tell whether non-negative, censored values are better modelled by their logs.

    They are unless a normal distribution fits them clearly better than a log-normal one, and
    puts next to no mass below 0 where no detection limit could hide it.
    """
    ends = ends[:: len(ends) // _FITTED_ROWS + 1]
    positive = ends[np.isfinite(ends) & (ends > 0)]
    if len(np.unique(positive)) < 2 or ((ends[:, 1] <= 0) & np.isinf(ends[:, 0])).any():
        return False
    ends = ends / np.median(positive)
    ends[ends[:, 1] == 0, 1] = positive.min() / np.median(positive)  # A 0 has no log.
    with np.errstate(divide="ignore"):
        logs = np.log(ends.clip(0))
    (_, _, log_normal), (mean, deviation, normal) = fit_normal(logs), fit_normal(ends)
    log_normal -= logs[ends[:, 0] == ends[:, 1], 0].sum()  # The Jacobian.
    has_negative_mass = mean < 2.33 * deviation and np.isfinite(ends[:, 0]).all()
    return bool(log_normal > normal - 2 or has_negative_mass)


def fit_normal(ends: F64x2) -> tuple[float, float, float]:
    """Return the mean, deviation and log likelihood of the normal that fits intervals best."""
    finite, is_exact = ends[np.isfinite(ends)], ends[:, 0] == ends[:, 1]
    centre, unit = finite.mean(), finite.std()

    def loss(numbers: F64) -> float:
        z = ((ends - centre) / unit - numbers[0]) / np.exp(numbers[1])
        densities = z[is_exact, 0] ** 2 / 2 + numbers[1] + np.log(unit * np.sqrt(2 * np.pi))
        return float(densities.sum() - log_normal_mass(*z[~is_exact].T).sum())

    found = scipy.optimize.minimize(loss, [0.0, 0.0], bounds=[(-20, 20), (-5, 3)])
    return centre + unit * found.x[0], unit * np.exp(found.x[1]), -found.fun
