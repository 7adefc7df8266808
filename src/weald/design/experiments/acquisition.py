"""The acquisition function of `suggest`: the expected gain in hypervolume, and a batch by it.

With one goal, that is the expected improvement. With more, the hypervolume is a mean over
directions of how far the best point reaches along each (Golovin and Zhang), so one greedy rule
serves any number of goals.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from weald.design.experiments.beliefs import Beliefs
from weald.design.requirements import Range
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.streams import stream
from weald.runtime.threads import blocks

_DRAWS, _DIRECTIONS, _QUICK_DRAWS, _SHORTLIST = 512, 4, 64, 768
_TAIL = 1e-4  # Of a point's near miss, which ranks points where no draw improves.


class Objective(NamedTuple):
    output: int
    sign: float  # 1 to maximise, and -1 to minimise.


@dataclass(frozen=True)
class Acquisition:
    """Gains over the `baseline` points or, for one goal, over a given value of `best`.

    A point counts only in the draws in which its outcomes would meet the `requirements`.
    """

    beliefs: Beliefs
    objectives: list[Objective]
    requirements: dict[int, Range]
    baseline: F64x2
    best: float | None

    def evaluate(self, points: F64x2) -> F64:
        """Return a quick estimate of each point's gain, which leaves out correlations."""
        levels = ndtri((np.arange(_QUICK_DRAWS) + 0.5) / _QUICK_DRAWS)
        normals = stream(0).permuted(np.tile(levels, (len(self.beliefs.outputs), 1)), axis=1)
        gains = [np.empty(0)]
        for rows in blocks(len(points), 4096):
            means, deviations = self.beliefs.moments(points[rows])
            utilities = self._utilities(means[:, None] + normals[:, :, None] * deviations[:, None])
            gains.append(_gains(utilities, self._quick_incumbents))
        return np.concatenate(gains)

    def select_batch(self, points: F64x2, scores: F64, n: int) -> tuple[I64, F64]:
        """Return the positions of up to n points, and each one's expected gain when it was chosen.

        Each is chosen for what it adds, in joint draws, to the baseline and the earlier choices.
        """
        rows = np.argsort(-scores, kind="stable")[: max(_SHORTLIST, 2 * n)]
        draws = self.beliefs.draw(np.r_[self.baseline, points[rows]], _DRAWS, stream(0))
        earlier, utilities = np.split(self._utilities(draws), [len(self.baseline)], axis=1)
        incumbents, picked, gains = self._incumbents(earlier), list[int](), []
        for _ in range(min(n, len(rows))):
            values = _gains(utilities, incumbents)
            values[picked] = -np.inf
            picked.append(pick := int(values.argmax()))
            improved = np.maximum(incumbents, utilities[:, pick])
            floor = 0.0 if self.requirements or self.objectives[1:] else -np.inf
            gains.append((improved.clip(floor) - incumbents.clip(floor)).mean())
            incumbents = improved
        m = len(self.objectives)
        volume = math.pi ** (m / 2) / 2**m / math.gamma(m / 2 + 1) * self._frame[1].prod()
        return rows[picked], volume * np.array(gains)

    def may_meet_requirements(self, points: F64x2) -> bool:
        """Tell whether any of the points meets each requirement within three deviations."""
        (means, deviations), is_near = self.beliefs.moments(points), np.ones(len(points), bool)
        for k, wanted in self.requirements.items():
            i, noise = self.beliefs.outputs.index(k), self.beliefs.posteriors[k].noise
            misses = np.abs(means[i] - means[i].clip(wanted.low, wanted.high))
            is_near &= misses <= 3 * np.hypot(deviations[i], noise)
        return bool(is_near.any())

    def _utilities(self, draws: Array) -> F64x2:
        """Turn draws (n_outputs, n_draws, n_points) into how far each reaches along a direction.

        A draw that breaks a requirement gets less than 0, by how far it does.
        """
        (reference, span), m = self._frame, len(self.objectives)
        scaled = (self._goals(draws) - reference[:, None, None]) / span[:, None, None]
        n_each = 1 if m == 1 else _DIRECTIONS
        directions = np.abs(stream(1).normal(size=(m, n_each, draws.shape[1], 1)))
        reach = (scaled[:, None] / (directions / np.linalg.norm(directions, axis=0))).min(axis=0)
        utilities, misses = (
            np.where(reach > 0, reach**m, np.arcsinh(reach) if m > 1 else reach),
            0 * draws[0],
        )
        for k, wanted in self.requirements.items():
            posterior, values = self.beliefs.posteriors[k], draws[self.beliefs.outputs.index(k)]
            margin = min(
                ndtri(wanted.probability) * posterior.noise, (wanted.high - wanted.low) / 4
            )
            outside = np.maximum(wanted.low + margin - values, values + margin - wanted.high)
            misses += outside.clip(0) / posterior.deviation
        return np.concatenate(
            np.where(misses > 0, np.minimum(utilities, 0) - 0.01 * misses, utilities)
        )

    def _goals(self, draws: Array) -> Array:
        """Return the goals' outputs, held to their supports, and signed so that more is better."""
        support, place = self.beliefs.model.target.real_support, self.beliefs.outputs.index
        return np.array(
            [
                sign * draws[place(k)].clip(support.low[k], support.high[k])
                for k, sign in self.objectives
            ]
        )

    def _incumbents(self, earlier: F64x2) -> F64:
        """Return the utility to beat in each draw, given the baseline's."""
        if self.best is None:
            return np.asarray(earlier.max(axis=1))
        reference, span = self._frame
        return np.full(len(earlier), (self.objectives[0].sign * self.best - reference[0]) / span[0])

    @cached_property
    def _baseline_means(self) -> F64x2:
        return self.beliefs.moments(self.baseline)[0]

    @cached_property
    def _quick_incumbents(self) -> F64:
        return self._incumbents(
            self._utilities(self._baseline_means[:, None].repeat(_QUICK_DRAWS, 1))
        )

    @cached_property
    def _frame(self) -> tuple[F64, F64]:
        """For each goal, a value a little worse than the baseline's worst, and a unit."""
        goals = self._goals(self._baseline_means)
        least = [self.beliefs.posteriors[x.output].deviation for x in self.objectives]
        span = np.maximum(np.ptp(goals, axis=1), least)
        return goals.min(axis=1) - 0.1 * span, span


def _gains(utilities: F64x2, incumbents: F64) -> F64:
    changes = utilities - incumbents[:, None]
    return np.asarray((changes.clip(0) + _TAIL**2 / (_TAIL + np.abs(changes))).mean(axis=0))
