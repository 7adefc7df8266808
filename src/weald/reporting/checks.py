"""Check a model and its data for identifiers, leaks, rare classes and poor scores, and warn."""

import re
from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from weald.explain.outputs import class_labels
from weald.explain.predictions import sample_rows
from weald.models.model import Model
from weald.reporting.evaluation import Evaluation
from weald.reporting.scores import Score
from weald.runtime.arrays import F64, Array, F64x2
from weald.tables.formatting import count, format_name
from weald.tables.reading.scalars import Kind
from weald.tables.table import Table
from weald.tables.targets.target import GAP

MIN_CLASS_ROWS, MIN_HELD_OUT_ROWS = 10, 30
LEAK = 0.95
"""A column that alone explains this fraction of the target's variance may be a leak."""

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|serial)($|[\W_]))|[a-z]I[dD]$|^Unnamed: \d")
_MIN_ROWS, _MAX_ROWS, _MAX_COLUMNS = 20, 5000, 300
_MAX_NAMED = 8


def check_dropped_columns(model: Model) -> Iterator[str]:
    """Yield a warning for each column that was dropped as an identifier."""
    schema = model.schema
    for j in np.flatnonzero(schema.is_dropped & (schema.unseen_rate > 0)).tolist():
        yield (
            f"The column “{format_name(schema.label(j))}” looks like an id, and was left out: "
            "nearly every row or group has a value of its own."
        )


def check_columns(model: Model, table: Table, truth: Array) -> Iterator[str]:
    """Yield a warning for each column that looks like an identifier or a leak of the target.

    In a wide table, only the most important columns are checked. `truth` is as in `Examples`.
    """
    if table.n_rows < _MIN_ROWS:
        return
    rows, importances = sample_rows(table.n_rows, _MAX_ROWS), model.importances()
    sample, targets = table.take(rows), list(_as_numbers(model, truth[rows]))
    time = model.output.horizon and model.output.horizon.column
    for j in np.argsort(-importances, kind="stable")[:_MAX_COLUMNS].tolist():
        if j == time:  # It may number the rows, and explain all of a smooth series.
            continue
        values, name = sample.column(j), f"“{format_name(model.schema.label(j))}”"
        if _looks_like_id(model, j, values, table.n_rows):
            yield (
                f"The column {name} looks like an id: nearly every row has a value of its own. "
                f"It has {importances[j]:.0%} of the model's importance. If it is one, and not a "
                "time or a dose, it says nothing about a new row: drop it."
            )
        bins = _bins(values, bool(model.schema.is_categorical[j]))
        for label, known, target in targets:
            cuts = bins[known], _best_cut(values[known], target)
            r2 = max(_leave_one_out_r2(x, target) for x in cuts)
            if r2 >= LEAK:
                yield (
                    f"The column {name} may be a leak: alone, it accounts for {r2:.0%} of the "
                    f"variation in {label}. If it is known only afterwards, or "
                    "derived from the target, drop it, for every score here is then too good."
                )


def check_classes(model: Model, truth: Array) -> Iterator[str]:
    """Yield warnings of a classifier's rare classes, and of classes that it never saw."""
    target = model.target
    if not target.classifies:
        return
    for k, codes in enumerate(truth.reshape(len(truth), -1).T):
        label, classes = format_name(target.labels[k]), class_labels(target, k)
        shifted = codes[codes != GAP].astype(np.intp) + 1
        n_new, *counts = np.bincount(shifted, minlength=len(classes) + 1).tolist()
        rare = [f"“{x}” ({n})" for x, n in zip(classes, counts, strict=True) if n < MIN_CLASS_ROWS]
        if rare:
            more = f" and {len(rare) - _MAX_NAMED:,} more" * (len(rare) > _MAX_NAMED)
            yield (
                f"Some classes of {label} have too few rows here to be learnt or judged "
                f"reliably: {', '.join(rare[:_MAX_NAMED])}{more}. Gather more rows, or merge them."
            )
        if n_new:
            yield (
                f"In {count(n_new, 'row')}, {label} has a class that the model never saw, and so "
                "cannot predict."
            )


