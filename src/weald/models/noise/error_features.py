"""What a booster or a blend shows of its own error, before the target is known."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from weald.models.links import Link
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.predictor import SoftPredictor
from weald.runtime.arrays import F64x2, F64x3
from weald.tables.features.feature_map import Features

if TYPE_CHECKING:
    from weald.models.model import Model


class MemberPrediction(NamedTuple):
    """What one member says of n rows and d outputs. A member may have no spread, or no leaves."""

    mean: F64x2
    spreads: F64x3  # (n, d, 0 or 1)
    leaves: F64x3  # The values that a forest's trees give, (n, d, 0 or n_trees).

    @classmethod
    def of(cls, model: "Model", features: Features) -> "MemberPrediction":
        """Ask a model of one member, on this thread."""
        member, nothing = model.members[0], np.empty((features.n_rows, model.target.n_columns, 0))
        if model.target.classifies:
            return cls(model.finish(model.sum(features, 1)), nothing, nothing)
        if isinstance(member, SoftEnsemble):
            predictor = model.soft_predictor
            moments = predictor.map(partial(_moments, predictor), features, 1)
            return cls(moments[:, :, 0], moments[:, :, 1:], nothing)
        if model.trees.averaged:
            values = model.trees.value[model.predictor.reach(features, 1)]
            leaves = np.ascontiguousarray(values.swapaxes(1, 2))
            mean = leaves[:, :, 0] + (leaves - leaves[:, :, :1]).mean(axis=2)
            return cls(mean, np.abs(leaves - mean[:, :, None]).mean(2, keepdims=True), leaves)
        mean = model.finish(model.sum(features, 1))
        return cls(mean, mean[:, :, None] if model.link is Link.LOG else nothing, nothing)


class ErrorFeatures(NamedTuple):
    """All are in the targets' units.

    Attributes:
        spreads: amounts that the error tends to grow with, (n, d, n_spreads).
        pulls: the way from the answer to other likely values, (n, d, n_pulls).
        leaves: the way to each of the leaves of any extra trees, (n, d, n_trees).
    """

    answers: F64x2
    spreads: F64x3
    pulls: F64x3
    leaves: F64x3

    @classmethod
    def of(cls, model: "Model", features: Features) -> "ErrorFeatures":
        if not model.parts:
            return cls.weigh([MemberPrediction.of(model, features)], [1.0])
        opinions = [
            MemberPrediction.of(part, part.feature_map.encode(features.table))
            for part in model.parts
        ]
        return cls.weigh(opinions, model.weights)

    @classmethod
    def weigh(
        cls, opinions: Sequence[MemberPrediction], weights: Sequence[float]
    ) -> "ErrorFeatures":
        means = [opinion.mean for opinion in opinions]
        answers = weighted_mean(means, weights)
        spreads, pulls = [x.spreads for x in opinions], [np.empty((*answers.shape, 0))]
        if len(opinions) > 1:
            pulls.append(offsets := np.stack(means, axis=2) - answers[:, :, None])
            spreads.append(np.abs(offsets).mean(axis=2, keepdims=True))
        leaves = np.concatenate([x.leaves for x in opinions], axis=2) - answers[:, :, None]
        if leaves.shape[2]:
            pulls.append(_landmarks(leaves))
        return cls(answers, np.concatenate(spreads, axis=2), np.concatenate(pulls, axis=2), leaves)


def weighted_mean(values: Sequence[F64x2], weights: Sequence[float]) -> F64x2:
    """The weights sum to 1. Where the values agree, the result is exactly theirs."""
    mean = values[0].copy()
    for weight, value in zip(weights[1:], values[1:], strict=True):
        mean += weight * (value - values[0])
    return mean


def _moments(predictor: SoftPredictor, block: F64x2) -> F64x3:
    """Return each output's mean and standard deviation, (n, d, 2)."""
    soft, routing = predictor.soft, predictor.route(block)
    mean, own = routing.mean(), np.concatenate(soft.covariances).diagonal(0, 1, 2).T
    squares = routing._replace(outputs=(routing.outputs - mean[:, :, None]) ** 2 + own)
    return np.stack([soft.centre + soft.scale * mean, soft.scale * np.sqrt(squares.mean())], axis=2)


def _landmarks(offsets: F64x3) -> F64x3:
    """Return the median leaf, and the nearest on either side of the answer.

    Full trees' leaves are training targets, so where values repeat, these are the likely ones.
    """
    ordered, last = np.sort(offsets, axis=2), offsets.shape[2] - 1
    above = (ordered <= 0).sum(axis=2)
    places = np.stack([np.full_like(above, last // 2), above - 1, above], axis=2)
    return np.take_along_axis(ordered, places.clip(0, last), axis=2)
