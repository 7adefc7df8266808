"""How the copies of an estimator erred on the rows that they never saw."""

from typing import NamedTuple, Self

import numpy as np

from weald.runtime.arrays import Array, F64x2
from weald.runtime.state import State, array, require
from weald.runtime.streams import stream
from weald.tables.targets import Target

_STEPS_PER_DOUBLING = 4


class Record(NamedTuple):
    """The arrays have an entry for each held-out row.

    Attributes:
        judges: the number of the copy that never saw it; for "oob", a mask of the members.
        scores: how badly it conformed, on further axes that the method decides.
        weights: as `score_weights` gives them, in a column for each weighting that is covered.
        seed: that of the random draws in the scores, if they have any.
    """

    method: str
    target: Target
    judges: Array
    scores: Array
    weights: F64x2
    seed: int | None = None

    def sorted(self) -> Self:
        """Order the entries by their own bytes, so that a position tells nothing of a row."""
        parts = self.scores, self.weights, self.judges
        rows = np.hstack([np.ascontiguousarray(x.reshape(len(x), -1)).view("u1") for x in parts])
        order = rows.view(f"V{rows.shape[1]}")[:, 0].argsort()
        scores, weights, judges = (x[order] for x in parts)
        return self._replace(scores=scores, weights=weights, judges=judges)

    def with_rounded_weights(self) -> Self:
        """Round the weights to a few values, since an exact one can identify its row.

        Each goes up or down at random, so that its mean stays. So does the total.
        """
        record = self.sorted()
        with np.errstate(divide="ignore"):
            steps = np.floor(np.log2(record.weights) * _STEPS_PER_DOUBLING)
        low, high = np.exp2(np.array([steps, steps + 1]) / _STEPS_PER_DOUBLING)
        draws = stream(0).random((len(low), 1))
        rounded = np.where(low + draws * (high - low) < record.weights, high, low)
        scale = record.weights.sum(axis=0) / np.maximum(rounded.sum(axis=0), np.finfo(float).tiny)
        return record._replace(weights=rounded * scale)

    def to_state(self) -> State:
        return self._asdict() | {"target": self.target.to_state()}

    @classmethod
    def from_state(cls, state: State, n_copies: int) -> Self:
        scores = array(state, "scores", np.float64, (None,) * max(np.ndim(state["scores"]), 1))
        require(len(scores) and n_copies and not np.isnan(scores).any(), "its scores are invalid")
        weights, seed = array(state, "weights", np.float64, (len(scores), None)), state["seed"]
        require(weights.size and ((weights >= 0) & (weights < np.inf)).all(), "a weight is invalid")
        require(seed is None or (type(seed) is int and seed >= 0), "its seed is invalid")
        if state["method"] == "oob":
            judges = array(state, "judges", np.bool_, (len(scores), n_copies - 1 or None))
            valid = judges.any(axis=1).all()
        else:
            judges = array(state, "judges", np.int64, (len(scores),))
            valid = ((judges >= 0) & (judges < n_copies)).all()
        require(valid, "a score has no estimator")
        target = Target.from_state(state["target"])
        return cls(state["method"], target, judges, scores, weights, seed)
