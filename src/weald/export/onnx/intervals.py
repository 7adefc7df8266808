"""The ONNX graph of a booster's intervals, which mirrors `uncertainty.components` and bisects."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from weald.export.onnx import hard, soft
from weald.export.onnx.graph import Tensor
from weald.export.onnx.inputs import encode
from weald.export.onnx.links import invert, offsets
from weald.export.onnx.tracing import trace
from weald.models.hard.member import HardTrees
from weald.models.horizon import FARTHEST, Horizon
from weald.models.model import Model, has_member
from weald.models.noise.base import TINY, Noise
from weald.models.noise.quantiles import OVERLAP, WEIGHTS, QuantileNoise
from weald.models.noise.residual_model import Centring
from weald.models.noise.residuals import ResidualNoise
from weald.models.output import Link
from weald.models.spread import Spread
from weald.models.uncertainty import noise_of
from weald.runtime.state import require
from weald.tables.features.embedding import NUMBER
from weald.tables.summary.training_summary import TrainingSummary

_BISECTIONS, _REACH = 36, 7.0  # The latter is in standard deviations.


class _Mixtures(NamedTuple):
    """Traced weights (N, 1, k), and means and variances (N, d, k) in units of the noise's scale."""

    weights: Any
    means: Any
    variances: Any


def values_per_row(model: Model, levels: Sequence[float]) -> int:
    """Return about how many numbers a row needs at once. Raise if the model is no booster."""
    is_booster = has_member(model, HardTrees) and not model.member.trees.averaged
    require(
        is_booster, "Only a booster's export has intervals. Leave out levels, or fit a booster."
    )
    return 2 * len(levels) * model.target.n_outputs * noise_of(model).n_components(model.member)


def interval_ends(
    model: Model[Any], levels: Sequence[float], table: Tensor, predicted: Tensor
) -> Tensor:
    """Return all the lower ends and then all the upper, (N, 2 n_levels d), by level and output."""
    noise, output, d = noise_of(model), model.output, model.target.n_outputs
    support, features = model.target.real_support, encode(model.feature_map, table)
    sums = hard.tree_sums(model.member.trees, features, np.arange(output.n_sums))
    raw: Any = output.shifted(trace(sums, output.n_sums), offsets(output, table))
    usual = trace(invert(output.link, raw[:, output.predicted_sums].tensor), d)
    chances: Any = np.array([(1 + sign * x) / 2 for sign in (-1, 1) for x in levels])[:, None]
    if isinstance(noise, QuantileNoise):
        parts = _of_quantiles(noise, noise.with_atoms(_ordered(raw, noise.levels), support))
    else:
        assert isinstance(noise, ResidualNoise)
        mean = (
            usual if output.levels is None else _ordered(raw, output.levels).mean(axis=1)[:, None]
        )
        spread = Spread.of(mean, mean[:, :, None] if output.link is Link.LOG else None)
        if output.offset and output.offset.is_exposure and noise.centre and not support.low.any():
            thinning = np.minimum(mean / noise.centre.floor, 1.0)  # The rest of the mass is at 0.
            chances = (chances - 1.0) / np.maximum(thinning, 1e-300)[:, None] + 1.0
            spread = spread._replace(mean=np.maximum(mean, noise.centre.floor))
        parts = _of_residuals(model, noise, features, spread)
    added = _off_the_data(noise, model.summary, table)
    if output.horizon is not None:
        after, before = (noise.latent_centres(x, support) for x in (trace(predicted, d), usual))
        parts = parts._replace(means=parts.means + ((after - before) / noise.scale)[:, :, None])
        added = added + _off_the_span(output.horizon, table, parts)
    latent = _quantiles(parts._replace(variances=parts.variances + added), chances) * noise.scale
    ends: Any = support.nearest(noise.warp.inverse(latent) if noise.warp else latent)
    ends = np.where(chances <= 0.0, 0.0, ends)
    is_unknown = np.isnan(usual)[:, None]  # As under a bad offset.
    return np.where(is_unknown, np.nan, ends).tensor.op("Flatten")  # type: ignore[attr-defined,no-any-return]


def _ordered(raw: Any, levels: Any) -> Any:
    """Like `Output.quantiles`, for one output."""
    median, each = int(np.searchsorted(levels, 0.5)), [raw[:, [k]] for k in range(len(levels))]
    lower = [reduce(np.minimum, each[k : median + 1]) for k in range(median)]
    upper = [reduce(np.maximum, each[median : k + 1]) for k in range(median, len(each))]
    return np.concatenate(lower + upper, axis=1)


def _of_quantiles(noise: QuantileNoise, quantiles: Any) -> _Mixtures:
    median, k = quantiles[:, noise.levels == 0.5] / noise.scale, len(WEIGHTS)
    matrices = noise.interpolation, OVERLAP * np.gradient(noise.interpolation, axis=1)
    points, widths = (trace((quantiles / noise.scale - median).tensor @ x, k) for x in matrices)
    return _Mixtures(WEIGHTS, (median + points)[:, None], (widths * widths + TINY)[:, None])


