"""A graph's outputs: a regressor's predictions, or each output's label and probabilities."""

from typing import Any

import numpy as np

from weald.export.onnx.graph import Tensor, as_texts
from weald.export.onnx.links import by_output, temper
from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.runtime.state import require
from weald.tables.reading.scalars import to_level
from weald.tables.targets.target import Target


def output_names(target: Target) -> list[str]:
    if not target.classifies:
        return ["prediction"]
    suffixes = [f"_{k}" for k in range(len(target.subtargets))] or [""]
    return [stem + suffix for suffix in suffixes for stem in ("label", "probabilities")]


def describe_targets(target: Target) -> list[dict[str, Any]]:
    if not target.classifies:
        return [{"name": name} for name in target.labels]
    named = zip(target.labels, target.outputs, strict=True)
    return [{"name": name, "classes": _labels(output).tolist()} for name, output in named]


def write_outputs(model: Model, shown: Target, predictions: Tensor) -> None:
    """Declare the outputs, given the untempered predictions. `shown` may have further classes."""
    graph, target, names = predictions.graph, model.target, iter(output_names(shown))
    if not target.classifies:
        shape = [target.n_outputs] if target.n_outputs > 1 else []
        graph.output(next(names), predictions.reshape(*shape), float, *shape)
        return
    votes, tempered = (
        by_output(target, predictions),
        by_output(target, temper(model.output, predictions)),
    )
    for own, output, vote, probabilities in zip(
        target.outputs, shown.outputs, votes, tempered, strict=True
    ):
        labels, codes = _labels(output), [output.codes[label] for label in own.codes]
        best = vote.op("ArgMax", axis=1, keepdims=0)
        graph.output(next(names), best.look_up(labels[codes]), labels.dtype)
        if list(own.codes) != list(output.codes):
            probabilities @= np.eye(len(labels))[codes]
        graph.output(next(names), probabilities, float, len(labels))


def _labels(output: Target) -> Array:
    """Return the classes as booleans, int64 or float64 if they are such, and else as text."""
    assert output.classes is not None
    if output.classes.dtype.kind == "f":
        return output.classes.astype(np.float64)
    levels = list(map(to_level, output.classes))
    if all(isinstance(level, bool) for level in levels):
        return np.array(levels, bool)
    if all(isinstance(level, int) and -(2**63) <= level < 2**63 for level in levels):
        return np.array(levels, np.int64)
    texts = list(map(str, levels))
    require(
        len(set(texts)) == len(texts),
        "Two classes, a number and a text, are spelt alike; convert y to one type and refit.",
    )
    return as_texts(texts)
