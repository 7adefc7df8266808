"""How the copies of an estimator erred on the rows that they never saw."""

from typing import NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64, Array
from weald.runtime.state import State, array, require
from weald.tables.targets import Target


class Record(NamedTuple):
    """The arrays have an entry for each held-out row.

    Attributes:
        judges: the number of the copy that never saw it; for "oob", a mask of the members.
        scores: how badly it conformed, on further axes that the method decides.
    """

    method: str
    target: Target
    judges: Array
    scores: Array
    weights: F64 | None

    def to_state(self) -> State:
        return self._asdict() | {"target": self.target.to_state()}

    @classmethod
    def from_state(cls, state: State, n_copies: int) -> Self:
        scores = array(state, "scores", np.float64, (None,) * max(np.ndim(state["scores"]), 1))
        require(len(scores) and n_copies and not np.isnan(scores).any(), "its scores are invalid")
        weights = state["weights"]
        if weights is not None:
            weights = array(state, "weights", np.float64, (len(scores),))
            require(((weights > 0) & (weights < np.inf)).all(), "a weight is invalid")
        if state["method"] == "oob":
            judges = array(state, "judges", np.bool_, (len(scores), n_copies - 1 or None))
            valid = judges.any(axis=1).all()
        else:
            judges = array(state, "judges", np.int64, (len(scores),))
            valid = ((judges >= 0) & (judges < n_copies)).all()
        require(valid, "a score has no estimator")
        return cls(state["method"], Target.from_state(state["target"]), judges, scores, weights)
