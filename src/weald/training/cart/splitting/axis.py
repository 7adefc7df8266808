"""The search for a node's best axis-aligned split, with missing values and categories."""

import math

import numpy as np

from weald.runtime.arrays import F64, U8, U32, Record
from weald.runtime.compiling import helper, inlined
from weald.runtime.intrinsics import atomic_load
from weald.runtime.streams import derive_seed
from weald.training.cart import state
from weald.training.cart.binning import categorical, numeric
from weald.training.cart.binning.exact import exact_bins
from weald.training.cart.binning.gathering import RankRange, load_feature
from weald.training.cart.criteria.gains import enforce_monotonic, max_gain, score_cuts
from weald.training.cart.criteria.single_cut import score_single_cut
from weald.training.cart.linear.leaf_gains import score_linear_cuts
from weald.training.cart.linear.state import Linear
from weald.training.cart.splitting.selection import rate_feature
from weald.training.cart.state import HEAVIER, TIE, Inputs, Params, Samples, Tree, Workspace


@inlined
def find_split(
    node: Record,
    n_runs: int,
    inputs: Inputs,
    params: Params,
    tree: Tree,
    work: Workspace,
    seed: int,
    only: int,
    linear: Linear | None,
) -> int:
    """Record in the node its best split on `max_features` columns, drawn without replacement.

    More are drawn until one varies in the node or, with linear leaves, until one gains. If
    `only` is not -1, only that feature is tried. Otherwise, where features are not chosen by their
    gains, each is rated and no split is recorded. Return the number that were rated.
    """
    rows, columns, any_varied = tree.order[node.start : node.stop], tree.columns, False
    ranks, features = inputs.ranks, inputs.features
    linear_leaves = linear is not None and linear.leaves.enabled
    compress = len(ranks.dense) == 0 and params.criterion != state.ABSOLUTE and not linear_leaves
    compress = compress and not params.by_test
    rates = only < 0 and (params.by_ratio or params.by_test)
    n_rated = 0
    samples = work.compressed if compress else work.samples
    for n_tried in range(np.uint32(len(columns))):
        has_enough = any_varied and n_tried >= params.max_features
        if has_enough or node.gain >= node.impurity * (1 - TIE) or atomic_load(work.stop, 0):
            break
        random_bits = derive_seed(seed, n_tried) & 0xFFFFFFFF
        drawn = n_tried + (random_bits * (len(columns) - n_tried) >> 32)
        column = columns[np.uint64(drawn)]
        columns[n_tried], columns[np.uint64(drawn)] = column, columns[n_tried]
        for feature in range(features.first[column], features.stop[column]):
            if only >= 0 and feature != only:
                continue
            extent = load_feature(ranks, feature, rows, n_runs, compress, work)
            if extent.low < extent.high or (extent.low == extent.high and extent.any_missing):
                _try_feature(
                    node, samples, n_runs, feature, extent, inputs, params, tree.sides, work,
                    derive_seed(seed, -1 - feature), linear,
                )  # fmt: skip
                any_varied = node.gain >= 0 or not linear_leaves
                if rates and node.gain >= 0:
                    is_category = features.n_levels[feature] > 0
                    rate_feature(node, feature, is_category, extent, n_runs, params, work, n_rated)
                    node.gain, n_rated = state.FORBIDDEN, n_rated + 1
    if node.gain >= 0 and not params.random_cuts:
        values = ranks.values[ranks.first_value[node.feature] :]
        below, above = values[node.rank_below], values[node.rank_above]
        middle = below / 2 + above / 2
        # Between adjacent floats, or next to infinity, there is no midpoint.
        node.threshold = middle if below <= middle < above else below
    if node.gain >= 0 and node.rank_above == state.MISSING_RANK:
        node.threshold = math.inf
    return n_rated


