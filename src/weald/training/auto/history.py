"""What Auto keeps of its cross-validation: scores, weights and out-of-fold predictions."""

from typing import NamedTuple, Self

import numpy as np

from weald.distributions.coverage import LEVELS
from weald.models.model import Model
from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.state import State, array, require


class IntervalChecks(NamedTuple):
    """The intervals and coverage of some held-out rows, to which the noise model was fitted."""

    places: I64  # Among the held-out rows.
    lower: F64x2  # With `upper`, the 90% interval, (n, d).
    upper: F64x2
    coverage: F64x2  # At each of LEVELS. Each row's own rank would give its target away.
    log_score: F64 | None = None  # Each output's, if the targets were censored.

    @classmethod
    def none(cls, n_outputs: int) -> Self:
        ends = np.empty((0, n_outputs))
        return cls(np.empty(0, np.int64), ends, ends, np.zeros((len(LEVELS), n_outputs)))

    @classmethod
    def from_state(cls, state: State, n_held_out: int, n_outputs: int) -> Self:
        places = array(state, "places", np.int64, (None,))
        require(((places >= 0) & (places < n_held_out)).all(), "a checked row was not held out")
        sizes = {"lower": len(places), "upper": len(places), "coverage": len(LEVELS)}
        lower, upper, covered = (
            array(state, name, np.float64, (n, n_outputs)) for name, n in sizes.items()
        )
        if state["log_score"] is None:
            return cls(places, lower, upper, covered)
        return cls(
            places, lower, upper, covered, array(state, "log_score", np.float64, (n_outputs,))
        )


class History(NamedTuple):
    """The results of cross-validation. The first three have an entry for each member tried."""

    names: list[str]
    scores: F64
    weights: F64
    score: float  # Of the blend.
    n_rows: int  # In the user's table.
    rows: I64  # Those that were held out.
    predictions: F64x2  # The blend's, for each of them.
    checksum: int  # Of their targets, which are not kept.
    checks: IntervalChecks
    seed: int

    def to_state(self) -> State:
        return self._asdict() | {"checks": self.checks._asdict()}

    @classmethod
    def from_state(cls, state: State, model: Model) -> Self:
        names, n_rows, seed = state["names"], state["n_rows"], state["seed"]
        are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
        require(are_names, "its members' names are invalid")
        scores, weights = (
            array(state, x, np.float64, (len(names),)) for x in ("scores", "weights")
        )
        rows = array(state, "rows", np.int64, (None,))
        valid = type(n_rows) is int and 0 < n_rows < 2**40 and ((rows >= 0) & (rows < n_rows)).all()
        require(valid, "its held-out rows are invalid")
        require(type(seed) is int and 0 <= seed < 2**63, "its seed is invalid")
        predictions = array(state, "predictions", np.float64, (len(rows), model.target.n_columns))
        checks = IntervalChecks.from_state(state["checks"], len(rows), model.target.n_outputs)
        score, known = float(state["score"]), int(state["checksum"])
        return cls(names, scores, weights, score, n_rows, rows, predictions, known, checks, seed)
