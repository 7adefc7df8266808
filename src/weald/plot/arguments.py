"""Reading the arguments that several plots share."""

from typing import Any

import numpy as np

from weald.estimators.parameters.domains import integers
from weald.explain.outputs import choose_output
from weald.explain.shapley.results import ShapValues
from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.state import require


def check_shap(values: Any) -> None:
    if not isinstance(values, ShapValues):
        raise TypeError(
            f"This draws what weald.shap_values returns, not a {type(values).__name__}."
        )
    require(len(values), "These SHAP values have no rows.")


def of_output(values: ShapValues, output: Any) -> tuple[int, F64x2, F64]:
    """Return an answer's position, its values and their bases.

    Among several classes it is one row's likeliest, or for more rows the one that varies most.
    """
    check_shap(values)
    (every, bases), among = values.by_answer(), choose_output(values.target, output)[1]
    claims = bases[0] + every[0].sum(axis=0) if len(values) == 1 else np.abs(every).sum((0, 1))
    k = among[int(claims[among].argmax())]
    return k, every[:, :, k], bases[:, k]


def largest(sizes: F64, max_display: int) -> tuple[I64, I64]:
    """Return the entries to show, largest first, and the rest. Those take a line too, if any."""
    integers(1, 500).check(max_display=max_display)
    order = np.argsort(-sizes, kind="stable")
    n_shown = len(order) if len(order) <= max_display else max(max_display - 1, 1)
    return order[:n_shown], order[n_shown:]
