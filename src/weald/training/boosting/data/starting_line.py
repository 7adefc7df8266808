"""A straight line in time, from which a booster starts in place of a constant.

Without it, trees credit part of a trend to the day of the year, and predict a fall each January.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble, terms_of
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.tables.features.calendar import DAY
from weald.tables.sharding.shard import Shard
from weald.tables.table import Table
from weald.tables.time_order import counts_time, usual_span

_YEAR = 365.25 * DAY
_LEAST_YEARS, _MOST_ROWS, _FEWEST_ROWS = 1.1, 4000, 24
_MOST_COLUMNS = 40
_SIGNIFICANT = 5.0  # In standard errors.


class StartingLine(NamedTuple):
    """Each output's score starts at its slope times (clip(time, low, high) - centre)."""

    column: int
    slopes: F64
    centre: float
    low: float
    high: float

    @classmethod
    def fit(cls, column: int, table: Table, numbers: I64, y: Array, shard: Shard) -> Self | None:
        """Regress y, (n_outputs, n_rows), on time, the season and columns of `numbers`. Collective.

        Return None if the rows span too little for those to be told apart, or show no trend.
        """
        positions = np.arange(0, shard.n_rows, shard.n_rows // _MOST_ROWS + 1)
        columns, d = [column, *np.setdiff1d(numbers, column)[:_MOST_COLUMNS].tolist()], len(y)

        def read(some: I64) -> F64x2:
            return np.column_stack([*y[:, some], *map(table.take(some).column, columns)])

        rows = shard.gather(positions, read)
        first, last = usual_span(rows[:, d])
        rows = rows[
            np.isfinite(rows[:, :d]).all(axis=1) & (rows[:, d].clip(first, last) == rows[:, d])
        ]
        if len(rows) < _FEWEST_ROWS + len(columns):
            return None
        y, (times, *others) = (
            rows[:, :d].clip(*np.quantile(rows[:, :d], [0.005, 0.995], 0)),
            rows.T[d:],
        )
        low, high = times.min(), times.max()
        if high - low < _LEAST_YEARS * _YEAR:
            return None
        centre = low / 2 + high / 2
        years = (times - centre) / _YEAR
        waves = [wave(2 * np.pi * k * years) for k in (1, 2) for wave in (np.sin, np.cos)]
        others = [_standardised(x) for x in others if not counts_time(times, x)]
        design = np.column_stack([years, np.ones(len(y)), *waves, *others])
        products = np.einsum("ri,rj->ij", design, design)
        inverse = np.linalg.inv(products + 1e-6 * np.eye(len(products)))
        found = np.einsum("ij,jk->ik", inverse, np.einsum("rj,rk->jk", design, y))
        errors = np.sqrt(inverse[0, 0]) * (y - np.einsum("ri,ik->rk", design, found)).std(axis=0)
        slopes = np.where(np.abs(found[0]) > _SIGNIFICANT * errors, found[0] / _YEAR, 0.0)
        return cls(column, slopes, centre, low, high) if slopes.any() else None

    def scores(self, times: F64) -> F64x2:
        return np.outer(self.slopes, np.nan_to_num(times.clip(self.low, self.high) - self.centre))

    def added_to(self, trees: TreeEnsemble, scale: F64, rate: float) -> TreeEnsemble:
        """Give every leaf of the first round the line as a term. `scale` is each output's unit.

        Its gain is what rounds at this learning rate would have earned, had they learnt it.
        """
        leaves = np.flatnonzero(trees.feature[: trees.roots[len(scale)]] < 0)
        outputs = trees.tree_output[trees.roots.searchsorted(leaves, "right") - 1]
        variances = (self.slopes[outputs] * (self.high - self.low)) ** 2 / 12
        added: dict[str, Any] = self._asdict() | {
            "feature": self.column,
            "slope": (self.slopes * scale)[outputs],
            "gain": trees.cover[leaves] * variances / min(2 * rate, 1),
        }
        parts = {
            x: np.r_[getattr(trees, f"term_{x}"), np.broadcast_to(added[x], len(leaves))]
            for x in ("feature", "slope", "centre", "low", "high", "gain")
        }
        nodes = np.r_[trees.node_of_term, leaves]
        return replace(trees, **terms_of(len(trees.feature), nodes, **parts))


def _standardised(values: F64) -> F64:
    """Scale a column to about ±1, without its extremes. A missing value is the middle."""
    if not len(known := values[np.isfinite(values)] / 2):
        return np.zeros(len(values))
    low, middle, high = np.quantile(known, [0.005, 0.5, 0.995])
    scaled: F64 = ((values / 2).clip(low, high) - middle) / (high - low or 1.0)
    return np.nan_to_num(scaled)
