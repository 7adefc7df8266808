from functools import partial

import numpy as np
import pytest

from weald.distributions.mixture import Components, Mixture


def take(parts, rows):
    return Components(*(part[rows] for part in parts))


def build(weights, means, covariances, scale=1.0, names=None, n_threads=1):
    """A mixture of stored components. Means of shape (n, K) come with deviations, not variances."""
    weights, means, covariances = (np.array(x, float) for x in (weights, means, covariances))
    if means.ndim == 2:
        deviations = np.broadcast_to(covariances, means.shape)
        means, covariances = means[:, None], deviations[:, None, None] ** 2
    n_rows, n_outputs, n_components = means.shape
    source = partial(take, Components(weights, means, covariances))
    scale = np.broadcast_to(scale, n_outputs)
    return Mixture(source, n_rows, n_components, scale, names, n_threads)


def simulate(n_rows, n_outputs, n_components, seed=0):
    """Correlated, unevenly weighted components. The first of several has no weight."""
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(n_components), n_rows)
    weights[:, 0] *= n_components == 1
    roots = rng.normal(0, 0.5, (n_rows, n_outputs, n_outputs, n_components))
    covariances = np.einsum("nilk,njlk->nijk", roots, roots) + 0.1 * np.eye(n_outputs)[:, :, None]
    means = rng.normal(0, 1.5, (n_rows, n_outputs, n_components))
    weights /= weights.sum(axis=1, keepdims=True)
    return Components(weights, means, np.ascontiguousarray(covariances))


@pytest.fixture(scope="session")
def mixture():
    return build


@pytest.fixture(scope="session")
def simulated():
    return simulate
