"""What explanations are about: the model inside an estimator, its outputs and its inputs."""

from typing import Any

import numpy as np

from weald.estimators.base.estimator import model_of
from weald.estimators.unwrapping import unwrap_predictor
from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.runtime.state import require
from weald.tables.names import quote_list
from weald.tables.targets import Target


def explained_model(estimator: Any) -> Model:
    return model_of(unwrap_predictor(estimator))


def explained_outputs(model: Model) -> slice:
    """Return which of the model's answers are explained: all, but of two classes the second."""
    n_columns = model.target.n_columns
    return slice(int(model.target.classes is not None and n_columns == 2), n_columns)


def answer_names(target: Target) -> list[Any]:
    """Name each answer: a target, a class, or among several targets of classes "target: class"."""
    if target.classes is not None:
        return list(np.asarray(target.classes, object))
    if not target.subtargets:
        return list(target.names or target.labels)
    named = zip(target.labels, target.subtargets, strict=True)
    return [f"{name}: {label}" for name, head in named for label in np.asarray(head.classes)]


def output_names(model: Model) -> list[Any]:
    return answer_names(model.target)[explained_outputs(model)]


def choose_output(target: Target, wanted: object) -> tuple[int, range]:
    """Return the position of the target that is meant, and its answers that are.

    A class means its own answer. A target, by default the first, means all of its answers or, if it
    has two classes, the second's. Names come before positions, which count the classes of a lone
    target and otherwise the targets.
    """
    answers, targets = answer_names(target), list(target.names or target.labels)
    starts = np.cumsum(
        [0, *(len(x.codes) or 1 for x in target.subtargets or [target] * len(targets))]
    )
    counted = targets if target.classes is None else answers
    if wanted not in [*answers, *targets] and isinstance(wanted, int | np.integer):
        wanted = counted[wanted] if 0 <= wanted < len(counted) else wanted
    if wanted in answers:
        answer = answers.index(wanted)
        return int(starts.searchsorted(answer, "right")) - 1, range(answer, answer + 1)
    known = list(dict.fromkeys(targets + answers))
    require(
        wanted is None or wanted in known,
        f"There is no output {wanted!r}: use {quote_list(known)}.",
    )
    k = 0 if wanted is None else targets.index(wanted)
    own = range(starts[k], starts[k + 1])
    return k, own[1:] if len(own) == 2 else own


def choose_target(target: Target, wanted: object) -> int:
    """Like `choose_output`, for what shows all of a target's classes."""
    k = choose_output(target, wanted)[0]
    require(
        not target.classifies or wanted not in answer_names(target),
        f"This shows every class, so output chooses only among targets, not {wanted!r}.",
    )
    return k


def for_every_answer(values: Array, target: Target, n_axes: int, total: Any) -> Array:
    """Give explained values of `n_axes` a last axis of all answers. Two classes' sum to `total`."""
    if values.ndim > n_axes:
        return values
    return np.stack([total - values, values][-target.n_columns :], axis=-1)


def feature_names(model: Model) -> list[Any]:
    schema = model.schema
    return list(schema.names or map(schema.label, range(schema.n_columns)))


def without_lone_output(values: Array) -> Array:
    """A single output adds no axis."""
    return values[..., 0] if values.shape[-1] == 1 else values
