"""What a model keeps in place of its training rows: a digest of them, and synthetic rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from weald.runtime.arrays import I64, Array, F64x2
from weald.runtime.state import State, array, require
from weald.runtime.threads import blocks
from weald.tables.examples import Examples
from weald.tables.hashing import digest, hash_rows
from weald.tables.table import Table

BACKGROUND_ROWS = 64

_MOST_MARKS = 1024
_FEW_SEEN = 0.1
_BLOCK_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class RowSample:
    """Of `n_rows` training rows.

    Attributes:
        digest: that of them all together, if it is known.
        background: synthetic rows, which Shapley values start from. Axis-parallel trees need
            none, as their nodes know how many rows they held.
        marks: the hashes of some, drawn at random, each with its target. These would tell whether
            a person was in the table, so they are no part of the state and stay in memory.
    """

    n_rows: int
    digest: int | None
    background: F64x2
    row_hashes: I64 | None = None

    @classmethod
    def learn(cls, train: Examples, drawn: Examples, background: F64x2) -> Self:
        """Summarise the rows, of which some have been `drawn` at random."""
        row_hashes = np.sort(
            hash_rows(drawn.table.block(slice(_MOST_MARKS)), drawn.y[:_MOST_MARKS])
        )
        shard = train.shard
        return cls(shard.n_rows, digest(train.table, train.y, shard.comm), background, row_hashes)

    def fraction_seen(self, table: Table, y: Array) -> float:
        """Estimate the share of these rows that were in training, or NaN if that cannot be told.

        Where rows repeat, a new one matches a mark as often as one mark does another.
        """
        assert self.row_hashes is not None
        parts = blocks(table.n_rows, max(_BLOCK_VALUES // table.n_columns, 1))
        hashes = np.concatenate([hash_rows(table.block(rows), y[rows]) for rows in parts])
        n, n_marks, met = len(hashes), len(self.row_hashes), np.isin(self.row_hashes, hashes)
        if met.all() and n >= self.n_rows:
            return self.n_rows / n
        marked = n_marks / self.n_rows
        if (at_most := met.sum() / marked / n) < _FEW_SEEN:
            return float(at_most) if n * marked >= 3 else np.nan
        repeats = np.unique(self.row_hashes, return_counts=True)[1]
        by_chance = repeats[repeats > 1].sum() / n_marks
        if_all_were = marked * (1 - by_chance)
        if if_all_were <= 4 * np.sqrt(by_chance * (1 - by_chance) * (1 / n + 2 / n_marks)):
            return np.nan
        return float(
            np.clip((np.isin(hashes, self.row_hashes).mean() - by_chance) / if_all_were, 0, 1)
        )

    def to_state(self) -> State:
        return {"n_rows": self.n_rows, "digest": self.digest, "background": self.background}

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        n_rows, known = state["n_rows"], state["digest"]
        background = array(state, "background", np.float64, (None, len(n_levels)))
        codes = np.nan_to_num(background[:, n_levels > 0])
        are_levels = (codes >= 0) & (codes <= n_levels[n_levels > 0]) & (codes == codes.round())
        valid = type(n_rows) is int and 0 < n_rows < 2**40 and isinstance(known, int | None)
        require(valid and are_levels.all(), "its summary of the training rows is invalid")
        return cls(n_rows, known, background)
