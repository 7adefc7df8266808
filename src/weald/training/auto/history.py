"""What cross-fitting leaves besides the model."""

from typing import NamedTuple, Self

import numpy as np

from weald.models.model import Model
from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.state import State, array, require


class History(NamedTuple):
    """The first three have an entry for each member that was tried, kept or not."""

    names: list[str]
    scores: F64
    shares: F64
    score: float  # Of the blend.
    n_rows: int  # In the user's table.
    rows: I64  # Those that were held out.
    answers: F64x2  # The blend's, for each of them.
    seed: int

    def to_state(self) -> State:
        return self._asdict()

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
        return cls(names, scores, shares, float(state["score"]), n_rows, rows, answers, seed)
