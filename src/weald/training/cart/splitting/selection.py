"""Choosing a split's feature by C4.5's gain ratio, or by a test of significance, as CHAID does.

Each feature that can split a node gets a row of `Workspace.ratings`, and one is then chosen.
"""

import math

from weald.runtime.arrays import Record
from weald.runtime.compiling import helper, inlined, outlined
from weald.training.cart.binning.exact import exact_bins
from weald.training.cart.binning.gathering import RankRange
from weald.training.cart.state import Params, Workspace

FEATURE, GAIN, RATIO, Z = range(4)

_MIN_GROUPS, _MAX_GROUPS = 3, 10  # Of a number's quantiles, which the test takes as levels.


@outlined
def rate_feature(
    node: Record, feature: int, is_category: bool, extent: RankRange, n_runs: int, params: Params,
    work: Workspace, place: int,
) -> None:  # fmt: skip
    """Rate a feature whose best split the node holds, and whose ranks are in `work.samples`."""
    rating = work.ratings[place]
    rating[FEATURE], rating[GAIN] = feature, node.gain
    if params.by_ratio:
        p = min(max(node.left_weight / node.weight, 1e-15), 1 - 1e-15)
        rating[RATIO] = node.gain / -(p * math.log(p) + (1 - p) * math.log(1 - p))
    if params.by_test:
        n_groups = _group_rows(node.stop - node.start, is_category, extent, work)
        rating[Z] = _test(n_groups, n_runs, work)


@outlined
def choose_feature(n_rated: int, params: Params, work: Workspace) -> int:
    """Return the most significant feature, or that of best ratio among the significant ones whose
    gain is at least their mean. Return -1 if none is significant."""
    ratings, total, count, best = work.ratings, 0.0, 0, -1
    least_z = work.critical_z[n_rated] if params.by_test else -math.inf
    for i in range(n_rated):
        if ratings[i, Z] >= least_z:
            total, count = total + ratings[i, GAIN], count + 1
    by = RATIO if params.by_ratio else Z
    for i in range(n_rated):
        gains_enough = not params.by_ratio or ratings[i, GAIN] * count >= total * (1 - 1e-9)
        is_best = best < 0 or ratings[i, by] > ratings[best, by] + 1e-9 * abs(ratings[best, by])
        if ratings[i, Z] >= least_z and gains_enough and is_best:
            best = i
    return int(ratings[best, FEATURE]) if best >= 0 else -1


@helper
def _group_rows(n: int, is_category: bool, extent: RankRange, work: Workspace) -> int:
    """Put each row's level or quantile in `work.hist.bins`, and return how many there may be.

    A number's groups do not depend on the target, so it gains nothing from its many thresholds.
    Missing values are a group too.
    """
    bins, rank, group = work.hist.bins, work.samples.rank[:n], work.hist.left_count
    if is_category:
        for i in range(n):
            bins[i] = rank[i]
        return extent.high + 1
    n_bins = exact_bins(bins, rank, extent.low, extent.high, int(extent.any_missing), work.scratch)
    n_groups, n_present, below = min(max(int(math.sqrt(n) / 3), _MIN_GROUPS), _MAX_GROUPS), 0, 0.0
    for b in range(n_bins):
        group[b] = 0.0
    for i in range(n):
        if rank[i]:
            group[bins[i]] += 1
            n_present += 1
    for b in range(n_bins):
        below, group[b] = below + group[b], 1 + n_groups * (below + group[b] / 2) // n_present
    for i in range(n):
        bins[i] = int(group[bins[i]]) if rank[i] else 0
    return n_groups + 1


@helper
def _test(n_groups: int, n_runs: int, work: Workspace) -> float:
    """Return the normal deviate of an analysis of variance of the targets, or the classes.

    Its F statistic is that of Pillai's trace, which for classes is Pearson's chi-squared over n.
    """
    samples, bins, weights, sums = (
        work.samples,
        work.hist.bins,
        work.hist.left_weight,
        work.hist.left_sum,
    )
    n, trace, n_traced, n_between, n_rows = samples.run_start[n_runs], 0.0, 0, 0, math.inf
    for k in range(len(samples.weighted_y)):
        w = samples.observed[k] if len(samples.observed) else samples.weight
        weight = squared_weight = 0.0
        for g in range(n_groups):
            weights[g] = 0.0
        for i in range(n):
            weights[bins[i]] += w[i]
            weight, squared_weight = weight + w[i], squared_weight + w[i] * w[i]
        for run in range(n_runs):
            total = squares = between = 0.0
            for g in range(n_groups):
                sums[g] = 0.0
            for i in range(samples.run_start[run], samples.run_start[run + 1]):
                y = samples.weighted_y[k, i]
                sums[bins[i]] += y
                total, squares = total + y, squares + (y * y / w[i] if w[i] else 0.0)
            n_filled = 0
            for g in range(n_groups):
                if weights[g]:
                    between += (sums[g] - total * weights[g] / weight) ** 2 / weights[g]
                    n_filled += 1
            variance = total if n_runs > 1 else squares - total * total / weight
            if variance > 1e-12 * squares:
                trace, n_traced = trace + between / variance, n_traced + 1
                n_between, n_rows = (
                    max(n_between, n_filled - 1),
                    min(n_rows, weight**2 / squared_weight),
                )
    rank, n_within = n_traced - (n_runs > 1), n_rows - 1 - n_between
    if rank < 1 or n_between < 1 or n_within < 1:
        return -1e9
    least = min(rank, n_between)
    return _normal_deviate(
        trace / least, 1.0 * rank * n_between, least * (n_rows - 1) - rank * n_between
    )


@inlined
def _normal_deviate(explained: float, df_between: float, df_within: float) -> float:
    """Return the z of the F test of a fraction of variance, by Paulson's approximation."""
    df_within = max(df_within, 1.0)
    root = math.exp(
        math.log(max(explained * df_within, 1e-300) / (max(1 - explained, 1e-12) * df_between)) / 3
    )
    a, b = 2 / (9 * df_between), 2 / (9 * df_within)
    return ((1 - b) * root - (1 - a)) / math.sqrt(a + b * root * root)
