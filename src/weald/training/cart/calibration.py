"""What rows that the trees never saw say about how far to trust them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.models.model import Model
from weald.models.noise.extrapolation import growth_of_trees
from weald.models.noise.leaves import LeafNoise
from weald.models.uncertainty import noise_of
from weald.runtime.arrays import F64, I64, Array, Maskx2
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features
from weald.training.calibrating import Marginals, Prior, as_counts, fit_stretch, fit_tempering
from weald.training.cart.settings import SAMPLE_STREAM

MOST_ROWS = 3000
_MOST_VALUES = 2**24
# Without lower bounds on s, b and c, a target of few values would get spikes on the leaves, and
# any other value no probability at all.
_PRIOR = Prior(usual=(0.7, 0.4, 0.2), least=(0.05, 0.2, 0.02), share=False)


class HeldOut(NamedTuple):
    """Rows, and a model of which the `unseen` trees (n_rows, n_trees) never saw them."""

    model: Model
    features: Features
    y: Array
    weights: F64
    unseen: Maskx2


def recalibrate(model: Model, examples: Examples, n_threads: int) -> Model:
    """Calibrate on rows that none of the trees saw."""
    if not model.target.classifies:
        noise_of(model)
    n_trees = len(model.trees)
    some = examples.take(sample_rows(np.arange(len(examples)), model, 0))
    weights = np.ones(len(some)) if some.weights is None else some.weights
    features, unseen = model.feature_map.encode(some.table), np.ones((len(some), n_trees), bool)
    held = HeldOut(model, features, some.y, weights, unseen)
    return calibrate(model, [held], model.n_training_rows, n_threads)


def sample_rows(rows: I64, model: Model, seed: int) -> I64:
    """Return enough of the rows to calibrate on, and fewer the more trees and outputs there are."""
    most = np.clip(_MOST_VALUES // (len(model.trees) * model.target.n_outputs**2), 100, MOST_ROWS)
    return np.sort(stream(seed, SAMPLE_STREAM).permutation(rows)[:most])


def calibrate(model: Model, parts: Sequence[HeldOut], n_trained: int, n_threads: int) -> Model:
    """Return the model, with the calibration that suits these rows."""
    y, weights = np.concatenate([p.y for p in parts]), np.concatenate([p.weights for p in parts])
    weights = as_counts(weights)
    reached = [part.model.predictor.reach(part.features, n_threads) for part in parts]
    shares = [part.unseen / part.unseen.sum(axis=1, keepdims=True) for part in parts]
    if model.target.classifies:
        means = [
            sum(s[:, [t]] * part.model.trees.value[leaves[:, t]] for t in range(s.shape[1]))
            for part, leaves, s in zip(parts, reached, shares, strict=True)
        ]
        return replace(
            model,
            tempering=fit_tempering(model.target, np.concatenate(means), y, weights, n_trained),
        )
    assert isinstance(model.noise, LeafNoise)
    pieces = []
    for part, leaves, share in zip(parts, reached, shares, strict=True):
        assert isinstance(part.model.noise, LeafNoise)
        values = part.model.predictor.evaluate(part.features, leaves).swapaxes(1, 2)
        pieces.append((share, values, part.model.noise.variances(leaves)))
    raw, scale = Marginals(*map(np.concatenate, zip(*pieces, strict=True))), model.noise.scale
    stretch = fit_stretch(raw, scale, y, weights, _PRIOR, n_threads)
    growth = growth_of_trees(model, raw.centred(scale)[0], scale)
    noise = replace(model.noise, stretch=stretch, evidence=len(y), growth=growth)
    return replace(model, noise=noise)
