"""What cross-fitting leaves besides the model."""

from typing import NamedTuple, Self

import numpy as np

from weald.models.model import Model
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.state import State, array, require


class Checks(NamedTuple):
    """How the noise model fares on some of the held-out rows. It was fitted to them."""

    places: I64  # Among the held-out rows.
    ranks: F64x2  # The probability of a lesser target, (n, d).
    lower: F64x2  # With `upper`, the 90% interval.
    upper: F64x2

    @classmethod
    def none(cls, n_outputs: int) -> Self:
        return cls(np.empty(0, np.int64), *np.empty((3, 0, n_outputs)))

    @classmethod
    def from_state(cls, state: State, n_held_out: int, n_outputs: int) -> Self:
        places = array(state, "places", np.int64, (None,))
        require(((places >= 0) & (places < n_held_out)).all(), "a checked row was not held out")
        shape = len(places), n_outputs
        return cls(places, *(array(state, name, np.float64, shape) for name in cls._fields[1:]))


class History(NamedTuple):
    """The first three have an entry for each member that was tried, kept or not."""

    names: list[str]
    scores: F64
    shares: F64
    score: float  # Of the blend.
    n_rows: int  # In the user's table.
    rows: I64  # Those that were held out.
    answers: F64x2  # The blend's, for each of them.
    truth: Array  # Their targets, as in `Examples`.
    checks: Checks
    seed: int

    def to_state(self) -> State:
        return self._asdict() | {"checks": self.checks._asdict()}

    @classmethod
    def from_state(cls, state: State, model: Model) -> Self:
        names, n_rows, seed = state["names"], state["n_rows"], state["seed"]
        are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
        require(are_names and model.parts, "it is no blend")
        scores, shares = (array(state, x, np.float64, (len(names),)) for x in ("scores", "shares"))
        rows = array(state, "rows", np.int64, (None,))
        valid = type(n_rows) is int and 0 < n_rows < 2**40 and ((rows >= 0) & (rows < n_rows)).all()
        require(valid, "its held-out rows are invalid")
        require(type(seed) is int and 0 <= seed < 2**63, "its seed is invalid")
        answers = array(state, "answers", np.float64, (len(rows), model.target.n_columns))
        target, score = model.target, float(state["score"])
        if target.classifies:
            truth = array(state, "truth", np.int16, rows.shape)
            require(np.isin(truth, range(target.n_columns)).all(), "a held-out row has no class")
        else:
            truth = array(state, "truth", np.float64, answers.shape)
        checks = Checks.from_state(state["checks"], len(rows), target.n_outputs)
        return cls(names, scores, shares, score, n_rows, rows, answers, truth, checks, seed)
