"""`Model`: everything that a fitted estimator needs in order to answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from weald.models.links import Link
from weald.models.predictor import Predictor
from weald.models.trees import TreeEnsemble
from weald.runtime.arrays import F64, F64x2
from weald.runtime.state import State, array, require
from weald.tables.encoding import Encoder, Features
from weald.tables.schema import Schema
from weald.tables.targets import Target

_FEW_ROWS = 64


@dataclass(frozen=True, eq=False)
class Model:
    """The answer for a row is `link.invert` of the members' sums, weighted.

    Attributes:
        noise: the standard deviation of each output's held-out errors, if it was measured.
    """

    schema: Schema
    target: Target
    encoder: Encoder
    members: tuple[TreeEnsemble, ...]
    weights: tuple[float, ...]
    link: Link
    noise: F64 | None = None

    @cached_property
    def predictors(self) -> tuple[Predictor, ...]:
        return tuple(map(Predictor, self.members))

    def read(self, X: Any) -> Features:
        return self.encoder.encode(self.schema.read(X))

    def raw(self, X: Any, n_jobs: int | None) -> F64x2:
        """Return the weighted sum of the members for the user's table, (n_rows, n_outputs)."""
        if self._is_small_matrix(X):
            block = np.ascontiguousarray(X, np.float64)
            parts = [predictor.predict_block(block) for predictor in self.predictors]
        else:
            features = self.read(X)
            parts = [predictor.predict(features, n_jobs) for predictor in self.predictors]
        if self.weights == (1.0,):
            return parts[0]
        total: F64x2 = np.sum([w * part for w, part in zip(self.weights, parts, strict=True)], 0)
        return total

    def _is_small_matrix(self, X: Any) -> bool:
        """Whether X needs no translation, and is so short that looking for any would dominate."""
        return (
            type(X) is np.ndarray
            and X.dtype.kind == "f"
            and X.shape[1:] == self.schema.kinds.shape
            and len(X) < _FEW_ROWS
            and self.schema.plain
        )

    def importances(self) -> F64:
        """Return each column's share of the gains of all splits; all 0 if there are none."""
        gains = np.zeros(self.schema.n_columns)
        for weight, trees in zip(self.weights, self.members, strict=True):
            split = trees.feature >= 0
            columns = self.encoder.column_of_feature[trees.feature[split]]
            gains += weight * np.bincount(columns, trees.gain[split], len(gains))
        return gains / float(gains.sum() or 1.0)

    def to_state(self) -> State:
        return {
            "schema": self.schema.to_state(),
            "target": self.target.to_state(),
            "encoder": self.encoder.to_state(),
            "members": [{"kind": "trees", **member.to_state()} for member in self.members],
            "weights": np.array(self.weights),
            "link": self.link.value,
            "noise": self.noise,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        schema, target = Schema.from_state(state["schema"]), Target.from_state(state["target"])
        encoder, link = Encoder.from_state(state["encoder"], schema.n_levels), Link(state["link"])
        n_outputs = _count_outputs(target, link)
        require({member["kind"] for member in state["members"]} == {"trees"}, "unknown members")
        members = tuple(
            TreeEnsemble.from_state(member, encoder.feature_levels, n_outputs)
            for member in state["members"]
        )
        weights = array(state, "weights", np.float64, (len(members),))
        require(((weights >= 0) & (weights < np.inf)).all(), "a member's weight is invalid")
        noise = None if state["noise"] is None else array(state, "noise", np.float64, (n_outputs,))
        require(noise is None or (noise >= 0).all(), "its noise is not a standard deviation")
        return cls(schema, target, encoder, members, tuple(weights.tolist()), link, noise)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the state, without the predictors' caches."""
        return Model.from_state, (self.to_state(),)


def _count_outputs(target: Target, link: Link) -> int:
    if target.classes is None:
        require(link in (Link.IDENTITY, Link.LOG), "a regressor has a classifier's link")
        return target.n_outputs
    binary = len(target.classes) == 2
    require(
        link is (Link.LOGISTIC if binary else Link.SOFTMAX), "the link does not fit the classes"
    )
    return 1 if binary else len(target.classes)
