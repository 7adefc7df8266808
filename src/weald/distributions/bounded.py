"""`BoundedMixture`: the distribution of a target that is bounded, whole or skewed."""

from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from weald.distributions import integrals
from weald.distributions.components import Components
from weald.distributions.mixture import Mixture, Source
from weald.distributions.observed_moments import partial_moments
from weald.distributions.quantiles import quantiles
from weald.distributions.warp import Warp
from weald.runtime.arrays import F64, I64, Array, F64x2, Mask
from weald.tables.targets.support import Support

_MOMENT_PASSES, _CRPS_PASSES = 16, 400
_CRPS_TOLERANCE = 1e-3  # A bound on the closed form's relative error, which is mostly far less.
_TAILS = np.array([1e-7, 1e-5, 1e-4, 1e-3, 0.004, 0.012])
_PANEL_LEVELS = np.r_[_TAILS, np.arange(1, 32) / 32, 1 - _TAILS[::-1]]
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


class BoundedMixture(Mixture):
    """A latent Gaussian mixture, unwarped, rounded if it is whole, and clipped to its bounds.

    All the latent mass beyond a bound is an atom at the bound. At an atom or a whole number,
    `logpdf` is the log of its probability.
    """

    _support: Support
    _warp: Warp

    @classmethod
    def around(cls, latent: Mixture, support: Support, warp: Warp | None) -> Mixture:
        """Return the distribution that is observed of a latent one, which may be that one."""
        warp = warp or Warp.identity(latent.n_outputs)
        if support.is_real and warp.is_identity:
            return latent
        bounded = cls.__new__(cls)
        vars(bounded).update(vars(latent), _support=support, _warp=warp)
        return bounded

    def __repr__(self) -> str:
        supports = list(map(self._support.as_parameter, range(self.n_outputs)))
        return f"{super().__repr__()[:-1]}, support={supports if supports[1:] else supports[0]!r})"

    @property
    def _is_whole(self) -> Mask:
        return self._support.is_integer

    @property
    def _unit(self) -> F64:
        return observed_unit(self._scale, self._warp)

    def _observed(self, block: Components) -> Components:
        return observed_components(block, self._scale, self._support, self._warp)

    def _from_latent(self, values: Array) -> Array:
        return self._support.nearest(self._warp.inverse(values))

    def _threshold(self, y: F64x2) -> F64x2:
        edge = self._warp.latent_intervals(self._support, y, y)[1]
        return np.where(y < self._support.low, -np.inf, edge)

    def _to_latent(self, low: F64x2, high: F64x2) -> tuple[F64x2, F64x2, F64]:
        ends = self._warp.latent_intervals(self._support, low, high)
        slopes = np.where(ends[0] == ends[1], np.log(self._warp.slope(low)), 0.0)
        return *ends, np.where(self._support.excludes(low, high), -np.inf, slopes).sum(axis=1)

    def mean(self) -> Array:
        """Return the means, (n,) or (n, d)."""
        means = super().mean().reshape(len(self), self.n_outputs)
        return self._support.clip(means)[:, 0 if self.n_outputs == 1 else slice(None)]

    def crps(self, y: Any) -> Array:
        """Return each output's continuous ranked probability score, in its own units."""
        values, passes = self._read(y, "y"), max(self._n_components, _CRPS_PASSES)
        return self._per_output(lambda block, rows: self._crps(block, values[rows]), passes=passes)

    def expected_improvement(self, best: Any, maximize: bool = True) -> Array:
        """Return the mean amount by which each output beats `best`, counting a miss as 0."""
        values, sign, unit = self._read(best, "best"), 1.0 if maximize else -1.0, self._unit

        def compute(block: Components, rows: slice) -> F64x2:
            best = np.where(np.isfinite(values[rows]), values[rows], 0.0)
            ends = np.sort(np.stack(np.broadcast_arrays(self._threshold(best), sign * np.inf), -1))
            about = best[:, :, None].repeat(self._n_components, axis=2)
            gains = partial_moments(
                block, self._scale, self._support, self._warp, unit, about, ends
            )
            found = np.maximum(sign * (block.weights[:, None] * gains[0]).sum(axis=2) * unit, 0)
            return np.where(np.isfinite(values[rows]), found, np.maximum(-sign * values[rows], 0))

        return self._per_output(compute, passes=_MOMENT_PASSES)

    def widened(self, std: Any) -> Self:
        """Return the mixtures with independent normal noise added, given like `y`.

        The noise is added before any clipping. Under a warp its size is right to first order.
        """
        return self._derive(partial(self._with_noise, self._read_deviations(std)), len(self))

    def _with_noise(self, deviations: F64x2, rows: I64) -> Components:
        """Warp the noise by a secant, since the slope next to a bound can be huge."""
        block, warp, std = self._source(rows), self._warp, deviations[rows, None]
        medians = self._support.clip(warp.inverse(block.means.swapaxes(1, 2)))
        latent = (warp.forward(medians + 2 * warp.sign * std) - warp.forward(medians)) / 2
        variances = (np.where(warp.power == 1, std, latent) / self._scale) ** 2
        np.einsum("njjk->nkj", block.covariances)[:] += variances
        return block

    def _derive(self, source: Source, n_rows: int, outputs: Any = slice(None)) -> Self:
        derived = super()._derive(source, n_rows, outputs)
        derived._support, derived._warp = self._support.take(outputs), self._warp.take(outputs)
        return derived

    def _crps(self, block: Components, y: F64x2) -> F64x2:
        """Use the closed form where the support changes little, and otherwise a quadrature.

        Clipping takes the integral of a tail's square off the latent score. That lies between 0
        and the tail's mass times its expected excess, and is half of that for an exponential tail.
        """
        support = self._support
        inside = support.clip(np.where(np.isfinite(y), y, 0.0))
        found, is_close = np.zeros(y.shape), ~support.is_integer & (self._warp.power == 1)
        if is_close.any():
            clipped = np.zeros(y.shape)
            for bound, sign in (support.low, -1.0), (support.high, 1.0):
                if np.isfinite(bound).any():
                    mass, excess = (
                        self._run(integral, block, np.broadcast_to(bound, y.shape), sign)
                        for integral in (integrals.tail_mass, integrals.expected_excess)
                    )
                    clipped += mass * excess / 2
            found = self._run(integrals.crps, block, inside) - clipped
            is_close = is_close & (clipped <= _CRPS_TOLERANCE * found)
        is_close = np.broadcast_to(is_close, y.shape)
        if len(rows := np.flatnonzero(~is_close.all(axis=1))):
            some = Components(*(part[rows] for part in block))
            by_quadrature = self._crps_by_quadrature(some, inside[rows])
            found[rows] = np.where(is_close[rows], found[rows], by_quadrature)
        return np.asarray(found + np.abs(y - inside))

    def _crps_by_quadrature(self, block: Components, y: F64x2) -> F64x2:
        """Integrate F² below y and (1 - F)² above it, in panels between the row's own quantiles.

        For whole numbers F is a step function, so a short panel is summed step by step.
        """
        is_integer = self._support.is_integer
        pivot = np.where(is_integer, np.floor(y), y)
        edges = self._from_latent(quantiles(block, self._scale, _PANEL_LEVELS))
        edges = np.sort(np.concatenate([edges, pivot[:, None]], axis=1), axis=1)
        # The step on which a fractional y lies is counted below as wholly above it.
        total = (y - pivot) * (
            2 * self._run(integrals.tail_mass, block, self._threshold(y), -1.0) - 1
        )
        for start, stop in pairwise(edges.swapaxes(0, 1)):
            width, margin, is_above = stop - start, is_integer / 2, start >= pivot
            by_steps = is_integer & (width <= len(_NODES))
            for step, (node, weight) in enumerate(zip(_NODES, _WEIGHTS, strict=True)):
                length = np.where(by_steps, step < width, width * weight / 2)
                if length.any():
                    offset = np.where(by_steps, step + 0.5, width * (1 + node) / 2)
                    points = self._warp.forward(start + offset.clip(margin, width - margin))
                    below = self._run(integrals.tail_mass, block, points, -1.0)
                    total += length * (below - is_above) ** 2
        return np.asarray(total)


