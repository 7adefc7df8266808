"""`Baseline`: the best constant prediction, rate or distribution, which a model should beat."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from weald.distributions.bounded import BoundedMixture
from weald.distributions.mixture import Components, Mixture
from weald.distributions.warp import Warp
from weald.explain.predictions import sample_rows
from weald.runtime.arrays import F64, Array, F64x2, F64x3
from weald.tables.examples import intervals_of
from weald.tables.targets.censoring import closed_intervals
from weald.tables.targets.support import Support
from weald.tables.weighted_quantile import weighted_quantile

_FITTED_ROWS = 5000


class Baseline(NamedTuple):
    """The targets that constants are fitted to, as in `Observations`, with exposures and weights.

    The methods are for a regressor's output k. With an `exposure`, that of the rows to predict,
    the constant is a rate.
    """

    y: Array
    bounds: F64x3 | None = None
    exposure: F64 | None = None
    weights: F64 | None = None

    def has_value(self, k: int) -> bool:
        """Tell whether some row has two finite ends, without which no constant is best."""
        low, high = intervals_of(self.y, self.bounds)
        return bool((np.isfinite(low[:, k]) & np.isfinite(high[:, k])).any())

    def mean(self, k: int, exposure: F64 | None) -> Array:
        rates, weights = self._rates(k, exposure is not None)
        return np.asarray(
            np.average(rates, weights=weights) * (1 if exposure is None else exposure)
        )

    def quantile(self, k: int, level: float, exposure: F64 | None = None) -> Array:
        rates, weights = self._rates(k, exposure is not None)
        if weights is None:
            return np.asarray(np.quantile(rates, level))
        return weighted_quantile(rates, weights, level) * (1 if exposure is None else exposure)

    def distribution(self, k: int, support: Support, n_rows: int) -> Mixture:
        """Return copies of the likeliest normal or log-normal distribution within the support."""
        ends = np.stack(intervals_of(self.y, self.bounds), axis=2)[:, k]
        rows = np.flatnonzero(np.isfinite(ends).any(axis=1))
        rows = rows[sample_rows(len(rows), _FITTED_ROWS)]
        ends, support = ends[rows], support.take([k])
        weights = None if self.weights is None else self.weights[rows]
        finite, warps = ends[np.isfinite(ends), None], [Warp.identity(1)]
        if finite.min() >= 0 < finite.max():
            warps.append(Warp.logarithm(finite[finite > 0].min(keepdims=True), finite.max(axis=0)))
        _, build = min(
            (_fit_normal(ends, weights, support, warp) for warp in warps), key=lambda x: x[0]
        )
        return build(n_rows)

    def _rates(self, k: int, per_exposure: bool) -> tuple[F64, F64 | None]:
        """Return the exact values, perhaps per unit of exposure, and the weight of each."""
        kept = ~np.isnan(self.y[:, k]) & (self.exposure is None or self.exposure > 0)
        y, weights = self.y[kept, k], None if self.weights is None else self.weights[kept]
        if self.exposure is None or not per_exposure:
            return y, weights
        return y / self.exposure[kept], self.exposure[kept] * (1 if weights is None else weights)


def _fit_normal(
    ends: F64x2, weights: F64 | None, support: Support, warp: Warp
) -> tuple[float, Callable[[int], Mixture]]:
    """Fit a warped normal to intervals. Return its log score, and a function from n to n copies."""
    y, latent = closed_intervals(*ends.T), warp.forward(ends[np.isfinite(ends), None])
    centre, unit = latent.mean(), latent.std() or 1.0

    def build(numbers: F64, n_rows: int) -> Mixture:
        mean, variance = centre + unit * numbers[0], np.exp(2 * numbers[1])
        parts = (np.full((n_rows, *[1] * i), x) for i, x in enumerate([1.0, mean, variance], 1))
        normal = Mixture.of(Components(*parts), np.array([unit]), 1)
        return BoundedMixture.around(normal, support, warp)

    found = scipy.optimize.minimize(
        lambda numbers: -np.average(build(numbers, len(y)).logpdf(y).clip(-1e100), 0, weights),
        [0.0, 0.0],
        bounds=[(-20, 20), (-5, 3)],
    )
    return found.fun, partial(build, found.x)
