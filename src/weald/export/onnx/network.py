"""The ONNX graph of a `Network`."""

import numpy as np

from weald.export.onnx.graph import Tensor
from weald.export.onnx.soft import embed
from weald.export.onnx.tracing import trace
from weald.models.model import Model
from weald.models.network import ACTIVATIONS, Network


def sums(model: Model[Network], features: Tensor) -> Tensor:
    network, (first, *others) = model.member, model.member.layers
    inputs = trace(embed(network.embedding, features), 1 + len(network.embedding))
    basis = np.concatenate([inputs[:, :1], network.basis.apply(inputs[:, 1:])], axis=1)
    units: Tensor = basis.tensor @ first  # type: ignore[attr-defined]
    for layer in others:
        active = ACTIVATIONS[network.activation](trace(units, len(layer) - 1)).tensor
        units = active.op("Pad", [0, 1, 0, 0], 1.0) @ layer
    if model.target.classifies:
        return units.op("Softmax")
    return (units * network.scale).shifted(network.centre)


def values_per_row(network: Network) -> int:
    return 4 * max(len(layer) for layer in network.layers)
