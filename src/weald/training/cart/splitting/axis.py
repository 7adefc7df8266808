"""The search for a node's best split. Missing values and categories are dealt with here alone."""

import math

import numpy as np

from weald.runtime.arrays import F64, U8, U32, Record
from weald.runtime.compiling import helper, inlined
from weald.runtime.intrinsics import atomic_load
from weald.runtime.streams import derive_seed
from weald.training.cart.binning import categorical as levels
from weald.training.cart.binning import numeric as cells
from weald.training.cart.binning.exact import exact_cells
from weald.training.cart.binning.gathering import Span, fetch
from weald.training.cart.criteria.gains import enforce_direction, greatest, score_cuts
from weald.training.cart.criteria.single_cut import score_one_cut
from weald.training.cart.data.ranking import MISSING_RANK
from weald.training.cart.linear.leaf_gains import score_planes
from weald.training.cart.linear.state import Linear
from weald.training.cart.state import (
    ABSOLUTE,
    FORBIDDEN,
    HEAVIER,
    SQUARED,
    Ground,
    Rules,
    Sample,
    Tree,
    Workspace,
)

TIE = 1e-12
"""Gains that differ by less than this share of the impurity are equal, and the first one wins.

Else rounding would decide, and a tree would depend on the target's unit or the table's storage.
"""


@inlined
def find_split(
    node: Record,
    n_runs: int,
    ground: Ground,
    rules: Rules,
    tree: Tree,
    work: Workspace,
    seed: int,
    linear: Linear | None,
) -> None:
    """Try `max_features` columns at random, and more until one varies, or for planes until one
    gains. Record the best split."""
    rows, columns, any_varied = tree.order[node.start : node.stop], tree.columns, False
    ranks, candidates = ground.ranks, ground.candidates
    has_planes = linear is not None and linear.planes.is_wanted
    condensing = len(ranks.dense) == 0 and rules.criterion != ABSOLUTE and not has_planes
    sample = work.condensed if condensing else work.sample
    for n_tried in range(np.uint32(len(columns))):
        if (any_varied and n_tried >= rules.max_features) or node.gain >= node.impurity * (1 - TIE):
            break
        if atomic_load(work.stop, 0):
            break
        drawn = n_tried + (
            (derive_seed(seed, n_tried) & 0xFFFFFFFF) * (len(columns) - n_tried) >> 32
        )
        column = columns[np.uint64(drawn)]
        columns[n_tried], columns[np.uint64(drawn)] = column, columns[n_tried]
        for feature in range(candidates.first[column], candidates.stop[column]):
            span = fetch(sample, ranks, feature, rows, n_runs, condensing, work)
            if span.low < span.high or (span.low == span.high and span.any_missing):
                _try(
                    node, sample, n_runs, feature, span, ground, rules, tree.sides, work,
                    derive_seed(seed, -1 - feature), linear,
                )  # fmt: skip
                any_varied = node.gain >= 0 or not has_planes
    if node.gain >= 0 and not rules.random_cuts:
        values = ranks.values[ranks.first_value[node.feature] :]
        below, above = values[node.below], values[node.above]
        middle = below / 2 + above / 2
        # Between adjacent floats, or next to infinity, there is no midpoint.
        node.threshold = middle if below <= middle < above else below
    if node.gain >= 0 and node.above == MISSING_RANK:
        node.threshold = math.inf


