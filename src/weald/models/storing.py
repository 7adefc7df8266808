"""Convert a `Model` to the state that is saved or pickled, and back (see docs/model-format.md)."""

import copyreg
from dataclasses import replace

import numpy as np

from weald.models.migration import FORMAT_VERSION, migrate_model
from weald.models.model import Model
from weald.models.noise.base import NOISES
from weald.runtime.registry import tagged_state
from weald.runtime.state import State, array, require
from weald.tables.schema import Schema
from weald.tables.summary.training_summary import TrainingSummary
from weald.tables.targets.target import Target


def model_to_state(model: Model) -> State:
    return {
        "format": FORMAT_VERSION,
        "schema": model.schema.to_state(),
        "target": model.target.to_state(),
        **model.core_state(),
        "noise": model.noise and tagged_state(model.noise),
        "summary": model.summary and model.summary.to_state(),
        "fidelity": None if model.fidelity is None else np.array([model.fidelity]),
    }


def model_from_state(state: State) -> Model:
    """Check a state of any format, and return its model. Pickles name this function."""
    state = migrate_model(state)
    schema, target = Schema.from_state(state["schema"]), Target.from_state(state["target"])
    model = Model.from_core_state(state, schema, target)
    if state["fidelity"] is not None:
        model = replace(model, fidelity=float(array(state, "fidelity", np.float64, (1,))[0]))
    if state["summary"] is not None:
        model = replace(model, summary=TrainingSummary.from_state(state["summary"], schema, target))
    if (noise := state["noise"]) is None:
        return model
    require(not target.classifies, "a classifier has a regressor's noise")
    parts = model.member, model.feature_map, model.output
    return replace(model, noise=NOISES.class_of(noise).from_state(noise, *parts))


copyreg.pickle(Model, lambda model: (model_from_state, (model_to_state(model),)))
