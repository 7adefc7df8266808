"""Constraints that are the user's own functions: measure and repair their violations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from weald.design.search.space import Space
from weald.runtime.arrays import F64, I64, F64x2

_NEWTON_STEPS = 4
_EPSILON = 1e-6  # The finite differences' step, as a fraction of the columns' ranges.
_TOLERANCE = 1e-7  # In units of a function's scale. An equality cannot be met to the last bit.


class NonlinearConstraint(NamedTuple):
    """low <= function(points) <= high."""

    number: int  # Its position among the user's constraints.
    function: Callable[[F64x2], F64]
    low: float
    high: float


@dataclass(frozen=True)
class NonlinearConstraints:
    """All the nonlinear constraints. A violation is measured in its function's `scales`."""

    space: Space
    constraints: list[NonlinearConstraint]
    scales: F64

    @classmethod
    def of(
        cls, space: Space, constraints: list[NonlinearConstraint], rng: np.random.Generator
    ) -> Self:
        """Take as each function's scale its mean absolute deviation over random points."""
        points, scales = space.draw(256, rng), []
        for constraint in constraints:
            values = constraint.function(points)
            values = values[np.isfinite(values)]
            scales.append(len(values) and np.abs(values - np.median(values)).mean())
        return cls(space, constraints, np.array([scale or 1.0 for scale in scales]))

    def violations(self, points: F64x2) -> F64x2:
        """Return by how much each point violates each constraint, (n_points, n_constraints)."""
        found = np.zeros((len(points), len(self.constraints)))
        for k, (_, function, low, high) in enumerate(self.constraints):
            values = function(points)
            outside = np.maximum(low - values, values - high) / self.scales[k]
            found[:, k] = np.nan_to_num(outside - _TOLERANCE * (low == high), nan=1e9).clip(0, 1e9)
        return found

    def repair(self, points: F64x2) -> F64x2:
        """Move infeasible points toward the constraints by Newton steps in the real columns."""
        space, points = self.space, points.copy()
        free = np.flatnonzero((space.width > 0) & ~space.is_discrete)
        for _ in range(_NEWTON_STEPS if self.constraints and len(free) else 0):
            rows = np.flatnonzero(self.violations(points).any(axis=1))
            if len(rows):
                points[np.ix_(rows, free)] += self._step(points[rows], free) * space.width[free]
                points[rows] = space.project(points[rows], space.width * ~space.is_discrete)
        return points

    def _step(self, points: F64x2, free: I64) -> F64x2:
        """Return the shortest Newton step in the `free` columns, in units of their widths.

        The step keeps the linear equalities, and leaves a column that is at a bound there.
        """
        space, (weights, lower, upper) = self.space, self.space.constraints
        inside = (space.low < points) & (points < space.high)
        epsilons = np.where(points > space.core.mean(axis=0), -_EPSILON, _EPSILON)[:, free]
        moved = points[:, None].repeat(1 + len(free), axis=1)
        moved[:, 1 + np.arange(len(free)), free] += epsilons * space.width[free]
        gradients, residuals = [], []
        for (_, function, low, high), scale in zip(self.constraints, self.scales, strict=True):
            values = function(moved.reshape(-1, points.shape[1])).reshape(len(points), -1) / scale
            margin = min(10 * _TOLERANCE, (high - low) / scale / 2)
            residual = values[:, 0].clip(low / scale + margin, high / scale - margin) - values[:, 0]
            with np.errstate(invalid="ignore"):
                gradient = (values[:, 1:] - values[:, :1]) / epsilons
            gradients.append(gradient * ((residual != 0) | (low == high))[:, None])
            residuals.append(residual)
        for row in weights[lower == upper][:, free] * space.width[free]:
            gradients.append(np.tile(row / (np.abs(row).max() or 1.0), (len(points), 1)))
            residuals.append(np.zeros(len(points)))
        jacobians = np.nan_to_num(np.stack(gradients, axis=1), posinf=0, neginf=0)
        wanted = np.nan_to_num(np.stack(residuals, axis=1), posinf=0, neginf=0)
        steps = np.linalg.pinv(jacobians * inside[:, None, free], 1e-6) @ wanted[:, :, None]
        return np.asarray(steps[:, :, 0].clip(-1, 1))