def check_scores(evaluation: Evaluation | None, scores: list[Score]) -> Iterator[str]:
    """Yield warnings of few held-out rows, scores no better than a constant, or low coverage."""
    if evaluation is None:
        yield "There are too few rows, or groups, to hold any out. Nothing here is validated."
        return
    if (n_rows := len(evaluation.predictions)) < MIN_HELD_OUT_ROWS:
        yield f"With only {count(n_rows, 'held-out row')}, the scores are rough."
    for k, label in enumerate(map(format_name, evaluation.predictions.target.labels)):
        own = evaluation.predictions.observed(k)
        if not (wins := [score.beats_baseline for score in scores if score.output == k]):
            yield f"Too few held-out rows have a value of {label} to score it."
            continue
        if len(own) < MIN_HELD_OUT_ROWS <= n_rows:
            yield f"With {label} in only {count(len(own), 'held-out row')}, its scores are rough."
        if not any(wins):
            yield (
                f"For {label}, the model does no better than a constant, so its explanations "
                "mean little."
            )
        if (intervals := own.intervals) is not None and len(intervals.rows):
            inside = own.fraction_inside(k)
            standard_error = np.sqrt(intervals.level * (1 - intervals.level) / len(intervals.rows))
            if intervals.level - inside > max(0.04, 2.5 * standard_error):
                yield (
                    f"The {intervals.level:.0%} intervals for {label} hold only {inside:.0%} "
                    "of the held-out rows: the model is surer than it should be."
                )


def _looks_like_id(model: Model, j: int, values: F64, n_rows: int) -> bool:
    """Tell whether column j, with these sampled values, looks like an identifier.

    Distinct integers may be prices, so they must also be named like an id or be nearly consecutive.
    """
    schema, known = model.schema, values[~np.isnan(values)]
    n_trained = model.summary.sample.n_rows if model.summary else n_rows
    if schema.is_categorical[j]:
        return bool(schema.n_levels[j] >= max(0.9 * n_trained, _MIN_ROWS))
    is_integer = schema.kinds[j] == Kind.NUMBER and schema.is_integer[j]
    if not is_integer or len(np.unique(known)) < 0.98 * len(values):
        return False
    is_numbered = schema.high[j] - schema.low[j] < 1.5 * (n_trained + n_rows)
    return bool(is_numbered or _ID_NAME.search(schema.label(j)))


def _as_numbers(model: Model, truth: Array) -> Iterator[tuple[str, Array, F64x2]]:
    """Yield each output's name, its exact rows, and their ranks or an indicator for each class.

    A lone output's censoring is yielded too, since a column such as a cause of death reveals it.
    """
    target = model.target
    for label, y in zip(
        map(format_name, target.labels), truth.reshape(len(truth), -1).T, strict=True
    ):
        known = y != GAP if target.classifies else ~np.isnan(y)
        if target.classifies and known.any():
            yield label, known, (y[known, None] == np.unique(y[known])) * 1.0
        elif known.sum() >= _MIN_ROWS:
            yield label, known, rankdata(y[known])[:, None]
        if target.n_outputs == 1 and min(known.sum(), (~known).sum()) >= _MIN_ROWS:
            yield f"whether {label} is censored", np.ones_like(known), known[:, None] * 1.0


def _bins(values: F64, is_category: bool) -> Array:
    """Return each value's bin: its level, or a quantile bin. Missing values have their own."""
    n_bins = min(len(values) // 4, 200)
    if not is_category and len(np.unique(values)) > n_bins:
        values = rankdata(values, "min", nan_policy="omit") * n_bins // (len(values) + 1)
    return np.unique(values, return_inverse=True)[1]


def _best_cut(values: F64, target: F64x2) -> Array:
    """Return each value's side of the best threshold for the target, which bins may miss."""
    order, n = values.argsort(), len(values)
    sums, sizes = (target[order] - target.mean(axis=0)).cumsum(axis=0)[:-1], np.arange(1, n)
    best = ((sums**2).sum(axis=1) / (sizes * (n - sizes))).argmax()
    return np.asarray(values <= values[order[best]], np.intp)


def _leave_one_out_r2(bins: Array, target: F64x2) -> float:
    """Return the leave-one-out R² of predicting each row by the mean target in its bin."""
    centred, others = target - target.mean(axis=0), np.bincount(bins)[bins, None] - 1
    sums = np.zeros((bins.max() + 1, target.shape[1]))
    np.add.at(sums, bins, centred)
    errors, total = centred - (sums[bins] - centred) / np.maximum(others, 1), (centred**2).sum()
    return float(1 - (errors**2).sum() / total) if total else 0.0
