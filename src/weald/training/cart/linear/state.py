"""What the grower's kernel has besides its usual state, if leaves are affine or splits oblique."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3, Layout
from weald.runtime.lanes import WIDTH
from weald.training.numeric_columns import Numbers

MAX_TERMS = 16
"""The most columns in a leaf's equation, or in a split."""

MAX_OUTPUTS = WIDTH - 1 - MAX_TERMS
"""Of affine leaves, so that a row of their design is one value of `lanes`."""

SPREAD = np.dtype([(name, np.float64) for name in ("centre", "deviation", "low", "high")])
"""Of one number within a node. If it is missing throughout, `low` is above `high`."""

TERM = np.dtype(
    [
        ("number", np.int64),
        ("slope", np.float64),
        ("centre", np.float64),
        ("share", np.float64),  # Of the split's gain.
    ]
)

Spreads: TypeAlias = Annotated[Array, Layout(SPREAD)]
Spreadsx2: TypeAlias = Annotated[Array, Layout(SPREAD, 2)]
Termsx2: TypeAlias = Annotated[Array, Layout(TERM, 2)]


class Planes(NamedTuple):
    """Each node's equation: its value, plus slope * (x - centre) for each regressor."""

    is_wanted: bool
    is_wary: bool  # Of splits that chance can explain. A forest averages those away.
    smoothing: float
    regressors: I64  # Among the numbers.
    spreads: Spreadsx2  # (max_nodes, n_regressors)
    slopes: F64x3  # (max_nodes, n_outputs, n_regressors)
    noise: F64x2  # (max_nodes, n_outputs): the mean squared residual.
    parent: I64
    design: F64x2  # The node's rows as [1, standardised regressors, residuals] * sqrt(weight).
    grams: F64x3  # The products of `design`: over all rows, over some, and scratch.
    penalties: F64


class Hyperplanes(NamedTuple):
    """A node with terms sends a row left if their sum is at most its threshold."""

    are_drawn: bool  # At random; or else improved from the best axis split.
    eligible: I64  # Among the numbers. The first few are the pool of the node at hand.
    terms: Termsx2  # (max_nodes, MAX_TERMS)
    n_terms: I64
    spreads: Spreads  # Of the pool.
    pool: F64x2  # (MAX_TERMS + 1, n_rows): the node's rows, standardised.
    directions: F64x2  # (2, MAX_TERMS + 1): weights for the pool; the best so far, and a trial.
    by_row: F64x2  # (4, n_rows): a projection, and scratch.
    by_number: F64
    system: F64x2


class Linear(NamedTuple):
    numbers: Numbers
    planes: Planes
    hyperplanes: Hyperplanes
