"""`Problem`: the rows and the candidate splits of a search for an optimal tree.

An ordering sorts the rows by one feature, and each cut in it is a candidate split. A tree's cost is
its loss plus `penalty` for each leaf. A leaf's loss is the sum of its rows' `base` less its score.
"""

from typing import Any, NamedTuple

import numpy as np

from weald.runtime.arrays import F64, I32, I64, U32, Array, F64x2, I32x2, Mask
from weald.runtime.state import require
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.state import Ranks

MEAN, TWO_CLASSES, CLASSES = range(3)
"""How a leaf is scored: by the sum of S² / W, by |S|, or by the greatest S, of each channel."""

MAX_SUBSET_LEVELS = 6
MAX_CELLS = 10**8  # Of orderings times rows.

_MAX_LEVEL_ORDERS, _MAX_LONE_LEVELS = 4, 32
_TIE = 1e-11  # Of the cost's unit. As each leaf costs this much more, the smaller tree wins a tie.


class Rows(NamedTuple):
    """What the kernel reads of the rows."""

    order: I32x2  # (n_orderings, n_rows): the rows, sorted.
    keys: I32x2  # What they are sorted by, in that order.
    scoring: int
    channel: I32  # The first that each row adds to: its class, or 0.
    value: F64x2  # (n_rows, n_outputs)
    weight: F64x2  # 0 in a gap.
    base: F64
    most_loss: F64  # The most that each row can add to a tree's loss.
    penalty: float
    tie: float  # Costs that differ by less are equal.


class Split(NamedTuple):
    feature: int
    is_left: Mask  # For each rank.


class Problem:
    """The orderings of a dataset's rows. `y` has classes, or standardised targets."""

    def __init__(self, data: Dataset, leaf_penalty: float) -> None:
        self.data, info, targets = data, data.inputs.features, data.inputs.targets
        self.weights = weights = data.weights[data.order]
        self.y = (
            _standardise(targets.values.T, weights)
            if len(targets.values)
            else data.examples.y[data.order]
        )
        candidates = data.candidates(np.arange(data.task.schema.n_columns))
        features = [k for j in candidates for k in range(info.first[j], info.stop[j])]
        _require_small(len(features), len(weights))
        self.ranks = {k: _ranks_of(data.inputs.ranks, k, len(weights)) for k in features}
        self.orderings = [(k, keys) for k in features for keys in self._keys_by_rank(k)]
        _require_small(len(self.orderings), len(weights))
        order, keys = np.empty((2, len(self.orderings), len(weights)), np.int32)
        for i, (k, by_rank) in enumerate(self.orderings):
            order[i] = (own := by_rank[self.ranks[k]]).argsort(kind="stable")
            keys[i] = own[order[i]]
        self.rows = Rows(order, keys, *self._losses(), 0.0, 0.0)
        unit = float(self.rows.base.sum() if len(targets.values) else weights.sum())
        self.rows = self.rows._replace(penalty=(leaf_penalty + _TIE) * unit, tie=_TIE / 10 * unit)

    def split_at(self, ordering: int, key: int) -> Split:
        """Return the split that sends an ordering's keys up to this one left."""
        feature, by_rank = self.orderings[ordering]
        return Split(feature, by_rank <= key)

    def divide(self, member: Mask, split: Split) -> tuple[Mask, Mask]:
        is_left = split.is_left[self.ranks[split.feature]]
        return member & is_left, member & ~is_left

    def leaf_cost(self, member: Mask) -> float:
        rows = self.rows
        if rows.scoring == MEAN:
            sums, weights = rows.value[member].sum(axis=0), rows.weight[member].sum(axis=0)
            score = (sums * sums / weights.clip(1e-300)).sum()
        else:
            score = np.abs(np.bincount(rows.channel[member], rows.value[member, 0], 1)).max()
        return float(rows.base[member].sum() - score + rows.penalty)

    def _losses(self) -> tuple[int, I32, F64x2, F64x2, F64, F64]:
        """Return the fields of `Rows` from `scoring` to `most_loss`."""
        y, w, first = self.y, self.weights, np.zeros(len(self.y), np.int32)
        if y.ndim == 2:
            weight, y = np.ascontiguousarray(w[:, None] * ~np.isnan(y)), np.nan_to_num(y)
            farthest = np.maximum(y - y.min(axis=0), y.max(axis=0) - y)
            base, most_loss = ((weight * x * x).sum(axis=1) for x in (y, farthest))
            return MEAN, first, np.ascontiguousarray(weight * y), weight, base, most_loss
        if y.max() == 1:
            return TWO_CLASSES, first, (w * (y - 0.5))[:, None], w[:, None], w / 2, w
        return CLASSES, y.astype(np.int32), w[:, None], w[:, None], w, w

    def _keys_by_rank(self, k: int) -> list[I64]:
        """Return a feature's orderings. Missing numbers come last, and in a second one first.

        Few levels are divided in every way. Of more, the common ones are each split off alone, and
        all are sorted by their mean target, or by the frequency of each common class.
        """
        inputs, ranks = self.data.inputs, self.ranks[k]
        counts = np.bincount(ranks, minlength=np.diff(inputs.ranks.first_value)[k])
        plain, present = np.arange(len(counts)), np.flatnonzero(counts)
        if len(present) < 2:
            return []
        if not inputs.features.n_levels[k]:
            return [np.roll(plain, 1), plain][: 1 + bool(counts[0] and len(present) > 2)]
        if len(present) <= MAX_SUBSET_LEVELS:
            place = present.searchsorted(plain)
            return [subset >> place & 1 for subset in range(1, 2 ** (len(present) - 1))]
        targets: Any = np.nan_to_num(self.y.reshape(len(ranks), -1).T[:_MAX_LEVEL_ORDERS])
        if len(inputs.targets.class_stop) > 2:
            common = np.argsort(-np.bincount(self.y), kind="stable")[:_MAX_LEVEL_ORDERS]
            targets = [self.y == code for code in common]
        totals = np.bincount(ranks, self.weights, len(counts)).clip(1e-300)
        means = (np.bincount(ranks, self.weights * y, len(counts)) / totals for y in targets)
        lone = np.argsort(-counts, kind="stable")[: min(len(present), _MAX_LONE_LEVELS)]
        return [x.argsort(kind="stable").argsort() for x in means] + [
            1 * (plain == x) for x in lone
        ]


def _standardise(y: F64x2, weights: F64) -> Array:
    """Give each output a mean of 0 and a sum of squares of 1, so that all count equally."""
    known = weights[:, None] * ~np.isnan(y)
    y = y - np.nanmedian(y, axis=0)
    y = y / np.nanmax(np.abs(y), axis=0).clip(1e-300)
    y -= np.nansum(known * y, axis=0) / known.sum(axis=0)
    return np.asarray(y / np.sqrt(np.nansum(known * y * y, axis=0)).clip(1e-300))


def _ranks_of(ranks: Ranks, k: int, n_rows: int) -> U32:
    if len(ranks.dense):
        return np.asarray(ranks.dense[k])
    dense, entries = np.full(n_rows, ranks.zero[k], np.uint32), slice(*ranks.entry_start[k : k + 2])
    dense[ranks.entry_row[entries]] = ranks.entry_rank[entries]
    return dense


def _require_small(n_orderings: int, n_rows: int) -> None:
    require(
        n_orderings * n_rows <= MAX_CELLS,
        f"An optimal tree takes up to {MAX_CELLS:,} rows times columns, where a category counts "
        f"as several, not {n_orderings * n_rows:,}. Use fewer, or fit a DecisionTree.",
    )
