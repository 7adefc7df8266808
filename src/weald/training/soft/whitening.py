"""Centring and whitening a soft tree's inputs for training, and folding that into its weights."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.state import require

MAX_WHITENED = 2048


class Whitening(NamedTuple):
    """The map (inputs - mean) @ mixing, where `mixing` is a matrix or the diagonal of one.

    An input that never varied is multiplied by 0, so that the model cannot come to depend on it.
    """

    mean: F64
    mixing: Array

    @classmethod
    def identity(cls, n_inputs: int) -> Self:
        return cls(np.zeros(n_inputs), np.ones(n_inputs))

    @classmethod
    def learn(cls, read: Callable[[], Iterable[F64x2]], n_rows: int, whiten: bool) -> Self:
        """Fit the map to the inputs, which `read` yields a block of rows at a time.

        Whitening gives every direction the same variance, but for a floor: with few rows per
        input, the thinnest directions are noise.
        """
        sums, low, high = np.array([[x.sum(0), x.min(0), x.max(0)] for x in read()]).swapaxes(0, 1)
        mean, varies = sums.sum(axis=0) / n_rows, low.min(axis=0) < high.max(axis=0)
        if not whiten:
            return cls(mean, varies.astype(np.float64))
        require(
            len(mean) <= MAX_WHITENED,
            f"whiten=True takes up to {MAX_WHITENED:,} inputs, not {len(mean):,}; set it to False.",
        )
        covariance = sum((x - mean).T @ (x - mean) for x in read()) / n_rows
        variances, axes = np.linalg.eigh(covariance)
        variances = np.maximum(variances, 0.0)
        floor = max((varies.sum() / n_rows) ** 2 * 30, 1e-8)
        gains = np.sqrt((1 + floor) / (variances + floor)) * variances / (variances + 1e-3 * floor)
        return cls(mean, (axes * gains) @ axes.T * np.outer(varies, varies))

    def apply(self, inputs: F64x2) -> F64x2:
        return self._mixed(inputs - self.mean)

    def fold(self, weights: Array) -> Array:
        """Convert weights on (1, whitened inputs), in the last axis, to weights on (1, inputs)."""
        if weights.shape[-1] == 1:
            return weights
        slopes = self._mixed(weights[..., 1:])  # The matrix is symmetric.
        return np.concatenate([weights[..., :1] - slopes @ self.mean[:, None], slopes], axis=-1)

    def matrix(self) -> F64x2:
        """Return `mixing` as a matrix, with a first row and column of zeros for the constant."""
        return np.pad(np.diag(self.mixing) if self.mixing.ndim == 1 else self.mixing, (1, 0))

    def _mixed(self, values: Array) -> Array:
        return np.asarray(values * self.mixing if self.mixing.ndim == 1 else values @ self.mixing)
