"""What a design should make least or greatest: an input, an output, a sum or a function."""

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
from weald.tables.targets import Target


class Cost(NamedTuple):
    amount: Callable[[F64x2], F64]
    sign: float  # 1 to minimise the amount.
    is_shown: bool  # Whether the candidates have it among their columns in any case.

    def __call__(self, points: F64x2) -> F64:
        return np.nan_to_num(
            self.sign * self.amount(points), nan=np.inf, posinf=np.inf, neginf=np.inf
        )


def read_direction(minimize: Any, maximize: Any) -> tuple[str, Any, float]:
    """Return which of the two is given, its value, and the sign that makes it a cost."""
    require(minimize is None or maximize is None, "Give minimize or maximize, not both.")
    return ("maximize", maximize, -1.0) if minimize is None else ("minimize", minimize, 1.0)


def read_cost(goal: Goal, minimize: Any, maximize: Any) -> Cost | None:
    """A position is an input's, and so is a name that an output has too."""
    (name, what, sign), model = read_direction(minimize, maximize), goal.model
    if what is None:
        return None
    if callable(what):
        return Cost(wrap_frame_function(model.schema, what, name), sign, False)
    with error_context(name):
        if hasattr(what, "items"):
            weights = read_terms(model.schema, what)
            used = np.flatnonzero(weights)
            return Cost(lambda points: (points[:, used] * weights[used]).sum(axis=1), sign, False)
        is_input = isinstance(what, int | np.integer) or what in (model.schema.names or ())
        if not is_input and (k := find_output(model.target, what)) is not None:
            require(not model.target.classifies, "a class has no size; give it as the target")
            return Cost(lambda points: goal.predict(points)[:, k], sign, True)
        labels = [model.schema.label(j) for j in range(model.schema.n_columns)]
        try:
            j = labels.index(what) if what in labels else model.schema.position(what)
        except ValueError as error:
            raise ValueError(
                f"{error} The outputs are {quote_list(model.target.labels)}."
            ) from None
        require(not model.schema.is_categorical[j], f"{what!r} is a category, which has no size")
    if isinstance(what, int | np.integer) and what < model.target.n_outputs * (
        not model.target.classifies
    ):
        warnings.warn(
            f"{name}={what} is taken as an input. Write {labels[j]!r} for that, or "
            f"{model.target.labels[what]!r} for the output.",
            stacklevel=3,
        )
    return Cost(lambda points: points[:, j], sign, True)


def find_output(target: Target, name: Any) -> int | None:
    """An output with no name of its own goes by "y", or by "y0", "y1", ..."""
    names = list(target.names or target.labels)
    return names.index(name) if name in names else None
