"""The training data of a `Network`, its loss, and the `Model` that its layers make."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import log_softmax

from weald.models.model import Model
from weald.models.network import Basis, Network
from weald.models.output import Output
from weald.runtime.arrays import Array, F64x2
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.embedding import NUMBER
from weald.tables.features.generated import Recipe
from weald.tables.schema import Schema
from weald.tables.targets.target import Target
from weald.training.features.feature_map import time_transforms
from weald.training.soft import sensitivity
from weald.training.soft.dataset import Dataset, input_blocks

MOST_RAMPS = 400
_REACH = 3.0
_SHUFFLED_VALUES = 2**12


class NetworkData:
    """The rows as a soft tree reads them, in a basis of `n_ramps` for each number.

    Attributes:
        embedded: the standardised, one-hot encoded features.
        inputs: the centred values of the basis, with each ramp scaled, (n_rows, n_inputs).
        targets: standardised, or an indicator for each class, (n_rows, d).
        weights: each row's, or 0 for a gap, (n_rows, d).
    """

    def __init__(
        self,
        schema: Schema,
        target: Target,
        rows: Examples,
        seed: int,
        n_ramps: int,
        generated: Sequence[Recipe] = (),
    ):
        self.schema, self.target = schema, target
        times = time_transforms(schema, is_smooth=True)
        self.soft = soft = Dataset(schema.n_levels, target, rows, seed, times, generated)
        inputs = np.vstack([x for _, x in input_blocks(soft.embedding, soft.train.features)])
        self.basis = _learn_basis(inputs, soft.embedding.level == NUMBER, n_ramps)
        source, values = self.basis.source, self.basis.apply(inputs)
        self.embedded, self.centre = inputs, values.mean(axis=0)
        self.factors = np.ones(values.shape[1])
        self.factors[len(self.factors) - len(source) :] = 2 / np.sqrt(np.bincount(source)[source])
        self.inputs: F64x2 = (values - self.centre) * self.factors
        self.targets = target.as_columns(rows.y) if target.classifies else soft.targets
        known = np.ones_like(self.targets) if target.classifies else ~np.isnan(rows.y)
        self.weights: F64x2 = soft.train.weights[:, None] * known

    def residuals(self, outputs: Array, rows: Any = slice(None)) -> Array:
        """Return the derivatives of the rows' losses by the last layer's outputs."""
        if self.target.classifies:
            outputs = np.exp(outputs - outputs.max(axis=1, keepdims=True))
            outputs /= outputs.sum(axis=1, keepdims=True)
        return np.asarray((outputs - self.targets[rows]) * self.weights[rows], outputs.dtype)

    def loss(self, outputs: F64x2) -> float:
        if self.target.classifies:
            return float(-(self.weights * self.targets * log_softmax(outputs, axis=1)).sum())
        return float((self.weights * (outputs - self.targets) ** 2).sum() / 2)

    def model(self, layers: Sequence[Array]) -> Model[Network]:
        """Return the model of layers that were fitted to `inputs`, rounded to save room."""
        slopes = layers[0][1:] * self.factors[:, None]
        layers = [np.vstack([layers[0][0] - self.centre @ slopes, slopes]), *layers[1:]]
        return self.model_of_basis([x.astype(np.float32) for x in layers], "squareplus")

    def model_of_basis(self, layers: Sequence[Array], activation: str) -> Model[Network]:
        """Return the model of layers that read the basis itself. It has no importances yet."""
        soft, matrices = self.soft, tuple(np.ascontiguousarray(x, np.float64) for x in layers)
        no_importances = np.zeros(self.schema.n_columns)
        network = Network(
            soft.embedding, self.basis, matrices, activation, *soft.scaler, no_importances
        )
        return Model(self.schema, soft.feature_map, network, Output.averaging(self.target))


def with_importances(model: Model[Any], rows: Examples) -> Model[Network]:
    size = min(max(_SHUFFLED_VALUES // model.schema.n_columns, 32), 512)
    table = rows.table.take(stream(0).permutation(len(rows))[:size])
    network, features = model.member, model.feature_map.encode(table)
    standard = replace(network, centre=0 * network.centre, scale=np.sign(network.scale))
    block = features.block(slice(None))
    variances = sensitivity.variances(standard.predict_block, block, model.feature_map, 1)
    return replace(model, member=replace(network, sensitivity=variances.sum(axis=1)))


def _learn_basis(inputs: F64x2, is_number: Array, n_ramps: int) -> Basis:
    """Put ramps between each number's quantiles. They are rounded, and so are no row's values."""
    ramps = []
    levels = np.linspace(0, 1, 1 + min(n_ramps, MOST_RAMPS // max(is_number.sum(), 1)))
    for j in np.flatnonzero(is_number).tolist():
        if len(knots := np.unique(np.quantile(inputs[:, j], levels).round(3))) > 2:
            ramps += [(j, low, width) for low, width in zip(knots, np.diff(knots), strict=False)]
    source, low, width = np.array(ramps, np.float64).reshape(-1, 3).T.copy()
    return Basis(_REACH if n_ramps else np.inf, source.astype(np.int64), low, width)
