"""What a reader should know before trusting a model: the report's warnings."""

import re
from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from weald.explain.formatting import cell, count, shown
from weald.explain.predictions import some_rows
from weald.models.model import Model
from weald.reporting.evaluation import Trial
from weald.reporting.scores import Score
from weald.runtime.arrays import F64, Array, F64x2
from weald.tables.reading.scalars import Kind
from weald.tables.table import Table

FEW_OF_A_CLASS, FEW_HELD_OUT = 10, 30
LEAK = 0.95
"""A column that alone accounts for this share of the target's variance is suspect."""

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|serial)($|[\W_]))|[a-z]I[dD]$|^Unnamed: \d")
_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 20, 5000, 300
_MOST_NAMED = 8


def about_left_out(model: Model) -> Iterator[str]:
    schema = model.schema
    for j in np.flatnonzero(schema.is_dropped & (schema.unseen_rate > 0)).tolist():
        yield (
            f"The column “{shown(schema.label(j))}” looks like an id, and was left out: nearly "
            "every row or group has a value of its own."
        )


def about_columns(model: Model, table: Table, truth: Array) -> Iterator[str]:
    """Of a wide table, only the most important columns are looked at."""
    if table.n_rows < _FEWEST_ROWS:
        return
    rows, importances = some_rows(table.n_rows, _MOST_ROWS), model.importances()
    sample, targets = table.take(rows), _as_numbers(model, truth[rows])
    for j in np.argsort(-importances, kind="stable")[:_MOST_COLUMNS].tolist():
        values, name = sample.column(j), f"“{shown(model.schema.label(j))}”"
        if _looks_like_id(model, j, values, table.n_rows):
            yield (
                f"The column {name} looks like an id: nearly every row has a value of its own. "
                f"It has {importances[j]:.0%} of the model's importance. If it is one, and not a "
                "time or a dose, it says nothing about a new row: drop it."
            )
        cells = _cells(values, bool(model.schema.is_categorical[j]))
        for label, target in zip(model.target.labels, targets, strict=True):
            share = max(_share_explained(x, target) for x in (cells, _best_cut(values, target)))
            if share >= LEAK:
                yield (
                    f"The column {name} may be a leak: alone, it accounts for {share:.0%} of the "
                    f"variation in {shown(label)}. If it is known only afterwards, or derived from "
                    "the target, drop it, for every score here is then too good."
                )


def about_classes(model: Model, truth: Array) -> Iterator[str]:
    target = model.target
    if not target.classifies:
        return
    for label, head, codes in zip(
        target.labels, target.outputs, truth.reshape(len(truth), -1).T, strict=True
    ):
        n_new, *counts = np.bincount(
            codes.astype(np.intp) + 1, minlength=len(head.codes) + 1
        ).tolist()
        rare = [
            f"“{cell(x)}” ({n})"
            for x, n in zip(np.asarray(head.classes), counts, strict=True)
            if n < FEW_OF_A_CLASS
        ]
        if rare:
            more = f" and {len(rare) - _MOST_NAMED:,} more" * (len(rare) > _MOST_NAMED)
            yield (
                f"Some classes of {shown(label)} have too few rows here to be learnt or judged "
                f"reliably: {', '.join(rare[:_MOST_NAMED])}{more}. Gather more rows, or merge them."
            )
        if n_new:
            yield (
                f"In {count(n_new, 'row')}, {shown(label)} has a class that the model never saw, "
                "and so cannot predict."
            )


def about_trial(trial: Trial | None, scores: list[Score]) -> Iterator[str]:
    if trial is None:
        yield "There are too few rows, or groups, to hold any out. Nothing here is validated."
        return
    labels, found = trial.outcomes.target.labels, trial.outcomes.intervals
    if (n_rows := len(trial.outcomes.truth)) < FEW_HELD_OUT:
        yield f"With only {count(n_rows, 'held-out row')}, the scores are rough."
    for k, label in enumerate(map(shown, labels)):
        own = [x for x in scores if x.output == k]
        if not any(
            x.model < x.baseline if x.best == "lower" else x.model > x.baseline for x in own
        ):
            yield (
                f"For {label}, the model does no better than a constant, so its explanations "
                "mean little."
            )
        if found is not None:
            y = trial.outcomes.truth[found.places, k]
            inside = np.mean((found.lower[:, k] <= y) & (y <= found.upper[:, k]))
            if found.level - inside > max(
                0.04, 2.5 * np.sqrt(found.level * (1 - found.level) / len(y))
            ):
                yield (
                    f"The {found.level:.0%} intervals for {label} hold only {inside:.0%} of the "
                    "held-out rows: the model is surer than it should be."
                )


def _looks_like_id(model: Model, j: int, values: F64, n_rows: int) -> bool:
    """Distinct whole numbers may be prices, unless they are named or numbered like ids."""
    schema, known = model.schema, values[~np.isnan(values)]
    n_trained = model.summary.sample.n_rows if model.summary else n_rows
    if schema.is_categorical[j]:
        return bool(schema.n_levels[j] >= max(0.9 * n_trained, _FEWEST_ROWS))
    if (
        schema.kinds[j] != Kind.NUMBER
        or not schema.is_integer[j]
        or len(np.unique(known)) < 0.98 * len(values)
    ):
        return False
    is_numbered = schema.high[j] - schema.low[j] < 1.5 * (n_trained + n_rows)
    return bool(is_numbered or _ID_NAME.search(schema.label(j)))


def _as_numbers(model: Model, truth: Array) -> list[F64x2]:
    """Return each output as its ranks, or as an indicator for each class."""
    columns = truth.reshape(len(truth), -1).T
    if model.target.classifies:
        return [(codes[:, None] == np.unique(codes)) * 1.0 for codes in columns]
    return [rankdata(y)[:, None] for y in columns]


def _cells(values: F64, is_category: bool) -> Array:
    """Number a column's levels, or slices of its range; missing values make one more."""
    n_slices = min(len(values) // 4, 200)
    if not is_category and len(np.unique(values)) > n_slices:
        values = rankdata(values, "min", nan_policy="omit") * n_slices // (len(values) + 1)
    return np.unique(values, return_inverse=True)[1]


def _best_cut(values: F64, target: F64x2) -> Array:
    """Number the two sides of the threshold that best divides the target. Slices may miss it."""
    order, n = values.argsort(), len(values)
    sums, sizes = (target[order] - target.mean(axis=0)).cumsum(axis=0)[:-1], np.arange(1, n)
    best = ((sums**2).sum(axis=1) / (sizes * (n - sizes))).argmax()
    return np.asarray(values <= values[order[best]], np.intp)


def _share_explained(cells: Array, target: F64x2) -> float:
    """Predict each row by the mean of the other rows in its cell."""
    centred, others = target - target.mean(axis=0), np.bincount(cells)[cells, None] - 1
    sums = np.zeros((cells.max() + 1, target.shape[1]))
    np.add.at(sums, cells, centred)
    errors, total = centred - (sums[cells] - centred) / np.maximum(others, 1), (centred**2).sum()
    return float(1 - (errors**2).sum() / total) if total else 0.0
