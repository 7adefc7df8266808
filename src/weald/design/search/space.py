"""The search space of bounds, steps, levels and linear constraints, and projection onto it.

A point is a row as the model's schema reads it: numbers, seconds and levels' codes.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from weald.design.search.program import Linear, Program, total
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

    def joined(self, weights: F64, low: float, high: float) -> "LinearConstraints":
        """Return these constraints and one more."""
        return LinearConstraints(
            np.r_[self.weights, [weights]], np.r_[self.low, low], np.r_[self.high, high]
        )


@dataclass(frozen=True)
class Space:
    """A box with linear constraints, some of whose columns are discrete or categories.

    Attributes:
        low, high: the bounds. Where they are equal or NaN, a column not in `levels` is fixed.
        levels: the codes that each free category may take.
        usual: the range in which training's values usually lie, (2, n_columns), or NaN.
        is_given: marks the columns that the user bounded or fixed.
        choices: the ascending values that each of some numbers is limited to.
    """

    low: F64
    high: F64
    is_integer: Mask
    levels: dict[int, I64]
    constraints: LinearConstraints
    usual: F64x2
    is_given: Mask
    choices: dict[int, F64] = field(default_factory=dict)

    @cached_property
    def is_discrete(self) -> Mask:
        """Marks the numbers that are integers, or have `choices`."""
        return np.asarray(self.is_integer | np.isin(np.arange(len(self.low)), list(self.choices)))

    @cached_property
    def is_free(self) -> Mask:
        is_free = self.width > 0
        is_free[list(self.levels)] = [len(x) > 1 for x in self.levels.values()]
        return is_free

    @cached_property
    def step(self) -> F64:
        """The mean step between a discrete number's values, and 0 for any other column."""
        step = self.is_integer * 1.0
        step[list(self.choices)] = [np.ptp(x) / max(len(x) - 1, 1) for x in self.choices.values()]
        return step

    @cached_property
    def core(self) -> F64x2:
        """The bounds cut to the `usual` range, so that no outlier sets the search's scale."""
        low, high = np.fmax(self.low, self.usual[0]), np.fmin(self.high, self.usual[1])
        overlaps = (low < high) & (self.low < self.high)
        overlaps[list(self.choices)] = False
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
        for j, values in (self.levels | self.choices).items():
            points[:, j] = rng.choice(values, n_points)
        return points

    def snap(self, j: int, values: F64, noise: F64 | float = 0.5) -> F64:
        """Round column j's values to allowed ones. `noise`, from 0 to 1, is added in steps."""
        if (allowed := self.choices.get(j)) is None:
            return np.floor(values + noise) + 0.0 if self.is_integer[j] else values
        places = np.interp(np.nan_to_num(values), allowed, np.arange(len(allowed))) + noise
        return np.asarray(allowed[places.astype(np.intp).clip(0, len(allowed) - 1)])

    def snapped(self, points: F64x2, noise: F64x2 | None = None) -> F64x2:
        points = points.copy()
        for j in np.flatnonzero(self.is_discrete).tolist():
            points[:, j] = self.snap(j, points[:, j], 0.5 if noise is None else noise[:, j])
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
        result, columns = self._clip(self.snapped(points), self.width > 0), self._summed
        for i in np.flatnonzero(~self.allows(result)).tolist():
            values, distances = self.add_to(program := Program(), columns)[0], []
            for j in (j for j in columns if self.width[j]):
                distances.append(distance := program.variable(0, np.inf))
                for sign in 1.0, -1.0:
                    offset = (values[j] - points[i, j]) * (sign / self.width[j])
                    program.constrain(offset - distance, high=0)
            if (found := program.minimise(total(distances)).values) is not None:
                result[i, columns] = [values[j].at(found) for j in columns]
        return self._clip(self.snapped(result), self.width > 0)

    def add_to(
        self, program: Program, columns: list[int], n_constraints: int | None = None
    ) -> tuple[dict[int, Linear], dict[int, dict[float, Linear]]]:
        """Give a program these columns, with any that have constraints, and the first constraints.

        Return their values and, for levels and for uneven choices, an indicator of each.
        """
        values, indicators = {}, {}
        for j in sorted({*columns, *self._summed}):
            low, high, step = self.low.item(j), self.high.item(j), self.step.item(j)
            allowed = self.levels.get(j, self.choices.get(j))
            if allowed is not None and not (step and np.allclose(np.diff(allowed), step, 1e-9, 0)):
                indicators[j] = flags = {x: program.binary() for x in allowed.tolist()}
                program.constrain(total(flags.values()), 1, 1)
                values[j] = total(flag * x for x, flag in flags.items())
            elif step and low < high:
                values[j] = program.variable(0, round((high - low) / step), True) * step + low
            else:
                values[j] = program.between(low, high) if low < high else Linear(low)
        for weights, low, high in zip(*(x[:n_constraints] for x in self.constraints), strict=True):
            program.constrain(weighted_sum(values, weights), low, high)
        return values, indicators

    @property
    def is_feasible(self) -> bool:
        self.add_to(program := Program(), [])
        return program.minimise(Linear()).values is not None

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
        for j in self.choices:
            inside[:, j] = np.isclose(points[:, j], self.snap(j, points[:, j]), TOLERANCE, 0)
        inside = (inside | ~self.is_given) & ~(self.is_integer & (points % 1 > 0))
        return np.asarray(inside.all(axis=1) & self.allows(points, TOLERANCE))

    def require_feasible(self) -> None:
        """Raise `ValueError` for the first constraint that the bounds and earlier ones rule out."""
        for k, (weights, low, high) in enumerate(zip(*self.constraints, strict=True)):
            wanted = weighted_sum(self.add_to(program := Program(), [], k)[0], weights)
            least, most = (sign * program.minimise(wanted * sign).bound + 0.0 for sign in (1, -1))
            program.constrain(wanted, low, high)
            if program.minimise(Linear()).values is not None:
                continue
            cause = f"its sum can only lie between {least:g} and {most:g}"
            if least <= high and low <= most:
                cause = f"no whole numbers give that. {INTEGER_HINT}"
                cause = "none of the steps or choices give that" if self.choices else cause
            raise ValueError(
                f"The request contradicts itself. constraints[{k}] wants a sum from {low:g} to "
                f"{high:g}, but with the bounds (by default the training ranges), the fixed "
                f"values{' and the constraints before it' * bool(k)}, {cause}."
            )

    def _clip(self, points: F64x2, moves: Mask) -> F64x2:
        return np.where(moves, points.clip(self.low, self.high), points)

    def _sums(self, points: F64x2) -> F64x2:
        sums: F64x2 = points[:, self.constrained] @ self.constraints.weights[:, self.constrained].T
        return sums

    @cached_property
    def _summed(self) -> list[int]:
        return list(np.flatnonzero(self.constrained).tolist())


def weighted_sum(values: dict[int, Linear], weights: F64) -> Linear:
    return total(values[j] * weights.item(j) for j in np.flatnonzero(weights).tolist())
