"""What a blend answers: what `Model.blend`, `ErrorFeatures` and `ResidualNoise.mean` do."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from weald.export.onnx.answers import invert, temper, untempered
from weald.export.onnx.graph import Tensor, concatenate
from weald.export.onnx.hard import leaf_values
from weald.export.onnx.inputs import encode
from weald.export.onnx.soft import Routes
from weald.models.links import Link
from weald.models.model import Model
from weald.models.noise.residuals import Centring, ResidualNoise

# These mirror `log_shares` and `NoiseScale`, and the model file's format fixes them.
_LEAST_SHARE = 1e-12
_WIDEST_SPREAD, _SPREAD_FLOOR, _LARGEST_LOG, _FARTHEST_PULL = 1e30, 0.1, 30.0, 20.0


def blended(model: Model, table: Tensor) -> Tensor:
    """Return a blend's means or probabilities, before any tempering."""
    if isinstance(model.noise, ResidualNoise) and model.noise.centring is not Centring.TILT:
        return _mean_with_noise(model, model.noise, table)
    answers = [temper(x, untempered(x, encode(x.feature_map, table))) for x in model.parts]
    if not model.target.classifies:
        return _weighted_mean(answers, model.weights)
    logs = (x.op("Max", _LEAST_SHARE).op("Log") for x in answers)
    return invert(model.link, reduce(Tensor.__add__, map(Tensor.__mul__, logs, model.weights)))


def _weighted_mean(values: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    mean = values[0]
    for weight, value in zip(weights[1:], values[1:], strict=True):
        mean += (value - values[0]) * weight
    return mean


class _Opinion(NamedTuple):
    mean: Tensor  # (N, d)
    spread: Tensor | None = None  # (N, d)
    leaves: Tensor | None = None  # (N, d, n_leaves)
    n_leaves: int = 0

    @classmethod
    def of(cls, model: Model, features: Tensor) -> "_Opinion":
        if not model.is_hard:
            routes = Routes(model.soft, features)
            return cls(routes.answer(), routes.deviation())
        if not model.trees.averaged:
            mean = untempered(model, features)
            return cls(mean, mean if model.link is Link.LOG else None)
        n_trees = len(model.trees)
        values = leaf_values(model.trees, np.ones(n_trees, bool), features)
        mean = values.columns(0) + (values - values.columns([0])).sum(1) / float(n_trees)
        spread = (values - mean.expand(1)).op("Abs").sum(1) / float(n_trees)
        return cls(mean, spread, values.op("Transpose", perm=[0, 2, 1]), n_trees)


def _mean_with_noise(model: Model, noise: ResidualNoise, table: Tensor) -> Tensor:
    """The members' mean, moved by that of the noise model's draws and of the extra trees."""
    opinions = [_Opinion.of(part, encode(part.feature_map, table)) for part in model.parts]
    answers = _weighted_mean([x.mean for x in opinions], model.weights)
    spreads = [x.spread.expand(2) for x in opinions if x.spread is not None]
    mean, pulls = answers, []
    if len(opinions) > 1:
        offsets = concatenate([(x.mean - answers).expand(2) for x in opinions], 2)
        spreads.append(offsets.op("Abs").sum(2, keepdims=True) / float(len(opinions)))
        pulls.append(offsets)
    if n_leaves := sum(x.n_leaves for x in opinions):
        leaves = concatenate([x.leaves for x in opinions if x.n_leaves], 2) - answers.expand(2)
        pulls.append(_landmarks(leaves, n_leaves))
        mean += leaves.sum(2) * ((1 - noise.stray) * noise.leaf_share / n_leaves)
    known = encode(model.feature_map, table).columns(noise.features)
    return mean + _mean_error(noise, known, answers, spreads, pulls)


def _mean_error(
    noise: ResidualNoise, known: Tensor, answers: Tensor, spreads: list[Tensor], pulls: list[Tensor]
) -> Tensor:
    """Return the gauge's size times the forest's mean, times the forest's share of the mixture."""
    unit, intercept, powers = noise.gauge
    inputs, logs = [known, answers], answers.graph.constant(intercept[None])
    if spreads:
        ratios = (concatenate(spreads, 2) / unit[:, None]).op("Min", _WIDEST_SPREAD)
        log_spreads = (ratios + _SPREAD_FLOOR).op("Log")
        inputs.append(log_spreads)
        logs += (log_spreads * powers).sum(2)
    sizes = logs.clip(-_LARGEST_LOG, _LARGEST_LOG).op("Exp") * unit
    if pulls:
        ways = concatenate(pulls, 2) / sizes.expand(2)
        inputs.append(ways.clip(-_FARTHEST_PULL, _FARTHEST_PULL))
    draws = Routes(noise.forest, concatenate([x.op("Flatten") for x in inputs], 1)).answer()
    return sizes * draws * ((1 - noise.stray) * (1 - noise.leaf_share))


def _landmarks(offsets: Tensor, n_leaves: int) -> Tensor:
    """Return the median leaf, and the nearest on either side of the answer, (N, d, 3)."""
    ordered = offsets.op("TopK", [n_leaves], largest=0)
    above = ordered.op("LessOrEqual", 0.0).cast(np.int64).sum(2, keepdims=True)
    places = above * [0, 1, 1] + [(n_leaves - 1) // 2, -1, 0]
    return ordered.op("GatherElements", places.clip(0, n_leaves - 1), axis=2)
