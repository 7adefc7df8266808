"""Read a cost to minimise or maximise: an input, an output, a sum or a function."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from weald.design.goals import Goal
from weald.design.search.arguments import read_terms
from weald.runtime.arrays import F64, F64x2
from weald.runtime.state import require
from weald.tables.frames import wrap_frame_function
from weald.tables.names import quote_list
from weald.tables.reading.columns import error_context


class Cost(NamedTuple):
    """What to minimise or maximise. Called on points, it returns values to minimise."""

    function: Callable[[F64x2], F64]
    sign: float  # 1 to minimise the function, and -1 to maximise it.
    column: Any = None  # The candidates' column that shows it already: an input's or an output's.
    weights: F64 | None = None  # Of the inputs, if it is linear in them.
    output: int | None = None

    def __call__(self, points: F64x2) -> F64:
        costs = self.sign * self.function(points)
        return np.where(np.isfinite(costs), costs, np.inf)


def as_list(goals: Any) -> list[Any]:
    """Return the goals of an argument that holds none, one, or a list of them."""
    is_many = isinstance(goals, list | tuple | set) or getattr(goals, "ndim", 0) > 0
    return [] if goals is None else list(goals) if is_many else [goals]


def read_cost(goal: Goal, minimize: Any, maximize: Any) -> Cost | None:
    """Return the one cost that the arguments ask for, if any."""
    given = [("minimize", x) for x in as_list(minimize)] + [
        ("maximize", x) for x in as_list(maximize)
    ]
    require(
        len(given) < 2,
        "Give one cost to minimize or maximize, not both. For several, use weald.pareto_front.",
    )
    return read_objective(goal, *given[0]) if given else None


def read_objective(goal: Goal, name: str, what: Any) -> Cost:
    """Return the cost that the argument of this name gives.

    A position means an input, and so does a name that both an input and an output have.
    """
    schema, target, sign = goal.schema, goal.model.target, 1.0 if name == "minimize" else -1.0
    if callable(what):
        return Cost(wrap_frame_function(schema, what, name), sign)
    is_position, outputs = isinstance(what, int | np.integer), list(target.names or target.labels)
    with error_context(name):
        if hasattr(what, "items"):
            weights = read_terms(schema, what)
            used = np.flatnonzero(weights)
            return Cost(
                lambda points: (points[:, used] * weights[used]).sum(axis=1), sign, None, weights
            )
        if not is_position and what not in (schema.names or ()) and what in outputs:
            require(not target.classifies, "a class has no size; give it as the target")
            k = outputs.index(what)
            return Cost(
                lambda points: goal.predict(points)[:, k], sign, f"mean_{target.labels[k]}", None, k
            )
        try:
            j = schema.labels.index(what) if what in schema.labels else schema.position(what)
        except ValueError as error:
            raise ValueError(f"{error} The outputs are {quote_list(target.labels)}.") from None
        require(not schema.is_categorical[j], f"{what!r} is a category; choose a column of numbers")
    if is_position and what < target.n_outputs * (not target.classifies):
        warnings.warn(
            f"{name}={what} is taken as an input. Write {schema.label(j)!r} for that, or "
            f"{target.labels[what]!r} for the output.",
            stacklevel=4,
        )
    column, weights = schema.names[j] if schema.names else j, np.arange(schema.n_columns) == j
    return Cost(lambda points: points[:, j], sign, column, weights * 1.0)
