"""A model's answers for some rows, beside what was true."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from weald.distributions.coverage import LEVELS, coverage
from weald.estimators.conformal.regressor import ConformalRegressor
from weald.estimators.scoring import read_truth
from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.outputs import explained_model
from weald.runtime.arrays import I64, Array, F64x2
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.runtime.threads import count_threads
from weald.runtime.warning import quietly
from weald.tables.targets import Target
from weald.tables.unseen import read_new_rows

_MOST_INTERVALS = 5000


class Intervals(NamedTuple):
    """Of the rows at `places`, with an axis of outputs. `coverage` is at each of LEVELS."""

    level: float
    places: I64
    lower: F64x2
    upper: F64x2
    coverage: F64x2


@dataclass(frozen=True)
class Outcomes:
    """`truth` is as in `Examples`, and a class that the model does not know is -1."""

    target: Target
    truth: Array
    answers: F64x2
    intervals: Intervals | None = None

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, level: float | None) -> Self:
        """With a `level`, a regressor must have intervals. With no y, its truth is NaN."""
        model = explained_model(estimator)
        table, target = read_new_rows(model.schema, X), model.target
        require(table.n_rows, "X has no rows.")
        answers = model.predict(table, count_threads(estimator.n_jobs))
        unknown = y is None and not target.classifies
        truth = np.nan * answers if unknown else read_truth(target, y, table.n_rows)
        if target.classifies or level is None:
            return cls(target, truth, answers)
        with quietly():
            return cls(target, truth, answers, _intervals(estimator, X, truth, level))

    def by_head(self) -> list[tuple[Array, F64x2]]:
        """Return the codes and the probabilities of each of a classifier's outputs."""
        codes = self.truth.reshape(len(self.truth), -1).T
        return list(zip(codes, self.target.split_columns(self.answers), strict=True))


def has_intervals(estimator: Any) -> bool:
    return isinstance(estimator, ConformalRegressor) or explained_model(estimator).noise is not None


def some_rows(n_rows: int, most: int) -> I64:
    """Return all rows or else a random choice, ascending, and the same each time."""
    return np.sort(stream(0).choice(n_rows, min(n_rows, most), replace=False))


def _intervals(estimator: Any, X: Any, truth: F64x2, level: float) -> Intervals:
    if isinstance(estimator, ConformalRegressor):
        every = [estimator.predict_interval(X, x) for x in (level, *LEVELS.tolist())]
        lower, upper = np.reshape(every, (len(every), 2, *truth.shape)).swapaxes(0, 1)
        covered = ((lower[1:] <= truth) & (truth <= upper[1:])).mean(axis=1)
        return Intervals(level, np.arange(len(truth)), lower[0], upper[0], covered)
    places = some_rows(len(truth), _MOST_INTERVALS)
    dist, y = unwrap_predictor(estimator).predict_dist(X)[places], truth[places]
    found = dist.cdf(np.nan_to_num(y)), *dist.interval(level)
    ranks, lower, upper = (x.reshape(y.shape) for x in found)
    return Intervals(level, places, lower, upper, coverage(ranks))
