"""Join a model's predictions with a Gaussian process for each output that `suggest` looks at."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from weald.design.experiments.posterior import Coordinates, Posterior
from weald.design.goals import Goal
from weald.models.model import Model
from weald.runtime.arrays import Array, F64x2, F64x3
from weald.runtime.streams import stream

_MOST_ROWS, _MOST_COLUMNS = 512, 40
_SHARE = 0.5  # Of the process in the mean, where it has all of the model's rows.
_ROWS_TO_WEIGH = 50  # From so many, the model's spread says where the noise is wide.


@dataclass(frozen=True)
class Beliefs:
    """The means and the ignorance of some outputs. The process has a `share` in the means."""

    goal: Goal
    coordinates: Coordinates
    posteriors: dict[int, Posterior]
    share: float

    @classmethod
    def fit(cls, goal: Goal, outputs: list[int], points: F64x2, ends: F64x3, extent: F64x2) -> Self:
        """Fit the processes to rows whose results lie between `ends`, (n_rows, d, 2).

        The model's prediction stands in for a result as far as it is not known. The points of the
        `extent` show the columns' ranges.
        """
        model, some = goal.model, np.sort(stream(0).permutation(len(points))[:_MOST_ROWS])
        points, ends = points[some], ends[some]
        every = np.nan_to_num(np.r_[points, extent], nan=np.inf)
        order = np.argsort(-model.importances(), kind="stable")
        columns = np.sort(order[(every != every[0]).any(axis=0)[order]][:_MOST_COLUMNS])
        coordinates = Coordinates.of(goal.schema, every, columns)
        y = np.fmin(np.fmax(goal.predict(points), ends[:, :, 0]), ends[:, :, 1])
        n_rows, weights = model.n_training_rows if model.summary else len(y), np.ones_like(y)
        if n_rows >= _ROWS_TO_WEIGH and model.noise is not None:
            deviations = goal.distribution(points).std().reshape(y.shape).clip(1e-150)
            weights = (np.median(deviations, axis=0) / deviations).clip(0.2, 3) ** 2
        inputs, feature = coordinates.apply(points), coordinates.feature
        posteriors = {k: Posterior.fit(inputs, feature, y[:, k], weights[:, k]) for k in outputs}
        return cls(goal, coordinates, posteriors, _SHARE * min(len(y) / n_rows, 1.0))

    @property
    def model(self) -> Model:
        return self.goal.model

    @property
    def outputs(self) -> list[int]:
        return list(self.posteriors)

    def moments(self, points: F64x2) -> tuple[F64x2, F64x2]:
        """Return the means and their standard deviations, (n_outputs, n_points) each."""
        inputs, predicted = (
            self.coordinates.apply(points),
            self.goal.predict(points).T[self.outputs],
        )
        means, deviations = np.swapaxes([x.moments(inputs) for x in self.posteriors.values()], 0, 1)
        return predicted + self.share * (means - predicted), deviations

    def draw(self, points: F64x2, n_draws: int, rng: np.random.Generator) -> Array:
        """Return joint draws of the outputs without their noise, (n_outputs, n_draws, n_points)."""
        inputs = self.coordinates.apply(points)
        errors = [x.draw_errors(inputs, n_draws, rng) for x in self.posteriors.values()]
        return np.asarray(self.moments(points)[0][:, None] + errors)
