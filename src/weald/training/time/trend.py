"""Continue a model's trend beyond its last time, as far as the forward folds bear that out.

The trend is a straight line through the model's own partial dependence on time.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from weald.models.horizon import Horizon
from weald.models.model import Model
from weald.models.output import Link
from weald.runtime.arrays import I64, F64x2, F64x3, Mask
from weald.tables.examples import Examples
from weald.tables.features.target_statistics import slots_of
from weald.tables.table import Table
from weald.training.held_out import shuffled_sample
from weald.training.time.folds import ForwardFold, horizon_of, joint_loss, times_at

_SLOPE_LEVELS = np.linspace(0.01, 0.99, 13)  # Quantiles of time, at which the model is read.
_RECENT_LEVELS = np.array([0.9, 0.93, 0.96, 0.98, 1.0])
_ROWS, _ROWS_PER_LEVEL, _MOST_ROWS = 200, 6, 2000
_LEAST_EXPLAINED = 0.2  # Of the variance of the rows' slopes, by a category of series.
_STRENGTHS = np.linspace(0, 1, 11)
_CAUTION = 0.03  # The relative gain in loss that the whole trend must earn.


class Trend(NamedTuple):
    """The horizons of a model and of each fold, with their lines, and the folds' loss."""

    horizons: list[Horizon]
    loss: float


def fit_trend(
    models: list[Model[Any]],
    rows: Examples,
    folds: list[ForwardFold],
    is_free: Mask,
    n_threads: int,
) -> Trend:
    """Fit the lines of the final model and then of the folds', which all have a horizon.

    A column that is not `is_free` is under a constraint, which the trend must keep.
    """
    n_levels, horizons = models[0].schema.n_levels, [horizon_of(x) for x in models]
    candidates = [horizons]
    if models[0].output.link is not Link.PROBABILITY:
        size = min(max(_ROWS, _ROWS_PER_LEVEL * n_levels.max()), _MOST_ROWS)
        tables = [x.table for x in (rows, *(fold.past for fold in folds))]
        samples = [x.take(shuffled_sample(np.arange(x.n_rows), size)) for x in tables]
        by_row = [_lines_by_row(*x, n_threads) for x in zip(models, tables, samples, strict=True)]
        series = _choose_series(by_row[0], samples[0], n_levels * is_free)
        may_step = np.array([is_free[horizons[0].column], True])[:, None, None]
        lines = [_by_level(*x, series, n_levels) for x in zip(by_row, samples, strict=True)]
        for strength in _STRENGTHS[1:]:
            pairs = zip(horizons, (strength * may_step * x for x in lines), strict=True)
            candidates.append([replace(x, series=series, lines=own) for x, own in pairs])

    def predict(k: int) -> list[F64x2]:
        model, table = models[k], folds[k - 1].later.table
        sums = model.sums(model.feature_map.encode(table), n_threads)
        outputs = (replace(model.output, horizon=x[k]) for x in candidates)
        return [x.transform(x.raw(sums, table)) for x in outputs]

    losses = [joint_loss(folds, x) for x in zip(*map(predict, range(1, len(models))), strict=True)]
    best = (np.log(losses) + _CAUTION * _STRENGTHS[: len(losses)] ** 2).argmin()
    return Trend(candidates[best], losses[best])


def _lines_by_row(model: Model[Any], table: Table, sample: Table, n_threads: int) -> F64x3:
    """Return each sampled row's step to its line, and its slope, (2, n_rows, n_sums).

    The slope is that of all the table's span, and the line passes through its last tenth.
    """
    horizon, features, n = horizon_of(model), model.feature_map.encode(sample), len(_SLOPE_LEVELS)
    values = times_at(table, horizon.columns, np.r_[_SLOPE_LEVELS, _RECENT_LEVELS])
    times = (values[:, 0].clip(horizon.start) - horizon.end) / (horizon.end - horizon.start)
    each = [*values[:, None], horizon.references]
    read = partial(model.later_member.predict_at, features, horizon.columns)
    sums = model.output.factor * np.array([read(x, n_threads) for x in each])
    if model.output.levels is not None:  # All quantiles move with the median, and so never cross.
        sums = np.tile(sums[:, :, model.output.predicted_sums], len(model.output.levels))
    centred = times[:n] - times[:n].mean()
    slopes = np.einsum("t,trs->rs", centred / ((centred**2).sum() or 1.0), sums[:n])
    return np.array([sums[n:-1].mean(axis=0) - slopes * times[n:].mean() - sums[-1], slopes])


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
    """Average the rows' lines within each slot of the series. An empty slot gets their mean."""
    overall = lines.mean(axis=1, keepdims=True)
    if series is None:
        return np.asarray(overall)
    slots = slots_of(table.column(series), n_levels[series])
    counts = np.bincount(slots, minlength=n_levels[series] + 2)
    totals = np.zeros((len(lines), len(counts), lines.shape[2]))
    np.add.at(totals.swapaxes(0, 1), slots, lines.swapaxes(0, 1))
    return np.asarray(np.where(counts[:, None], totals / counts.clip(1)[:, None], overall))
