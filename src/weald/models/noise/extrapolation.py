"""The variance that a row gains by lying off the training data.

A model's `growth`, (n_columns, d), is what one squared standard deviation off the data adds, in
units of its noise's scale squared. The footprint says how far off a row is.
"""

from typing import TYPE_CHECKING

import numpy as np

from weald.models.noise.spread_calibration import are_sizes
from weald.runtime.arrays import F64, F64x2, F64x3
from weald.runtime.state import State, array, require
from weald.runtime.threads import blocks
from weald.tables.table import Table

if TYPE_CHECKING:
    from weald.models.model import Model

_STEEPER = 4.0  # A number's squared slope, over the variance that its column explains.
_MARGIN = 1.5  # Of the footprint's reach. Within that, the held-out rows speak for themselves.
_BLOCK_VALUES = 2**19


def growth_of_trees(model: "Model", answers: F64x2, scale: F64) -> F64x2:
    """Return the growth of a model of hard trees that gives these answers for typical rows.

    Trees stay flat off the data, where the truth may go on changing at its usual rate. A new level
    may differ from the others as much as they do among themselves.
    """
    variances = ((answers - answers[0]) / scale).clip(-1e50, 1e50).var(axis=0)
    shares = model.importances() * np.where(model.schema.is_categorical, 1.0, _STEEPER)
    return np.outer(shares, variances)


def added_covariances(
    model: "Model", table: Table, growth: F64x2 | None, margin: float = _MARGIN
) -> F64x3:
    """Return the diagonal covariances that these rows gain, (n_rows, d, d)."""
    d = model.target.n_outputs
    variances = np.zeros((table.n_rows, d))
    if growth is not None and model.summary is not None and growth.any():
        for rows in blocks(table.n_rows, max(_BLOCK_VALUES // growth.size, 1)):
            excess = model.summary.excess_distance(table.block(rows), margin)
            variances[rows] = (excess[:, None] * growth.T).sum(axis=-1)
    return variances[:, None] * np.eye(d)


def read_growth(state: State, model: "Model") -> F64x2 | None:
    """Check and return a noise's `growth`."""
    if state["growth"] is None:
        return None
    growth = array(state, "growth", np.float64, (model.schema.n_columns, model.target.n_outputs))
    require(are_sizes(growth), "its growth off the data is invalid")
    return growth
