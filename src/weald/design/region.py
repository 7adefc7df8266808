"""The feasible region of a search: the search space, nonlinear constraints and a novelty cap."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from weald.design.arguments import read_space
from weald.design.new_levels import merge_new_levels
from weald.design.nonlinear_constraints import NonlinearConstraints
from weald.design.space import Space
from weald.estimators.parameters.domains import NONE, reals
from weald.models.model import Model
from weald.runtime.arrays import F64, F64x2
from weald.tables.schema import Schema

_MAX_NOVELTY = NONE | reals("above 0", lambda x: x > 0)


@dataclass(frozen=True)
class Region:
    """The points of the `space` that meet the `nonlinear` constraints and `max_novelty`."""

    model: Model
    space: Space
    nonlinear: NonlinearConstraints
    max_novelty: float | None

    @classmethod
    def read(cls, model: Model, schema: Schema, rng: np.random.Generator, **arguments: Any) -> Self:
        """Read the user's `bounds`, `fixed`, `integer`, `constraints` and `max_novelty`."""
        max_novelty, usual = arguments.pop("max_novelty"), np.full((2, schema.n_columns), np.nan)
        _MAX_NOVELTY.check(max_novelty=max_novelty)
        if model.summary is not None:
            usual, (low, high) = model.summary.usual_ranges, model.summary.ranges
            if (
                schema.low is model.schema.low
            ):  # The bounds are training's, not those of candidates.
                schema = replace(schema, low=low, high=high)
        elif max_novelty is not None:
            raise ValueError("This model keeps no summary of its rows, so leave out max_novelty.")
        space, functions = read_space(schema, usual, **arguments)
        return cls(model, space, NonlinearConstraints.of(space, functions, rng), max_novelty)

    @property
    def is_linear(self) -> bool:
        """Whether bounds and linear constraints are all that restrict the points."""
        return not self.nonlinear.constraints and self.max_novelty is None

    def draw(self, n_points: int, rng: np.random.Generator) -> F64x2:
        """Draw points in the space: half uniformly, and half between typical training rows."""
        space = self.space
        points = space.draw(n_points, rng)
        if (summary := self.model.summary) is not None:
            first, second = rng.choice(summary.typical_rows(), (2, n_points))
            typical = first + (second - first) * rng.random((n_points, 1)) / 2
            taken = (np.arange(n_points) % 2 == 0)[:, None] & (space.width > 0) & ~np.isnan(typical)
            points = np.where(taken, typical, points)
        return space.project(points, space.width)

    def repair(self, points: F64x2, rng: np.random.Generator) -> F64x2:
        """Move points toward the region, where that is cheap. Integers are rounded at random."""
        space = self.space
        points = space.project(points, space.width)
        if space.is_integer.any():
            points = np.where(space.is_integer, np.floor(points + rng.random(points.shape)), points)
            points = space.project(points, space.width * ~space.is_integer)
        return self.nonlinear.repair(points)

    def novelty(self, points: F64x2) -> F64:
        if (summary := self.model.summary) is None:
            return np.zeros(len(points))
        return summary.novelty(merge_new_levels(self.model.schema, points))

    def violation(self, points: F64x2, novelty: F64) -> F64:
        """Return by how much each point violates the nonlinear constraints and `max_novelty`."""
        excess = 0.0 if self.max_novelty is None else np.maximum(novelty - self.max_novelty, 0)
        return np.asarray(self.nonlinear.violations(points).sum(axis=1) + excess)

    def shortfalls(self, point: F64) -> Iterator[str]:
        """Yield a phrase for each nonlinear constraint or novelty cap that the point violates."""
        points = point[None]
        for k in np.flatnonzero(self.nonlinear.violations(points)[0]).tolist():
            number, function, low, high = self.nonlinear.constraints[k]
            yield (
                f"the best inputs found give constraints[{number}] the value "
                f"{function(points)[0]:.6g}, not one from {low:g} to {high:g}"
            )
        if self.max_novelty is not None and (novelty := self.novelty(points)[0]) > self.max_novelty:
            yield f"the best inputs found have novelty {novelty:.3g}, over {self.max_novelty:g}"
