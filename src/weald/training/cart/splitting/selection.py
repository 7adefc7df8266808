"""Choosing a split's feature by C4.5's gain ratio, or by a test of significance, as CHAID does.

Each feature that can split a node gets a row of `Workspace.ratings`, and one is then chosen.
"""

import math

from weald.runtime.arrays import F64, Record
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
    Long tails or a rare class make that vary more in small groups, and Box's correction takes
    degrees of freedom away to match.
    """
    samples, bins, weights = work.samples, work.hist.bins, work.hist.left_weight
    trace, kurtosis, n_traced, n_between, n_rows, smallness = 0.0, 0.0, 0, 0, math.inf, 0.0
    for k in range(len(samples.weighted_y)):
        w = samples.observed[k] if len(samples.observed) else samples.weight
        weight = squared_weight = inverses = 0.0
        for g in range(n_groups):
            weights[g] = 0.0
        for i in range(samples.run_start[n_runs]):
            weights[bins[i]] += w[i]
            weight, squared_weight = weight + w[i], squared_weight + w[i] * w[i]
        n_filled = 0
        for g in range(n_groups):
            if weights[g]:
                n_filled = n_filled + 1
                inverses = inverses + min(squared_weight / weight / weights[g], 1.0)
        for run in range(n_runs if weight else 0):
            explained, own_kurtosis = _analyse(k, run, n_runs > 1, w, weight, n_groups, work)
            if explained >= 0:
                trace, kurtosis, n_traced = trace + explained, kurtosis + own_kurtosis, n_traced + 1
                n_between = max(n_between, n_filled - 1)
                n_rows = min(n_rows, weight**2 / squared_weight)
                smallness = max(smallness, inverses - (n_filled**2 + 2 * n_filled - 2) / n_rows)
    rank = n_traced - (n_runs > 1)
    if rank < 1 or n_between < 1 or n_rows - 1 - n_between < 1:
        return -1e9
    least, df = min(rank, n_between), 1.0 * rank * n_between
    kept = 1 / (1 + max(kurtosis / n_traced, 0.0) * smallness / (2 * n_between))
    return _normal_deviate(trace / least, kept * df, kept * (least * (n_rows - 1) - df))


@inlined
def _analyse(
    k: int, run: int, is_class: bool, w: F64, weight: float, n_groups: int, work: Workspace
) -> tuple[float, float]:
    """Return an output's or a class's part of the trace, or -1 if none, and its kurtosis - 3."""
    samples, sums, weights = work.samples, work.hist.left_sum, work.hist.left_weight
    total = between = second = fourth = 0.0
    for g in range(n_groups):
        sums[g] = 0.0
    for i in range(samples.run_start[run], samples.run_start[run + 1]):
        sums[work.hist.bins[i]] += samples.weighted_y[k, i]
        total += samples.weighted_y[k, i]
    mean = total / weight
    for g in range(n_groups):
        between += (sums[g] - mean * weights[g]) ** 2 / weights[g] if weights[g] else 0.0
    if is_class:
        return between / total, 1 / max(mean * (1 - mean), 1e-12) - 6
    for i in range(samples.run_start[1]):
        square = (samples.weighted_y[k, i] / w[i] - mean) ** 2 if w[i] else 0.0
        second, fourth = second + w[i] * square, fourth + w[i] * square * square
    if second <= 1e-24 * mean * total:
        return -1.0, 0.0
    return between / second, fourth / second * weight / second - 3


@inlined
def _normal_deviate(explained: float, df_between: float, df_within: float) -> float:
    """Return the z of the F test of a fraction of variance, by Paulson's approximation."""
    df_within = max(df_within, 1.0)
    root = math.exp(
        math.log(max(explained * df_within, 1e-300) / (max(1 - explained, 1e-12) * df_between)) / 3
    )
    a, b = 2 / (9 * df_between), 2 / (9 * df_within)
    return ((1 - b) * root - (1 - a)) / math.sqrt(a + b * root * root)
