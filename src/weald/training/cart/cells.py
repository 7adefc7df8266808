"""The candidate splits of a feature, as ways to put a node's rows in ordered cells."""

import math

import numpy as np

from weald.runtime.arrays import F64, U32, F64x2, I64x2
from weald.runtime.compiling import helper, inlined
from weald.runtime.streams import fork, uniform
from weald.training.cart.state import ABSOLUTE, Rules, Sample

_MOST_LEVELS_TRIED_WHOLE = 8
_MOST_ORDERS = 4  # Unless the search is exact.
_MOST_LOOKED_UP = 16


@inlined
def coarse_cells(cell: U32, ranks: U32, low: int, high: int, first: int, n_bins: int) -> int:
    """Like `exact_cells`, with `n_bins` cells that span equally many ranks."""
    step = np.uint32((n_bins << 32) // (high - low + 1))
    for i in range(len(ranks)):
        cell[i] = (np.uint64(np.uint32(ranks[i] - low)) * step >> np.uint64(32)) + np.uint64(first)
    return n_bins + first


@inlined
def draw_threshold(values: F64, low: int, high: int, n_steps: int, seed: int) -> float:
    """Draw uniformly between the values of two ranks. An infinity is split off by itself.

    Unless `n_steps` is 0, the draw is from the middles of so many equal steps.
    """
    least, most, u = values[np.uint64(low)], values[np.uint64(high)], uniform(seed, 0)
    u = (math.floor(u * n_steps) + 0.5) / n_steps if n_steps else u
    threshold: float = least * (1 - u) + most * u
    if least <= threshold < most:
        return threshold
    return least if least == -math.inf or low == high else values[high - 1]  # type: ignore[no-any-return]


@inlined
def two_cells(
    cell: U32, ranks: U32, low: int, high: int, first: int, values: F64, threshold: float
) -> int:
    """Like `exact_cells`, with a cell on either side of the threshold."""
    if len(ranks) <= _MOST_LOOKED_UP:
        for i in range(len(ranks)):
            cell[i] = first + (values[ranks[i]] > threshold)
        return first + 2
    size = high - low
    while size > 1:
        low += (size >> 1) * (values[np.uint64(low + (size >> 1))] <= threshold)
        size -= size >> 1
    for i in range(len(ranks)):
        cell[i] = first + (ranks[i] > np.uint32(low))
    return first + 2


@inlined
def place_missing(cell: U32, ranks: U32, place: int) -> None:
    for i in range(len(ranks)):
        cell[i] = cell[i] if ranks[i] else place


@helper
def list_levels(sample: Sample, n: int, high: int, keys: I64x2, sums: F64x2) -> int:
    """List the ranks that occur in `keys[0]`, and return how many. Missing is a level too.

    `sums[0]` receives each rank's weight.
    """
    for rank in range(high + 1):
        sums[0, rank] = 0.0
    for i in range(n):
        sums[0, sample.rank[i]] += max(sample.weight[i], 1e-300)
    n_present = 0
    for rank in range(high + 1):
        keys[0, np.uint64(n_present)] = rank
        n_present += sums[0, rank] > 0
    return n_present


@inlined
def plan_levels(n_present: int, n_runs: int, n_columns: int, rules: Rules) -> tuple[int, bool]:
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
    keys: I64x2,
    sums: F64x2,
) -> int:
    """Put the rows in cells by their level, after `list_levels`. Return the number of cells."""
    present, place, means = keys[0], keys[1], sums[1]
    for j in range(n_present):
        means[present[j]] = uniform(seed, j) if at_random else 0.0
        place[present[j]] = (attempt + 1) >> min(j, 62) & 1
    if not (as_subset or at_random):
        which = ((seed & 0xFFFF) + attempt) % (n_runs * len(sample.amounts))
        run, amounts = which % n_runs, sample.amounts[which // n_runs]
        for i in range(sample.run_start[run], sample.run_start[run + 1]):
            means[sample.rank[i]] += amounts[i]
        for j in range(n_present):
            means[present[j]] = np.float32(means[present[j]] / sums[0, present[j]])
    cut = (fork(seed, -1) & 0xFFFFFF) % (n_present - 1)
    for j in range(0 if as_subset else n_present):
        mean, n_before = means[present[j]], 0
        for k in range(n_present):
            n_before += (means[present[k]] < mean) | ((means[present[k]] == mean) & (k < j))
        place[present[j]] = n_before > cut if at_random else n_before
    for i in range(sample.run_start[n_runs]):
        cell[i] = place[sample.rank[i]]
    return 2 if as_subset or at_random else n_present
