"""Draw random folds and hold-out splits that are stratified and keep groups whole.

`strata` and `groups` are integer codes, one per row. Codes need not all occur.
"""

import numpy as np

from weald.runtime.arrays import F64, I64, Array, Mask
from weald.runtime.communicator import LOCAL, Communicator
from weald.tables.reading.columns import code_dtype

_PLACED_PER_FOLD = 50  # After so many groups, none left is over a fiftieth of a fold.


def assign_folds(
    n_rows: int,
    n_folds: int,
    rng: np.random.Generator,
    strata: Array | None = None,
    groups: Array | None = None,
) -> Array:
    """Return each row's fold. A fold is empty only if there are too few rows or groups."""
    strata = _renumber(strata, n_rows)
    if groups is not None:
        groups = _renumber(groups, n_rows)
        return np.take(_fold_groups(n_folds, rng, strata, groups), groups)
    folds = np.empty(n_rows, code_dtype(n_folds))
    turns = np.tile(np.arange(n_folds, dtype=folds.dtype), n_rows // n_folds + 1)
    folds[_shuffle_within(strata, rng)] = turns[:n_rows]
    return folds


def hold_out(
    n_rows: int,
    fraction: float,
    rng: np.random.Generator,
    strata: Array | None = None,
    groups: Array | None = None,
) -> Mask:
    """Return a mask of about `fraction` of the rows: at least one, but never a whole stratum.

    The mask is empty if no row can be spared.
    """
    strata = _renumber(strata, n_rows)
    if groups is not None:
        groups = _renumber(groups, n_rows)
        return np.take(_hold_out_groups(fraction * n_rows, rng, strata, groups), groups)
    counts = np.bincount(strata)
    quotas = np.diff(np.rint(fraction * counts.cumsum()).astype(np.int64), prepend=0)
    if not np.minimum(quotas, counts - 1).any():
        quotas[counts.argmax()] = 1
    quotas = np.minimum(quotas, counts - 1)
    held_out = np.empty(n_rows, bool)
    runs = np.column_stack([quotas, counts - quotas]).ravel()
    held_out[_shuffle_within(strata, rng)] = np.tile([True, False], len(counts)).repeat(runs)
    return held_out


def keep_every_class(
    held_out: Mask, strata: Array | None, groups: Array | None, comm: Communicator = LOCAL
) -> Mask:
    """Return the hold-out mask without the rows, and their groups, of classes training lacks."""
    if strata is None:
        return held_out
    needed = ~np.isin(strata, comm.concatenate(np.unique(strata[~held_out])))
    if groups is not None:
        needed = np.isin(groups, comm.concatenate(groups[needed]))
    return held_out & ~needed


def _fold_groups(n_folds: int, rng: np.random.Generator, strata: Array, groups: Array) -> Array:
    """Return each group's fold: place the largest one by one, then fill up with the others."""
    sizes, stratum_of = np.bincount(groups), _rarest_strata(strata, groups)
    order = _interleave(stratum_of, rng).argsort()
    shuffled = rng.permutation(len(sizes))
    largest = shuffled[np.argsort(-sizes[shuffled], kind="stable")[: _PLACED_PER_FOLD * n_folds]]
    folds = np.full(len(sizes), -1, code_dtype(n_folds))
    loads, totals = np.zeros((stratum_of.max() + 1, n_folds)), np.zeros(n_folds)
    for group in largest:
        load = loads[stratum_of[group]]
        folds[group] = fold = np.lexsort((totals, load))[0]
        load[fold] += sizes[group]
        totals[fold] += sizes[group]
    rest = order[folds[order] < 0]
    if len(rest):
        room = np.maximum(len(groups) / n_folds - totals, 0).cumsum()
        middles = sizes[rest].cumsum() - sizes[rest] / 2
        folds[rest] = np.searchsorted(room / room[-1], middles / sizes[rest].sum())
    return folds


def _hold_out_groups(wanted: float, rng: np.random.Generator, strata: Array, groups: Array) -> Mask:
    """Return a mask of groups with about `wanted` rows, which leaves a group in every stratum.

    The groups are queued and taken from the front, but for the last of each stratum.
    """
    sizes = np.bincount(groups)
    priorities = _interleave(_rarest_strata(strata, groups), rng)
    priorities += np.where(sizes > wanted, sizes, 0)  # Groups that are too large go last.
    last = _max_by_code(priorities[groups], strata)
    indispensable = last[last == -_max_by_code(-priorities[groups], strata)]
    priorities[np.isin(priorities, indispensable)] = np.inf  # These stay, so that others may go.
    queue = priorities.argsort()
    queue = queue[~np.isin(priorities[queue], _max_by_code(priorities[groups], strata))]
    held_out = np.zeros(len(sizes), bool)
    if len(queue):
        held_out[queue[: np.abs(sizes[queue].cumsum() - wanted).argmin() + 1]] = True
    return held_out


def _renumber(codes: Array | None, n_rows: int) -> Array:
    """Return codes 0, 1, ... that all occur, in a dtype small enough to be sorted by radix."""
    if codes is None:
        return np.zeros(n_rows, np.int8)
    shifted = np.subtract(codes, codes.min(), dtype=np.intp)
    occurs = np.bincount(shifted) > 0
    return np.asarray((occurs.cumsum() - 1).astype(code_dtype(int(occurs.sum())))[shifted])


def _shuffle_within(strata: Array, rng: np.random.Generator) -> I64:
    """Return an order that runs through the strata in turn, and through each at random."""
    order = np.argsort(strata, kind="stable")
    for stratum in np.split(order, np.bincount(strata).cumsum()[:-1]):
        rng.shuffle(stratum)
    return order


def _interleave(strata: Array, rng: np.random.Generator) -> F64:
    """Return random keys in [0, 1) that spread each stratum evenly over that interval."""
    counts, order = np.bincount(strata), _shuffle_within(strata, rng)
    ranks = np.arange(len(strata)) - (counts.cumsum() - counts).repeat(counts)
    priorities = np.empty(len(strata))
    priorities[order] = (ranks + rng.random(len(strata))) / counts.repeat(counts)
    return priorities


def _rarest_strata(strata: Array, groups: Array) -> Array:
    """Return each group's rarest stratum, as a rank. That stratum is most worth spreading."""
    rarity = np.argsort(-np.bincount(strata), kind="stable").argsort().astype(strata.dtype)
    return _max_by_code(rarity[strata], groups)


def _max_by_code(values: Array, codes: Array) -> Array:
    """Return the greatest value that goes with each code."""
    result = np.full(int(codes.max()) + 1, values.min())
    np.maximum.at(result, codes, values)
    return result
