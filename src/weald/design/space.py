"""The inputs that a design may take, and ways to stay among them.

A point is a row of the model's table: numbers, seconds and levels' codes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from weald.runtime.arrays import F64, I64, F64x2, Mask

NOT_WHOLE = (
    "A column that was whole in training stays so, unless `integer` leaves it out "
    "(on the command line, --continuous)"
)

NEARLY = 1e-9  # A sum may miss by this share of its terms, which `settle` mends.

_SWEEPS = 100
_CLOSE = 1e-9  # As a share of the columns' ranges.


class Constraints(NamedTuple):
    """low <= weights @ point <= high."""

    weights: F64x2
    low: F64
    high: F64


@dataclass(frozen=True)
class Space:
    """A column whose ends are equal or NaN is fixed, unless `levels` lists its codes.

    `usual` has the ends (2, n_columns) of where training's values lie, if that is known.
    `asked` marks the columns that the user bounded or fixed.
    """

    low: F64
    high: F64
    whole: Mask
    levels: dict[int, I64]
    constraints: Constraints
    usual: F64x2
    asked: Mask

    @cached_property
    def core(self) -> F64x2:
        """The usual part of the bounds, if any. One far value must not set the search's scale."""
        low, high = np.fmax(self.low, self.usual[0]), np.fmin(self.high, self.usual[1])
        overlaps = (low < high) & (self.low < self.high)
        return np.where(overlaps, [low, high], [self.low, self.high])

    @cached_property
    def width(self) -> F64:
        """That of the core, which is 0 for a category or a fixed column."""
        return np.asarray(np.nan_to_num(self.core[1] - self.core[0]))

    @cached_property
    def tied(self) -> Mask:
        """The columns that some constraint reads."""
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
            if largest < _CLOSE:
                break
        return self._clip(shifted, moves)

    def settle(self, points: F64x2) -> F64x2:
        """Return nearby points that obey everything, whole numbers included."""
        settled = np.where(self.whole, points.round(), points)
        for i in np.flatnonzero(~self.allows(settled)).tolist():
            settled[i, self.tied] = self._nearest(points[i, self.tied])
        return np.where(self.whole, settled.round() + 0.0, self._clip(settled, self.width > 0))

    def allows(self, points: F64x2, rounding: float = 1e-12) -> Mask:
        """Whether points obey the bounds, and the constraints to within rounding."""
        (weights, low, high), sums = self.constraints, self._sums(points)
        slack = rounding * (np.abs(points[:, self.tied]) @ np.abs(weights[:, self.tied].T))
        outside = ((points < self.low) | (points > self.high)) & (self.width > 0)
        return np.asarray(((low - slack <= sums) & (sums <= high + slack)).all(1) & ~outside.any(1))

    def contains(self, points: F64x2) -> Mask:
        """Like `allows`, for points from elsewhere, which may have other fixed values or levels.

        A missing value is in no range, but passes where the user asked for nothing.
        """
        inside = ((self.low <= points) & (points <= self.high)) | np.isnan(points) & np.isnan(
            self.low
        )
        for j, codes in self.levels.items():
            inside[:, j] = np.isin(points[:, j], codes)
        inside = (inside | ~self.asked) & ~(self.whole & (points % 1 > 0))
        return np.asarray(inside.all(axis=1) & self.allows(points, NEARLY))

    def require_possible(self) -> None:
        """Name the first constraint that cannot hold with the bounds and those before it."""
        weights, low, high = self.constraints
        for k, row in enumerate(weights[:, self.tied]):
            if not self.tied.any() and low[k] <= 0 <= high[k]:
                continue
            if self.tied.any() and self._solve(0 * row, k + 1) is not None:
                continue
            least, most = (row @ self._solve(sign * row, k) if row.any() else 0 for sign in (1, -1))
            cause = f"its sum can only lie between {least:g} and {most:g}"
            if least <= high[k] and low[k] <= most:
                cause = f"no whole numbers give that. {NOT_WHOLE}"
            raise ValueError(
                f"The request contradicts itself. constraints[{k}] wants a sum from {low[k]:g} to "
                f"{high[k]:g}, but with the bounds (by default the training ranges), the fixed "
                f"values{' and the constraints before it' * bool(k)}, {cause}."
            )

    def _clip(self, points: F64x2, moves: Mask) -> F64x2:
        return np.where(moves, points.clip(self.low, self.high), points)

    def _sums(self, points: F64x2) -> F64x2:
        sums: F64x2 = points[:, self.tied] @ self.constraints.weights[:, self.tied].T
        return sums

    def _nearest(self, point: F64) -> F64:
        """Minimise the sum of the tied columns' distances from the point, each over its width."""
        costs = 1 / np.where(self.width > 0, self.width, 1)[self.tied]
        return np.asarray(self._solve(costs, len(self.constraints.low), point))

    def _solve(self, costs: F64, n_constraints: int, near: F64 | None = None) -> Any:
        """Return the tied columns of least cost under the first constraints, or None if none exist.

        The costs are of the columns or, with `near`, of their distances from that. The solver's
        tolerances are absolute, so it sees columns that are not whole as shares of their widths.
        """
        weights, low, high = (part[:n_constraints] for part in self.constraints)
        origin, top, width, whole = (
            x[self.tied] for x in (self.low, self.high, self.width, self.whole)
        )
        unit, weights = np.where(whole | (width == 0), 1.0, width), weights[:, self.tied]
        sizes = np.maximum(np.abs(weights * unit).max(axis=1, initial=0), 1e-300)
        rows, eye = weights * unit / sizes[:, None], np.eye(len(unit))
        limits = [(np.c_[rows, 0 * rows], *(np.array([low, high]) - weights @ origin) / sizes)]
        costs = costs * unit / (np.abs(costs * unit).max() or 1.0)
        if near is not None:
            start = (near - origin) / unit
            limits += [(np.c_[eye, eye], start, np.inf), (np.c_[eye, -eye], -np.inf, start)]
        found = optimize.milp(
            np.r_[costs, 0 * costs] if near is None else np.r_[0 * costs, costs],
            integrality=np.r_[whole, 0 * whole],
            bounds=optimize.Bounds(0, np.tile((top - origin) / unit, 2)),
            constraints=[optimize.LinearConstraint(*limit) for limit in limits if len(limit[0])],
        )
        return origin + unit * found.x[: len(unit)] if found.success else None
