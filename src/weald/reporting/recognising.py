"""Whether a model was fitted on the rows that it is to be judged by."""

from typing import Any

import numpy as np

from weald.explain.outcomes import read_truth
from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.tables.footprint import Footprint
from weald.tables.ranges import find_ranges
from weald.tables.table import Table

_SOME_SEEN, _MOST_SEEN = 0.1, 0.5
_ROUNDING = 2e-4  # Of a column's range.


def are_new(model: Model, X: Any, y: Any) -> tuple[bool, list[str]]:
    """Tell whether the model never saw these rows, and return any doubts about that."""
    if model.footprint is None:
        raise ValueError("This tree cannot tell which rows it saw; set held_out.")
    table = model.schema.read(X)
    truth = read_truth(model.target, y, table.n_rows)
    seen = model.footprint.sample.share_seen(table, truth)
    if seen >= _MOST_SEEN:
        return False, []
    if _is_like_training(model.footprint, table, truth):
        return False, [
            "These rows are as many as in training and have the same ranges, so they are taken "
            "as those rows, rounded or edited. If they are new, set held_out=True."
        ]
    if np.isnan(seen):
        return True, [
            "These rows are too few, or too alike, to tell whether the model was fitted on them. "
            "They are taken as new. If they are not, set held_out=False."
        ]
    overlap = (
        f"About {round(seen, 1):.0%} of these rows were in training, which flatters the scores."
    )
    return True, [overlap] * (seen >= _SOME_SEEN)


def _is_like_training(footprint: Footprint, table: Table, truth: Array) -> bool:
    """It takes two ranges of fractional values, since those of whole ones often recur."""
    schema = footprint.schema
    if table.n_rows != footprint.sample.n_rows:
        return False
    before = np.array([schema.low, schema.high])[:, ~schema.whole]
    now = np.array(find_ranges(table)[:2])[:, ~schema.whole]
    if footprint.extremes.size and (truth != truth.round()).any():
        ends = np.array([truth.min(axis=0), truth.max(axis=0)])
        before, now = np.c_[before, footprint.extremes], np.c_[now, ends]
    agree = (np.abs(now - before) < _ROUNDING * (before[1] - before[0])).all(axis=0)
    return bool(agree.sum() >= max(2, len(agree) / 2))
