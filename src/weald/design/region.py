"""Where a search may go: the space, the user's functions, and nearness to the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.design.arguments import read_limits, read_space
from weald.design.nonlinear_constraints import Limits
from weald.design.space import Space
from weald.estimators.parameters.domains import NONE, reals
from weald.models.model import Model
from weald.runtime.arrays import F64, F64x2
from weald.runtime.state import require
from weald.tables.reading.columns import error_context
from weald.tables.schema import Schema

_LIMIT = NONE | reals("above 0", lambda x: x > 0)


@dataclass(frozen=True)
class Region:
    model: Model
    space: Space
    limits: Limits
    max_novelty: float | None

    @classmethod
    def read(
        cls, model: Model, schema: Schema, rng: np.random.Generator, **request: Any
    ) -> "Region":
        """Read the user's bounds, fixed, integer, constraints and max_novelty."""
        most, constraints = request.pop("max_novelty"), request.pop("constraints")
        _LIMIT.check(max_novelty=most)
        require(most is None or model.summary, "This model keeps no summary of its rows.")
        with error_context("constraints"):
            constraints = list(() if constraints is None else constraints)
        usual = np.full((2, schema.n_columns), np.nan)
        if model.summary is not None:
            usual, (low, high) = model.summary.usual_ranges, model.summary.ranges
            if schema is model.schema:  # The bounds are training's, not those of candidates.
                schema = replace(schema, low=low, high=high)
        space = read_space(schema, usual, constraints=constraints, **request)
        return cls(model, space, Limits.of(space, read_limits(schema, constraints), rng), most)

    @property
    def is_linear(self) -> bool:
        return not self.limits.each and self.max_novelty is None

    def draw(self, n_points: int, rng: np.random.Generator) -> F64x2:
        """Draw points within the bounds and, every other one, among the training rows."""
        space = self.space
        points = space.draw(n_points, rng)
        if (summary := self.model.summary) is not None:
            first, second = rng.choice(summary.typical_rows(), (2, n_points))
            typical = first + (second - first) * rng.random((n_points, 1)) / 2
            taken = (np.arange(n_points) % 2 == 0)[:, None] & (space.width > 0) & ~np.isnan(typical)
            points = np.where(taken, typical, points)
        return space.project(points, space.width)

    def tidy(self, points: F64x2, rng: np.random.Generator) -> F64x2:
        """Bring points into the region as far as is cheap. Whole numbers are rounded by lot."""
        space = self.space
        points = space.project(points, space.width)
        if space.whole.any():
            points = np.where(space.whole, np.floor(points + rng.random(points.shape)), points)
            points = space.project(points, space.width * ~space.whole)
        return self.limits.repair(points)

    def novelty(self, points: F64x2) -> F64:
        summary = self.model.summary
        return np.zeros(len(points)) if summary is None else summary.novelty(points)

    def violation(self, points: F64x2, novelty: F64) -> F64:
        """Return 0 for a point that obeys the functions and `max_novelty`, and else more."""
        excess = 0.0 if self.max_novelty is None else np.maximum(novelty - self.max_novelty, 0)
        return np.asarray(self.limits.violations(points).sum(axis=1) + excess)

    def shortfalls(self, point: F64) -> Iterator[str]:
        points = point[None]
        for limit, violation in zip(
            self.limits.each, self.limits.violations(points)[0], strict=True
        ):
            if violation:
                yield (
                    f"the best inputs found give constraints[{limit.number}] the value "
                    f"{limit.function(points)[0]:.6g}, not one from {limit.low:g} to {limit.high:g}"
                )
        if self.max_novelty is not None and (novelty := self.novelty(points)[0]) > self.max_novelty:
            yield f"the best inputs found have novelty {novelty:.3g}, over {self.max_novelty:g}"
