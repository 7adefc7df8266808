"""Save a fitted estimator to a model file, and load it again without running any code."""

import os
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

import weald
from weald.estimators.base.common import WealdEstimator
from weald.estimators.parameters import check_values
from weald.estimators.wrapping.pipelines import unfrozen
from weald.export.archive import read_archive, write_archive
from weald.export.threshold import threshold_to_state, with_threshold
from weald.models.migration import migrate_estimator
from weald.runtime.state import State, require

LEFT_OUT = "<not saved>"
"""Stands for a parameter that a file cannot hold, so that a refit without it is an error."""

_ESTIMATORS = {name for name in dir(weald) if name.endswith(("Regressor", "Classifier", "Ranker"))}
_FROZEN = {"frozen": None}  # Stands for the wrapped estimator, which is stored once.
_CONTAINERS = {"dict": dict, "list": list, "set": set, "tuple": tuple}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file, whole or not at all.

    The file holds no code. A parameter that is an arbitrary Python object, such as a loss
    function, is left out with a warning. The loaded model predicts without that parameter, and
    needs it again only to be refitted.

    A `TunedThresholdClassifierCV` or `FixedThresholdClassifier` around one of weald's classifiers
    is saved too, and loads as the latter.
    """
    left_out: list[str] = []
    threshold = {}
    if hasattr(model, "best_threshold_") or type(model).__name__ == "FixedThresholdClassifier":
        threshold, model = {"threshold": threshold_to_state(model)}, unfrozen(model.estimator_)
    state = _estimator_to_state(model, left_out)
    write_archive(state | threshold | {"weald_version": weald.__version__}, path)
    if names := " and ".join(dict.fromkeys(left_out)):
        warnings.warn(
            f"The model was saved without its {names}, which a file cannot hold "
            "and prediction does not need. Set that again before a refit, or use pickle.",
            stacklevel=2,
        )


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote. No code runs, and a damaged file is a ValueError."""
    state = read_archive(path)
    try:
        estimator = _estimator_from_state(state)
        return with_threshold(estimator, state["threshold"]) if "threshold" in state else estimator
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        cause = str(error) if isinstance(error, ValueError) else f"a part is malformed ({error!r})"
        message = f"Cannot read the model file {os.fspath(path)}: {cause.removesuffix('.')}."
        if isinstance(writer := state.get("weald_version"), str) and writer != weald.__version__:
            message += f" weald {writer:.40} wrote it, and this is {weald.__version__}."
        raise ValueError(message) from error


def _is_own(value: object) -> bool:
    """Tell whether the value is one of weald's public estimators. A subclass does not count."""
    name = type(value).__name__
    return name in _ESTIMATORS and type(value) is getattr(weald, name)


def _estimator_to_state(model: Any, left_out: list[str]) -> State:
    """Return an estimator's class, parameters and fit. Add unsaved parameters to `left_out`."""
    name = type(model).__name__
    if not _is_own(model):
        raise TypeError(f"A model file holds only weald's estimators, not a {name}; use pickle.")
    _check(model)
    state, parameters = model._to_state(), {}
    wrapped = [_estimator_to_state(inner, left_out) for inner in model._wrapped()]
    for key, value in model.get_params(deep=False).items():
        try:
            parameters[key] = _FROZEN if isinstance(value, FrozenEstimator) else _pack(value)
        except TypeError:
            parameters[key] = LEFT_OUT
            left_out.append(key)
    return {**state, "estimator": name, "parameters": parameters, "wrapped": wrapped}


def _estimator_from_state(state: State) -> WealdEstimator:
    state = migrate_estimator(state)
    wrapped = list(map(_estimator_from_state, state["wrapped"]))
    parameters = {
        key: FrozenEstimator(wrapped[-1])
        if isinstance(x, dict) and _FROZEN.keys() == x.keys()
        else _unpack(x)
        for key, x in state["parameters"].items()
    }
    estimator = _construct(state["estimator"], parameters)
    estimator._set_wrapped(wrapped)
    estimator._from_state(state)
    return estimator


def _construct(name: str, parameters: dict[str, Any]) -> WealdEstimator:
    require(name in _ESTIMATORS, f"it holds a {name!r}, which this release lacks; upgrade weald")
    estimator: WealdEstimator = getattr(weald, name)(**parameters)
    _check(estimator)
    return estimator


def _check(estimator: WealdEstimator) -> None:
    """Validate the parameters, except for those that an earlier `save` left out."""
    items = estimator.get_params(deep=False).items()
    check_values(estimator, {k: x for k, x in items if not (isinstance(x, str) and x == LEFT_OUT)})


def _pack(value: Any) -> Any:
    """Return a scalar or a plain array as it is, and a container as {its kind: its items}."""
    if isinstance(value, np.bool_ | np.number | np.str_):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return value
    if _is_own(value):
        return {"estimator": [type(value).__name__, _pack(value.get_params(deep=False))]}
    if isinstance(value, dict):
        return {"dict": [_pack(item) for item in value.items()]}
    if isinstance(value, set | frozenset):
        return {"set": sorted(map(_pack, value), key=repr)}
    if isinstance(value, Collection) and not isinstance(value, bytes):
        return {"tuple" if isinstance(value, tuple) else "list": [_pack(item) for item in value]}
    raise TypeError(type(value))


def _unpack(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, items),) = value.items()
    if kind == "estimator":
        return _construct(*map(_unpack, items))
    return _CONTAINERS[kind](map(_unpack, items))
