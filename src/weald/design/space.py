"""The search space of bounds, integers, levels and linear constraints, and projection onto it.

A point is a row as the model's schema reads it: numbers, seconds and levels' codes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from weald.runtime.arrays import F64, I64, F64x2, Mask

INTEGER_HINT = (
    "A column that was whole in training stays so, unless `integer` leaves it out "
    "(on the command line, --continuous)"
)

TOLERANCE = 1e-9  # After `project`, a sum may be off by this fraction of its terms.

_SWEEPS = 100
_CONVERGED = 1e-9  # As a fraction of the columns' ranges.


class LinearConstraints(NamedTuple):
    """low <= weights @ point <= high."""

    weights: F64x2
    low: F64
    high: F64


@dataclass(frozen=True)
class Space:
    """A box with linear constraints, some of whose columns are integers or categories.

    Attributes:
        low, high: the bounds. Where they are equal or NaN, a column not in `levels` is fixed.
        levels: the codes that each free category may take.
        usual: the range in which training's values usually lie, (2, n_columns), or NaN.
        asked: marks the columns that the user bounded or fixed.
    """

    low: F64
    high: F64
    is_integer: Mask
    levels: dict[int, I64]
    constraints: LinearConstraints
    usual: F64x2
    is_given: Mask

    @cached_property
    def core(self) -> F64x2:
        """The bounds cut to the `usual` range, so that no outlier sets the search's scale."""
        low, high = np.fmax(self.low, self.usual[0]), np.fmin(self.high, self.usual[1])
        overlaps = (low < high) & (self.low < self.high)
        return np.where(overlaps, [low, high], [self.low, self.high])

    @cached_property
    def width(self) -> F64:
        """The width of the `core`, which is 0 for a category or a fixed column."""
        return np.asarray(np.nan_to_num(self.core[1] - self.core[0]))

    @cached_property
    def constrained(self) -> Mask:
        """Marks the columns that occur in some linear constraint."""
        return np.asarray(self.constraints.weights.any(axis=0))

    def draw(self, n_points: int, rng: np.random.Generator) -> F64x2:
        """Return points that are uniform within the core."""
        points: F64x2 = self.core[0] + self.width * rng.random((n_points, len(self.low)))
        for j, codes in self.levels.items():
            points[:, j] = rng.choice(codes, n_points)
        return points

    def project(self, points: F64x2, width: F64) -> F64x2:
        """Return the nearest points that obey the bounds and, nearly, the constraints.

        Each column moves in units of its `width`, which is 0 to hold it still. The multipliers of
        the constraints are raised one at a time (Hildreth's method).
        """
        (weights, low, high), moves = self.constraints, width > 0
        lengths = np.linalg.norm(weights * width, axis=1)
        shifted, multipliers = points.copy(), np.zeros((len(weights), len(points)))
        for _ in range(_SWEEPS):
            largest = 0.0
            for k in np.flatnonzero(lengths).tolist():
                sums = self._sums(self._clip(shifted, moves))[:, k] + multipliers[k] * lengths[k]
                change = (sums - sums.clip(low[k], high[k])) / lengths[k] - multipliers[k]
                shifted -= change[:, None] * (weights[k] * width / lengths[k] * width)
                multipliers[k] += change
                largest = max(largest, np.abs(change).max())
            if largest < _CONVERGED:
                break
        return self._clip(shifted, moves)

    def make_feasible(self, points: F64x2) -> F64x2:
        """Return nearby points that meet the bounds, the constraints and integrality exactly."""
        result = np.where(self.is_integer, points.round(), points)
        constrained, n_constraints = self.constrained, len(self.constraints.low)
        costs = 1 / np.where(self.width > 0, self.width, 1)[constrained]  # Of a unit of distance.
        for i in np.flatnonzero(~self.allows(result)).tolist():
            result[i, constrained] = self._solve(costs, n_constraints, points[i, constrained])
        return np.where(self.is_integer, result.round() + 0.0, self._clip(result, self.width > 0))

    def allows(self, points: F64x2, rounding: float = 1e-12) -> Mask:
        """Mark the points that meet the bounds, and the constraints to within `rounding`."""
        (weights, low, high), sums = self.constraints, self._sums(points)
        sizes = np.abs(points[:, self.constrained]) @ np.abs(weights[:, self.constrained].T)
        slack = rounding * sizes
        outside = ((points < self.low) | (points > self.high)) & (self.width > 0)
        return np.asarray(((low - slack <= sums) & (sums <= high + slack)).all(1) & ~outside.any(1))

    def contains(self, points: F64x2) -> Mask:
        """Like `allows`, for the user's candidates: also check fixed values, levels and integers.

        A missing value is in no range, but passes in a column that the user did not bound.
        """
        inside = (self.low <= points) & (points <= self.high)
        inside |= np.isnan(points) & np.isnan(self.low)
        for j, codes in self.levels.items():
            inside[:, j] = np.isin(points[:, j], codes)
        inside = (inside | ~self.is_given) & ~(self.is_integer & (points % 1 > 0))
        return np.asarray(inside.all(axis=1) & self.allows(points, TOLERANCE))

    def require_feasible(self) -> None:
        """Raise `ValueError` for the first constraint that the bounds and earlier ones rule out."""
        weights, low, high = self.constraints
        for k, row in enumerate(weights[:, self.constrained]):
            if not self.constrained.any() and low[k] <= 0 <= high[k]:
                continue
            if self.constrained.any() and self._solve(0 * row, k + 1) is not None:
                continue
            least, most = (row @ self._solve(sign * row, k) if row.any() else 0 for sign in (1, -1))
            cause = f"its sum can only lie between {least:g} and {most:g}"
            if least <= high[k] and low[k] <= most:
                cause = f"no whole numbers give that. {INTEGER_HINT}"
            raise ValueError(
                f"The request contradicts itself. constraints[{k}] wants a sum from {low[k]:g} to "
                f"{high[k]:g}, but with the bounds (by default the training ranges), the fixed "
                f"values{' and the constraints before it' * bool(k)}, {cause}."
            )

    def _clip(self, points: F64x2, moves: Mask) -> F64x2:
        return np.where(moves, points.clip(self.low, self.high), points)

    def _sums(self, points: F64x2) -> F64x2:
        sums: F64x2 = points[:, self.constrained] @ self.constraints.weights[:, self.constrained].T
        return sums

    def _solve(self, costs: F64, n_constraints: int, near: F64 | None = None) -> Any:
        """Return the constrained columns' cheapest values under the first constraints, or None.

        This is a mixed-integer linear program. The costs apply to the values or, with `near`, to
        their distances from that point. The solver's tolerances are absolute, so it sees each real
        column as a fraction of its width.
        """
        weights, low, high = (part[:n_constraints] for part in self.constraints)
        origin, top = self.low[self.constrained], self.high[self.constrained]
        width, is_integer = self.width[self.constrained], self.is_integer[self.constrained]
        weights = weights[:, self.constrained]
        unit = np.where(is_integer | (width == 0), 1.0, width)
        sizes = np.maximum(np.abs(weights * unit).max(axis=1, initial=0), 1e-300)
        rows, eye = weights * unit / sizes[:, None], np.eye(len(unit))
        limits = [(np.c_[rows, 0 * rows], *(np.array([low, high]) - weights @ origin) / sizes)]
        costs = costs * unit / (np.abs(costs * unit).max() or 1.0)
        if near is not None:
            start = (near - origin) / unit
            limits += [(np.c_[eye, eye], start, np.inf), (np.c_[eye, -eye], -np.inf, start)]
        found = optimize.milp(
            np.r_[costs, 0 * costs] if near is None else np.r_[0 * costs, costs],
            integrality=np.r_[is_integer, 0 * is_integer],
            bounds=optimize.Bounds(0, np.tile((top - origin) / unit, 2)),
            constraints=[optimize.LinearConstraint(*limit) for limit in limits if len(limit[0])],
        )
        return origin + unit * found.x[: len(unit)] if found.success else None
