"""`RowSample`: hashes that recognise a model's training rows, and synthetic rows for SHAP."""

from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.state import State, array, require
from weald.runtime.threads import blocks
from weald.tables.examples import Examples
from weald.tables.hashing import digest, hash_rows
from weald.tables.table import Table

BACKGROUND_ROWS = 64

_MAX_HASHES = 1024
_FEW_SEEN = 0.1
_BLOCK_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class RowSample:
    """What stands in for a model's training rows.

    Attributes:
        n_rows: the number of training rows.
        digest: the hash of the whole training table, if it is known.
        background: synthetic rows, which Shapley values start from. Axis-parallel trees need
            none, as their nodes know how many rows they held.
        row_hashes: the hashes of a random sample of rows, each with its target. They would reveal
            whether a person was in the table, so they stay in memory and are never saved.
        base_shift: the mean prediction for the training rows, less that for the background. It is
            empty if it was not measured.
    """

    n_rows: int
    digest: int | None
    background: F64x2
    row_hashes: I64 | None = None
    base_shift: F64 = field(default_factory=partial(np.empty, 0))

    @classmethod
    def learn(cls, train: Examples, drawn: Examples, background: F64x2) -> Self:
        """Summarise the training rows. `drawn` is a random sample of them."""
        hashes = np.sort(hash_rows(drawn.table.block(slice(_MAX_HASHES)), drawn.y[:_MAX_HASHES]))
        table_hash = digest(train.table, train.y, train.shard.comm)
        return cls(train.shard.n_rows, table_hash, background, hashes)

    def fraction_seen(self, table: Table, y: Array) -> float:
        """Estimate the fraction of these rows that were in training, or NaN if it is unclear.

        In a table whose rows repeat, a new row matches a kept hash by chance, as often as the kept
        hashes match each other. The estimate corrects for that.
        """
        assert self.row_hashes is not None
        parts = blocks(table.n_rows, max(_BLOCK_VALUES // table.n_columns, 1))
        hashes = np.concatenate([hash_rows(table.block(rows), y[rows]) for rows in parts])
        n, n_kept, matched = len(hashes), len(self.row_hashes), np.isin(self.row_hashes, hashes)
        if matched.all() and n >= self.n_rows:
            return self.n_rows / n
        kept_fraction = n_kept / self.n_rows
        if (at_most := matched.sum() / kept_fraction / n) < _FEW_SEEN:
            return float(at_most) if n * kept_fraction >= 3 else np.nan
        repeats = np.unique(self.row_hashes, return_counts=True)[1]
        by_chance = repeats[repeats > 1].sum() / n_kept
        if_all_seen = kept_fraction * (1 - by_chance)
        if if_all_seen <= 4 * np.sqrt(by_chance * (1 - by_chance) * (1 / n + 2 / n_kept)):
            return np.nan
        match_rate = np.isin(hashes, self.row_hashes).mean()
        return float(np.clip((match_rate - by_chance) / if_all_seen, 0, 1))

    def to_state(self) -> State:
        return {x: getattr(self, x) for x in ("n_rows", "digest", "background", "base_shift")}

    @classmethod
    def from_state(cls, state: State, n_levels: I64, n_predicted: int) -> Self:
        n_rows, table_hash = state["n_rows"], state["digest"]
        background = array(state, "background", np.float64, (None, len(n_levels)))
        codes = np.nan_to_num(background[:, n_levels > 0])
        are_levels = (codes >= 0) & (codes <= n_levels[n_levels > 0]) & (codes == codes.round())
        valid = type(n_rows) is int and 0 < n_rows < 2**40 and isinstance(table_hash, int | None)
        shift = array(state, "base_shift", np.float64, (None,))
        valid &= len(shift) in (0, n_predicted) and bool(np.isfinite(shift).all())
        require(valid and are_levels.all(), "its summary of the training rows is invalid")
        return cls(n_rows, table_hash, background, None, shift)
