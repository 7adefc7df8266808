"""Collect a model's predictions and intervals for some rows, beside the true targets."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from weald.distributions.coverage import LEVELS, coverage, log_scores, randomised_ranks
from weald.distributions.mixture import Mixture
from weald.estimators.conformal.regressor import ConformalRegressor
from weald.estimators.scoring import observe_truth
from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.outputs import explained_model
from weald.models.model import Model
from weald.models.output import Link
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.runtime.threads import count_threads
from weald.runtime.warning import quietly
from weald.tables.bad_rows import refuse_rows
from weald.tables.examples import intervals_of
from weald.tables.table import Table
from weald.tables.targets.censoring import censored_rows
from weald.tables.targets.target import Target
from weald.tables.unseen import read_new_rows

_MAX_INTERVALS = 5000


class Intervals(NamedTuple):
    """Prediction intervals at one `level`, for a sample of the rows.

    Attributes:
        rows: the positions of the sampled rows.
        lower, upper: (len(rows), n_outputs).
        coverage: the fraction of true values inside the intervals at each of `LEVELS`, by output.
            It comes from randomised ranks, so it allows for counts, atoms and censoring.
        log_score: if the targets are censored, each output's mean negative log-likelihood.
    """

    level: float
    rows: I64
    lower: F64x2
    upper: F64x2
    coverage: F64x2
    log_score: F64 | None = None


@dataclass(frozen=True)
class Predictions:
    """A model's predictions for some rows, and their true targets.

    Attributes:
        truth, bounds: the targets as in `Examples`. A class that the model does not know is -1.
        predicted: what `Model.predict` returns.
        exposure: as `exposure_of` gives it.
        dist: the distributions that the intervals come from, of all the rows.
        weights: how much each row counts in a score. In coverage, all count alike.
    """

    target: Target
    truth: Array
    predicted: F64x2
    intervals: Intervals | None = None
    bounds: F64x3 | None = None
    exposure: F64 | None = None
    dist: Mixture | None = None
    weights: F64 | None = None

    @classmethod
    def of(
        cls, estimator: Any, X: Any, y: Any, level: float | None, weights: F64 | None = None
    ) -> Self:
        """Predict X. With a `level`, add a regressor's intervals. With no y, its truth is NaN."""
        model = explained_model(estimator)
        table, target = read_new_rows(model.schema, X), model.target
        require(table.n_rows, "X has no rows.")
        predicted = model.predict(table, count_threads(estimator.n_jobs))
        unknown = y is None and not target.classifies
        truth, bounds = (
            (np.nan * predicted, None) if unknown else observe_truth(target, y, table.n_rows)
        )
        found = cls(
            target, truth, predicted, None, bounds, exposure_of(model, table), weights=weights
        )
        if target.classifies or level is None:
            return found
        with quietly():
            if isinstance(estimator, ConformalRegressor):
                return replace(found, intervals=_conformal_intervals(estimator, X, found, level))
            dist = unwrap_predictor(estimator).predict_dist(X)
            return replace(found, intervals=_intervals(dist, found, level), dist=dist)

    def __len__(self) -> int:
        return len(self.truth)

    def ends(self, k: int) -> tuple[F64, F64]:
        """Return the low and the high ends of a regressor's output k. A gap's are both infinite."""
        low, high = intervals_of(self.truth, self.bounds)
        return low[:, k], high[:, k]

    def has_value(self, k: int) -> Array:
        """Mark the rows in which output k is not a gap."""
        if self.target.classifies:
            return self.target.known(self.truth)[:, k]
        return np.asarray(np.isfinite(self.ends(k)).any(axis=0))

    def is_censored(self, k: int) -> bool:
        """Tell whether output k has censored values here or, if it is the only one, in training."""
        was_censored = self.target.is_censored and self.target.n_outputs == 1
        return was_censored or has_censored(self.bounds, k)

    def fraction_inside(self, k: int) -> float:
        """Return how many of output k's values lie in their intervals, allowing for censoring."""
        assert self.intervals is not None
        level, rows, lower, upper, covered, _ = self.intervals
        if has_censored(self.bounds, k):
            return float(np.interp(level, LEVELS, covered[:, k]))
        y = self.truth[rows, k]
        return float(((lower[:, k] <= y) & (y <= upper[:, k]))[~np.isnan(y)].mean())

    def observed(self, k: int) -> Self:
        """Return the rows in which output k is not a gap."""
        if (kept := self.has_value(k)).all():
            return self
        if (intervals := self.intervals) is not None:
            own = kept[intervals.rows]
            rows = (kept.cumsum() - 1)[intervals.rows[own]]
            intervals = intervals._replace(
                rows=rows, lower=intervals.lower[own], upper=intervals.upper[own]
            )
        names = "truth", "predicted", "bounds", "exposure", "dist", "weights"
        by_row = {name: x[kept] for name in names if (x := getattr(self, name)) is not None}
        return replace(self, intervals=intervals, **by_row)

    def of_classes(self, k: int) -> tuple[Array, F64x2, F64 | None]:
        """Return the codes, probabilities and weights of the rows that have a label of output k."""
        own = self.observed(k)
        codes = own.truth.reshape(len(own), self.target.n_outputs)[:, k]
        return codes, self.target.split_columns(own.predicted)[k], own.weights


