"""The search for a node's best split. Missing values and categories are dealt with here alone."""

import math

import numpy as np

from weald.runtime.arrays import F64, U8, U32, Record
from weald.runtime.compiling import helper, inlined
from weald.runtime.streams import fork
from weald.tables.ranking import MISSING_RANK, Ranks
from weald.training.cart import cells
from weald.training.cart.criteria import enforce_direction, greatest, score_cuts
from weald.training.cart.gathering import condense, find_entries, gather_ranks
from weald.training.cart.sorting import exact_cells, rank_range
from weald.training.cart.state import (
    ABSOLUTE,
    FORBIDDEN,
    HEAVIER,
    Candidates,
    Rules,
    Sample,
    Tree,
    Workspace,
)

TIE = 1e-12
"""Gains that differ by less than this share of the impurity are equal, and the first one wins.

Else rounding would decide, and a tree would depend on the target's unit or the table's storage.
"""


@helper
def find_split(
    node: Record,
    n_runs: int,
    ranks: Ranks,
    candidates: Candidates,
    rules: Rules,
    tree: Tree,
    work: Workspace,
    seed: int,
) -> None:
    """Try `max_features` columns at random, and more until one varies. Record the best split."""
    rows, columns, any_varied = tree.order[node.start : node.stop], tree.columns, False
    condensing = len(ranks.dense) == 0 and rules.criterion != ABSOLUTE
    sample = work.condensed if condensing else work.sample
    for n_tried in range(len(columns)):
        if (any_varied and n_tried >= rules.max_features) or node.gain >= node.impurity * (1 - TIE):
            break
        drawn = n_tried + ((fork(seed, n_tried) & 0xFFFFFFFF) * (len(columns) - n_tried) >> 32)
        columns[n_tried], columns[drawn] = columns[drawn], columns[n_tried]
        for feature in range(candidates.first[columns[n_tried]], candidates.stop[columns[n_tried]]):
            if condensing:
                n_hits, zero = find_entries(ranks, feature, rows, work.keys), ranks.zero[feature]
                if not n_hits:
                    continue
                condense(sample, work.sample, work.summary, n_runs, zero, work.keys, n_hits)
            else:
                gather_ranks(sample.rank, ranks, feature, rows, work.keys)
            any_varied |= _try_feature(
                node, sample, n_runs, feature, ranks, candidates, rules, tree.sides, work,
                fork(seed, -1 - feature),
            )  # fmt: skip
    if node.gain >= 0 and not rules.random_cuts:
        values = ranks.values[ranks.first_value[node.feature] :]
        below, above = values[node.below], values[node.above]
        middle = (
            below / 2 + above / 2
        )  # Between adjacent floats, or beside infinity, there is none.
        node.threshold = middle if below <= middle < above else below
    if node.gain >= 0 and node.above == MISSING_RANK:
        node.threshold = math.inf


@inlined
def _try_feature(
    node: Record,
    sample: Sample,
    n_runs: int,
    feature: int,
    ranks: Ranks,
    candidates: Candidates,
    rules: Rules,
    sides: U8,
    work: Workspace,
    seed: int,
) -> bool:
    """Record any split on this feature that beats the node's best. Return whether it varies."""
    scan, rank, n_levels = (
        work.scan,
        sample.rank[: sample.run_start[n_runs]],
        candidates.n_levels[feature],
    )
    low, high, any_missing = rank_range(rank)
    if low > high or (low == high and not any_missing):
        return False
    first, threshold, as_subset, n_present = 1 if any_missing else 0, 0.0, False, 0
    n_attempts, n_cells = 1 + first, 0  # With the missing values on the right, then on the left.
    is_large = 0 < rules.max_bins < min(np.int64(node.stop - node.start), high - low + 1)
    if n_levels:
        n_present = cells.list_levels(sample, len(rank), high, work.levels, work.level_sums)
        n_attempts, as_subset = cells.plan_levels(n_present, n_runs, len(sample.amounts), rules)
    elif rules.random_cuts:
        values = ranks.values[ranks.first_value[feature] :]
        threshold = cells.draw_threshold(values, low, high, rules.max_bins * is_large, seed)
        n_cells = cells.two_cells(scan.cell, rank, low, high, first, values, threshold) + first
    elif is_large:
        n_cells = cells.coarse_cells(scan.cell, rank, low, high, first, rules.max_bins) + first
    else:
        n_cells = exact_cells(scan.cell, rank, low, high, first, work.keys) + first
    for attempt in range(n_attempts):
        if n_levels:
            n_cells = cells.level_cells(
                scan.cell, sample, n_runs, n_present, attempt, as_subset, rules.random_cuts, seed,
                work.levels, work.level_sums,
            )  # fmt: skip
        elif any_missing:
            cells.place_missing(scan.cell, rank, 0 if attempt else n_cells - 1)
        score_cuts(sample, n_runs, n_cells, rules, work)
        if candidates.direction[feature]:
            enforce_direction(node, candidates.direction[feature], n_cells - 1, rules, work)
        if attempt and not n_levels:  # No threshold would leave only missing values on the left.
            _forbid_while_empty(scan.gains[: n_cells - 1], scan.weight)
        gain = greatest(scan.gains[: n_cells - 1])
        if gain >= 0 and (node.gain < 0 or gain > node.gain + TIE * node.impurity):
            cut = 0
            while scan.gains[cut] < max(gain - TIE * node.impurity, 0.0):
                cut += 1
            node.gain, node.feature, node.threshold = gain, feature, threshold
            node.middle = scan.left_value[cut] / 2 + scan.right_value[cut] / 2
            _record_sides(
                node, rank, scan.cell, cut, any_missing, sides[node.first_side :], n_levels
            )
    return True


@helper
def _forbid_while_empty(gains: F64, left_weight: F64) -> None:
    for cut in range(len(gains)):
        gains[cut] = FORBIDDEN if left_weight[cut] == left_weight[0] else gains[cut]


@inlined
def _record_sides(
    node: Record, rank: U32, cell: U32, cut: int, any_missing: bool, sides: U8, n_levels: int
) -> None:
    below, above, last_left = np.uint32(0), np.uint32(2**32 - 1), np.uint32(cut)
    for i in range(len(rank)):  # One less than each rank, so that the missing one wraps round.
        below = max(below, rank[i] if cell[i] <= last_left else np.uint32(0))
        above = min(above, np.uint32(rank[i] - 1) if cell[i] > last_left else np.uint32(2**32 - 1))
    node.below, node.above, node.missing = below, above + 1, HEAVIER
    for i in range(len(rank) if any_missing else 0):
        node.missing = cell[i] <= last_left if rank[i] == MISSING_RANK else node.missing
    if n_levels:
        for level in range(n_levels + 2):
            sides[level] = HEAVIER
        for i in range(len(rank)):
            sides[rank[i]] = cell[i] <= last_left
