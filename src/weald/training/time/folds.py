"""Find the column that orders the rows, and cut the rows into folds that look forward."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from weald.models.horizon import Horizon
from weald.models.model import Model
from weald.runtime.arrays import F64, I64, F64x2, Mask
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.reading.columns import error_context
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema
from weald.tables.table import Table
from weald.tables.targets.target import Target
from weald.tables.time_order import counts_time, usual_span
from weald.training.held_out import effective_counts, shuffled_sample, weights_of

_CUTS = 0.6, 0.73, 0.86  # The fractions of the rows that the folds are trained on.
_MAX_ROWS, _MAX_LATER_ROWS = 50_000, 3000
_MIN_PAST, _MIN_LATER, _MIN_TIMES = 15, 5, 3
_MAX_COMPARED, _IN_STEP, _FULL = 200, 0.95, 0.8


class ForwardFold(NamedTuple):
    """A model that was fitted on the `past`, whose times end at `cut`, and some later rows."""

    model: Model[Any]
    past: Examples
    later: Examples
    cut: float

    def losses(self, predictions: F64x2) -> F64x2:
        """Return the later rows' squared errors or log losses, (n_rows, n_outputs). A gap is NaN.

        A censored value errs by its distance from the prediction, on the scale of the fit.
        """
        target, y = self.model.target, self.later.y
        if target.classifies:
            pairs = zip(target.split_columns(predictions), y.reshape(len(y), -1).T, strict=True)
            right = np.column_stack([p[np.arange(len(y)), codes.clip(0)] for p, codes in pairs])
            return np.where(target.known(y), -np.log(right.clip(1e-6)), np.nan)
        low, high = self.later.intervals
        nearest = np.where(np.isinf(low) & np.isinf(high), np.nan, predictions.clip(low, high))
        if target.on_log_scale:
            return np.asarray(np.log((nearest / predictions).clip(1e-4)) ** 2)
        return np.asarray((nearest - predictions).clip(-1e150, 1e150) ** 2)

    def mean_losses(self, predictions: F64x2, rows: Any = slice(None)) -> F64:
        """Return each output's weighted mean loss over some of the later rows, or NaN."""
        losses, counts = self.losses(predictions)[rows], effective_counts(weights_of(self.later))
        totals = (counts[rows, None] * ~np.isnan(losses)).sum(axis=0)
        sums: F64 = np.nansum(counts[rows, None] * losses, axis=0)
        return sums / np.where(totals, totals, np.nan)


def horizon_of(model: Model[Any]) -> Horizon:
    assert model.output.horizon is not None
    return model.output.horizon


def joint_loss(folds: Sequence[ForwardFold], predictions: Sequence[F64x2]) -> float:
    """Return the geometric mean, over the folds and the outputs, of these predictions' losses."""
    losses = np.array([x.mean_losses(own) for x, own in zip(folds, predictions, strict=True)])
    return float(np.exp(np.nan_to_num(np.log(losses.clip(1e-300))).mean()))


def find_time_column(
    given: Any, schema: Schema, train: Examples, offset: int | None = None
) -> int | None:
    """Return the column that the `time` parameter names. Collective.

    "auto" takes, of the columns of datetimes that are nearly the fullest, the one that starts last.
    """
    if isinstance(given, str) and given == "auto":
        times = np.flatnonzero((schema.kinds == Kind.DATETIME) & (schema.low < schema.high))
        if len(times) < 2:
            return int(times[0]) if len(times) else None
        samples = (train.shard.sample(train.table.column(j)) for j in times.tolist())
        known = [
            np.append(x[np.isfinite(x)], schema.low[j]) for j, x in zip(times, samples, strict=True)
        ]
        least = _FULL * max(map(len, known))
        return int(
            times[np.argmax([np.quantile(x, 0.1) if len(x) >= least else -np.inf for x in known])]
        )
    if given is None:
        return None
    with error_context("time"):
        column = schema.position(given)
    require(
        not schema.is_categorical[column] and column != offset,
        f"The time {schema.label(column)!r} must be a column of datetimes or numbers, and no "
        "category, exposure or offset. Convert it, as with pd.to_datetime, or name another column.",
    )
    return column


