"""Hold, anonymise and store the conformity scores of a conformal estimator's held-out rows."""

from typing import NamedTuple, Self

import numpy as np

from weald.runtime.arrays import Array, F64x2
from weald.runtime.state import State, array, require
from weald.runtime.streams import stream
from weald.tables.targets.target import Target

_STEPS_PER_DOUBLING = 4


class CalibrationSet(NamedTuple):
    """The conformity scores of a fit. Each array has one entry per held-out row.

    Attributes:
        scored_by: the copy that never saw the row; for "oob", a mask of all such members.
        scores: larger for a worse prediction, with further axes that the method decides. They
            are NaN for an output that was not observed.
        weights: as `score_weights` gives them, with one column for each weighting that coverage
            must hold under.
        seed: the seed of the random draws in the scores, if they have any.
    """

    method: str
    target: Target
    scored_by: Array
    scores: Array
    weights: F64x2
    seed: int | None = None

    def sorted(self) -> Self:
        """Sort the entries by their own bytes, so that a position reveals nothing about a row."""
        parts = self.scores, self.weights, self.scored_by
        rows = np.hstack([np.ascontiguousarray(x.reshape(len(x), -1)).view("u1") for x in parts])
        order = rows.view(f"V{rows.shape[1]}")[:, 0].argsort()
        scores, weights, scored_by = (x[order] for x in parts)
        return self._replace(scores=scores, weights=weights, scored_by=scored_by)

    def with_rounded_weights(self) -> Self:
        """Round the weights to a few values, since an exact weight can identify its row.

        Each is rounded up or down at random, which keeps its expectation. The total is kept too.
        """
        held_out = self.sorted()
        with np.errstate(divide="ignore"):
            steps = np.floor(np.log2(held_out.weights) * _STEPS_PER_DOUBLING)
        low, high = np.exp2(np.array([steps, steps + 1]) / _STEPS_PER_DOUBLING)
        draws = stream(0).random((len(low), 1))
        rounded = np.where(low + draws * (high - low) < held_out.weights, high, low)
        scale = held_out.weights.sum(axis=0) / np.maximum(rounded.sum(axis=0), np.finfo(float).tiny)
        return held_out._replace(weights=rounded * scale)

    def to_state(self) -> State:
        return self._asdict() | {"target": self.target.to_state()}

    @classmethod
    def from_state(cls, state: State, n_copies: int) -> Self:
        scores = array(state, "scores", np.float64, (None,) * max(np.ndim(state["scores"]), 1))
        target = Target.from_state(state["target"])
        is_known = target.n_outputs > 1 or not np.isnan(scores).any()
        require(len(scores) and n_copies and is_known, "its scores are invalid")
        weights, seed = array(state, "weights", np.float64, (len(scores), None)), state["seed"]
        require(weights.size and ((weights >= 0) & (weights < np.inf)).all(), "a weight is invalid")
        require(seed is None or (type(seed) is int and seed >= 0), "its seed is invalid")
        if state["method"] == "oob":
            scored_by = array(state, "scored_by", np.bool_, (len(scores), n_copies - 1 or None))
            valid = scored_by.any(axis=1).all()
        else:
            scored_by = array(state, "scored_by", np.int64, (len(scores),))
            valid = ((scored_by >= 0) & (scored_by < n_copies)).all()
        require(valid, "a score has no estimator")
        return cls(state["method"], target, scored_by, scores, weights, seed)
