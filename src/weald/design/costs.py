"""Read the cost that `inverse_design` minimises: an input, an output, a sum or a function."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from weald.design.arguments import read_terms
from weald.design.goals import Goal
from weald.runtime.arrays import F64, F64x2
from weald.runtime.state import require
from weald.tables.frames import wrap_frame_function
from weald.tables.names import quote_list
from weald.tables.reading.columns import error_context


class Cost(NamedTuple):
    """What to minimise or maximise. Called on points, it returns values to minimise."""

    function: Callable[[F64x2], F64]
    sign: float  # 1 to minimise the function, and -1 to maximise it.
    is_shown: bool  # Whether it is already a column of the candidates: an input or an output.

    def __call__(self, points: F64x2) -> F64:
        costs = self.sign * self.function(points)
        return np.where(np.isfinite(costs), costs, np.inf)


def read_direction(minimize: Any, maximize: Any) -> tuple[str, Any, float]:
    """Return the name of the argument that is given, its value, and 1 to minimise or else -1."""
    require(minimize is None or maximize is None, "Give minimize or maximize, not both.")
    return ("maximize", maximize, -1.0) if minimize is None else ("minimize", minimize, 1.0)


def read_cost(goal: Goal, minimize: Any, maximize: Any) -> Cost | None:
    """Return the cost that the arguments ask for, if any.

    A position means an input, and so does a name that both an input and an output have.
    """
    name, what, sign = read_direction(minimize, maximize)
    schema, target = goal.model.schema, goal.model.target
    if what is None:
        return None
    if callable(what):
        return Cost(wrap_frame_function(schema, what, name), sign, False)
    is_position, outputs = isinstance(what, int | np.integer), list(target.names or target.labels)
    with error_context(name):
        if hasattr(what, "items"):
            weights = read_terms(schema, what)
            used = np.flatnonzero(weights)
            return Cost(lambda points: (points[:, used] * weights[used]).sum(axis=1), sign, False)
        if not is_position and what not in (schema.names or ()) and what in outputs:
            require(not target.classifies, "a class has no size; give it as the target")
            return Cost(lambda points: goal.predict(points)[:, outputs.index(what)], sign, True)
        try:
            j = schema.labels.index(what) if what in schema.labels else schema.position(what)
        except ValueError as error:
            raise ValueError(f"{error} The outputs are {quote_list(target.labels)}.") from None
        require(not schema.is_categorical[j], f"{what!r} is a category; choose a column of numbers")
    if is_position and what < target.n_outputs * (not target.classifies):
        warnings.warn(
            f"{name}={what} is taken as an input. Write {schema.label(j)!r} for that, or "
            f"{target.labels[what]!r} for the output.",
            stacklevel=3,
        )
    return Cost(lambda points: points[:, j], sign, True)
