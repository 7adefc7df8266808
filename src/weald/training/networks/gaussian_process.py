"""Fit a Gaussian process, whose kernel is Matérn 5/2 with one length for each feature.

It keeps no row. Its mean is a sum of kernels at inducing points, which are rounded means of rows.
"""

import numpy as np
import scipy

from weald.models.model import Model
from weald.models.network import Network, matern
from weald.runtime.arrays import F64, I64, F64x2
from weald.training.networks.dataset import NetworkData

_LEAST_NOISE, _JITTER = 1e-5, 1e-6
_NEIGHBOURS, _AVERAGED, _GRID = 6, 4, 0.25  # The grid is in standard deviations.
_POINTS_PER_ROW = 6


def fit(data: NetworkData, most_rows: int, rng: np.random.Generator) -> Model[Network]:
    """Choose the kernel on at most `most_rows`, and return the posterior mean given all rows."""
    inputs, weights = data.embedded, data.weights[:, 0]
    some = rng.permutation(len(inputs))[:most_rows]
    feature = np.unique(data.soft.embedding.feature, return_inverse=True)[1]
    lengths, signal, noise = fit_kernel(inputs[some], data.targets[some], weights[some], feature)
    n_points = min(_POINTS_PER_ROW * len(inputs), most_rows * 4 // 3)
    points, rates = _inducing_points(inputs, lengths, n_points, rng), 5 / lengths**2

    # A squared distance is affine in the inputs and their squares.
    by_square = np.broadcast_to(rates[:, None], points.T.shape)
    first = np.vstack([points**2 @ rates, -2 * points.T * by_square, by_square])
    among, across = (matern(first[0] + data.basis.apply(x) @ first[1:]) for x in (points, inputs))
    root = np.linalg.cholesky(among + _JITTER * np.eye(len(points)))
    whitened = scipy.linalg.solve_triangular(root, across.T, lower=True)
    products = (whitened * weights) @ whitened.T + noise / signal * np.eye(len(points))
    solved = np.linalg.solve(products, (whitened * weights) @ data.targets)
    slopes = scipy.linalg.solve_triangular(root.T, solved)
    return data.model_of_basis([first, np.pad(slopes, [(1, 0), (0, 0)])], "matern")


def _inducing_points(inputs: F64x2, lengths: F64, size: int, rng: np.random.Generator) -> F64x2:
    """Return means of a few neighbouring, distinct rows, each rounded up or down at random."""
    distinct = np.unique(inputs, axis=0)
    anchors = distinct[np.resize(rng.permutation(len(distinct)), size)]
    distances = scipy.spatial.distance.cdist(anchors / lengths, distinct / lengths)
    nearest = distances.argsort(axis=1, kind="stable")[:, :_NEIGHBOURS]
    means = distinct[rng.permuted(nearest, axis=1)[:, :_AVERAGED]].mean(axis=1)
    return np.unique(np.floor(means / _GRID + rng.random(means.shape)) * _GRID, axis=0)


def fit_kernel(inputs: F64x2, y: F64x2, weights: F64, feature: I64) -> tuple[F64, float, float]:
    """Return each input's length, and the variances of the signal and of the noise.

    They maximise the marginal likelihood, under log-normal priors.
    """
    p = feature.max(initial=-1) + 1
    centre = np.r_[np.full(p, np.log(1.5 * np.sqrt(max(p, 1)))), 0.0, -1.5]
    width = np.r_[np.full(p + 1, 1.2), 2.5]

    def loss(logs: F64) -> tuple[float, F64]:
        value, gradient = negative_log_likelihood(logs, inputs, y, weights.clip(1e-6), feature)
        distances = (logs - centre) / width
        return value + distances @ distances / 2, gradient + distances / width

    bounds, options = [(-3, 7)] * p + [(-5, 5), (-12, 2)], {"maxiter": 30, "ftol": 1e-5}
    found = np.exp(
        scipy.optimize.minimize(loss, centre, jac=True, bounds=bounds, options=options).x
    )
    return found[feature], found[-2], found[-1] + _LEAST_NOISE


def negative_log_likelihood(
    logs: F64, inputs: F64x2, y: F64x2, weights: F64, feature: I64
) -> tuple[float, F64]:
    """Return it with its gradient, by the logs of the lengths, the signal and the noise."""
    points, noise, d = inputs / np.exp(logs[feature]), np.exp(logs[-1]), y.shape[1]
    squares = (points * points).sum(axis=1)
    r = np.sqrt(5 * (squares[:, None] + squares - 2 * points @ points.T).clip(0))
    np.fill_diagonal(r, 0.0)
    decay = np.exp(logs[-2] - r)
    kernel = (1 + r + r * r / 3) * decay
    root = np.linalg.cholesky(
        kernel + np.diag((noise + _LEAST_NOISE) / weights + 1e-9 * decay[0, 0])
    )
    inverse = scipy.linalg.lapack.dpotri(root, lower=1)[0]
    inverse += np.tril(inverse, -1).T
    solved = inverse @ y
    by_kernel = (d * inverse - solved @ solved.T) / 2
    by_square = by_kernel * (1 + r) * decay * (10 / 3)
    by_input = ((by_square.sum(axis=1)[:, None] * points - by_square @ points) * points).sum(axis=0)
    by_noise = noise * (by_kernel.diagonal() / weights).sum()
    gradient = np.r_[np.bincount(feature, by_input), (by_kernel * kernel).sum(), by_noise]
    return (solved * y).sum() / 2 + d * np.log(root.diagonal()).sum(), gradient
