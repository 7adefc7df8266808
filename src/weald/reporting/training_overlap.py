"""Detect whether the rows given to `report` are the model's training rows, or new ones."""

from typing import Any

import numpy as np

from weald.distributions.coverage import randomised_ranks
from weald.estimators.scoring import observe_truth
from weald.explain.predictions import sample_rows
from weald.models.model import Model
from weald.models.uncertainty import distribution
from weald.runtime.arrays import Array
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.hashing import digest
from weald.tables.ranges import find_ranges
from weald.tables.summary.training_summary import TrainingSummary
from weald.tables.table import Table

_SOME_OVERLAP, _MAINLY_OVERLAP = 0.1, 0.5  # Fractions of the rows that were in training.
_ROUNDING = 2e-4  # As a fraction of a column's range.
_MIN_ROWS, _MANY_ROWS, _MAX_ROWS, _MAX_COLUMNS = 20, 100, 500, 64
_TOO_CENTRAL = 0.165  # The mean distance of a target's rank from 0.5, which should be 0.25.
_MIN_EXPECTED_ERRORS, _TOO_FEW_ERRORS = 5, 0.1  # The latter is a fraction of those expected.

_IF_NEW = "If they are new, set held_out=True."
_IF_NOT = "If it was fitted on any, the scores flatter it: set held_out=False."


def are_new(model: Model, X: Any, y: Any) -> tuple[bool, list[str]]:
    """Return whether the model never saw these rows, and warnings if that is in doubt."""
    if (summary := model.summary) is None:
        raise ValueError("This tree cannot tell which rows it saw; set held_out.")
    table, sample = model.schema.read(X), summary.sample
    truth, bounds = observe_truth(model.target, y, table.n_rows)
    rows = Examples(table, truth, bounds=bounds)
    # Training clipped any outliers among the targets.
    learnt = truth.clip(*summary.target_range) if summary.target_range.size else truth
    if table.n_rows == sample.n_rows and digest(table, learnt) == sample.digest:
        return False, []
    seen = np.nan if sample.row_hashes is None else sample.fraction_seen(table, truth)
    if seen >= _MAINLY_OVERLAP:
        return False, []
    if _is_like_training(summary, table, rows.filled().y):
        return False, [
            "These rows are as many as in training and have the same ranges, so they are taken "
            f"as training's, perhaps rounded or edited. {_IF_NEW}"
        ]
    if sample.row_hashes is None:
        return _are_new_without_hashes(model, summary, rows)
    if np.isnan(seen):
        return True, [
            "These rows are too few, or too alike, to tell whether the model was fitted on them. "
            f"They are taken as new. {_IF_NOT}"
        ]
    if seen >= _SOME_OVERLAP:
        about = f"About {round(seen, 1):.0%} of these rows"
        return True, [f"{about} were in training, which flatters the scores."]
    if _is_too_accurate(model, rows):
        return True, [
            "The model's errors here are far smaller than it expects on new rows, as if these "
            f"were training rows, rounded or edited. {_IF_NOT}"
        ]
    return True, []


def _are_new_without_hashes(
    model: Model, summary: TrainingSummary, rows: Examples
) -> tuple[bool, list[str]]:
    """Like `are_new`, for a model from a file or a pickle, which keeps no hashes of its rows."""
    if _has_training_ends(summary, rows.table, rows.filled().y):
        sign = "Some of these rows have the very values at which training's ranges end"
    elif _is_too_accurate(model, rows):
        sign = "The model's errors on these rows are far smaller than it expects on new ones"
    else:
        return True, [
            "A model that was saved cannot recognise single rows. These show no sign of having "
            f"been in training, and are taken as new. {_IF_NOT}"
        ]
    return False, [f"{sign}, so they are taken as training rows. {_IF_NEW}"]


def _has_training_ends(summary: TrainingSummary, table: Table, truth: Array) -> bool:
    """Tell whether two columns reach an end of their range that no new row would meet by chance.

    Such an end has many digits, and only one row has it.
    """
    schema = summary.schema
    chosen = np.flatnonzero(~schema.is_categorical & (schema.low < schema.high))[:_MAX_COLUMNS]
    columns = [(table.column(j), (schema.low[j], schema.high[j])) for j in chosen.tolist()]
    if summary.target_range.size:
        columns += zip(truth.T, summary.target_range.T, strict=True)
    n_met = sum(
        any(float(f"{x:.4g}") != x and np.count_nonzero(values == x) == 1 for x in ends)
        and len(np.unique(values)) > 0.9 * len(values)
        for values, ends in columns
    )
    return n_met >= 2


def _is_too_accurate(model: Model, rows: Examples) -> bool:
    """Tell whether the errors are far smaller than the model's own uncertainty allows."""
    rows = rows.take(sample_rows(len(rows), _MAX_ROWS))
    table, truth = rows.table, rows.y.reshape(len(rows), -1)
    if model.target.classifies:
        proba = model.target.split_columns(model.predict(table, None))[0]
        expected, n_errors = (1 - proba.max(axis=1)).sum(), (proba.argmax(1) != truth[:, 0]).sum()
        if not expected:  # Pure leaves are sure of every row, and on many new ones miss some.
            return not n_errors and len(rows) >= _MANY_ROWS
        return bool(expected >= _MIN_EXPECTED_ERRORS and n_errors < _TOO_FEW_ERRORS * expected)
    (low, high), first = rows.intervals, truth[:, 0]
    values, counts = np.unique(first, return_counts=True, equal_nan=False)
    is_known = np.isfinite(low[:, 0]) | np.isfinite(high[:, 0])
    varied = np.flatnonzero(is_known & (first != values[counts.argmax()]))  # A mode may be met.
    if model.noise is None or len(varied) < _MIN_ROWS:
        return False
    dist = distribution(model, model.feature_map.encode(table.take(varied)), 1)
    ranks = randomised_ranks(dist, low[varied], high[varied], stream(0, 1))
    distances = np.abs(ranks[~np.isnan(ranks)] - 0.5)
    return bool(distances.mean() + 2 * distances.std() / np.sqrt(len(varied)) < _TOO_CENTRAL)


def _is_like_training(summary: TrainingSummary, table: Table, truth: Array) -> bool:
    """Tell whether the number of rows and the ranges are training's.

    It takes two ranges of fractional values, since those of whole ones often recur. But if no
    digest is known, equal ranges are all that there is to go by.
    """
    schema = summary.schema
    if table.n_rows != summary.sample.n_rows:
        return False
    before, now = np.array([schema.low, schema.high]), np.array(find_ranges(table)[:2])
    numbers = ~schema.is_categorical
    if summary.sample.digest is None and np.array_equal(before[:, numbers], now[:, numbers], True):
        return True
    before, now = before[:, ~schema.is_integer], now[:, ~schema.is_integer]
    if summary.target_range.size and (truth != truth.round()).any():
        ends = np.array([truth.min(axis=0), truth.max(axis=0)])
        before, now = np.c_[before, summary.target_range], np.c_[now, ends]
    agree = (np.abs(now - before) < _ROUNDING * (before[1] - before[0])).all(axis=0)
    return bool(agree.sum() >= max(2, len(agree) / 2))
