"""A whole ONNX model: its inputs, the answers, its outputs, and what a consumer must know."""

import json
from functools import partial
from typing import Any

from weald.export.onnx.answers import untempered
from weald.export.onnx.blend import blended
from weald.export.onnx.graph import Graph, Tensor
from weald.export.onnx.hard import values_per_row
from weald.export.onnx.inputs import describe_columns, encode, input_names, read_table
from weald.export.onnx.outputs import describe_targets, output_names, write_outputs
from weald.models.model import Model
from weald.models.noise.residuals import ResidualNoise
from weald.models.soft.ensemble import SoftEnsemble
from weald.tables.targets import Target

_BLOCK_VALUES = 2**20


def assemble(model: Model, shown: Target, missing_text: str) -> Any:
    outputs = output_names(shown)
    inputs = input_names(model.schema, outputs)
    graph = Graph.start([*inputs, *outputs])
    table = read_table(graph, model.schema, inputs, missing_text)
    if size := _values_per_row(model):
        answers = table.in_blocks(max(_BLOCK_VALUES // size, 1), partial(_answers, model))
    else:
        answers = _answers(model, table)
    write_outputs(model, shown, answers)
    metadata = {
        "columns": describe_columns(model.schema, inputs),
        "targets": describe_targets(shown),
        "missing_text": missing_text,
    }
    texts = {f"weald.{key}": json.dumps(value) for key, value in metadata.items()}
    return graph.finish(texts)


def _answers(model: Model, table: Tensor) -> Tensor:
    return (
        blended(model, table)
        if model.parts
        else untempered(model, encode(model.feature_map, table))
    )


def _values_per_row(model: Model) -> int:
    """Return about how many numbers a row needs at once; 0 if `TreeEnsemble` does all the work."""
    if not model.parts:
        return values_per_row(model.trees) if model.is_hard else _soft_values(model.soft)
    sizes = list(map(_values_per_row, model.parts))
    if isinstance(model.noise, ResidualNoise):
        sizes.append(_soft_values(model.noise.forest))
    return max(sizes)


def _soft_values(soft: SoftEnsemble) -> int:
    return soft.n_leaves * (soft.leaves.shape[2] if soft.is_affine else 1) + len(soft.embedding)
