"""The acquisition function of `suggest`: expected improvement, and a diverse batch by it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from weald.design.goals import probability_of
from weald.design.new_levels import NewLevels
from weald.distributions.mixture import Mixture
from weald.models import uncertainty
from weald.models.model import Model
from weald.runtime.arrays import F64, Array, F64x2

_LENGTH_SCALE = 0.25  # At this distance from a chosen point, a value falls by over a third.


@dataclass(frozen=True)
class ExpectedImprovement:
    """The expected improvement of one output of a regressor over the incumbent, `best`."""

    model: Model
    new_levels: NewLevels
    output: int
    maximize: bool
    best: float
    n_threads: int

    @property
    def reached_bound(self) -> float | None:
        """The end of the output's support, if `best` is already there and so cannot be beaten."""
        support = self.model.target.real_support.take(self.output)
        bound = float(support.high if self.maximize else support.low)
        return bound if (self.best >= bound if self.maximize else self.best <= bound) else None

    def evaluate(self, points: F64x2) -> F64:
        """Return the expected improvements or, once a bound is reached, its probabilities."""
        dist, bound = self._distribution(points), self.reached_bound
        if bound is None:
            return dist.expected_improvement(self.best, self.maximize)
        return probability_of(dist, *((bound, np.inf) if self.maximize else (-np.inf, bound)))

    def describe(self, points: F64x2) -> Iterator[tuple[str, Array]]:
        """Yield the columns that `suggest` adds to its batch, by name."""
        dist = self._distribution(points)
        yield "mean", dist.mean()
        yield "std", dist.std()
        yield "expected_improvement", dist.expected_improvement(self.best, self.maximize)

    def select_batch(self, points: F64x2, improvements: F64, n: int) -> list[int]:
        """Return the positions of up to n points, chosen greedily with local penalisation.

        Each choice lowers the acquisition value of the points near it. That spreads the batch out
        even where no improvement is expected at all.
        """
        scores = np.log(improvements + 1e-300)
        picked: list[int] = []
        while len(picked) < n and (scores > -np.inf).any():
            picked.append(best := int(scores.argmax()))
            with np.errstate(divide="ignore"):
                scores += np.log(-np.expm1(-self._distances(points, points[best]) / _LENGTH_SCALE))
        return picked

    def _distances(self, points: F64x2, point: F64) -> F64:
        """Return each point's distance from `point`, from 0 to 1, weighted by importance.

        Two numbers count as wholly different once they are a third of their range apart.
        """
        schema, summary = self.model.schema, self.model.summary
        low, high = (schema.low, schema.high) if summary is None else summary.ranges
        with np.errstate(all="ignore"):
            distances = np.fmin(3 * np.abs(points - point) / (high - low), 1.0)
        same = (points == point) | (np.isnan(points) & np.isnan(point))
        distances = np.where(same, 0.0, np.where(schema.is_categorical, 1.0, distances))
        return np.asarray((distances * self._weights).sum(axis=1))

    @cached_property
    def _weights(self) -> F64:
        """The columns' importances, with a floor: a model of few rows may overlook a column."""
        weights: F64 = self.model.importances() + 0.25 / self.model.schema.n_columns
        return weights / float(weights.sum())

    def _distribution(self, points: F64x2) -> Mixture:
        """Return the output's predictive distribution, which widens away from the training rows."""
        model, table = self.model, self.new_levels.table(points)
        features = model.feature_map.encode(table)
        dist = uncertainty.distribution(model, features, self.n_threads).marginal([self.output])
        if model.summary is None or uncertainty.noise_of(model).extrapolates:
            return dist
        # An uncalibrated spread does not grow off the data, so a new level would seem a safe bet.
        low, high = model.summary.target_range[:, self.output]
        excess = (model.summary.excess_distance(table.block()) * model.importances()).sum(axis=1)
        return dist.widened(np.sqrt(excess) * (high / 4 - low / 4))
