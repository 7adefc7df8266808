"""The ONNX graph of each kind of member, found by the kind's name in `EXPORTERS`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from weald.export.onnx import hard, network, soft
from weald.export.onnx.graph import Tensor
from weald.export.onnx.inputs import encode
from weald.export.onnx.links import clip, invert, offsets, temper, trend
from weald.export.onnx.tracing import trace
from weald.models.bag import Bag
from weald.models.blend import Blend
from weald.models.hard.member import HardTrees
from weald.models.horizon import Horizon
from weald.models.model import Model, has_member
from weald.models.network import Network
from weald.models.soft.member import SoftTrees
from weald.models.splines import Splines
from weald.models.spread import Spread
from weald.runtime.state import require


class Exporter(NamedTuple):
    """Functions of a model whose member is of one kind.

    Attributes:
        sums: takes the features, and returns the member's sums that predictions are made of.
        values_per_row: about how many numbers a row needs at once; 0 if memory is no concern.
        spread: like `Member.spread`, with traced arrays. None if it has only a mean.
    """

    sums: Callable[[Model[Any], Tensor], Tensor]
    values_per_row: Callable[[Any], int]
    spread: Callable[[Model[Any], Tensor], Spread | None] = lambda model, features: None


def untempered(model: Model, table: Tensor) -> Tensor:
    """Return means or medians, or a probability for each class of each output."""
    output, sums = model.output, _exporter(model).sums(model, encode(model.feature_map, table))
    n_sums = len(range(output.n_sums)[output.predicted_sums])
    if (horizon := output.horizon) is not None:
        is_later = table.columns([horizon.column]).op("Greater", horizon.end)
        later = _sums_at(replace(model, member=model.later_member), table, horizon, n_sums)
        sums = is_later.where(later, sums)
    raw: Any = output.shifted(trace(sums, n_sums), offsets(output, table))
    if horizon is not None and horizon.has_trend:
        raw = output.with_trend(raw, trace(trend(horizon, output.predicted_sums, table), n_sums))
    return clip(output, invert(output.link, raw.tensor))


def _sums_at(model: Model[Any], table: Tensor, horizon: Horizon, n_sums: int) -> Tensor:
    """Like `Member.predict_at`, at the horizon's references. Each row is repeated for each."""
    if has_member(model, Blend):
        members, width = model.member.members.values(), model.target.n_columns
        each = ((x.output, _sums_at(x, table, horizon, x.output.n_sums)) for x in members)
        combined: Any = model.member.combine(
            [trace(temper(x, invert(x.link, own)), width) for x, own in each]
        )
        return cast(Tensor, combined.tensor)
    n_references, n_features = len(horizon.references), len(model.feature_map.feature_levels)
    values = np.zeros((n_references, n_features))
    values[:, horizon.columns] = horizon.references
    is_set = table.graph.constant(np.isin(np.arange(n_features), horizon.columns))
    features = is_set.where(values, encode(model.feature_map, table).expand(1)).reshape(n_features)
    sums = _exporter(model).sums(model, features).reshape(n_references, n_sums)
    return sums.sum(1) / float(n_references)


def values_per_row(model: Model) -> int:
    return _exporter(model).values_per_row(model.member)


def _exporter(model: Model) -> Exporter:
    kind = model.member.kind
    require(kind in EXPORTERS, f"A member of the kind {kind!r} cannot be exported to ONNX.")
    return EXPORTERS[kind]


def _blend_sums(model: Model[Blend], features: Tensor) -> Tensor:
    """Run the blend's own formulas on its members' traced predictions."""
    blend, residuals = model.member, model.member.residual_model
    table = features.columns(range(model.schema.n_columns))
    if residuals is None:
        sums: Any = blend.combine([_predictions(x, table) for x in blend.members.values()])
    else:
        spread = Spread.blended([_spread(x, table) for x in blend.members.values()], blend.weights)
        known = trace(features.columns(residuals.features), len(residuals.features))
        sums = residuals.mean(known, spread, lambda x: soft.traced_routing(residuals.forest, x))
    result: Tensor = sums.tensor
    return result


def _blend_values(blend: Blend) -> int:
    own = soft.values_per_row(blend.residual_model.forest) if blend.residual_model else 0
    return max(own, *map(values_per_row, blend.members.values()))


def _predictions(model: Model, table: Tensor) -> Any:
    return trace(temper(model.output, untempered(model, table)), model.target.n_columns)


def _spread(model: Model, table: Tensor) -> Spread:
    exporter, features = _exporter(model), encode(model.feature_map, table)
    spread = exporter.spread(model, features) or Spread.of(
        trace(exporter.sums(model, features), model.target.n_outputs)
    )
    return spread.linked(model.output, offsets(model.output, table))


def _spline_sums(model: Model[Splines], features: Tensor) -> Tensor:
    splines = model.member
    if not len(splines.factors):
        return features.columns([]).op("Pad", [0, 1, 0, 0], 1.0) @ splines.coefficients
    terms: Tensor = splines.terms(trace(features, len(model.feature_map.feature_levels))).tensor
    return terms.op("Pad", [0, 1, 0, 0], 1.0) @ splines.coefficients


EXPORTERS = {
    HardTrees.kind: Exporter(hard.sums, hard.values_per_row, hard.spread),
    SoftTrees.kind: Exporter(soft.sums, lambda x: soft.values_per_row(x.soft), soft.spread),
    Network.kind: Exporter(network.sums, network.values_per_row),
    Splines.kind: Exporter(_spline_sums, lambda splines: 0),
    Blend.kind: Exporter(_blend_sums, _blend_values),
    Bag.kind: Exporter(_blend_sums, _blend_values),
}
