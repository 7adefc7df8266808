"""A `Model` as a state, and back. docs/model-format.md describes the state."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.links import Link
from weald.models.migration import FORMAT_VERSION, migrate_model
from weald.models.model import Member, Model
from weald.models.noise.leaves import LeafNoise
from weald.models.noise.quantiles import QuantileNoise
from weald.models.noise.residuals import ResidualNoise
from weald.models.noise.soft import SoftNoise
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.tempering import Tempering
from weald.runtime.arrays import F64
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import FeatureMap
from weald.tables.schema import Schema
from weald.tables.summary.training_summary import TrainingSummary
from weald.tables.targets import Target

_NOISE_KINDS: dict[str, Any] = {
    "leaves": LeafNoise,
    "quantiles": QuantileNoise,
    "residuals": ResidualNoise,
    "soft": SoftNoise,
}


def model_to_state(model: Model) -> State:
    return {
        "format": FORMAT_VERSION,
        "schema": model.schema.to_state(),
        "target": model.target.to_state(),
        **_core_to_state(model),
        "noise": model.noise and model.noise.to_state(),
        "footprint": model.summary and model.summary.to_state(),
        "levels": model.levels,
        "fidelity": None if model.fidelity is None else np.array([model.fidelity]),
    }


def model_from_state(state: State) -> Model:
    """Check a state of any format, and return its model. Pickles name this function."""
    state = migrate_model(state)
    schema, target = Schema.from_state(state["schema"]), Target.from_state(state["target"])
    levels = None if state["levels"] is None else _read_levels(state, target)
    model, noise = _read_core(state, schema, target, levels), state["noise"]
    if state["fidelity"] is not None:
        model = replace(model, fidelity=float(array(state, "fidelity", np.float64, (1,))[0]))
    if state["footprint"] is not None:
        model = replace(
            model, summary=TrainingSummary.from_state(state["footprint"], schema, target)
        )
    if noise is None:
        return model
    require(noise["kind"] in _NOISE_KINDS, "its noise is of an unknown kind")
    require(not target.classifies, "a classifier has a regressor's noise")
    return replace(model, noise=_NOISE_KINDS[noise["kind"]].from_state(noise, model))


def _core_to_state(model: Model) -> State:
    """Return the part that a blend's members have too."""
    members = [
        {"kind": "model", **_core_to_state(x)} if isinstance(x, Model) else x.to_state()
        for x in model.members
    ]
    return {
        "encoder": model.feature_map.to_state(),
        "members": members,
        "weights": np.array(model.weights),
        "link": model.link.value,
        "tempering": model.tempering and model.tempering._asdict(),
    }


def _read_core(state: State, schema: Schema, target: Target, levels: F64 | None) -> Model:
    feature_map, link = (
        FeatureMap.from_state(state["encoder"], schema.n_levels),
        Link(state["link"]),
    )
    weights = array(state, "weights", np.float64, (len(state["members"]),))
    valid = len(weights) and ((weights >= 0) & (weights < np.inf)).all()
    require(valid, "a member's weight is invalid")
    model = Model(schema, target, feature_map, (), tuple(weights.tolist()), link, levels=levels)
    model = replace(model, members=tuple(_read_member(x, model) for x in state["members"]))
    require(len(model.parts) == len(weights) or len(weights) == 1, "its members make no blend")
    if state["tempering"] is None:
        return model
    require(link is Link.SHARES, "its calibration does not fit its link")
    return replace(model, tempering=Tempering.from_state(state["tempering"]))


def _read_member(state: State, model: Model) -> Member:
    target, link = model.target, model.link
    require(state["kind"] in ("trees", "soft", "model"), "it has unknown members")
    if state["kind"] == "trees":
        n_sums = _count_outputs(target, link) * (1 if model.levels is None else len(model.levels))
        trees = TreeEnsemble.from_state(state, model.feature_map.feature_levels, n_sums)
        if link is Link.SHARES:
            are_shares = (trees.value >= 0).all() and not (trees.baseline.any() or trees.is_affine)
            require(are_shares, "a share is invalid")
        return trees
    of_classes = Link.SHARES if state["kind"] == "soft" else Link.SOFTMAX
    fits = link is (of_classes if target.classifies else Link.IDENTITY)
    require(
        fits and not target.subtargets and model.levels is None, "its members do not fit its link"
    )
    if state["kind"] == "soft":
        return SoftEnsemble.from_state(state, model.feature_map, target)
    require(state["members"][0]["kind"] != "model", "a blend is a member of another")
    return _read_core(state, model.schema, target, None)


def _read_levels(state: State, target: Target) -> F64:
    levels = array(state, "levels", np.float64, (None,))
    valid = (np.diff(levels, prepend=0, append=1) > 0).all() and 0.5 in levels[1:-1]
    require(valid and not target.classifies, "its quantiles' levels are invalid")
    return levels


def _count_outputs(target: Target, link: Link) -> int:
    if link is Link.SHARES and target.classifies:
        return target.n_columns
    if target.classes is None:
        require(
            not target.classifies and link in (Link.IDENTITY, Link.LOG),
            "a regressor has a classifier's link",
        )
        return target.n_outputs
    binary = len(target.classes) == 2
    require(
        link is (Link.LOGISTIC if binary else Link.SOFTMAX), "the link does not fit the classes"
    )
    return 1 if binary else len(target.classes)
