"""What is not yet known of an output: a Gaussian process on the experiments so far.

A model's predictive spread holds noise, which no experiment removes, and says nothing of how one
result would bear on another. The process supplies both the ignorance and its correlations.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from weald.models.network import matern
from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.streams import stream
from weald.tables.schema import Schema
from weald.training.networks.gaussian_process import fit_kernel

_MOST_LEVELS, _KERNEL_ROWS = 64, 200
_RANGE, _INDICATOR = 3.5, 2.0  # A number's range is so many deviations, as a uniform one's is.


@dataclass(frozen=True)
class Coordinates:
    """Maps some columns of points to a space in which any two levels lie equally far apart."""

    columns: I64
    low: F64
    width: F64
    levels: dict[int, F64x2]  # A row for each level, then for an unseen one and a missing one.

    @classmethod
    def of(cls, schema: Schema, points: F64x2, columns: I64) -> Self:
        """Scale each number by its range among these points."""
        finite = np.where(np.isfinite(points), points, np.nan)
        low, high, levels = np.fmin.reduce(finite), np.fmax.reduce(finite), {}
        for j in columns[schema.is_categorical[columns]].tolist():
            if (size := schema.n_levels[j] + 2) <= _MOST_LEVELS:
                levels[j] = _INDICATOR * np.eye(size)
            else:  # Random directions are nearly at right angles.
                levels[j] = stream(j).normal(
                    0, _INDICATOR / _MOST_LEVELS**0.5, (size, _MOST_LEVELS)
                )
        return cls(columns, low, np.where(high > low, high - low, 1.0), levels)

    @property
    def feature(self) -> I64:
        """For each coordinate, the position of its column."""
        sizes = [self.levels[j].shape[1] if j in self.levels else 1 for j in self.columns.tolist()]
        return np.arange(len(sizes)).repeat(sizes)

    def apply(self, points: F64x2) -> F64x2:
        scaled = _RANGE * np.nan_to_num((points - self.low) / self.width - 0.5).clip(-9, 9)
        parts = [
            self.levels[j][np.nan_to_num(points[:, j], nan=-1).astype(np.intp)]
            if j in self.levels
            else scaled[:, [j]]
            for j in self.columns.tolist()
        ]
        return np.hstack([scaled[:, :0], *parts])


@dataclass(frozen=True)
class Posterior:
    """A Matérn 5/2 process, given some rows. `deviation` and `noise` are in the output's units."""

    lengths: F64
    inputs: F64x2
    root: F64x2  # Of the rows' correlations, with their noise.
    whitened: F64
    centre: float
    deviation: float
    noise: float

    @classmethod
    def fit(cls, inputs: F64x2, feature: I64, y: F64, weights: F64) -> Self:
        """Fit rows whose noise variances are in inverse proportion to their `weights`."""
        centre, scale = float(y.mean()), float(y.std() or np.abs(y).max() / 2 or 1.0)
        y, some = (y - centre) / scale, stream(0).permutation(len(y))[:_KERNEL_ROWS]
        lengths, signal, noise = fit_kernel(inputs[some], y[some, None], weights[some], feature)
        root = np.linalg.cholesky(
            _correlations(inputs, inputs, lengths) + np.diag(noise / signal / weights + 1e-8)
        )
        whitened = scipy.linalg.solve_triangular(root, scale * y, lower=True)
        return cls(lengths, inputs, root, whitened, centre, scale * signal**0.5, scale * noise**0.5)

    def moments(self, inputs: F64x2) -> tuple[F64, F64]:
        """Return the means and the standard deviations, without noise."""
        across = self._across(inputs)
        fractions = (1 - (across * across).sum(axis=0)).clip(0)
        return self.centre + self.whitened @ across, self.deviation * np.sqrt(fractions)

    def draw_errors(self, inputs: F64x2, n_draws: int, rng: np.random.Generator) -> F64x2:
        """Return joint draws about the mean, in opposite pairs, (n_draws, n_points)."""
        across = self._across(inputs)
        covariance = _correlations(inputs, inputs, self.lengths) - across.T @ across
        root = np.linalg.cholesky(covariance + 1e-7 * np.eye(len(inputs)))
        errors = self.deviation * rng.normal(size=(len(inputs), n_draws // 2)).T @ root.T
        return np.asarray(np.r_[errors, -errors])

    def _across(self, inputs: F64x2) -> F64x2:
        among = _correlations(self.inputs, inputs, self.lengths)
        return np.asarray(scipy.linalg.solve_triangular(self.root, among, lower=True))


def _correlations(first: F64x2, second: F64x2, lengths: F64) -> F64x2:
    squares = scipy.spatial.distance.cdist(first / lengths, second / lengths, "sqeuclidean")
    return np.asarray(matern(5 * squares))
