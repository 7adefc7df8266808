"""What explanations are about: the model inside an estimator, its outputs and its inputs."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from weald.estimators.base import model_of
from weald.estimators.conformal.base import Conformal
from weald.models.model import Model
from weald.runtime.arrays import Array, Mask
from weald.tables.names import find_position
from weald.tables.targets import Target


def predicting(estimator: Any) -> Any:
    """Return the estimator that makes a conformal or a frozen one's predictions."""
    if isinstance(estimator, FrozenEstimator):
        return predicting(estimator.estimator)
    return predicting(estimator.estimator_) if isinstance(estimator, Conformal) else estimator


def explained_model(estimator: Any) -> Model:
    return model_of(predicting(estimator))


def explained_outputs(model: Model) -> slice:
    """Return which of the model's answers are explained: all, but of two classes the second."""
    n_columns = model.target.n_columns
    return slice(int(model.target.classes is not None and n_columns == 2), n_columns)


def output_names(model: Model) -> list[Any]:
    """Name the explained answers: a target, a class, or among several outputs "target: class"."""
    target = model.target
    if target.classes is not None:
        return list(np.asarray(target.classes, object)[explained_outputs(model)])
    if not target.heads:
        return list(target.names or target.labels)
    named = zip(target.labels, target.heads, strict=True)
    return [f"{name}: {label}" for name, head in named for label in np.asarray(head.classes)]


def find_output(names: list[Any], wanted: object) -> int:
    """Find one of `output_names` by name or, failing that, by position."""
    if wanted in names:
        return names.index(wanted)
    try:
        return find_position(tuple(map(str, names)), len(names), wanted)
    except ValueError as error:
        raise ValueError(str(error).replace("column", "output")) from None


def find_head(target: Target, wanted: object) -> int:
    """Find one of the targets, by default the first."""
    return 0 if wanted is None else find_output(list(target.names or target.labels), wanted)


def feature_names(model: Model) -> list[Any]:
    schema = model.schema
    return list(schema.names or map(schema.label, range(schema.n_columns)))


def used_columns(model: Model) -> Mask:
    """Mark the columns that can change an answer."""
    if model.parts:
        return np.asarray(np.any([used_columns(part) for part in model.parts], axis=0))
    features = model.trees.used_features if model.is_hard else model.soft.embedding.feature
    return np.isin(np.arange(model.schema.n_columns), model.encoder.column_of_feature[features])


def without_lone_output(values: Array) -> Array:
    """A single output adds no axis."""
    return values[..., 0] if values.shape[-1] == 1 else values
