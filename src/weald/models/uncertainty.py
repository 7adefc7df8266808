"""How sure a model is: predictive distributions, and the parts of their variance or entropy."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from weald.distributions.mixture import Components, Mixture
from weald.models.model import Model
from weald.models.noise import MAX_JOINT_OUTPUTS, LeafNoise, Noise
from weald.runtime.arrays import I64, Array, F64x2
from weald.runtime.threads import blocks, count_threads, parallel_map
from weald.tables.encoding import Features

_BLOCK_VALUES = 2**20
_FEW_ROWS = 10


class Parts(NamedTuple):
    """A variance, covariance or entropy for each row, and the three parts that sum to it.

    Attributes:
        aleatoric: within leaves; the scatter that more rows would not remove.
        routing: between the leaves of one soft tree.
        epistemic: between the members of an ensemble.
    """

    total: Array
    aleatoric: Array
    routing: Array
    epistemic: Array


def distribution(model: Model, features: Features, n_jobs: int | None) -> Mixture:
    noise = _trusted_noise(model)
    n_components = len(model.members[0]) if isinstance(noise, LeafNoise) else 1
    source, names = partial(_components, model, features.detached()), model.target.names
    return Mixture(source, features.n_rows, n_components, noise.scale, names, count_threads(n_jobs))


def _components(model: Model, features: Features, rows: I64) -> Components:
    noise, some = noise_of(model), features.take(rows)
    if isinstance(noise, LeafNoise):
        return noise.components(model.members[0], model.predictors[0].reach(some, 1))
    return noise.components(model.finish(model.sum(some, 1)))


def split_variance(model: Model, features: Features, n_jobs: int | None, full: bool) -> Parts:
    """Return variances (n_rows, d) or `full` covariances, in units of the noise's scale squared."""
    noise, trees, d = _trusted_noise(model), model.members[0], model.target.n_outputs

    def split(rows: slice) -> Array:
        if isinstance(noise, LeafNoise):
            leaves = model.predictors[0].reach(features.take(np.r_[rows]), 1)
            pair = np.array(noise.split_covariance(trees, leaves))
        else:
            within = noise.components(np.zeros((rows.stop - rows.start, d))).covariances[..., 0]
            pair = np.array([within, 0 * within])
        return pair if full else np.diagonal(pair, axis1=2, axis2=3).copy()

    parts = _blocks(features.n_rows, len(trees) * d * d)
    within, between = np.concatenate(parallel_map(split, parts, count_threads(n_jobs)), axis=1)
    return Parts(within + between, within, np.zeros_like(within), between)


def split_entropy(model: Model, features: Features, shares: F64x2, n_jobs: int | None) -> Parts:
    """Return a forest's entropies in nats, (n_rows, n_outputs), given its probabilities.

    The aleatoric part is the mean entropy of the leaves. Tempering scales both parts alike.
    """
    trees = model.members[0]

    def entropy(probabilities: Array) -> Array:
        return np.stack([p.sum(-1) for p in model.target.split_columns(entr(probabilities))], -1)

    def aleatoric_share(rows: slice) -> F64x2:
        values = trees.value[model.predictors[0].reach(features.take(np.r_[rows]), 1)]
        within, total = entropy(values).mean(axis=1), entropy(values.mean(axis=1))
        return np.divide(within, total, out=np.ones_like(total), where=within < total)

    parts = _blocks(features.n_rows, len(trees) * trees.value.shape[1])
    total = entropy(shares)
    within = total * np.concatenate(parallel_map(aleatoric_share, parts, count_threads(n_jobs)))
    return Parts(total, within, np.zeros_like(total), total - within)


def _blocks(n_rows: int, values_per_row: int) -> list[slice]:
    return blocks(n_rows, max(_BLOCK_VALUES // values_per_row, 1)) or [slice(0, 0)]


def _trusted_noise(model: Model) -> Noise:
    noise = noise_of(model)
    if isinstance(noise, LeafNoise) and noise.evidence is not None and noise.evidence < _FEW_ROWS:
        warnings.warn(
            f"Only {noise.evidence} held-out row(s) calibrated this model, so its spread may be "
            "far too small. Fit on more rows or groups, or call calibrate with rows of your own.",
            stacklevel=4,
        )
    return noise


def noise_of(model: Model) -> Noise:
    if model.noise is not None:
        return model.noise
    if model.target.n_outputs > MAX_JOINT_OUTPUTS and model.members[0].averaged:
        raise ValueError(
            f"Trees keep their leaves' spread for up to {MAX_JOINT_OUTPUTS} outputs, and this "
            f"model has {model.target.n_outputs}. Fit the outputs in smaller sets."
        )
    raise ValueError(
        "return_std and predict_dist need errors measured on held-out rows. Fit with "
        "calibration='auto', and with early stopping or X_val."
    )
