"""Reading the arguments that several plots share."""

from typing import Any

import numpy as np

from weald.estimators.parameters.kinds import whole
from weald.explain.outputs import find_output
from weald.explain.shapley.values import ShapValues
from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.state import require

_COUNT = whole(1, 500)


def check_shap(values: Any) -> None:
    if not isinstance(values, ShapValues):
        raise TypeError(
            f"This draws what weald.shap_values returns, not a {type(values).__name__}."
        )
    require(len(values), "These SHAP values have no rows.")


def of_output(values: ShapValues, output: Any) -> tuple[int, F64x2, F64]:
    """Return the output's position, its values and their bases.

    By default it is the first target, one row's likeliest class, or the class that varies most.
    """
    check_shap(values)
    every = values.values.reshape(*values.values.shape[:2], -1)
    bases, k = values.base_values.reshape(len(values), -1), 0
    if output is not None:
        k = find_output(values.output_names, output)
    elif values.classifies:
        k = int(
            (bases + every.sum(axis=1) if len(values) == 1 else np.abs(every).sum((0, 1))).argmax()
        )
    return k, every[:, :, k], bases[:, k]


def largest(sizes: F64, max_display: int) -> tuple[I64, I64]:
    """Return the entries to show, largest first, and the rest. Those take a line too, if any."""
    require(
        _COUNT.accepts(max_display), f"max_display must be {_COUNT.words}, not {max_display!r}."
    )
    order = np.argsort(-sizes, kind="stable")
    n_shown = len(order) if len(order) <= max_display else max(max_display - 1, 1)
    return order[:n_shown], order[n_shown:]
