"""`Horizon`: how a model predicts rows that are later than all of training, and how surely."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2, F64x3
from weald.runtime.state import State, array, require
from weald.tables.features.target_statistics import slots_of
from weald.tables.frames import as_frame
from weald.tables.schema import Schema
from weald.tables.table import Table
from weald.tables.targets.target import Target

FARTHEST = 10.0
"""In spans of the training times. Neither the trend nor the variance grows beyond that."""


class ForwardScores(NamedTuple):
    """The errors of the forward folds, with an entry for each stretch of each fold's later rows.

    Attributes:
        cut: the last time that the fold was trained on.
        time: the mean time of the stretch.
        loss, baseline: each output's mean squared error or log loss, and that of the best constant
            of the fold's training rows, (n_stretches, n_outputs).
    """

    cut: F64
    time: F64
    n_rows: F64
    loss: F64x2
    baseline: F64x2

    @classmethod
    def none(cls, n_outputs: int) -> Self:
        return cls(*np.empty((3, 0)), *np.empty((2, 0, n_outputs)))


@dataclass(frozen=True, eq=False)
class Horizon:
    """Training's times ran from `start` to `end`. Distances are in units of that span.

    A later row's sums are those of `Member.for_later`, averaged over the `references`.

    Attributes:
        columns: the time's, and then any that rise with it, such as a year.
        references: values that take the place of a later row's in those columns, one set to a row.
            The row keeps its derived features, such as its hour and its season.
        fraction, weights: of a booster's rounds, and of a blend's members.
        series: the category whose levels have trends of their own, or None.
        lines: what a later row adds to its raw sums, at once and for each span that it lies ahead.
            It is (2, n_slots, n_sums), with a slot for each level, an unseen and a missing one.
        growth: (n_outputs, 2, 3). A row at a distance u gains the latent variance
            [its own variance, 1] @ growth @ [1, u, u²], in the units of the noise.
    """

    columns: I64
    start: float
    end: float
    references: F64x2
    fraction: float
    weights: tuple[float, ...]
    series: int | None
    lines: F64x3
    growth: F64x3
    scores: ForwardScores

    @property
    def column(self) -> int:
        return int(self.columns[0])

    def later_rows(self, table: Table) -> I64:
        return np.flatnonzero(table.column(self.column) > self.end)

    def distances(self, table: Table) -> F64:
        """Return how far each row lies after the span or, as a negative number, before it."""
        times = table.column(self.column)
        spans = np.nan_to_num(times - times.clip(self.start, self.end)) / (self.end - self.start)
        return np.asarray(spans.clip(-FARTHEST, FARTHEST))

    def trend(self, table: Table) -> F64x2:
        """Return what the trend adds to the rows' raw sums. Within the span that is 0."""
        ahead, (steps, slopes) = self.distances(table)[:, None], self._lines_of(table)
        return np.where(ahead > 0, steps + ahead * slopes, 0.0)

    def slopes(self, table: Table) -> F64x2:
        """Return the derivatives of `trend` by the time."""
        ahead, slopes = self.distances(table)[:, None], self._lines_of(table)[1]
        return np.where((ahead > 0) & (ahead < FARTHEST), slopes / (self.end - self.start), 0.0)

    def _lines_of(self, table: Table) -> F64x3:
        if self.series is None:
            return self.lines
        return self.lines[:, slots_of(table.column(self.series), self.lines.shape[1] - 2)]

    def variance_terms(self, table: Table, variances: F64x2) -> F64x3:
        """Return the six numbers that `growth` multiplies, (n_rows, n_outputs, 6)."""
        distances = np.abs(self.distances(table))[:, None, None]
        powers = (distances > 0) * distances ** np.arange(3)
        return np.concatenate(np.broadcast_arrays(variances[:, :, None] * powers, powers), axis=2)

    def added_variances(self, table: Table, variances: F64x2) -> F64x2:
        """Return what rows with these variances gain by lying outside the span."""
        terms = self.variance_terms(table, variances)
        return np.asarray((terms * self.growth.reshape(-1, 6)).sum(axis=2))

    @cached_property
    def has_trend(self) -> bool:
        return bool(self.lines.any())

    def fits(self, n_levels: I64) -> bool:
        """Tell whether it suits a table whose columns have so many levels."""
        if not all(x is None or 0 <= x < len(n_levels) for x in (*self.columns, self.series)):
            return False
        n_slots = 1 if self.series is None else n_levels[self.series] + 2
        return bool(self.lines.shape[1] == n_slots)

    def scores_frame(self, schema: Schema, target: Target) -> Any:
        """Return the scores as a DataFrame, with times as the user gave them."""
        import pandas as pd

        scores, own = self.scores, schema.take(np.array([self.column]))
        d, power = target.n_outputs, 1.0 if target.classifies else 0.5
        cuts, times = (
            as_frame(own, x.repeat(d)[:, None], np.zeros(1, bool)).iloc[:, 0] for x in scores[:2]
        )
        columns = {"cut": cuts, "time": times, "rows": scores.n_rows.repeat(d).astype(np.int64)}
        columns |= {"output": target.labels * len(scores.cut)} if d > 1 else {}
        columns["log_loss" if target.classifies else "rmse"] = scores.loss.ravel() ** power
        return pd.DataFrame(columns | {"baseline": scores.baseline.ravel() ** power})

    def to_state(self) -> State:
        return {x.name: getattr(self, x.name) for x in fields(self)} | {
            "weights": np.array(self.weights, np.float64),
            "scores": self.scores._asdict(),
        }

    @classmethod
    def from_state(cls, state: State, n_outputs: int, n_sums: int) -> Self:
        start, end, fraction = (float(state[x]) for x in ("start", "end", "fraction"))
        columns, series = array(state, "columns", np.int64, (None,)), state["series"]
        references = array(state, "references", np.float64, (None, len(columns)))
        weights = array(state, "weights", np.float64, (None,))
        lines = array(state, "lines", np.float64, (2, None, n_sums))
        growth = array(state, "growth", np.float64, (n_outputs, 2, 3))
        valid = references.size > 0 and 0 < fraction <= 1 and bool((growth >= 0).all())
        valid = valid and type(series) in (int, type(None))
        numbers = np.r_[start, end, lines.ravel(), growth.ravel(), weights]
        require(valid and np.isfinite(numbers).all() and start < end, "its horizon is invalid")
        n = len(array(state["scores"], "cut", np.float64, (None,)))
        shapes = zip(ForwardScores._fields, [(n,)] * 3 + [(n, n_outputs)] * 2, strict=True)
        scores = ForwardScores(*(array(state["scores"], x, np.float64, s) for x, s in shapes))
        rule = references, fraction, tuple(weights.tolist())
        return cls(columns, start, end, *rule, series, lines, growth, scores)
