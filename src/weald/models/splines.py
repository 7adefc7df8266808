"""`Splines`: a sum of products of hinges, as MARS fits, as a member."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from weald.models.member import MEMBERS, Member
from weald.models.output import Link, Output
from weald.models.soft.predictor import affine
from weald.runtime.arrays import F64, I64, F64x2, I64x2, Mask
from weald.runtime.state import State, array, require
from weald.runtime.threads import count_threads
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.schema import Schema

_BLOCK_VALUES = 2**16


class Hinges(NamedTuple):
    """Each is (x - `knot`) / `scale`, with x held between the knot and the `limit`.

    The scale is 1 or -1, unless x is so large or small that products would overflow. A missing x
    is taken as `fill`.
    """

    feature: I64
    scale: F64
    knot: F64
    limit: F64
    fill: F64

    def apply(self, features: Any) -> Any:
        """ONNX export traces this."""
        x, ends = features[:, self.feature], np.sort([self.knot, self.limit], axis=0)
        return np.where(np.isnan(x), self.fill, x).clip(*ends) / self.scale - self.knot / self.scale


@MEMBERS.register
@dataclass(frozen=True, eq=False)
class Splines(Member):
    """The `coefficients`, (1 + n_terms, n_outputs), times 1 and each term's product of hinges.

    `factors` (n_terms, degree) lists each term's hinges, and is filled up with -1. `sensitivity` is
    the variance of the predictions that is due to each column.
    """

    kind = "splines"

    hinges: Hinges
    factors: I64x2
    coefficients: F64x2
    sensitivity: F64

    def predict(self, features: Features, n_jobs: int | None) -> F64x2:
        size = _BLOCK_VALUES // max(features.table.n_columns, self.factors.size)
        return features.map_blocks(
            lambda part: self.predict_block(part.block(slice(None))), size, count_threads(n_jobs)
        )

    def predict_block(self, block: F64x2) -> F64x2:
        return affine(np.ascontiguousarray(self.terms(block)), self.coefficients)

    def terms(self, features: Any) -> Any:
        """Return each term's product, (n_rows, n_terms). ONNX export traces this."""
        values = self.hinges.apply(features)
        products = values[:, self.factors[:, 0]]
        for hinge in self.factors.T[1:]:
            products = products * (values[:, hinge] * (1.0 * (hinge >= 0)) + 1.0 * (hinge < 0))
        return products

    def importances(self, feature_map: FeatureMap) -> F64:
        return self.sensitivity

    def used_columns(self, feature_map: FeatureMap) -> Mask:
        return feature_map.columns_of(self.hinges.feature)

    def to_state(self) -> State:
        return vars(self) | {"hinges": self.hinges._asdict()}

    @classmethod
    def from_state(
        cls, state: State, schema: Schema, feature_map: FeatureMap, output: Output
    ) -> Self:
        require(output.link is Link.IDENTITY and output.levels is None, "its splines have a link")
        feature = array(state["hinges"], "feature", np.int64, (None,))
        numbers = [array(state["hinges"], x, np.float64, feature.shape) for x in Hinges._fields[1:]]
        factors = array(state, "factors", np.int64, (None, None))
        coefficients = array(state, "coefficients", np.float64, (1 + len(factors), output.n_sums))
        sensitivity = array(state, "sensitivity", np.float64, (schema.n_columns,))
        is_valid = np.isin(feature, np.flatnonzero(feature_map.feature_levels == 0)).all()
        is_valid &= factors.shape[1] > 0 and np.isin(factors, range(-1, len(feature))).all()
        is_valid &= all(np.isfinite(x).all() for x in (*numbers, coefficients, sensitivity))
        require(
            is_valid and numbers[0].all() and (factors[:, 0] >= 0).all(), "its splines are invalid"
        )
        return cls(Hinges(feature, *numbers), factors, coefficients, sensitivity)