def observed_unit(scale: F64, warp: Warp) -> F64:
    """Return a power of two for each output, in whose square observed variances are given."""
    return np.where(warp.power == 1, scale, np.ldexp(0.5, np.frexp(warp.far)[1]))


def observed_components(block: Components, scale: F64, support: Support, warp: Warp) -> Components:
    """Return components with the means and variances that are observed of latent ones.

    The covariance of two outputs within a component is Mehler's series in their latent
    correlation, to the third power.
    """
    (n, d, _), unit = block.means.shape, observed_unit(scale, warp)
    about = support.nearest(warp.inverse(block.means.swapaxes(1, 2))).swapaxes(1, 2)
    ends = np.tile([-np.inf, np.inf], (n, d, 1))
    shift, square, *hermite = partial_moments(block, scale, support, warp, unit, about, ends)
    covariances = np.zeros(block.covariances.shape)
    if d > 1:
        deviations = np.sqrt(np.einsum("njjk->njk", block.covariances))
        correlations = block.covariances / deviations[:, :, None] / deviations[:, None]
        for power in 3, 2, 1:
            products = hermite[power - 1][:, :, None] * hermite[power - 1][:, None]
            covariances = (covariances + products) * correlations / power
    np.einsum("njjk->njk", covariances)[:] = np.maximum(square - shift * shift, 0)
    return Components(block.weights, about + shift * unit[:, None], covariances)
