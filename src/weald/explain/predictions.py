"""Collect a model's predictions and intervals for some rows, beside the true targets."""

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
from weald.tables.targets.target import Target
from weald.tables.unseen import read_new_rows

_MAX_INTERVALS = 5000


class Intervals(NamedTuple):
    """Prediction intervals at one `level`, for a sample of the rows.

    Attributes:
        rows: the positions of the sampled rows.
        lower, upper: (len(rows), n_outputs).
        coverage: the fraction of true values inside the intervals at each of `LEVELS`, by output.
    """

    level: float
    rows: I64
    lower: F64x2
    upper: F64x2
    coverage: F64x2


@dataclass(frozen=True)
class Predictions:
    """A model's predictions for some rows, and their true targets.

    Attributes:
        truth: the targets as in `Examples`. A class that the model does not know is -1.
        predicted: what `Model.predict` returns.
    """

    target: Target
    truth: Array
    predicted: F64x2
    intervals: Intervals | None = None

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, level: float | None) -> Self:
        """Predict X. With a `level`, add a regressor's intervals. With no y, its truth is NaN."""
        model = explained_model(estimator)
        table, target = read_new_rows(model.schema, X), model.target
        require(table.n_rows, "X has no rows.")
        predicted = model.predict(table, count_threads(estimator.n_jobs))
        unknown = y is None and not target.classifies
        truth = np.nan * predicted if unknown else read_truth(target, y, table.n_rows)
        if target.classifies or level is None:
            return cls(target, truth, predicted)
        with quietly():
            return cls(target, truth, predicted, _intervals(estimator, X, truth, level))

    def by_output(self) -> list[tuple[Array, F64x2]]:
        """Return the true codes and the probabilities for each of a classifier's outputs."""
        codes = self.truth.reshape(len(self.truth), -1).T
        return list(zip(codes, self.target.split_columns(self.predicted), strict=True))


def sample_rows(n_rows: int, most: int) -> I64:
    """Return up to `most` random positions among so many rows: ascending, and always the same."""
    return np.sort(stream(0).choice(n_rows, min(n_rows, most), replace=False))


def _intervals(estimator: Any, X: Any, truth: F64x2, level: float) -> Intervals:
    """Return a conformal regressor's intervals for all rows, or any other's for a sample."""
    if isinstance(estimator, ConformalRegressor):
        every = [estimator.predict_interval(X, x) for x in (level, *LEVELS.tolist())]
        lower, upper = np.reshape(every, (len(every), 2, *truth.shape)).swapaxes(0, 1)
        covered = ((lower[1:] <= truth) & (truth <= upper[1:])).mean(axis=1)
        return Intervals(level, np.arange(len(truth)), lower[0], upper[0], covered)
    rows = sample_rows(len(truth), _MAX_INTERVALS)
    dist, y = unwrap_predictor(estimator).predict_dist(X)[rows], truth[rows]
    found = dist.cdf(np.nan_to_num(y)), *dist.interval(level)
    ranks, lower, upper = (x.reshape(y.shape) for x in found)
    return Intervals(level, rows, lower, upper, coverage(ranks))
