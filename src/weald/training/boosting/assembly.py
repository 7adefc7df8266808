"""Converting a booster's trees, on bins and scaled targets, to a `Model` in the user's units."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.noise.quantiles import QuantileNoise
from weald.models.output import Output
from weald.runtime.arrays import F64, Array
from weald.tables.features.bin_edges import MISSING_BIN
from weald.tables.targets.target import Target
from weald.training.boosting.booster import Booster
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.records import NODE, TERM


def as_model(booster: Booster, n_rounds: int, target: Target) -> Model[HardTrees]:
    """Return the uncalibrated model of the booster's first `n_rounds`."""
    data, trees = booster.data, assemble(booster, n_rounds)
    output = Output(target, booster.loss.link, levels=booster.loss.levels, offset=data.task.offset)
    noise = None
    if output.levels is not None and target.n_outputs == 1:
        scale = np.ldexp(0.5, np.frexp(data.scaling.scale[:1])[1])
        noise = QuantileNoise(scale=scale, levels=output.levels)
    return Model(data.task.schema, data.feature_map, HardTrees(trees), output, noise)


def assemble(booster: Booster, n_rounds: int) -> TreeEnsemble:
    """Return any earlier trees and the booster's first `n_rounds`, each scaled by its rate."""
    data, bins, scaling = booster.data, booster.data.bins, booster.data.scaling
    trees = [tree for round_ in booster.rounds[:n_rounds] for tree in round_.trees]
    nodes = np.frombuffer(b"".join(tree.nodes for tree in trees), NODE)
    side_bytes = np.frombuffer(b"".join(tree.sides for tree in trees), np.uint8)
    sides = side_bytes.astype(bool).reshape(len(nodes), -1)[:, : bins.max_categorical_bins]
    tree_size = np.array([len(tree.nodes) // NODE.itemsize for tree in trees], np.int32)
    tree_output = np.arange(len(trees), dtype=np.int32) % booster.loss.n_outputs
    output = np.repeat(tree_output, tree_size)
    rate = booster.rates(n_rounds).repeat(booster.loss.n_outputs).repeat(tree_size)
    scale = rate * scaling.scale[output]

    split = np.flatnonzero(nodes["left"])
    k = nodes["feature"][split]
    feature, threshold, gain = np.full(len(nodes), -1, np.int32), *np.zeros((2, len(nodes)))
    feature[split] = bins.feature[k]
    numeric = ~bins.categorical[k]
    threshold[split[numeric]] = bins.upper[(bins.first_bin[k] + nodes["cut"][split])[numeric]]
    unit = scaling.gradient / scaling.gradient.max()
    gain[split] = _shortened(nodes["gain"][split] * unit[output[split]] ** 2)
    is_level = np.arange(1, sides.shape[1]) < bins.n_bins[k[~numeric], None]

    terms = np.frombuffer(b"".join(tree.terms for tree in trees), TERM)
    has_slope = terms["slope"] != 0  # A term without one does nothing, and may reveal a row.
    values = _shortened(scale * nodes["value"]) if len(terms) else scale * nodes["value"]
    node_of_term = np.arange(len(nodes)).repeat(nodes["n_terms"])[has_slope]
    added = TreeEnsemble(
        n_levels=data.feature_map.feature_levels,
        baseline=np.zeros(booster.loss.n_outputs),
        tree_size=tree_size,
        tree_output=tree_output,
        feature=feature,
        threshold=threshold,
        left=nodes["left"].copy(),
        missing_left=sides[:, MISSING_BIN] & (feature >= 0),
        cover=nodes["weight"].copy(),
        gain=gain,
        value=np.where(feature < 0, values, 0.0)[:, None],
        n_terms=np.bincount(node_of_term, minlength=len(nodes)).astype(np.int32),
        level_left=sides[split[~numeric], 1:][is_level],
        **_assemble_terms(terms[has_slope], scale[node_of_term], data),
    )
    if data.line is not None:
        added = data.line.added_to(added, scaling.scale, booster.settings.learning_rate)
    if data.earlier is None:
        return replace(added, baseline=scaling.centre + scaling.scale * booster.constant)
    return TreeEnsemble.joined([data.earlier.member.trees, added])


def _assemble_terms(terms: Array, leaf_scale: F64, data: Dataset) -> dict[str, Any]:
    """Return the `term_*` arrays of a `TreeEnsemble`, undoing the features' standardisation."""
    feature, centre, scale = np.empty(0, np.int32), np.empty(0), np.empty(0)
    if len(terms):
        inputs, column = data.affine_features, terms["column"]
        feature = data.bins.feature[inputs.column >= 0][column].astype(np.int32)
        centre, scale = inputs.centre[column], inputs.scale[column]
    coarse = 2.0**28 * scale * (terms["high"] - terms["low"])  # Adding it rounds as float32 would.
    return {
        "term_feature": feature,
        "term_output": np.zeros_like(feature),
        "term_gain": np.zeros(len(feature)),
        "term_slope": _shortened(terms["slope"] * leaf_scale / scale),
        **{
            f"term_{name}": centre + scale * terms[name] + coarse - coarse
            for name in ("centre", "low", "high")
        },
    }


def _shortened(values: F64) -> F64:
    """Round to the 24 bits of the float32 that they came from. The rest would not compress."""
    return ((values.view(np.int64) + 2**28) & -(2**29)).view(np.float64)