def sample_rows(n_rows: int, most: int) -> I64:
    """Return up to `most` random positions among so many rows: ascending, and always the same."""
    return np.sort(stream(0).choice(n_rows, min(n_rows, most), replace=False))


def has_censored(bounds: F64x3 | None, k: int) -> bool:
    """Tell whether any value of output k is censored."""
    return bounds is not None and bool(censored_rows(bounds[:, [k]]).any())


def exposure_of(model: Model, table: Table) -> F64 | None:
    """Return what each row's mean is proportional to: an exposure, or e to an offset of its log."""
    if (offset := model.output.offset) is None:
        return None
    if offset.is_exposure:
        return offset.values(table)
    return np.exp(offset.values(table)) if model.output.link is Link.LOG else None


def _conformal_intervals(
    estimator: ConformalRegressor, X: Any, predictions: Predictions, level: float
) -> Intervals:
    """Return the intervals of all rows."""
    if predictions.bounds is not None:
        remedy = "Conformal intervals can be checked only on exact values."
        refuse_rows(censored_rows(predictions.bounds), "y is censored", remedy)
    every, y = (
        [estimator.predict_interval(X, x) for x in (level, *LEVELS.tolist())],
        predictions.truth,
    )
    lower, upper = np.reshape(every, (len(every), 2, *y.shape)).swapaxes(0, 1)
    n_inside = ((lower[1:] <= y) & (y <= upper[1:])).sum(axis=1)
    covered = n_inside / np.maximum((~np.isnan(y)).sum(axis=0), 1)
    return Intervals(level, np.arange(len(y)), lower[0], upper[0], covered)


def _intervals(dist: Mixture, predictions: Predictions, level: float) -> Intervals:
    """Return the intervals of a sample of the rows."""
    rows, bounds = sample_rows(len(dist), _MAX_INTERVALS), predictions.bounds
    dist, (low, high) = dist[rows], (x[rows] for x in intervals_of(predictions.truth, bounds))
    lower, upper = (x.reshape(low.shape) for x in dist.interval(level))
    is_censored = predictions.target.is_censored or bounds is not None
    weights = None if predictions.weights is None else predictions.weights[rows]
    log_score = log_scores(dist, low, high, weights) if is_censored else None
    return Intervals(level, rows, lower, upper, ranked_coverage(dist, low, high), log_score)


def ranked_coverage(dist: Mixture, low: F64x2, high: F64x2) -> F64x2:
    """Return the `coverage` of randomised ranks, which are always drawn alike."""
    return coverage(randomised_ranks(dist, low, high, stream(0, 1)))
