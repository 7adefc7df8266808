"""Check and read the arguments that the SHAP plots share: `values`, `output`, `max_display`."""

from typing import Any

import numpy as np

from weald.estimators.parameters.domains import integers
from weald.explain.outputs import choose_output
from weald.explain.shapley.results import ShapValues
from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.state import require


def check_shap(values: Any) -> None:
    if not isinstance(values, ShapValues):
        raise TypeError(f"Pass what weald.shap_values returns, not a {type(values).__name__}.")
    require(len(values), "These SHAP values have no rows.")


def of_output(values: ShapValues, output: Any) -> tuple[int, F64x2, F64]:
    """Return the position of the prediction column to plot, its SHAP values and its base values.

    Among several classes, that is a single row's likeliest, or else that with the largest values.
    """
    check_shap(values)
    (all_values, bases), among = values.by_answer(), choose_output(values.target, output)[1]
    is_one_row = len(values) == 1
    sizes = bases[0] + all_values[0].sum(axis=0) if is_one_row else np.abs(all_values).sum((0, 1))
    k = among[int(sizes[among].argmax())]
    return k, all_values[:, :, k], bases[:, k]


def largest(sizes: F64, max_display: int) -> tuple[I64, I64]:
    """Return the positions to show, largest first, and the rest, which need a line of their own."""
    integers(1, 500).check(max_display=max_display)
    order = np.argsort(-sizes, kind="stable")
    n_shown = len(order) if len(order) <= max_display else max(max_display - 1, 1)
    return order[:n_shown], order[n_shown:]