def _of_residuals(
    model: Model, noise: ResidualNoise, features: Tensor, spread: Spread
) -> _Mixtures:
    """Like `ResidualModel.mixtures`, without any leaves."""
    residuals, forest = noise.residual_model, noise.residual_model.forest
    if noise.centre is not None:
        latent = partial(noise.centre.of, support=model.target.real_support, warp=noise.warp)
        mean, deviations = spread.mean, spread.deviations
        if deviations.shape[2]:
            own = deviations[:, :, 0]
            deviations = ((latent(mean + own) - latent(mean - own)) / 2.0)[:, :, None]
        spread = Spread.of(latent(mean), deviations)
    known = trace(features.columns(residuals.features), len(residuals.features))
    routing = soft.traced_routing(forest, residuals.noise_scale.forest_inputs(known, spread))
    means = routing.outputs + (forest.centre / forest.scale)[:, None]
    means = means + 0.0 * routing.weights[:, None]  # Constant leaves have no axis of rows.
    variances = 0.0 * means + (soft.leaf_variances(forest) + TINY)
    if residuals.centring is Centring.SHIFT:
        shift = (routing.weights[:, None] * means).sum(axis=2)[:, :, None]
        means, variances = means - shift, variances + shift * shift
    zeros, widest = 0.0 * means[:, :, :1], residuals.outlier_width**2 * residuals.variance + TINY
    chances = [
        residuals.forest_weight * routing.weights[:, None],
        zeros[:, :1] + residuals.outlier_weight,
    ]
    weights, means, variances = (
        np.concatenate(x, axis=2)
        for x in (chances, [means, zeros], [variances, zeros + widest[:, None]])
    )
    if residuals.centring is Centring.TILT:
        mean, variance = ((weights * x).sum(axis=2) for x in (means, variances))
        means = means - variances * (mean / variance)[:, :, None]
    widths = (residuals.noise_scale.sizes(spread) * (forest.scale / noise.scale))[:, :, None]
    centres = (spread.mean / noise.scale)[:, :, None]
    return _Mixtures(weights, centres + widths * means, widths * widths * variances)


def _off_the_data(noise: Noise[Any], summary: TrainingSummary | None, table: Tensor) -> Any:
    """Like `Noise.extra_covariances`, as (N, d, 1)."""
    if summary is None or (rates := noise.extrapolation) is None or not rates.any():
        return 0.0
    schema, embedding, (low, high) = summary.schema, summary.embedding, summary.ranges
    block, n_inputs = trace(table, schema.n_columns), len(embedding)
    is_new = np.equal(
        block, np.where((schema.n_levels > 0) & ~schema.is_pooled, schema.n_levels, np.nan)
    )
    is_new |= (low == high) & ((block < low) | (block > high))
    is_new |= np.isnan(block) & ~schema.has_missing
    added = is_new.tensor.cast(float) @ rates
    if n_inputs:
        is_sentinel = np.equal(block, summary.sentinels[0]) | np.equal(block, summary.sentinels[1])
        embedded = soft.embed(embedding, is_sentinel.tensor.where(np.nan, table))
        points, ranges = trace(embedded, 1 + n_inputs)[:, 1:], embedding.apply(summary.ranges)
        is_open = np.isin(embedding.feature, summary.open_ended) & (embedding.level == NUMBER)
        points = points.clip(*np.where(is_open, ranges, [[-np.inf], [np.inf]]))
        nearness = points.tensor @ summary.centres.T - (summary.centres**2).sum(axis=1) / 2
        closest = nearness.op("ArgMax", axis=1, keepdims=0).look_up(summary.centres)
        away, radius = points - trace(closest, n_inputs), noise.margin * summary.radius
        distance = np.sqrt((away * away).sum(axis=1))[:, None]
        apart = ((1.0 - radius / np.maximum(distance, radius or 1.0)) * away) ** 2.0
        outside, reach = np.abs(points - points.clip(*ranges)), summary.linear_reach
        excess = np.minimum(outside, reach) ** 2.0 * (
            1.0 + 2.0 * np.log(np.maximum(outside / reach, 1.0))
        )
        by_input = rates[embedding.feature] * (embedding.level == NUMBER)[:, None]
        added = added + (excess + apart / (1.0 + apart)).tensor @ by_input
    return trace(added.expand(2), rates.shape[1], 1)


def _off_the_span(horizon: Horizon, table: Tensor, parts: _Mixtures) -> Any:
    """Like `Horizon.added_variances`, as (N, d, 1)."""
    times = trace(table.columns([horizon.column]), 1)
    spans = np.abs(times - times.clip(horizon.start, horizon.end)) / (horizon.end - horizon.start)
    ahead = np.minimum(spans, FARTHEST)
    about = parts.means - (parts.weights * parts.means).sum(axis=2)[:, :, None]
    own = (parts.weights * (parts.variances + about * about)).sum(axis=2)
    relative, absolute = (
        a + ahead * (b + ahead * c) for a, b, c in horizon.growth.transpose(1, 2, 0)
    )
    return np.where(spans > 0.0, own * relative + absolute, 0.0)[:, :, None]


def _quantiles(parts: _Mixtures, chances: Any) -> Any:
    """Return the quantiles (N, n_chances, d). Runtimes have the error function only in float32."""
    _, d, k = parts.means.shape
    widths, means = np.sqrt(2.0 * parts.variances), parts.means
    low = trace((means - _REACH * widths).tensor.op("ReduceMin", axes=[2], keepdims=0), d)
    high = trace((means + _REACH * widths).tensor.op("ReduceMax", axes=[2], keepdims=0), d)
    step, wanted = ((high - low) / 2.0)[:, None], 2.0 * chances - 1.0
    middle = low[:, None] + step + 0.0 * wanted
    weights, means, widths = (x[:, None] for x in (parts.weights + 0.0 * means, means, widths))
    for _ in range(_BISECTIONS):
        z = (middle[:, :, :, None] - means) / widths
        found = trace(z.tensor.cast(np.float32).op("Erf").cast(float), z.shape[1], d, k)
        step = step / 2.0
        middle = middle + np.where((weights * found).sum(axis=3) < wanted, step, -step)
    return middle
