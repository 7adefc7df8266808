"""Fit a model's `Horizon` on forward folds, or refit its variance on rows that came later."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from weald.models.horizon import ForwardScores, Horizon
from weald.models.model import Model
from weald.runtime.arrays import Mask
from weald.runtime.warning import quietly
from weald.tables.examples import Examples
from weald.tables.features.calendar import DAY, SEASONAL_SPAN, Cycle
from weald.tables.time_order import usual_span
from weald.training.held_out import weights_of
from weald.training.time.folds import (
    ForwardFold,
    columns_in_step,
    horizon_of,
    sample_in_time,
    split_forward,
    times_at,
)
from weald.training.time.growth import fit_growth
from weald.training.time.later_rule import LaterRule
from weald.training.time.trend import Trend, fit_trend

_STRETCHES, _STRETCH_ROWS = 12, 10
_OVER_A_YEAR = 410 * DAY


class Refit(NamedTuple):
    """How a learner fits its forward folds, and what these may change for later rows.

    Attributes:
        fit: returns a model of some rows, at little cost. One without a noise borrows the final's.
        may_average: whether to try averages over recent times, which would hide a model's rules.
        may_stop: whether to try fewer of a booster's rounds.
        is_free: marks the columns that are under no constraint. None is all.
        later: the user's own rows after training's. With the model itself they are one more fold.
    """

    fit: Callable[[Examples], Model[Any]]
    may_average: bool = True
    may_stop: bool = False
    is_free: Mask | None = None
    later: Examples | None = None


@quietly()
def validate_in_time(
    model: Model[Any], train: Examples, column: int, refit: Refit, n_threads: int
) -> Model[Any]:
    """Return the model with a horizon, if the rows have enough times for a fold. Collective.

    Predictions for rows within the span of the training times stay as they are.
    """
    rows, schema, d = sample_in_time(train), model.schema, model.target.n_outputs
    times, known = rows.table.column(column), train.table.column(column)
    first, last = usual_span(times)
    rows = rows.take(np.flatnonzero(~((times < first) | (times > last))))
    if not (splits := split_forward(rows, column, model.target)):
        return model
    is_free = np.ones(schema.n_columns, bool) if refit.is_free is None else refit.is_free
    start = float(np.nanmin(rows.table.column(column)))
    end = float(train.shard.comm.max(known.max(initial=-np.inf, where=known <= last)))
    has_seasons = Cycle.YEAR in schema.cycles.get(column, ()) and end - start > SEASONAL_SPAN
    if has_seasons:  # A fold of a single year would take a trend for a season, unlike the model.
        splits = [x for x in splits if x[2] - start > _OVER_A_YEAR] or splits
    columns, folds = columns_in_step(schema, rows, column, is_free), []
    for past, later, cut in splits:
        fitted = refit.fit(past)
        fitted = replace(fitted, noise=fitted.noise or model.noise, summary=None)
        folds.append(ForwardFold(fitted, past, later, cut))
    if refit.later is not None:
        folds.append(ForwardFold(replace(model, summary=None), rows, refit.later, end))
    fits = [(model, rows, end), *((x.model, x.past, x.cut) for x in folds)]
    no_lines, no_growth = np.zeros((2, 1, model.output.n_sums)), np.zeros((d, 2, 3))

    def under(rule: LaterRule, fitted: Model[Any], own: Examples, last: float) -> Model[Any]:
        levels = rule.levels(own.table.column(column), last)
        references = times_at(own.table, columns, levels)
        references[levels == 1, 0] = last
        horizon = Horizon(
            columns, start, last, references, float(rule.fraction), rule.weights,
            None, no_lines, no_growth, ForwardScores.none(d),
        )  # fmt: skip
        return replace(fitted, output=replace(model.output, horizon=horizon))

    @cache
    def trend_of(rule: LaterRule) -> Trend:
        return fit_trend([under(rule, *x) for x in fits], rows, folds, is_free, n_threads)

    rule = LaterRule()
    if is_free[column]:
        allowed = refit.may_average and has_seasons, refit.may_stop
        rule = LaterRule.choose(model, lambda x: trend_of(x).loss, *allowed)
    pairs = zip(fits, trend_of(rule).horizons, strict=True)
    model, *others = (replace(x[0], output=replace(model.output, horizon=own)) for x, own in pairs)
    folds = [x._replace(model=own) for x, own in zip(folds, others, strict=True)]
    model = _with(model, scores=_score(folds, n_threads))
    if model.noise is None or not model.noise.extrapolates:
        return model
    return with_growth(model, [(x.model, x.later) for x in folds])


def with_growth(model: Model[Any], folds: list[tuple[Model[Any], Examples]]) -> Model[Any]:
    """Fit the growth of the variance, given models with rows that are later than they.

    It takes the place of the usual widening off the range of the times.
    """
    if (summary := model.summary) is not None:
        open_ended = np.union1d(summary.open_ended, horizon_of(model).columns)
        summary = replace(summary, open_ended=open_ended)
    model = replace(model, summary=summary)
    folds = [(replace(x, summary=x.summary and summary), rows) for x, rows in folds]
    return _with(model, growth=fit_growth(model, folds))


def _with(model: Model[Any], **changes: Any) -> Model[Any]:
    horizon = horizon_of(model)
    return model.with_output(horizon=replace(horizon, **changes))


def _score(folds: list[ForwardFold], n_threads: int) -> ForwardScores:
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
        predictions = model.predict(later.table, n_threads), np.tile(constant, (len(later), 1))
        n_stretches = min(max(len(later) // _STRETCH_ROWS, 1), _STRETCHES)
        for rows in np.array_split(times.argsort(kind="stable"), n_stretches):
            losses = (fold.mean_losses(x, rows) for x in predictions)
            entries.append((cut, times[rows].mean(), len(rows), *losses))
    return ForwardScores(*(np.array(x, np.float64) for x in zip(*entries, strict=True)))
