"""Fit a model's `Horizon` on forward folds, or refit its variance on rows that came later."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from weald.models.horizon import ForwardScores, Horizon
from weald.models.model import Model
from weald.runtime.arrays import I64, Mask
from weald.runtime.warning import quietly
from weald.tables.examples import Examples
from weald.tables.inliers import inlier_range
from weald.training.held_out import weights_of
from weald.training.time.folds import (
    ForwardFold,
    columns_in_step,
    horizon_of,
    sample_in_time,
    split_forward,
)
from weald.training.time.growth import fit_growth
from weald.training.time.members import LaterMembers
from weald.training.time.trend import Trend, fit_trend

_STRETCHES, _STRETCH_ROWS = 12, 10


class Refit(NamedTuple):
    """How a learner fits its forward folds.

    Attributes:
        fit: returns a model of some rows, at little cost. One without a noise borrows the final's.
        may_adapt: whether later rows may get fewer of a booster's rounds, or other weights.
        is_free: marks the columns that are under no constraint. None is all.
    """

    fit: Callable[[Examples], Model[Any]]
    may_adapt: bool = False
    is_free: Mask | None = None


@quietly()
def validate_in_time(model: Model[Any], train: Examples, column: int, refit: Refit) -> Model[Any]:
    """Return the model with a horizon, if the rows have enough times for a fold. Collective.

    Predictions for rows within the span of the training times stay as they are.
    """
    rows, schema = sample_in_time(train), model.schema
    if not (splits := split_forward(rows, column, model.target)):
        return model
    times, columns = rows.table.column(column), columns_in_step(schema, rows, column)
    start, known = inlier_range(np.sort(times[np.isfinite(times)]))[0], train.table.column(column)
    end = float(train.shard.comm.max(known.max(initial=-np.inf, where=np.isfinite(known))))
    if not start < splits[0][2]:
        return model

    def within_span(fitted: Model[Any], last: float, highs: Any) -> Model[Any]:
        member, d = fitted.member, model.target.n_outputs
        for j, high in zip(columns.tolist(), highs, strict=True):
            member = member.flat_beyond(j, high)
        lines, growth = np.zeros((2, 1, model.output.n_sums)), np.zeros((d, 2, 3))
        horizon = Horizon(column, float(start), last, None, lines, growth, ForwardScores.none(d))
        return replace(fitted, member=member, output=replace(model.output, horizon=horizon))

    folds = []
    for past, later, cut in splits:
        fitted = refit.fit(past)
        fitted = replace(fitted, noise=fitted.noise or model.noise, summary=None)
        highs = [np.nanmax(past.table.column(j), initial=-np.inf) for j in columns]
        folds.append(ForwardFold(within_span(fitted, cut, highs), past, later, cut))
    model = within_span(
        model, end, np.fmax(schema.high[columns], np.where(columns == column, end, -np.inf))
    )
    is_free = np.ones(schema.n_columns, bool) if refit.is_free is None else refit.is_free
    models = [model, *(x.model for x in folds)]

    @cache
    def trend_of(later: LaterMembers) -> Trend:
        return fit_trend(list(map(later.everywhere, models)), rows, folds, columns, is_free)

    later = LaterMembers()
    if refit.may_adapt and is_free[column]:
        later = LaterMembers.choose(model, lambda x: trend_of(x).loss)
    pairs = zip(models, trend_of(later).horizons, strict=True)
    model, *others = (later.after(x, column, own.end).with_output(horizon=own) for x, own in pairs)
    folds = [x._replace(model=own) for x, own in zip(folds, others, strict=True)]
    model = _with(model, scores=_score(folds))
    if model.noise is None or not model.noise.extrapolates:
        return model
    return _with_growth(model, [(x.model, x.later) for x in folds], columns)


def recalibrate_in_time(model: Model[Any], later: Examples) -> Model[Any]:
    """Refit the growth of the variance, to rows that are later than all of training."""
    horizon = horizon_of(model)
    return _with_growth(model, [(model, later)], np.array([horizon.column]))


def _with_growth(
    model: Model[Any], folds: list[tuple[Model[Any], Examples]], columns: I64
) -> Model[Any]:
    """Fit the growth, which takes the place of the usual widening off these columns' ranges."""
    if (summary := model.summary) is not None:
        summary = replace(summary, open_ended=np.union1d(summary.open_ended, columns))
    model = replace(model, summary=summary)
    folds = [(replace(x, summary=x.summary and summary), rows) for x, rows in folds]
    return _with(model, growth=fit_growth(model, folds))


def _with(model: Model[Any], **changes: Any) -> Model[Any]:
    horizon = horizon_of(model)
    return model.with_output(horizon=replace(horizon, **changes))


def _score(folds: list[ForwardFold]) -> ForwardScores:
    """Score each fold's later rows in stretches of time. Censored values get no score."""
    entries = []
    for fold in folds:
        (model, past, later, cut), target = fold, fold.model.target
        if target.is_censored:
            return ForwardScores.none(target.n_outputs)
        horizon = horizon_of(model)
        times, y = later.table.column(horizon.column), target.as_columns(past.y)
        weights = weights_of(past)[:, None] * ~np.isnan(y)
        constant = np.nansum(weights * y, axis=0) / weights.sum(axis=0)
        predictions = model.predict(later.table, None), np.tile(constant, (len(later), 1))
        n_stretches = min(max(len(later) // _STRETCH_ROWS, 1), _STRETCHES)
        for rows in np.array_split(times.argsort(kind="stable"), n_stretches):
            losses = (fold.mean_losses(x, rows) for x in predictions)
            entries.append((cut, times[rows].mean(), len(rows), *losses))
    return ForwardScores(*(np.array(x, np.float64) for x in zip(*entries, strict=True)))