@inlined
def _try_feature(
    node: Record,
    samples: Samples,
    n_runs: int,
    feature: int,
    extent: RankRange,
    inputs: Inputs,
    params: Params,
    sides: U8,
    work: Workspace,
    seed: int,
    linear: Linear | None,
) -> None:
    """Bin the node's rows by one feature, score the cuts, and record any that beats the best.

    A numeric feature has an extra bin at either end for missing values, which are tried in the
    last bin and then in the first. A category has one trial for each way of binning its levels.
    """
    hist, rank = work.hist, samples.rank[: samples.run_start[n_runs]]
    n_levels, direction = inputs.features.n_levels[feature], inputs.features.monotonic_cst[feature]
    first, n_rows = 1 if extent.any_missing else 0, node.stop - node.start
    linear_leaves = linear is not None and linear.leaves.enabled
    n_trials, n_bins, boundary, threshold, as_subset, n_present = 1 + first, 0, 0, 0.0, False, 0
    if n_levels:
        n_present = categorical.list_levels(samples, len(rank), extent.high, work.levels)
        n_outputs = len(samples.weighted_y)
        n_trials, as_subset = categorical.plan_trials(n_present, n_runs, n_outputs, params)
    elif params.random_cuts:
        n_steps = params.max_bins if params.max_bins < n_rows else 0
        boundary, threshold = numeric.draw_threshold(inputs.ranks, feature, extent, n_steps, seed)
        is_plain = not (extent.any_missing or direction or linear_leaves or len(samples.observed))
        if is_plain and params.criterion == state.SQUARED and len(inputs.ranks.dense):
            classifies = len(inputs.targets.values) == 0
            gain = score_single_cut(node, n_runs, boundary, classifies, params, work)
            if _beats_best(gain, node):
                _record_split(node, gain, feature, extent, boundary, threshold)
            return
        n_bins = numeric.two_bins(hist.bins, rank, boundary, first) + first
    elif 0 < params.max_bins < min(int(n_rows), extent.high - extent.low + 1):
        n_bins = numeric.coarse_bins(hist.bins, rank, extent, first, params.max_bins) + first
    else:
        n_bins = exact_bins(hist.bins, rank, extent.low, extent.high, first, work.scratch) + first
    for trial in range(n_trials):
        if n_levels:
            n_bins = categorical.level_bins(
                hist.bins, samples, n_runs, n_present, trial, as_subset, params.random_cuts, seed,
                work.levels,
            )  # fmt: skip
        elif extent.any_missing:
            numeric.bin_missing(hist.bins, rank, 0 if trial else n_bins - 1)
        if linear is not None and linear.leaves.enabled:
            leaves = linear.leaves
            score_linear_cuts(len(rank), n_bins, leaves, params, hist, work.scratch, node.gain)
        elif n_bins == 2:  # The same call twice, so that the compiler drops this one's loops.
            score_cuts(samples, n_runs, 2, params, work)
        else:
            score_cuts(samples, n_runs, n_bins, params, work)
        gains = hist.gains[: n_bins - 1]
        if direction:
            enforce_monotonic(node, direction, hist, len(gains), work.stats.centre[0], params)
        if trial and not n_levels:
            _forbid_missing_alone(gains, hist.left_weight)
        gain = gains[0] if n_bins == 2 else max_gain(gains)
        if _beats_best(gain, node):
            cut = 0
            while gains[cut] < max(gain - TIE * node.impurity, 0.0):
                cut += 1
            _record_split(node, gain, feature, extent, boundary, threshold)
            node.left_weight = hist.left_weight[cut]
            node.middle_value = (hist.left_value[cut] + hist.right_value[cut]) / 2
            if n_levels:
                categorical.record_sides(node, sides, n_levels, rank, hist.bins, cut)
            elif extent.any_missing or not params.random_cuts:
                _record_neighbours(node, rank, hist.bins, cut)
                node.missing = trial if extent.any_missing else HEAVIER


@inlined
def _beats_best(gain: float, node: Record) -> bool:
    return bool(gain >= 0 and (node.gain < 0 or gain > node.gain + TIE * node.impurity))


@inlined
def _record_split(
    node: Record, gain: float, feature: int, extent: RankRange, boundary: int, threshold: float
) -> None:
    node.gain, node.feature, node.uses_keys, node.missing = gain, feature, extent.uses_keys, HEAVIER
    node.threshold, node.rank_below, node.rank_above = threshold, boundary, boundary + 1


@helper
def _forbid_missing_alone(gains: F64, left_weight: F64) -> None:
    """Forbid the cuts that leave only missing values on the left, as no threshold does that."""
    for cut in range(len(gains)):
        gains[cut] = state.FORBIDDEN if left_weight[cut] == left_weight[0] else gains[cut]


@inlined
def _record_neighbours(node: Record, rank: U32, bins: U32, cut: int) -> None:
    """Record the ranks on either side of the cut. Counting from -1 puts the missing one on top."""
    top, below, last_left = np.uint32(2**32 - 1), np.uint32(0), np.uint32(cut)
    above = top
    for i in range(len(rank)):
        below = max(below, rank[i] if bins[i] <= last_left else np.uint32(0))
        above = min(above, np.uint32(rank[i] - 1) if bins[i] > last_left else top)
    node.rank_below, node.rank_above = below, above + 1
