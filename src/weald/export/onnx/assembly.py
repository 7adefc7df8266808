"""Assemble a whole ONNX model: its inputs, the predictions, its outputs and its metadata."""

import json
from functools import partial
from typing import Any

from weald.export.onnx.graph import Graph
from weald.export.onnx.inputs import describe_columns, input_names, read_table
from weald.export.onnx.members import untempered, values_per_row
from weald.export.onnx.outputs import describe_targets, output_names, write_outputs
from weald.models.model import Model
from weald.tables.targets.target import Target

_BLOCK_VALUES = 2**20


def assemble(model: Model, shown: Target, missing_text: str) -> Any:
    outputs = output_names(shown)
    inputs = input_names(model.schema, outputs)
    graph = Graph.start([*inputs, *outputs])
    table = read_table(graph, model.schema, inputs, missing_text)
    if size := values_per_row(model):
        predictions = table.in_blocks(max(_BLOCK_VALUES // size, 1), partial(untempered, model))
    else:
        predictions = untempered(model, table)
    write_outputs(model, shown, predictions)
    metadata = {
        "columns": describe_columns(model.schema, inputs),
        "targets": describe_targets(shown),
        "missing_text": missing_text,
    }
    texts = {f"weald.{key}": json.dumps(value) for key, value in metadata.items()}
    return graph.finish(texts)
