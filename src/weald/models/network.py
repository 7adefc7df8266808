"""`Network`: affine layers on a basis of the inputs, as a member.

With one layer it is an additive model. With hidden layers it is a perceptron or, with a kernel
for its activation, the mean of a Gaussian process.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from weald.models.member import MEMBERS, FirstLayer, Member
from weald.models.output import Output
from weald.models.soft.predictor import affine
from weald.runtime.arrays import F64, I64, F64x2, Mask
from weald.runtime.state import State, array, require
from weald.runtime.threads import count_threads
from weald.tables.features.embedding import Embedding
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.schema import Schema

_BLOCK_VALUES = 2**16


def squareplus(x: Any) -> Any:
    """Return a smooth rectifier, shifted to be near 0 at 0."""
    y = x * x
    y += 0.5
    y = np.sqrt(y, out=y)
    y += x
    y *= 0.5
    y -= 0.35
    return y


def matern(squares: Any) -> Any:
    """Return the Matérn 5/2 kernel, given five times the squared distances."""
    r = np.maximum(squares, 0.0)
    r = np.sqrt(r, out=r)
    kernel = r * (1 / 3)
    kernel += 1.0
    kernel *= r
    kernel += 1.0
    r *= -1.0
    kernel *= np.exp(r, out=r)
    return kernel


# They work in place, as fresh arrays would take most of their time. ONNX export traces them.
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {"squareplus": squareplus, "matern": matern}


class Basis(NamedTuple):
    """The inputs, squashed to within ±`reach`, and then piecewise-linear ramps from 0 to 1.

    Ramp k rises over `width[k]` from `low[k]` of the input `source[k]`. With an infinite
    reach, the inputs' squares take the place of the ramps.
    """

    reach: float
    source: I64
    low: F64
    width: F64

    def sources(self, n_inputs: int) -> I64:
        """Return the input that each of its values reads."""
        inputs = np.arange(n_inputs)
        return np.concatenate([inputs, inputs if np.isinf(self.reach) else self.source])

    def apply(self, inputs: Any) -> Any:
        """ONNX export traces this."""
        if np.isinf(self.reach):
            return np.concatenate([inputs, inputs * inputs], axis=1)
        relative = inputs * (1 / self.reach)
        ramps = ((inputs[:, self.source] - self.low) / self.width).clip(0.0, 1.0)
        return np.concatenate([inputs / np.sqrt(1.0 + relative * relative), ramps], axis=1)


@MEMBERS.register
@dataclass(frozen=True, eq=False)
class Network(Member):
    """Each of the `layers` multiplies 1 and then the units before it, (1 + n_in, n_out).

    The last gives a classifier's logits, or a regressor's (y - `centre`) / `scale`.
    `sensitivity` is the variance of the predictions that is due to each column.
    """

    kind = "network"

    embedding: Embedding
    basis: Basis
    layers: tuple[F64x2, ...]
    activation: str
    centre: F64  # With `scale`, it is empty for a classifier.
    scale: F64
    sensitivity: F64

    def predict(self, features: Features, n_jobs: int | None) -> F64x2:
        def predict(part: Features) -> F64x2:
            return self.predict_block(part.block(slice(None)))

        size = max(_BLOCK_VALUES // max(features.table.n_columns, *self.layers[0].shape), 1)
        return features.map_blocks(predict, size, count_threads(n_jobs))

    def predict_block(self, block: F64x2) -> F64x2:
        return self._finish(affine(self._inputs(block), self.layers[0]))

    def first_layer(self) -> FirstLayer:
        sources = self.embedding.feature[self.basis.sources(len(self.embedding))]
        return FirstLayer(self._inputs, sources, self.layers[0], self._finish)

    def importances(self, feature_map: FeatureMap) -> F64:
        return self.sensitivity

    def used_columns(self, feature_map: FeatureMap) -> Mask:
        return feature_map.columns_of(self.embedding.feature)

    def _inputs(self, block: F64x2) -> F64x2:
        return np.ascontiguousarray(self.basis.apply(self.embedding.apply(block)))

    def _finish(self, units: F64x2) -> F64x2:
        for matrix in self.layers[1:]:
            units = affine(ACTIVATIONS[self.activation](units), matrix)
        return np.asarray(
            self.centre + self.scale * units if len(self.scale) else softmax(units, 1)
        )

    def to_state(self) -> State:
        return {
            "embedding": self.embedding.to_state(),
            "basis": self.basis._asdict(),
            "layers": list(self.layers),
            **{x: getattr(self, x) for x in ("activation", "centre", "scale", "sensitivity")},
        }

    @classmethod
    def from_state(
        cls, state: State, schema: Schema, feature_map: FeatureMap, output: Output
    ) -> Self:
        """Check every shape, since the predictor does not."""
        target, given = output.target, state["basis"]
        fits = output.link is Output.averaging(target).link and output.levels is None
        require(fits and state["activation"] in ACTIVATIONS, "its network does not fit its output")
        embedding = Embedding.from_state(state["embedding"], feature_map.feature_levels)
        source = array(given, "source", np.int64, (None,))
        low, width = (array(given, x, np.float64, source.shape) for x in ("low", "width"))
        basis, layers = Basis(float(given["reach"]), source, low, width), []
        valid = ((source >= 0) & (source < len(embedding)) & (width > 0)).all()
        require(valid and basis.reach > 0, "its network's basis is invalid")
        n_units = len(basis.sources(len(embedding)))
        for layer in state["layers"]:
            layers.append(array({"layers": layer}, "layers", np.float64, (1 + n_units, None)))
            n_units = layer.shape[1]
        d = 0 if target.classifies else target.n_outputs
        centre, scale = (array(state, x, np.float64, (d,)) for x in ("centre", "scale"))
        sensitivity = array(state, "sensitivity", np.float64, (schema.n_columns,))
        numbers = *layers, low, width, centre, scale, sensitivity
        require(all(np.isfinite(x).all() for x in numbers), "its network is not finite")
        require(layers and n_units == target.n_columns, "its network is invalid")
        return cls(embedding, basis, tuple(layers), state["activation"], centre, scale, sensitivity)
