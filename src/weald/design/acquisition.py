"""What an experiment promises, and a batch of promising ones that differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from weald.distributions.mixture import Mixture
from weald.models import uncertainty
from weald.models.model import Model
from weald.runtime.arrays import F64, Array, F64x2
from weald.tables.table import Table

_NEAR = 0.25  # The distance at which two experiments are still over a third alike.


@dataclass(frozen=True)
class Prospects:
    """A level that the model lacks may have any code beyond those that it has."""

    model: Model
    output: int
    maximize: bool
    best: float
    n_threads: int

    def improvement(self, points: F64x2) -> F64:
        return self._distribution(points).expected_improvement(self.best, self.maximize)

    def describe(self, points: F64x2) -> Iterator[tuple[str, Array]]:
        dist = self._distribution(points)
        yield "mean", dist.mean()
        yield "std", dist.std()
        yield "expected_improvement", dist.expected_improvement(self.best, self.maximize)

    def pick(self, points: F64x2, improvements: F64, n: int) -> list[int]:
        """Take the best each time, and cut the others' worth by how like it they are.

        Where no improvement is to be expected at all, that still spreads the batch out.
        """
        worth = np.log(improvements + 1e-300)
        picked: list[int] = []
        while len(picked) < n and (worth > -np.inf).any():
            picked.append(best := int(worth.argmax()))
            with np.errstate(divide="ignore"):
                worth += np.log(-np.expm1(-self._distances(points, points[best]) / _NEAR))
        return picked

    def known(self, points: F64x2) -> F64x2:
        """Return the points as the model reads them, with one code for all new levels."""
        schema = self.model.schema
        return np.where(schema.is_categorical, np.minimum(points, schema.n_levels), points)

    def _distances(self, points: F64x2, point: F64) -> F64:
        """Return the share of the columns' importance on which they differ, from 0 to 1.

        A number differs in full from a third of its range on.
        """
        schema, summary = self.model.schema, self.model.summary
        low, high = (schema.low, schema.high) if summary is None else summary.ranges
        with np.errstate(all="ignore"):
            gaps = np.fmin(3 * np.abs(points - point) / (high - low), 1.0)
        same = (points == point) | (np.isnan(points) & np.isnan(point))
        gaps = np.where(same, 0.0, np.where(schema.is_categorical, 1.0, gaps))
        return np.asarray((gaps * self._weights).sum(axis=1))

    @cached_property
    def _weights(self) -> F64:
        """A model of few rows may overlook a column, so each keeps some weight."""
        weights: F64 = self.model.importances() + 0.25 / self.model.schema.n_columns
        return weights / float(weights.sum())

    def _distribution(self, points: F64x2) -> Mixture:
        model, known = self.model, self.known(points)
        features = model.feature_map.encode(Table(known))
        dist = uncertainty.distribution(model, features, self.n_threads).marginal([self.output])
        if model.summary is None or uncertainty.noise_of(model).extrapolates:
            return dist
        # An uncalibrated spread does not grow off the data, so a new level would seem a safe bet.
        low, high = model.summary.target_range[:, self.output]
        shares = (model.summary.excess_distance(known) * model.importances()).sum(axis=1)
        return dist.widened(np.sqrt(shares) * (high / 4 - low / 4))
