"""How sure a model is: predictive distributions, and the parts of their variance or entropy."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from weald.distributions.mixture import Components, Mixture
from weald.models.model import Model
from weald.models.noise.leaves import MAX_JOINT_OUTPUTS, Noise
from weald.models.soft.ensemble import SoftEnsemble
from weald.runtime.arrays import I64, Array, F64x2
from weald.runtime.threads import blocks, count_threads, parallel_map
from weald.tables.features.feature_map import Features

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
    source, names = partial(_components, model, features.detached()), model.target.names
    n_components, n_threads = noise.n_components(model), count_threads(n_jobs)
    return Mixture(source, features.n_rows, n_components, noise.scale, names, n_threads)


def _components(model: Model, features: Features, rows: I64) -> Components:
    return noise_of(model).components(model, features.take(rows))


def split_variance(model: Model, features: Features, n_jobs: int | None, full: bool) -> Parts:
    """Return variances (n_rows, d) or `full` covariances, in units of the noise's scale squared."""
    noise = _trusted_noise(model)

    def split(rows: slice) -> Array:
        parts = noise.split(model, features.take(np.r_[rows]))
        return parts if full else np.diagonal(parts, axis1=2, axis2=3).copy()

    stretches = _blocks(features.n_rows, noise.n_components(model) * model.target.n_outputs**2)
    parts = np.concatenate(parallel_map(split, stretches, count_threads(n_jobs)), axis=1)
    return Parts(parts.sum(axis=0), *parts)


def split_entropy(model: Model, features: Features, shares: F64x2, n_jobs: int | None) -> Parts:
    """Return a classifier's entropies in nats, (n_rows, n_outputs), given its probabilities.

    The parts are the steps from the mean entropy of the leaves, to that of the trees, to the
    entropy of their mean. Tempering scales all parts alike.
    """

    def entropy(probabilities: Array) -> Array:
        return np.stack([p.sum(-1) for p in model.target.split_columns(entr(probabilities))], -1)

    def of_hard(rows: slice) -> Array:
        values = model.trees.value[model.predictor.reach(features.take(np.r_[rows]), 1)]
        leaves = entropy(values).mean(axis=1)
        return np.stack([leaves, leaves, entropy(values.mean(axis=1))], axis=1)

    def of_soft(block: F64x2) -> Array:
        routing = model.soft_predictor.route(block)
        leaves = routing._replace(outputs=entr(routing.outputs)).mean()
        steps = leaves, entr(routing.by_tree()).mean(axis=2), entr(routing.by_tree().mean(axis=2))
        return np.asarray(np.stack(steps, axis=1).sum(axis=2, keepdims=True))

    def of_blend() -> Array:
        each = [part.answer(features.table, n_jobs) for part in model.parts]
        within = np.average(list(map(entropy, each)), axis=0, weights=model.weights)
        return np.stack([within, within, entropy(np.average(each, 0, model.weights))], axis=1)

    if model.parts:
        steps = of_blend()
    elif isinstance(model.members[0], SoftEnsemble):
        steps = model.soft_predictor.map(of_soft, features, n_jobs)
    else:
        stretches = _blocks(features.n_rows, len(model.trees) * model.trees.value.shape[1])
        steps = np.concatenate(parallel_map(of_hard, stretches, count_threads(n_jobs)))
    steps, total = np.swapaxes(steps, 0, 1), entropy(shares)
    ends = total * np.divide(steps, steps[2], out=np.ones_like(steps), where=steps < steps[2])
    return Parts(total, *np.diff(np.maximum.accumulate(ends), axis=0, prepend=0.0))


def _blocks(n_rows: int, values_per_row: int) -> list[slice]:
    return blocks(n_rows, max(_BLOCK_VALUES // values_per_row, 1)) or [slice(0, 0)]


def _trusted_noise(model: Model) -> Noise:
    noise = noise_of(model)
    evidence = getattr(noise, "evidence", None)
    if evidence is not None and evidence < _FEW_ROWS:
        warnings.warn(
            f"Only {evidence} held-out row(s) calibrated this model, so its spread may be "
            "far too small. Fit on more rows or groups, or call calibrate with rows of your own.",
            stacklevel=4,
        )
    return noise


def noise_of(model: Model) -> Noise:
    if model.noise is not None:
        return model.noise
    if model.levels is not None:
        raise ValueError(
            "Quantiles of several outputs make no joint distribution. Use predict_quantiles or "
            "return_std, or fit a model to each output."
        )
    if model.target.n_outputs > MAX_JOINT_OUTPUTS:
        raise ValueError(
            f"A model has a distribution for up to {MAX_JOINT_OUTPUTS} outputs, and this one has "
            f"{model.target.n_outputs}. Fit the outputs in smaller sets."
        )
    raise ValueError(
        "This model has not measured its errors on held-out rows, so it cannot say how sure it "
        "is. Call calibrate(X, y) with rows that it was not fitted on. A fit does that itself if "
        "calibration='auto' and it holds rows out, which for a booster takes early stopping."
    )
