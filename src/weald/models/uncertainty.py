"""How sure a model is: predictive distributions, and the parts of their variance or entropy."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import entr

from weald.distributions.bounded import BoundedMixture, observed_components, observed_unit
from weald.distributions.components import covariance, outer
from weald.distributions.mixture import Components, Mixture
from weald.distributions.warp import Warp
from weald.models.member import Member
from weald.models.model import Model
from weald.models.noise.base import MAX_JOINT_OUTPUTS, Noise
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.runtime.threads import count_threads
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


class Ensemble(Member, Protocol):
    """A classifying member whose entropy has parts."""

    def entropies(
        self, features: Features, entropy: Callable[[Array], Array], n_jobs: int | None
    ) -> Array:
        """Return the mean entropy of its leaves, that of its trees or members, and the entropy of
        their mean, (n_rows, 3, n_outputs). `entropy` takes probabilities on a last axis."""


def distribution(model: Model, features: Features, n_jobs: int | None) -> Mixture:
    """Return the rows' distributions, which are computed a block at a time when they are used."""
    noise = _trusted_noise(model)
    if model.output.offset is not None:  # A bad row should not wait for the first question.
        model.output.offset.values(features.table)
    source, names = partial(_components, model, features.detached()), model.target.names
    n_components = noise.n_components(model.member)
    n_threads = count_threads(n_jobs) if features.n_rows > 1 else 1  # Counting takes 0.1 ms.
    latent = Mixture(source, features.n_rows, n_components, noise.scale, names, n_threads)
    return BoundedMixture.around(latent, model.target.real_support, noise.warp)


def observed(model: Model, parts: Components, n_threads: int) -> Mixture:
    """Return the distributions of rows whose latent `components` are at hand."""
    noise = noise_of(model)
    latent = Mixture.of(parts, noise.scale, n_threads)
    return BoundedMixture.around(latent, model.target.real_support, noise.warp)


def _components(model: Model, features: Features, rows: I64) -> Components:
    return components(model, features.take(rows))


def components(model: Model, features: Features) -> Components:
    """Return the rows' latent mixtures, with the variance off the data."""
    noise = noise_of(model)
    parts = _as_predicted(model, features, noise.inputs(model.member, model.output, features))
    return _widened(parts, added_covariances(model, features, parts))


def added_covariances(model: Model, features: Features, parts: Components | None = None) -> F64x3:
    """Return what rows gain by lying off the data, or outside the span of its times.

    `parts` are their mixtures before that, if those are at hand.
    """
    noise, horizon, table = noise_of(model), model.output.horizon, features.table
    added = noise.extra_covariances(model.summary, table)
    if horizon is not None and horizon.distances(table).any():
        parts = parts or noise.components(noise.inputs(model.member, model.output, features))
        own = covariance(parts, noise.scale).diagonal(0, 1, 2)
        added += horizon.added_variances(table, own)[:, None] * np.eye(len(noise.scale))
    return added


def _as_predicted(model: Model, features: Features, inputs: Any) -> Components:
    """Return the noise's mixtures. A later row's is moved to where its prediction lies."""
    noise, output, support = noise_of(model), model.output, model.target.real_support
    parts = noise.components(inputs)
    if output.horizon is None or not len(rows := output.horizon.later_rows(features.table)):
        return parts
    later, means = features.take(rows), parts.means.copy()
    usual = output.shifted(model.member.predict(later, 1), output.offsets(later.table))
    after, before = (
        noise.latent_centres(output.link.invert(x[:, output.predicted_sums]), support)
        for x in (model.predict_raw(later, 1), usual)
    )
    means[rows] += (after - before)[:, :, None]
    return parts._replace(means=means)


def _widened(parts: Components, covariances: F64x3) -> Components:
    """Add to each row's covariances, in place. Most rows gain nothing."""
    rows = np.flatnonzero(covariances.any(axis=(1, 2)))
    parts.covariances[rows] += covariances[rows, ..., None]
    return parts


def split_variance(
    model: Model, features: Features, n_jobs: int | None, full: bool
) -> tuple[Parts, F64]:
    """Return variances (n_rows, d) or `full` covariances, and the units that they are squares of.

    Within a support, the parts keep the proportions that they have in the latent mixture.
    """
    noise, support = _trusted_noise(model), model.target.real_support
    warp = noise.warp or Warp.identity(model.target.n_outputs)
    unit = observed_unit(noise.scale, warp)

    def split(block: Features) -> Array:
        inputs = noise.inputs(model.member, model.output, block)
        parts, extra = noise.variance_parts(inputs), added_covariances(model, block)
        parts[2] += extra
        if not (support.is_real and warp.is_identity):
            latent = _widened(_as_predicted(model, block, inputs), extra)
            total = covariance(observed_components(latent, noise.scale, support, warp), unit)
            ratios = total.diagonal(0, 1, 2) / parts.sum(axis=0).diagonal(0, 1, 2)
            parts *= outer(np.sqrt(ratios))
            parts[0] += (total - parts.sum(axis=0)) * (1 - np.eye(len(unit)))
        return (parts if full else parts.diagonal(0, 2, 3).copy()).swapaxes(0, 1)

    row_size = noise.n_components(model.member) * model.target.n_outputs**2
    parts = features.map_blocks(split, _BLOCK_VALUES // row_size, count_threads(n_jobs))
    return Parts(parts.sum(axis=1), *parts.swapaxes(0, 1)), unit


def split_entropy(
    model: Model[Ensemble], features: Features, probabilities: F64x2, n_jobs: int | None
) -> Parts:
    """Return a classifier's entropies in nats, (n_rows, n_outputs), given its probabilities.

    The parts are the steps between the member's `entropies`. Tempering scales all parts alike.
    """

    def entropy(probabilities: Array) -> Array:
        return np.stack([p.sum(-1) for p in model.target.split_columns(entr(probabilities))], -1)

    steps = model.member.entropies(features, entropy, n_jobs).swapaxes(0, 1)
    total = entropy(probabilities)
    ends = total * np.divide(steps, steps[2], out=np.ones_like(steps), where=steps < steps[2])
    return Parts(total, *np.diff(np.maximum.accumulate(ends), axis=0, prepend=0.0))


def _trusted_noise(model: Model) -> Noise[Any]:
    """Like `noise_of`, with a warning if too few rows calibrated it."""
    noise = noise_of(model)
    if noise.n_held_out is not None and noise.n_held_out < _FEW_ROWS:
        warnings.warn(
            f"Only {noise.n_held_out} held-out row(s) calibrated this model, so its spread may be "
            "far too small. Fit on more rows or groups, or call calibrate with rows of your own.",
            stacklevel=4,
        )
    return noise


def noise_of(model: Model) -> Noise[Any]:
    """Return a regressor's noise model, or explain why it has none."""
    if model.noise is not None:
        return model.noise
    if model.output.levels is not None:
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
