"""The feasible region of a search: its space, nonlinear constraints, relations and novelty cap."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from weald.design.search.arguments import read_space
from weald.design.search.kept_relations import KeptRelations
from weald.design.search.new_levels import merge_new_levels
from weald.design.search.nonlinear_constraints import NonlinearConstraints
from weald.design.search.space import Space
from weald.estimators.parameters import is_auto
from weald.estimators.parameters.domains import AUTO, BOOLEAN, NONE, Domain, reals
from weald.runtime.arrays import F64, F64x2
from weald.runtime.state import require
from weald.tables.schema import Schema
from weald.tables.summary.relations import Relations
from weald.tables.summary.training_summary import TrainingSummary

_INFINITY = Domain("inf", lambda x: isinstance(x, float) and x == math.inf)
_MAX_NOVELTY = AUTO | reals("above 0", lambda x: x > 0) | _INFINITY | NONE
_DRAWS, _ROOM = 512, 1.25


@dataclass(frozen=True)
class Region:
    """The points of the `space` that meet the `nonlinear` constraints and `max_novelty`.

    They also obey the relations that are `kept`. The `summary` is of the model's training rows.
    """

    summary: TrainingSummary | None
    nonlinear: NonlinearConstraints
    kept: KeptRelations
    max_novelty: float

    @classmethod
    def read(
        cls,
        schema: Schema,
        summary: TrainingSummary | None,
        rng: np.random.Generator,
        max_novelty: Any = None,
        relations: bool = False,
        **arguments: Any,
    ) -> Self:
        """Read the user's arguments. The rest are `bounds`, `fixed`, `integer` and `constraints`.

        With "auto", the cap is the trusted novelty, or a little over the least that they allow.
        """
        _MAX_NOVELTY.check(max_novelty=max_novelty)
        BOOLEAN.check(relations=relations)
        cap = math.inf if max_novelty is None or is_auto(max_novelty) else float(max_novelty)
        usual, known = np.full((2, schema.n_columns), np.nan), Relations.none()
        if summary is None:
            remedy = "This model keeps no summary of its rows, so leave out max_novelty."
            require(cap == math.inf, remedy)
        else:
            usual, known = summary.usual_ranges, summary.relations if relations else known
            if schema.low is summary.schema.low:  # The bounds are training's, not any candidates'.
                schema = replace(schema, low=summary.ranges[0], high=summary.ranges[1])
        space, functions = read_space(schema, usual, **arguments)
        kept = KeptRelations.of(space, known, schema.labels)
        region = cls(summary, NonlinearConstraints.of(kept.space, functions, rng), kept, cap)
        if summary is None or not is_auto(max_novelty):
            return region
        least = region.novelty(region.repair(region.draw(_DRAWS, rng), rng)).min()
        return replace(region, max_novelty=max(summary.trusted_novelty, _ROOM * least))

    @property
    def space(self) -> Space:
        return self.kept.space

    def draw(self, n_points: int, rng: np.random.Generator) -> F64x2:
        """Draw points in the space: half uniformly, and half like the training rows."""
        space = self.space
        points = space.draw(n_points, rng)
        if self.summary is not None:
            typical = self.summary.draw_rows(n_points, rng)
            is_taken = (space.width > 0) & ~np.isnan(typical)
            for j, codes in space.levels.items():
                is_taken[:, j] = np.isin(typical[:, j], codes)
            points[::2] = np.where(is_taken, typical, points)[::2]
        return space.project(points, space.width)

    def repair(self, points: F64x2, rng: np.random.Generator) -> F64x2:
        """Move points toward the region, where that is cheap. Steps are rounded at random."""
        space = self.space
        points = space.project(self.kept.separate(points, rng), space.width)
        if space.is_discrete.any():
            points = space.snapped(points, rng.random(points.shape))
            points = space.project(points, space.width * ~space.is_discrete)
        return self.nonlinear.repair(self.kept.solve_products(points, rng))

    def novelty(self, points: F64x2) -> F64:
        if self.summary is None:
            return np.zeros(len(points))
        return self.summary.novelty(merge_new_levels(self.summary.schema, points))

    def violation(self, points: F64x2, novelty: F64 | None = None) -> F64:
        """Return by how much each point of the space lies outside the region."""
        amounts = self.nonlinear.violations(points).sum(axis=1) + self.kept.violation(points)
        if self.max_novelty == math.inf:
            return np.asarray(amounts)
        novelty = self.novelty(points) if novelty is None else novelty
        return np.asarray(amounts + np.maximum(novelty - self.max_novelty, 0))

    def violations(self, points: F64x2) -> F64x2:
        """Return the `violation` as the one objective of a search."""
        return self.violation(points)[:, None]

    def shortfalls(self, point: F64) -> Iterator[str]:
        """Yield a phrase for each way in which a point of the space lies outside the region."""
        points = point[None]
        for k in np.flatnonzero(self.nonlinear.violations(points)[0]).tolist():
            number, function, low, high = self.nonlinear.constraints[k]
            yield (
                f"the best inputs found give constraints[{number}] the value "
                f"{function(points)[0]:.6g}, not one from {low:g} to {high:g}"
            )
        yield from self.kept.shortfalls(point)
        if (novelty := self.novelty(points)[0]) > self.max_novelty:
            yield f"the best inputs found have novelty {novelty:.3g}, over {self.max_novelty:.3g}"
