"""Name a model's outputs and inputs, and read the `output` argument that chooses among them.

A prediction column is one column of `Model.predict`: a regressor's target, or one class.
"""

from typing import Any

import numpy as np

from weald.estimators.base.estimator import model_of
from weald.estimators.unwrapping import unwrap_predictor
from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.runtime.state import require
from weald.tables.formatting import format_cell
from weald.tables.names import quote_list
from weald.tables.targets.target import Target


def explained_model(estimator: Any) -> Model:
    """Return the `Model` of an estimator, looking inside a conformal or a frozen one."""
    return model_of(unwrap_predictor(estimator))


def explained_outputs(model: Model) -> slice:
    """Return the prediction columns that are explained: all, but of two classes the second."""
    n_columns = model.target.n_columns
    return slice(int(model.target.classes is not None and n_columns == 2), n_columns)


def prediction_names(target: Target) -> list[Any]:
    """Name each prediction column: a target, a class, or with several targets "target: class"."""
    if target.classes is not None:
        return list(np.asarray(target.classes, object))
    if not target.subtargets:
        return list(target.names or target.labels)
    named = zip(target.labels, target.subtargets, strict=True)
    return [f"{name}: {label}" for name, output in named for label in np.asarray(output.classes)]


def output_names(model: Model) -> list[Any]:
    """Name the prediction columns that are explained."""
    return prediction_names(model.target)[explained_outputs(model)]


def choose_output(target: Target, wanted: object) -> tuple[int, range]:
    """Return the position of the target that `wanted` means, and the prediction columns.

    A class means its own column. A target, by default the first, means all of its columns or, if
    it has two classes, the second. Names take precedence over positions. A position counts the
    classes of a lone target, and otherwise the targets.
    """
    names, targets = prediction_names(target), list(target.names or target.labels)
    widths = [len(x.codes) or 1 for x in target.subtargets or [target] * len(targets)]
    starts = np.cumsum([0, *widths])
    counted = targets if target.classes is None else names
    if wanted not in [*names, *targets] and isinstance(wanted, int | np.integer):
        wanted = counted[wanted] if 0 <= wanted < len(counted) else wanted
    if wanted in names:
        column = names.index(wanted)
        return int(starts.searchsorted(column, "right")) - 1, range(column, column + 1)
    known = list(dict.fromkeys(targets + names))
    if wanted is not None and wanted not in known:
        raise ValueError(f"There is no output {wanted!r}: use {quote_list(known)}.")
    k = 0 if wanted is None else targets.index(wanted)
    own = range(starts[k], starts[k + 1])
    return k, own[1:] if len(own) == 2 else own


def choose_target(target: Target, wanted: object) -> int:
    """Return the position of the target that `wanted` means, for a view of all its classes."""
    k = choose_output(target, wanted)[0]
    require(
        not target.classifies or wanted not in prediction_names(target),
        f"This shows every class, so output chooses only among targets, not {wanted!r}.",
    )
    return k


def with_all_outputs(values: Array, target: Target, n_axes: int, total: Any) -> Array:
    """Give an array of `n_axes` a last axis of all prediction columns, unless it has that axis.

    Of two classes only the second is explained, so the first gets `total` minus its values.
    """
    if values.ndim > n_axes:
        return values
    return np.stack([total - values, values][-target.n_columns :], axis=-1)


def feature_names(model: Model) -> list[Any]:
    return list(model.schema.names or model.schema.labels)


def class_labels(target: Target, k: int) -> list[str]:
    """Return the classes of a classifier's output k as text."""
    return list(map(format_cell, np.asarray(target.outputs[k].classes)))


def without_lone_output(values: Array) -> Array:
    """Drop the last axis, that of the outputs, if there is only one."""
    return values[..., 0] if values.shape[-1] == 1 else values
