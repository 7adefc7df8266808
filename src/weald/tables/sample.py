"""What a model keeps of single training rows: enough to know them again, and to compare with."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from weald.runtime.arrays import I64, Array, F64x2
from weald.runtime.state import State, array, require
from weald.runtime.threads import blocks
from weald.tables.examples import Examples
from weald.tables.table import Table

BACKGROUND_ROWS = 64

_MOST_MARKS = 1024
_FEW_SEEN = 0.1
_BLOCK_VALUES = 2**19
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Sample:
    """Of `n_rows` training rows.

    Attributes:
        marks: the hashes of some, drawn at random, each with its target.
        background: the inputs of a few, which Shapley values start from. Axis-parallel trees
            need none, as their nodes know how many rows they held.
    """

    n_rows: int
    marks: I64
    background: F64x2

    @classmethod
    def learn(cls, train: Examples, drawn: Examples, n_background: int) -> Self:
        """Some rows have been `drawn` at random. Where peers hold the others, they must do."""
        marks = np.sort(_hashes(drawn.table.block(slice(_MOST_MARKS)), drawn.y[:_MOST_MARKS]))
        at_hand = train if train.share.is_whole else drawn
        background = at_hand.table.take(spread_by_target(at_hand, n_background))
        return cls(train.share.n_rows, marks, background.block(slice(None)))

    def share_seen(self, table: Table, y: Array) -> float:
        """Estimate the share of these rows that were in training, or NaN if that cannot be told.

        Where rows repeat, a new one matches a mark as often as one mark does another.
        """
        parts = blocks(table.n_rows, max(_BLOCK_VALUES // table.n_columns, 1))
        hashes = np.concatenate([_hashes(table.block(rows), y[rows]) for rows in parts])
        n, n_marks, met = len(hashes), len(self.marks), np.isin(self.marks, hashes)
        if met.all() and n >= self.n_rows:
            return self.n_rows / n
        marked = n_marks / self.n_rows
        if (at_most := met.sum() / marked / n) < _FEW_SEEN:
            return float(at_most) if n * marked >= 3 else np.nan
        repeats = np.unique(self.marks, return_counts=True)[1]
        by_chance = repeats[repeats > 1].sum() / n_marks
        if_all_were = marked * (1 - by_chance)
        if if_all_were <= 4 * np.sqrt(by_chance * (1 - by_chance) * (1 / n + 2 / n_marks)):
            return np.nan
        return float(np.clip((np.isin(hashes, self.marks).mean() - by_chance) / if_all_were, 0, 1))

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        n_rows, marks = state["n_rows"], array(state, "marks", np.int64, (None,))
        background = array(state, "background", np.float64, (None, len(n_levels)))
        codes = np.nan_to_num(background[:, n_levels > 0])
        are_levels = (codes >= 0) & (codes < n_levels[n_levels > 0]) & (codes == codes.round())
        valid = type(n_rows) is int and 0 < len(marks) <= n_rows < 2**40 and are_levels.all()
        require(valid, "its sample of the training rows is invalid")
        return cls(n_rows, marks, background)


def spread_by_target(rows: Examples, count: int) -> I64:
    """Pick rows at even steps of weight along the first target, so that they stand for all."""
    count = min(count, len(rows))
    if not count:
        return np.empty(0, np.int64)
    order = rows.y.reshape(len(rows), -1)[:, 0].argsort(kind="stable")
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.max()
    below = weights[order].cumsum()
    return np.asarray(order[below.searchsorted((np.arange(count) + 0.5) / count * below[-1])])


def _hashes(block: F64x2, y: Array) -> I64:
    """Values count as float32, so that a table that passed through that type is still known."""
    with np.errstate(over="ignore"):
        values = np.column_stack([block, y]).astype(np.float32) + np.float32(0)
    bits = np.where(np.isnan(values), np.uint32(2**32 - 1), values.view(np.uint32))
    z = (bits + (np.arange(bits.shape[1], dtype=np.uint64) << np.uint64(32))) * _ODD
    hashes: I64 = ((z ^ (z >> np.uint64(29))) * _ODD).sum(axis=1).view(np.int64)
    return hashes
