"""`BoundedMixture`: the distribution of a target that is bounded, whole or skewed."""

from functools import partial
from typing import Any, Self

import numpy as np

from weald.distributions import components, integrals
from weald.distributions.components import Components
from weald.distributions.mixture import Mixture, Source
from weald.distributions.observed_moments import partial_moments
from weald.distributions.quantiles import quantiles
from weald.distributions.warp import Warp
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.tables.targets.support import Support

_MOMENT_PASSES = 16
_NEGLIGIBLE = 1e-5  # A mass beyond the bounds, whose square is all that the CRPS would lose.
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
        values = self._read(y, "y")
        passes = max(self._n_components, len(_NODES) * len(_PANEL_LEVELS))
        return self._per_output(lambda block, rows: self._crps(block, values[rows]), passes=passes)

    def expected_improvement(self, best: Any, maximize: bool = True) -> Array:
        """Return the mean amount by which each output beats `best`, counting a miss as 0."""
        values, sign = self._read(best, "best"), 1.0 if maximize else -1.0

        def compute(block: Components, rows: slice) -> F64x2:
            best = np.where(np.isfinite(values[rows]), values[rows], 0.0)
            ends = np.sort(np.stack(np.broadcast_arrays(self._threshold(best), sign * np.inf), -1))
            about, unit = best[:, :, None].repeat(self._n_components, axis=2), self._unit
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
        variances = (self._read_deviations(std) / self._scale) ** 2
        return self._derive(partial(_with_noise, self._source, self._warp, variances), len(self))

    def _derive(self, source: Source, n_rows: int, outputs: Any = slice(None)) -> Self:
        derived = super()._derive(source, n_rows, outputs)
        derived._support, derived._warp = self._support.take(outputs), self._warp.take(outputs)
        return derived

    def _crps(self, block: Components, y: F64x2) -> F64x2:
        """Use the closed form where the support changes nothing, and otherwise a quadrature."""
        support, inside = self._support, np.where(np.isfinite(y), self._support.clip(y), 0.0)
        inside = support.clip(inside)
        found, lowest, highest = (
            np.empty_like(inside),
            support.low + 0 * inside,
            support.high + 0 * inside,
        )
        beyond = self._tail(block, lowest, -1.0) + self._tail(block, highest, 1.0)
        is_normal = (beyond < _NEGLIGIBLE) & ~support.is_integer & (self._warp.power == 1)
        if is_normal.any():
            integrals.crps(block, self._scale, inside, found)
        if len(rows := np.flatnonzero(~is_normal.all(axis=1))):
            some = Components(*(part[rows] for part in block))
            by_quadrature = self._crps_by_quadrature(some, inside[rows])
            found[rows] = np.where(is_normal[rows], found[rows], by_quadrature)
        return np.asarray(found + np.abs(y - inside))

    def _crps_by_quadrature(self, block: Components, y: F64x2) -> F64x2:
        """Integrate F² below y and (1 - F)² above it, in panels between the row's own quantiles.

        For whole numbers F is a step function, so a short panel is summed step by step.
        """
        is_integer, pivot = (
            self._support.is_integer,
            np.where(self._support.is_integer, np.floor(y), y),
        )
        edges = self._from_latent(quantiles(block, self._scale, _PANEL_LEVELS))
        edges = np.sort(np.concatenate([edges, pivot[:, None]], axis=1), axis=1)
        total = np.zeros_like(y)
        for start, width in zip(
            edges.swapaxes(0, 1), np.diff(edges, axis=1).swapaxes(0, 1), strict=False
        ):
            by_steps, is_above = is_integer & (width <= len(_NODES)), start >= pivot
            for step, (node, weight) in enumerate(
                zip(_NODES, _WEIGHTS, strict=True) if width.any() else ()
            ):
                points = start + np.where(by_steps, step + 0.5, width * (1 + node) / 2)
                below = self._tail(block, self._warp.forward(points), -1.0)
                total += (
                    np.where(by_steps, step < width, width * weight / 2) * (below - is_above) ** 2
                )
        # The step on which a fractional y lies was counted as wholly above it.
        return np.asarray(
            total + (y - pivot) * (2 * self._tail(block, self._threshold(y), -1.0) - 1)
        )

    def _tail(self, block: Components, latent: F64x2, sign: float) -> F64x2:
        mass = np.empty(latent.shape)
        integrals.tail_mass(block, self._scale, np.ascontiguousarray(latent), mass, sign)
        return mass


def observed_unit(scale: F64, warp: Warp) -> F64:
    """Return a power of two for each output, in whose square observed variances are given."""
    return np.where(warp.power == 1, scale, np.ldexp(0.5, np.frexp(warp.far)[1]))


def observed_components(block: Components, scale: F64, support: Support, warp: Warp) -> Components:
    """Return components with the means and variances that are observed of latent ones.

    The covariance of two outputs within a component is right to first order in their correlation.
    """
    (n, d, _), unit = block.means.shape, observed_unit(scale, warp)
    about = np.ascontiguousarray(
        support.nearest(warp.inverse(block.means.swapaxes(1, 2))).swapaxes(1, 2)
    )
    everywhere = np.tile([-np.inf, np.inf], (n, d, 1))
    shift, square, cross = partial_moments(block, scale, support, warp, unit, about, everywhere)
    gains = cross / np.sqrt(np.einsum("njjk->njk", block.covariances))
    covariances = block.covariances * gains[:, :, None] * gains[:, None]
    np.einsum("njjk->njk", covariances)[:] = np.maximum(square - shift * shift, 0)
    return Components(block.weights, about + shift * unit[:, None], covariances)


def _with_noise(source: Source, warp: Warp, variances: F64x2, rows: I64) -> Components:
    block = source(rows)
    slopes = warp.slope(warp.inverse(components.mean(block)))
    np.einsum("njjk->njk", block.covariances)[:] += (variances[rows] * slopes**2)[:, :, None]
    return block
