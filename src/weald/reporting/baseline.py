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
from weald.tables.targets.censoring import censored
from weald.tables.targets.support import Support

_FITTED_ROWS = 5000


class Baseline(NamedTuple):
    """The targets that constants are fitted to, as in `Observations`, and any exposure of each.

    The methods are for a regressor's output k. With an `exposure`, that of the rows to predict,
    the constant is a rate.
    """

    y: Array
    bounds: F64x3 | None = None
    exposure: F64 | None = None

    def has_value(self, k: int) -> bool:
        return bool(np.isfinite([x[:, k] for x in intervals_of(self.y, self.bounds)]).any())

    def mean(self, k: int, exposure: F64 | None) -> Array:
        y, own = self._exact(k)
        if own is None or exposure is None:
            return np.asarray(y.mean())
        return np.asarray(exposure * y.sum() / own.sum())

    def quantile(self, k: int, level: float, exposure: F64 | None = None) -> Array:
        y, own = self._exact(k)
        if own is None or exposure is None:
            return np.asarray(np.quantile(y, level))
        order = (y / own).argsort()
        totals = own[order].cumsum()
        return np.asarray(exposure * (y / own)[order[totals.searchsorted(level * totals[-1])]])

    def distribution(self, k: int, support: Support, n_rows: int) -> Mixture:
        """Return copies of the likeliest normal or log-normal distribution within the support."""
        ends = np.stack(intervals_of(self.y, self.bounds), axis=2)[:, k]
        ends = ends[np.isfinite(ends).any(axis=1)]
        ends, support = ends[sample_rows(len(ends), _FITTED_ROWS)], support.take([k])
        finite, warps = ends[np.isfinite(ends), None], [Warp.identity(1)]
        if finite.min() >= 0 < finite.max():
            warps.append(Warp.logarithm(finite[finite > 0].min(keepdims=True), finite.max(axis=0)))
        _, build = min((_fit_normal(ends, support, warp) for warp in warps), key=lambda x: x[0])
        return build(n_rows)

    def _exact(self, k: int) -> tuple[F64, F64 | None]:
        """Return the exact values and their exposures, of the rows that had any."""
        kept = ~np.isnan(self.y[:, k]) & (self.exposure is None or self.exposure > 0)
        return self.y[kept, k], None if self.exposure is None else self.exposure[kept]


def _fit_normal(
    ends: F64x2, support: Support, warp: Warp
) -> tuple[float, Callable[[int], Mixture]]:
    """Fit a warped normal to intervals. Return its log score, and a function from n to n copies."""
    y, latent = censored(*ends.T), warp.forward(ends[np.isfinite(ends), None])
    centre, unit = latent.mean(), latent.std() or 1.0

    def build(numbers: F64, n_rows: int) -> Mixture:
        mean, variance = centre + unit * numbers[0], np.exp(2 * numbers[1])
        parts = (np.full((n_rows, *[1] * i), x) for i, x in enumerate([1.0, mean, variance], 1))
        normal = Mixture.of(Components(*parts), np.array([unit]), 1)
        return BoundedMixture.around(normal, support, warp)

    found = scipy.optimize.minimize(
        lambda numbers: -build(numbers, len(y)).logpdf(y).clip(-1e100).mean(),
        [0.0, 0.0],
        bounds=[(-20, 20), (-5, 3)],
    )
    return found.fun, partial(build, found.x)
