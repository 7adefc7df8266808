"""Constraints that are the user's own functions, and a way back into them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from weald.design.space import Space
from weald.runtime.arrays import F64, I64, F64x2

_NEWTON_STEPS = 4
_PROBE = 1e-6  # As a share of the columns' ranges.
_CLOSE = 1e-7  # Of a function's usual spread. An equality cannot be met to the last bit.


class Limit(NamedTuple):
    number: int  # Its place among the user's constraints.
    function: Callable[[F64x2], F64]
    low: float
    high: float


@dataclass(frozen=True)
class Limits:
    """`spreads` has each function's usual one, to measure its violations by."""

    space: Space
    each: list[Limit]
    spreads: F64

    @classmethod
    def of(cls, space: Space, each: list[Limit], rng: np.random.Generator) -> "Limits":
        points, spreads = space.draw(256, rng), []
        for limit in each:
            values = limit.function(points)
            values = values[np.isfinite(values)]
            spreads.append(len(values) and np.abs(values - np.median(values)).mean())
        return cls(space, each, np.array([spread or 1.0 for spread in spreads]))

    def violations(self, points: F64x2) -> F64x2:
        """Return how far outside each limit the points are, (n_points, n_limits)."""
        found = np.zeros((len(points), len(self.each)))
        for k, (_, function, low, high) in enumerate(self.each):
            values = function(points)
            outside = np.maximum(low - values, values - high) / self.spreads[k]
            found[:, k] = np.nan_to_num(outside - _CLOSE * (low == high), nan=1e9).clip(0, 1e9)
        return found

    def repair(self, points: F64x2) -> F64x2:
        """Take Newton's shortest steps toward the limits, in columns that need not be whole."""
        space, points = self.space, points.copy()
        free = np.flatnonzero((space.width > 0) & ~space.whole)
        for _ in range(_NEWTON_STEPS if self.each and len(free) else 0):
            rows = np.flatnonzero(self.violations(points).any(axis=1))
            if len(rows):
                points[np.ix_(rows, free)] += self._step(points[rows], free) * space.width[free]
                points[rows] = space.project(points[rows], space.width * ~space.whole)
        return points

    def _step(self, points: F64x2, free: I64) -> F64x2:
        """Equalities of sums are kept, and a column that is at a bound stays there."""
        space, (weights, least, most) = self.space, self.space.constraints
        inside = (space.low < points) & (points < space.high)
        probes = np.where(points > space.core.mean(axis=0), -_PROBE, _PROBE)[:, free]
        moved = points[:, None].repeat(1 + len(free), axis=1)
        moved[:, 1 + np.arange(len(free)), free] += probes * space.width[free]
        slopes, gaps = [], []
        for (_, function, low, high), spread in zip(self.each, self.spreads, strict=True):
            values = function(moved.reshape(-1, points.shape[1])).reshape(len(points), -1) / spread
            margin = min(10 * _CLOSE, (high - low) / spread / 2)
            gap = values[:, 0].clip(low / spread + margin, high / spread - margin) - values[:, 0]
            with np.errstate(invalid="ignore"):
                slope = (values[:, 1:] - values[:, :1]) / probes
            slopes.append(slope * ((gap != 0) | (low == high))[:, None])
            gaps.append(gap)
        for row in weights[least == most][:, free] * space.width[free]:
            slopes.append(np.tile(row / (np.abs(row).max() or 1.0), (len(points), 1)))
            gaps.append(np.zeros(len(points)))
        matrices = (
            np.nan_to_num(np.stack(slopes, axis=1), posinf=0, neginf=0) * inside[:, None, free]
        )
        wanted = np.nan_to_num(np.stack(gaps, axis=1), posinf=0, neginf=0)
        return np.asarray(
            (np.linalg.pinv(matrices, 1e-6) @ wanted[:, :, None])[:, :, 0].clip(-1, 1)
        )
