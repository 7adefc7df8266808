"""Calibrate a hard tree or forest: temper its probabilities, or rescale its mixture of leaves."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.noise.leaves import LeafNoise
from weald.models.spread import Spread
from weald.models.uncertainty import noise_of
from weald.runtime.arrays import F64x2
from weald.training.calibration.probabilities import fit_tempering
from weald.training.calibration.settings import Calibration
from weald.training.calibration.spread import Marginals, Prior, extrapolation_of_trees, fit_spread
from weald.training.held_out import HeldOut, effective_counts, joined

# Without lower bounds on s, b and c, a target of few values would get spikes on the leaves, and
# any other value no probability at all.
_PRIOR = Prior(usual=(0.7, 0.4, 0.2), least=(0.05, 0.2, 0.02), shared=False)


def calibrate_forest(
    model: Model[HardTrees], held_out: list[HeldOut], settings: Calibration
) -> Model[HardTrees]:
    y, weights, _ = joined(held_out)
    counts, n_threads = effective_counts(weights), settings.n_threads
    if model.target.classifies:
        means = np.concatenate([held_out_means(part, n_threads) for part in held_out])
        tempering = fit_tempering(model.target, means, y, counts, settings.n_trained)
        return model.with_output(tempering=tempering)
    noise = noise_of(model)
    parts = [_mixtures(part, n_threads) for part in held_out]
    raw = Marginals(*map(np.concatenate, zip(*parts, strict=True)))
    fitted: dict[str, Any] = {
        "calibration": fit_spread(raw, noise.scale, y, counts, _PRIOR, n_threads),
        "extrapolation": extrapolation_of_trees(model, raw.centred(noise.scale)[0], noise.scale),
    }
    return replace(model, noise=replace(noise, n_held_out=len(y), **fitted))


def held_out_means(part: HeldOut, n_threads: int) -> F64x2:
    """Return each row's mean, or its probabilities, by the trees that never saw it."""
    member, weights = part.model.member, _tree_weights(part)
    leaves = member.reach(part.features, n_threads)
    values = (member.evaluate(part.features, x[:, None])[:, 0] for x in leaves.T)
    return np.asarray(sum(w[:, None] * x for w, x in zip(weights.T, values, strict=True)))


def held_out_spread(part: HeldOut, n_threads: int) -> Spread:
    """Return each row's mean and mean absolute deviation, over the trees that never saw it."""
    member, weights = part.model.member, _tree_weights(part)[:, None]
    leaves = member.evaluate(part.features, member.reach(part.features, n_threads)).swapaxes(1, 2)
    mean = (weights * leaves).sum(axis=2)
    return Spread.of(mean, (weights * np.abs(leaves - mean[:, :, None])).sum(axis=2)[:, :, None])


def _mixtures(part: HeldOut, n_threads: int) -> Marginals:
    member, noise = part.model.member, part.model.noise
    assert isinstance(noise, LeafNoise)
    leaves = member.reach(part.features, n_threads)
    means = member.evaluate(part.features, leaves).swapaxes(1, 2)
    return Marginals(_tree_weights(part), means, noise.variances(leaves))


def _tree_weights(part: HeldOut) -> F64x2:
    """Weigh equally the trees that never saw each row, (n_rows, n_trees)."""
    unseen = part.out_of_bag
    if unseen is None:
        unseen = np.ones((len(part.y), len(part.model.member.trees)), bool)
    return np.asarray(unseen / unseen.sum(axis=1, keepdims=True))