@inlined
def _try(
    node: Record,
    sample: Sample,
    n_runs: int,
    feature: int,
    span: Span,
    ground: Ground,
    rules: Rules,
    sides: U8,
    work: Workspace,
    seed: int,
    linear: Linear | None,
) -> None:
    """Record any split on this feature that beats the node's best.

    A number's missing values get a cell at either end, and are tried in the last, then the first.
    """
    scan, rank, n_rows = work.scan, sample.rank[: sample.run_start[n_runs]], node.stop - node.start
    n_levels, direction = ground.candidates.n_levels[feature], ground.candidates.direction[feature]
    first = 1 if span.any_missing else 0
    has_planes = linear is not None and linear.planes.is_wanted
    n_attempts, n_cells, boundary, threshold, as_subset, n_present = 1 + first, 0, 0, 0.0, False, 0
    if n_levels:
        n_present = levels.list_levels(sample, len(rank), span.high, work.levels)
        n_attempts, as_subset = levels.plan_attempts(n_present, n_runs, len(sample.amounts), rules)
    elif rules.random_cuts:
        n_steps = rules.max_bins if rules.max_bins < n_rows else 0
        boundary, threshold = cells.draw_cut(ground.ranks, feature, span, n_steps, seed)
        is_plain = not (span.any_missing or direction or has_planes)
        if is_plain and rules.criterion == SQUARED and len(ground.ranks.dense):
            classifies = len(ground.targets.values) == 0
            gain = score_one_cut(node, n_runs, boundary, classifies, rules, work)
            if _beats(gain, node):
                _record(node, gain, feature, span, boundary, threshold)
            return
        n_cells = cells.two_cells(scan.cell, rank, boundary, first) + first
    elif 0 < rules.max_bins < min(int(n_rows), span.high - span.low + 1):
        n_cells = cells.coarse_cells(scan.cell, rank, span, first, rules.max_bins) + first
    else:
        n_cells = exact_cells(scan.cell, rank, span.low, span.high, first, work.keys) + first
    for attempt in range(n_attempts):
        if n_levels:
            n_cells = levels.level_cells(
                scan.cell, sample, n_runs, n_present, attempt, as_subset, rules.random_cuts, seed,
                work.levels,
            )  # fmt: skip
        elif span.any_missing:
            cells.place_missing(scan.cell, rank, 0 if attempt else n_cells - 1)
        if linear is not None and linear.planes.is_wanted:
            score_planes(len(rank), n_cells, linear.planes, rules, scan, work.keys, node.gain)
        elif n_cells == 2:  # The same call twice, so that the compiler drops this one's loops.
            score_cuts(sample, n_runs, 2, rules, work)
        else:
            score_cuts(sample, n_runs, n_cells, rules, work)
        gains = scan.gains[: n_cells - 1]
        if direction:
            enforce_direction(node, direction, scan, len(gains), work.summary.centre[0], rules)
        if attempt and not n_levels:
            _forbid_missing_alone(gains, scan.weight)
        gain = gains[0] if n_cells == 2 else greatest(gains)
        if _beats(gain, node):
            cut = 0
            while gains[cut] < max(gain - TIE * node.impurity, 0.0):
                cut += 1
            _record(node, gain, feature, span, boundary, threshold)
            node.middle = (scan.left_value[cut] + scan.right_value[cut]) / 2
            if n_levels:
                levels.record_sides(node, sides, n_levels, rank, scan.cell, cut)
            elif span.any_missing or not rules.random_cuts:
                _record_neighbours(node, rank, scan.cell, cut)
                node.missing = attempt if span.any_missing else HEAVIER


@inlined
def _beats(gain: float, node: Record) -> bool:
    return bool(gain >= 0 and (node.gain < 0 or gain > node.gain + TIE * node.impurity))


@inlined
def _record(
    node: Record, gain: float, feature: int, span: Span, boundary: int, threshold: float
) -> None:
    node.gain, node.feature, node.rounded, node.missing = gain, feature, span.rounded, HEAVIER
    node.threshold, node.below, node.above = threshold, boundary, boundary + 1


@helper
def _forbid_missing_alone(gains: F64, left_weight: F64) -> None:
    """No threshold would leave only missing values on the left."""
    for cut in range(len(gains)):
        gains[cut] = FORBIDDEN if left_weight[cut] == left_weight[0] else gains[cut]


@inlined
def _record_neighbours(node: Record, rank: U32, cell: U32, cut: int) -> None:
    """Find the ranks on either side of the cut. Counting from -1 puts the missing one on top."""
    top, below, last_left = np.uint32(2**32 - 1), np.uint32(0), np.uint32(cut)
    above = top
    for i in range(len(rank)):
        below = max(below, rank[i] if cell[i] <= last_left else np.uint32(0))
        above = min(above, np.uint32(rank[i] - 1) if cell[i] > last_left else top)
    node.below, node.above = below, above + 1
