"""Probabilities that allow for the search, which ends where the model errs in the user's favour."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from weald.distributions import components
from weald.distributions.components import Components
from weald.distributions.truncated import observe_intervals
from weald.distributions.warp import Warp
from weald.models import uncertainty
from weald.models.model import Model
from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.streams import stream
from weald.tables.reading.scalars import Kind
from weald.tables.table import Table

_TYPICAL_ROWS, _NEIGHBOURS, _JITTER = 128, 8, 0.05  # The last is of a column's range.
_LOGIT_SHIFT = 4.0


@dataclass(frozen=True)
class Allowance:
    """Moves a regressor's distributions by about as far as a search can find its errors.

    The arrays are by output, for rows like training's, in units of the noise's scale.

    Attributes:
        signal: the deviation of the predictions.
        deviation: the median predictive deviation.
        roughness: the deviation of a prediction from the mean of its close neighbours'.
    """

    model: Model
    n_rows: int
    signal: F64
    deviation: F64
    roughness: F64

    @classmethod
    def of(cls, model: Model) -> Self:
        scale, summary, rng = uncertainty.noise_of(model).scale, model.summary, stream(0)
        if summary is None:
            return cls(model, _TYPICAL_ROWS, 1 + 0 * scale, 0 * scale, 0 * scale)
        rows, (low, high) = summary.draw_rows(_TYPICAL_ROWS, rng), summary.ranges
        reach = np.where(model.schema.kinds == Kind.NUMBER, _JITTER * high - _JITTER * low, 0.0)
        reach = np.minimum(reach, np.minimum(rows - low, high - rows))  # So as to stay in range.
        moves = reach * rng.choice([-1.0, 1.0], (_NEIGHBOURS // 2, *rows.shape))
        table = Table(np.concatenate([rows, *(rows + moves), *(rows - moves)]))
        parts = uncertainty.components(model, model.feature_map.encode(table))
        means, *others = np.split(components.mean(parts) / scale, 1 + _NEIGHBOURS)
        roughness = 1.5 * np.median(np.abs(means - np.mean(others, axis=0)), axis=0)
        deviation = np.median(_deviations(parts, scale), axis=0)
        return cls(model, model.n_training_rows, means.std(axis=0), deviation, roughness)

    def shifts(self, deviations: F64x2, outputs: I64, novelty: F64) -> F64x2:
        """Return how far to move distributions of these deviations, (n_points, n_outputs).

        Of a deviation s, the model's own error is about the fraction √(signal / (s √n)), as the
        rates of nonparametric regression suggest. The rest is noise, which no search can exploit.
        A search also finds the peaks of a rough surface, and the places where s is too small.
        """
        sizes, root = (
            self.deviation[outputs].clip(deviations, 2 * deviations),
            math.sqrt(self.n_rows),
        )
        fractions = np.sqrt(self.signal[outputs] / (sizes * root)).clip(0, 2)
        errors = np.minimum(fractions, 0.5) + fractions * np.maximum(novelty, 1)[:, None] / 2
        peaks = np.minimum(2 * self.roughness[outputs], sizes)
        return np.asarray(sizes * errors * (1 + 3 / root) + peaks)

    def log_probabilities(
        self, parts: Components, novelty: F64, outputs: I64, ends: F64x2, caution: float
    ) -> tuple[F64x2, F64]:
        """Return the log chance that each output lies between its `ends`, and that all of them do.

        Each mixture is moved the way that hurts or, with a `caution` of -1, the way that helps.
        """
        noise, support = uncertainty.noise_of(self.model), self.model.target.real_support
        warp, scale = (
            (noise.warp or Warp.identity(len(noise.scale))).take(outputs),
            noise.scale[outputs],
        )
        low, high = (
            np.tile(x, (len(novelty), 1))
            for x in warp.latent_intervals(support.take(outputs), *ends[:, None])
        )
        parts = components.keep_outputs(parts, outputs)
        shifts = scale * self.shifts(_deviations(parts, scale), outputs, novelty)

        def log_mass(own: I64, shift: F64x2) -> F64:
            bounds = (x[:, own] + shift[:, own] for x in (low, high))
            return observe_intervals(components.keep_outputs(parts, own), scale[own], *bounds)[1]

        each = np.arange(len(outputs))
        up, down = (
            np.column_stack([log_mass(k, x) for k in each[:, None]]) for x in (shifts, -shifts)
        )
        is_up = (up < down) == (caution > 0)
        marginals = np.where(is_up, up, down)
        joint = log_mass(each, np.where(is_up, shifts, -shifts)) if len(each) > 1 else 0.0
        return marginals, np.minimum(joint, marginals.min(axis=1))


def class_probabilities(model: Model, probabilities: F64x2, caution: float) -> F64x2:
    """Return a classifier's probabilities of the wanted classes, with their log-odds lowered."""
    if model.summary is None:
        return probabilities
    shift = caution * _LOGIT_SHIFT / model.n_training_rows**0.25
    return np.asarray(expit(logit(probabilities.clip(0, 1)) - shift))


def _deviations(parts: Components, scale: F64) -> F64x2:
    return np.asarray(np.sqrt(components.covariance(parts, scale).diagonal(0, 1, 2)))
