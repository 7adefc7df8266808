"""Candidate splits of a categorical feature: its levels in order of their means, or in subsets."""

import numpy as np

from weald.runtime.arrays import F64, U8, U32, Record
from weald.runtime.compiling import helper, inlined, outlined
from weald.runtime.streams import derive_seed
from weald.training.cart.state import ABSOLUTE, HEAVIER, MISSING_RANK, LevelStats, Params, Samples

_MAX_EXHAUSTIVE_LEVELS = 8
_MAX_ORDERINGS = 4  # Unless the search is exact.


@helper
def list_levels(samples: Samples, n: int, high: int, levels: LevelStats) -> int:
    """List the ranks that occur, with their weights, and return how many. Missing is one too."""
    for rank in range(high + 1):
        levels.weight[rank] = 0.0
    for i in range(n):
        levels.weight[samples.rank[i]] += max(samples.weight[i], 1e-300)
    n_present = 0
    for rank in range(high + 1):
        levels.present[np.uint64(n_present)] = rank
        n_present += levels.weight[rank] > 0
    return n_present


@inlined
def plan_trials(n_present: int, n_runs: int, n_outputs: int, params: Params) -> tuple[int, bool]:
    """Return how many binnings of the levels to try, and whether each is a subset, not an order.

    For one mean or two classes, the best set is a cut of the levels in order of their means.
    Otherwise few levels are tried in every way, and more in the order of each class or output.
    """
    n_means = 1 if n_runs == 2 else n_runs * n_outputs
    if params.random_cuts or n_present == 2 or (n_means == 1 and params.criterion != ABSOLUTE):
        return 1, False
    n_subsets = (1 << (min(n_present, 62) - 1)) - 1
    if params.max_bins == 0:
        return (n_subsets, True) if n_present <= _MAX_EXHAUSTIVE_LEVELS else (n_means, False)
    return (n_subsets, True) if n_present == 3 else (min(n_means, _MAX_ORDERINGS), False)


@helper
def level_bins(
    bins: U32,
    samples: Samples,
    n_runs: int,
    n_present: int,
    trial: int,
    as_subset: bool,
    at_random: bool,
    seed: int,
    levels: LevelStats,
) -> int:
    """Bin the rows by their level, after `list_levels`. Return the number of bins.

    The number of the `trial` picks the subset, or the class or output that orders the levels.
    `at_random` leaves one cut of the order, at a random position.
    """
    present, bin_of_level, means = levels.present, levels.bins, levels.mean
    for j in range(n_present):
        means[present[j]] = 0.0
        bin_of_level[present[j]] = (trial + 1) >> min(j, 62) & 1
    if not as_subset:
        which = ((seed & 0xFFFF) + trial) % (n_runs * len(samples.weighted_y))
        run, weighted_y = which % n_runs, samples.weighted_y[which // n_runs]
        for i in range(samples.run_start[run], samples.run_start[run + 1]):
            means[samples.rank[i]] += weighted_y[i]
        if len(samples.observed):
            _weigh_levels(samples.observed[which, : samples.run_start[1]], samples.rank, levels)
        for j in range(n_present):
            means[present[j]] = np.float32(means[present[j]] / levels.weight[present[j]])
    cut = (derive_seed(seed, -1) & 0xFFFFFF) % (n_present - 1)
    for j in range(0 if as_subset else n_present):
        mean, n_before = means[present[j]], 0
        for k in range(n_present):
            n_before += (means[present[k]] < mean) | ((means[present[k]] == mean) & (k < j))
        bin_of_level[present[j]] = n_before > cut if at_random else n_before
    for i in range(samples.run_start[n_runs]):
        bins[i] = bin_of_level[samples.rank[i]]
    return 2 if as_subset or at_random else n_present


@outlined
def _weigh_levels(observed: F64, rank: U32, levels: LevelStats) -> None:
    """Set each level's weight to that of its rows that have one output, or to nearly 0."""
    for i in range(len(observed)):
        levels.weight[rank[i]] = 1e-300
    for i in range(len(observed)):
        levels.weight[rank[i]] += max(observed[i], 0.0)


@helper
def record_sides(node: Record, sides: U8, n_levels: int, rank: U32, bins: U32, cut: int) -> None:
    """Store the side to which a cut sends each level. Those absent from the node get HEAVIER."""
    node_sides = sides[node.first_side :]
    for level in range(n_levels + 2):
        node_sides[level] = HEAVIER
    for i in range(len(rank)):
        node_sides[rank[i]] = bins[i] <= cut
    node.missing = node_sides[MISSING_RANK]
