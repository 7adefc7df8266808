"""The candidate splits of a category, as ways to put a node's rows in ordered cells."""

import numpy as np

from weald.runtime.arrays import U8, U32, Record
from weald.runtime.compiling import helper, inlined
from weald.runtime.streams import derive_seed
from weald.training.cart.data.ranking import MISSING_RANK
from weald.training.cart.state import ABSOLUTE, HEAVIER, Levels, Rules, Sample

_MOST_LEVELS_TRIED_WHOLE = 8
_MOST_ORDERS = 4  # Unless the search is exact.


@helper
def list_levels(sample: Sample, n: int, high: int, levels: Levels) -> int:
    """List the ranks that occur, with their weights, and return how many. Missing is one too."""
    for rank in range(high + 1):
        levels.weight[rank] = 0.0
    for i in range(n):
        levels.weight[sample.rank[i]] += max(sample.weight[i], 1e-300)
    n_present = 0
    for rank in range(high + 1):
        levels.present[np.uint64(n_present)] = rank
        n_present += levels.weight[rank] > 0
    return n_present


@inlined
def plan_attempts(n_present: int, n_runs: int, n_columns: int, rules: Rules) -> tuple[int, bool]:
    """Return how many attempts to make, and whether each is a subset and not an order.

    For one mean or two classes, the best set is a cut of the levels in order of their means.
    Otherwise few levels are tried in every way, and more in the order of each class or output.
    """
    n_means = 1 if n_runs == 2 else n_runs * n_columns
    if rules.random_cuts or n_present == 2 or (n_means == 1 and rules.criterion != ABSOLUTE):
        return 1, False
    n_subsets = (1 << (min(n_present, 62) - 1)) - 1
    if rules.max_bins == 0:
        return (n_subsets, True) if n_present <= _MOST_LEVELS_TRIED_WHOLE else (n_means, False)
    return (n_subsets, True) if n_present == 3 else (min(n_means, _MOST_ORDERS), False)


@helper
def level_cells(
    cell: U32,
    sample: Sample,
    n_runs: int,
    n_present: int,
    attempt: int,
    as_subset: bool,
    at_random: bool,
    seed: int,
    levels: Levels,
) -> int:
    """Put the rows in cells by their level, after `list_levels`. Return the number of cells.

    `at_random` leaves one cut of the order, at a random place.
    """
    present, place, means = levels.present, levels.cell, levels.mean
    for j in range(n_present):
        means[present[j]] = 0.0
        place[present[j]] = (attempt + 1) >> min(j, 62) & 1
    if not as_subset:
        which = ((seed & 0xFFFF) + attempt) % (n_runs * len(sample.amounts))
        run, amounts = which % n_runs, sample.amounts[which // n_runs]
        for i in range(sample.run_start[run], sample.run_start[run + 1]):
            means[sample.rank[i]] += amounts[i]
        for j in range(n_present):
            means[present[j]] = np.float32(means[present[j]] / levels.weight[present[j]])
    cut = (derive_seed(seed, -1) & 0xFFFFFF) % (n_present - 1)
    for j in range(0 if as_subset else n_present):
        mean, n_before = means[present[j]], 0
        for k in range(n_present):
            n_before += (means[present[k]] < mean) | ((means[present[k]] == mean) & (k < j))
        place[present[j]] = n_before > cut if at_random else n_before
    for i in range(sample.run_start[n_runs]):
        cell[i] = place[sample.rank[i]]
    return 2 if as_subset or at_random else n_present


@helper
def record_sides(node: Record, sides: U8, n_levels: int, rank: U32, cell: U32, cut: int) -> None:
    mine = sides[node.first_side :]
    for level in range(n_levels + 2):
        mine[level] = HEAVIER
    for i in range(len(rank)):
        mine[rank[i]] = cell[i] <= cut
    node.missing = mine[MISSING_RANK]
