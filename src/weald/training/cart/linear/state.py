"""The extra arrays that the tree kernel needs for linear leaves and for oblique splits."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3, Layout
from weald.runtime.lanes import WIDTH
from weald.training.numeric_columns import NumericColumns

MAX_TERMS = 16
"""The most columns in a leaf's linear model, or in an oblique split."""

MAX_OUTPUTS = WIDTH - 1 - MAX_TERMS
"""The most outputs of a linear leaf, so that a row of its design matrix is one SIMD value."""

COLUMN_STATS = np.dtype([(name, np.float64) for name in ("centre", "std", "low", "high")])
"""A numeric column's mean, deviation and range in a node. If all is missing, `low` > `high`."""

TERM = np.dtype(
    [
        ("numeric_index", np.int64),  # The term's column, as an index into `Linear.numeric`.
        ("coef", np.float64),
        ("centre", np.float64),
        ("gain_fraction", np.float64),  # The term's part of the split's gain.
    ]
)

ColumnStats: TypeAlias = Annotated[Array, Layout(COLUMN_STATS)]
ColumnStatsx2: TypeAlias = Annotated[Array, Layout(COLUMN_STATS, 2)]
Termsx2: TypeAlias = Annotated[Array, Layout(TERM, 2)]


class Leaves(NamedTuple):
    """Each node's linear model: its value, plus coef * (x - centre) for each regressor."""

    enabled: bool
    rejects_chance: bool  # Whether to refuse splits that chance explains. A forest averages them.
    smoothing: float
    regressors: I64  # Indices into `Linear.numeric`.
    stats: ColumnStatsx2  # (max_nodes, n_regressors)
    coef: F64x3  # (max_nodes, n_outputs, n_regressors)
    mse: F64x2  # (max_nodes, n_outputs): the mean squared residual.
    parent: I64
    design: F64x2  # The node's rows as [1, standardised regressors, residuals] * sqrt(weight).
    grams: F64x3  # Gram matrices of `design`: of all rows, of those left of a cut, and scratch.
    penalties: F64
    z_scores: F64  # Scratch, for one regressor in the node's rows.


class ObliqueSplits(NamedTuple):
    """Each node's oblique split: a row goes left if its terms sum to at most the threshold."""

    is_random: bool  # Whether directions are drawn, or else searched from the best axis split.
    eligible: I64  # Indices into `Linear.numeric`. The first few are selected for the current node.
    terms: Termsx2  # (max_nodes, MAX_TERMS)
    n_terms: I64  # 0 for a node whose split is axis-aligned.
    stats: ColumnStats  # Of the selected columns.
    selected: F64x2  # (MAX_TERMS + 1, n_rows): the selected columns in the node, standardised.
    directions: F64x2  # (2, MAX_TERMS + 1): their coefficients; the best so far, and a trial.
    by_row: F64x2  # (4, n_rows): a projection, and scratch.
    relevance: F64  # Scratch, for each eligible column.
    newton_system: F64x2


class Linear(NamedTuple):
    """All that a tree has besides its usual state, if it has linear leaves or oblique splits."""

    numeric: NumericColumns
    leaves: Leaves
    oblique: ObliqueSplits
