"""Assemble a whole ONNX model: its inputs, the predictions, its outputs and its metadata."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from weald.export.onnx import intervals
from weald.export.onnx.graph import Graph, Tensor, concatenate
from weald.export.onnx.inputs import describe_columns, input_names, read_table
from weald.export.onnx.members import untempered, values_per_row
from weald.export.onnx.outputs import describe_targets, output_names, write_outputs
from weald.models.model import Model
from weald.tables.targets.target import Target

_BLOCK_VALUES = 2**20


def assemble(model: Model, shown: Target, missing_text: str, levels: Sequence[float]) -> Any:
    outputs, ends, d = (
        output_names(shown),
        ["lower", "upper"] * bool(levels),
        model.target.n_outputs,
    )
    inputs = input_names(model.schema, outputs + ends)
    graph = Graph.start([*inputs, *outputs, *ends])
    table = read_table(graph, model.schema, inputs, missing_text)

    def compute(rows: Tensor) -> Tensor:
        found = untempered(model, rows)
        return (
            concatenate([found, intervals.interval_ends(model, levels, rows, found)], 1)
            if ends
            else found
        )

    size = max(values_per_row(model), intervals.values_per_row(model, levels) if ends else 0)
    results = table.in_blocks(max(_BLOCK_VALUES // size, 1), compute) if size else compute(table)
    write_outputs(model, shown, results.columns(range(d)) if ends else results)
    for k, name in enumerate(ends):
        shape, places = (
            [len(levels), d][: 1 + (d > 1)],
            d + len(levels) * d * k + np.arange(len(levels) * d),
        )
        graph.output(name, results.columns(places).reshape(*shape), float, *shape)
    metadata = {
        "columns": describe_columns(model.schema, inputs),
        "targets": describe_targets(shown),
        "missing_text": missing_text,
        **({"levels": list(levels)} if ends else {}),
    }
    texts = {f"weald.{key}": json.dumps(value) for key, value in metadata.items()}
    return graph.finish(texts)
