"""Continue a model's trend beyond its last time, as far as the forward folds bear that out.

The trend is a straight line through the model's own partial dependence on time.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from weald.models.blend import Blend
from weald.models.horizon import Horizon
from weald.models.model import Model, has_member
from weald.models.output import Link
from weald.runtime.arrays import I64, F64x2, F64x3, Mask
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features
from weald.tables.features.target_statistics import slots_of
from weald.tables.table import Table
from weald.training.held_out import shuffled_sample
from weald.training.time.folds import ForwardFold, horizon_of, joint_loss

_SLOPE_LEVELS = np.linspace(0.01, 0.99, 13)  # Quantiles of time, at which the model is read.
_RECENT_LEVELS = np.array([0.9, 0.93, 0.96, 0.98, 1.0])
_ROWS, _ROWS_PER_LEVEL, _MOST_ROWS = 300, 6, 3000
_LEAST_EXPLAINED = 0.2  # Of the variance of the rows' trends, by a category of series.
_STRENGTHS = np.linspace(0, 1, 11)
_CAUTION = 0.03  # The relative gain in loss that the whole trend must earn.


class Trend(NamedTuple):
    """The horizons of a model and of each fold, with their lines, and the folds' loss under them."""

    horizons: list[Horizon]
    loss: float


def fit_trend(
    models: list[Model[Any]], rows: Examples, folds: list[ForwardFold], columns: I64, is_free: Mask
) -> Trend:
    """Fit the lines of the final model and then of the folds', which all have a horizon.

    `columns` has the time, and any that rise with it. A column that is not `is_free` is under a
    constraint, which the trend must keep.
    """
    n_levels, horizons = models[0].schema.n_levels, [horizon_of(x) for x in models]
    candidates = [horizons]
    if models[0].output.link is not Link.PROBABILITY:
        size = min(max(_ROWS, _ROWS_PER_LEVEL * n_levels.max()), _MOST_ROWS)
        tables = [x.table for x in (rows, *(fold.past for fold in folds))]
        samples = [x.take(shuffled_sample(np.arange(x.n_rows), size)) for x in tables]
        by_row = [_lines_by_row(*x, columns) for x in zip(models, samples, strict=True)]
        series = _choose_series(by_row[0], samples[0], n_levels * is_free)
        may_step = np.array([is_free[columns[0]], True])[:, None, None]
        lines = [
            may_step * _by_level(*x, series, n_levels) for x in zip(by_row, samples, strict=True)
        ]
        pairs = list(zip(horizons, lines, strict=True))
        candidates += [
            [replace(x, series=series, lines=s * own) for x, own in pairs] for s in _STRENGTHS[1:]
        ]

    def predict(k: int) -> list[F64x2]:
        model, table = models[k], folds[k - 1].later.table
        sums = model.member.predict(model.feature_map.encode(table), None)
        outputs = (replace(model.output, horizon=x[k]) for x in candidates)
        return [x.transform(x.raw(sums, table)) for x in outputs]

    losses = [joint_loss(folds, x) for x in zip(*map(predict, range(1, len(models))), strict=True)]
    best = (np.log(losses) + _CAUTION * _STRENGTHS[: len(losses)] ** 2).argmin()
    return Trend(candidates[best], losses[best])


def _lines_by_row(model: Model[Any], table: Table, columns: I64) -> F64x3:
    """Return each row's step from the model to its line, and its slope, (2, n_rows, n_sums).

    The slope is that of all the span, and the line passes through the last tenth.
    """
    horizon = horizon_of(model)
    levels, n = np.r_[_SLOPE_LEVELS, _RECENT_LEVELS], len(_SLOPE_LEVELS)
    values = np.array([np.nanquantile(table.column(j), levels, method="nearest") for j in columns])
    values[:, -1] = horizon.end, *model.schema.high[columns[1:]]
    times = (values[0].clip(horizon.start, horizon.end) - horizon.end) / (
        horizon.end - horizon.start
    )
    sums = model.output.scaled(_sums_at(model, table, columns, values))
    if model.output.levels is not None:  # All quantiles move with the median, and so never cross.
        sums = np.tile(sums[:, :, model.output.predicted_sums], len(model.output.levels))
    centred = times[:n] - times[:n].mean()
    slopes = np.einsum("t,trs->rs", centred / ((centred**2).sum() or 1.0), sums[:n])
    return np.array([sums[n:].mean(axis=0) - slopes * times[n:].mean() - sums[-1], slopes])


def _sums_at(model: Model[Any], table: Table, columns: I64, values: F64x2) -> F64x3:
    """Return the member's sums with some columns set to each of their values in turn.

    The derived features stay, so a row keeps its hour, weekday and season.
    """
    if has_member(model, Blend):
        members = model.member.members.values()
        each = [(x.output, _sums_at(x, table, columns, values)) for x in members]
        by_value = zip(*(map(output.transform, sums) for output, sums in each), strict=True)
        return np.array(list(map(model.member.combine, by_value)))
    block, derived, sums = table.block().copy(), model.feature_map.encode(table).derived, []
    for value in values.T:
        block[:, columns] = value
        sums.append(model.member.predict(Features(Table(block), derived), None))
    return np.array(sums)


def _choose_series(lines: F64x3, table: Table, n_levels: I64) -> int | None:
    """Return the category whose levels account for most of the rows' slopes, if any does."""
    slopes = lines[1] - lines[1].mean(axis=0)
    slopes /= np.abs(slopes).max(axis=0).clip(1e-300)
    best, most = None, _LEAST_EXPLAINED
    for j in np.flatnonzero(n_levels > 1).tolist() if slopes.any() else ():
        slots = slots_of(table.column(j), n_levels[j])
        left = ((slopes - _by_level(slopes[None], table, j, n_levels)[0, slots]) ** 2).sum()
        freedom = (len(slots) - len(np.unique(slots))) / len(slots)
        if freedom > 0.5 and (explained := 1 - left / freedom / (slopes**2).sum()) > most:
            best, most = j, explained
    return best


def _by_level(lines: F64x3, table: Table, series: int | None, n_levels: I64) -> F64x3:
    """Average the rows' lines within each slot of the series. An empty slot gets the mean of all."""
    overall = lines.mean(axis=1, keepdims=True)
    if series is None:
        return np.asarray(overall)
    slots = slots_of(table.column(series), n_levels[series])
    counts = np.bincount(slots, minlength=n_levels[series] + 2)
    totals = np.zeros((len(lines), len(counts), lines.shape[2]))
    np.add.at(totals, (slice(None), slots), lines)
    return np.where(counts[:, None], totals / counts.clip(1)[:, None], overall)