def sample_in_time(train: Examples) -> Examples:
    """Give every worker the same rows to validate on: all of them, or a sample. Collective."""
    n_rows = train.shard.n_rows
    if n_rows <= _MAX_ROWS:
        return train.gather(np.arange(n_rows))
    return train.gather(np.sort(stream(0).choice(n_rows, _MAX_ROWS, replace=False)))


def columns_in_step(schema: Schema, rows: Examples, column: int, is_free: Mask) -> I64:
    """Return the time's column, and then any that rise with it, such as a year or a row number."""
    known = np.flatnonzero(~np.isnan(rows.table.column(column)))
    some = rows.table.take(shuffled_sample(known, 1000))
    is_offset = ~np.isfinite(schema.limits[0])  # Only an offset has no limits.
    may_move = ~schema.is_categorical & (schema.low < schema.high) & is_free & ~is_offset
    others = np.flatnonzero(may_move & (np.arange(len(is_free)) != column))[:_MAX_COMPARED]

    def ranks(j: int) -> F64:
        found: F64 = scipy.stats.rankdata(np.nan_to_num(some.column(j), nan=np.inf))
        found -= found.mean()
        return found / (np.sqrt((found**2).sum()) or 1.0)

    def is_in_step(j: int) -> bool:  # A price may rise with time too, but not without falls.
        is_clock = j in schema.cycles or counts_time(some.column(column), some.column(j))
        return is_clock and (ranks(column) * ranks(j)).sum() > _IN_STEP

    return np.array([column, *filter(is_in_step, others.tolist())])


def times_at(table: Table, columns: I64, levels: F64) -> F64x2:
    """Return quantiles of the time and of the columns that rise with it, (n_levels, n_columns)."""
    known = (x[np.isfinite(x)] for x in map(table.column, columns.tolist()))
    return np.array(
        [np.quantile(x, levels, method="nearest") if len(x) else np.nan * levels for x in known]
    ).T.copy()


def split_forward(
    rows: Examples, column: int, target: Target
) -> list[tuple[Examples, Examples, float]]:
    """Return each fold's past rows, a sample of its later rows, and the time of the cut.

    Later rows of groups that the past lacks are preferred. A fold whose past lacks a class or an
    output is left out.
    """
    times, splits = rows.table.column(column), []
    if len(distinct := np.unique(known := times[np.isfinite(times)])) <= _MIN_TIMES:
        return []
    for cut in np.unique(np.quantile(known, _CUTS, method="lower").clip(max=distinct[-2])):
        past, later = np.flatnonzero(times <= cut), np.flatnonzero((times > cut) & (times < np.inf))
        if rows.groups is not None:
            is_new = ~np.isin(rows.groups[later], rows.groups[past])
            later = later[is_new] if is_new.mean() > 0.5 else later
        is_enough = len(past) >= _MIN_PAST and len(later) >= _MIN_LATER
        if is_enough and cut >= distinct[_MIN_TIMES - 1] and _has_all(rows.take(past), target):
            later = shuffled_sample(later, _MAX_LATER_ROWS)
            splits.append((rows.take(past), rows.take(later), float(cut)))
    return splits


def split_validation(
    validation: Examples | None, train: Examples, column: int | None
) -> tuple[Examples | None, Examples | None]:
    """Return the validation rows within training's times, unless they are few, and later ones."""
    if validation is None or column is None:
        return validation, None
    times = train.table.column(column)
    is_later = validation.table.column(column) > times.max(
        initial=-np.inf, where=times <= usual_span(times)[1]
    )
    within, later = np.flatnonzero(~is_later), np.flatnonzero(is_later)
    if len(later) < _MIN_LATER:
        return validation, None
    later = shuffled_sample(later, _MAX_LATER_ROWS)
    return validation.take(within) if is_later.mean() < 0.5 else None, validation.take(later)


def _has_all(rows: Examples, target: Target) -> bool:
    """Tell whether the rows have every class, or two distinct values of every output."""
    if target.classifies:
        return bool(np.nan_to_num(target.as_columns(rows.y)).any(axis=0).all())
    return all(len(np.unique(y[~np.isnan(y)])) > 1 for y in rows.y.T)
