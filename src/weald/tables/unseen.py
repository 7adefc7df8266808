"""Warn when rows to predict have unseen levels, or numbers far outside the training range."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.special

from weald.runtime.arrays import F64, Array, Mask
from weald.runtime.threads import blocks
from weald.runtime.warning import is_enabled, warn
from weald.tables.frames import as_frame
from weald.tables.inliers import inlier_range
from weald.tables.names import Names, is_numbering
from weald.tables.reading.columns import read_labels
from weald.tables.reading.scalars import Kind, to_level
from weald.tables.reading.sources import Source, open_table
from weald.tables.schema import Schema
from weald.tables.sharding.shard import Shard
from weald.tables.table import Table

USUAL_UNSEEN_RATE = 0.05
"""New levels are usual in a column if this fraction of the training rows had a rare level."""

_SAMPLE_ROWS, _SAMPLE_VALUES = 2000, 2**20
_MAX_COLUMNS = 300  # Tails are examined in up to this many. In a wider table, any may be heavy.
_WIDE_MARGIN = 20  # In ranges, for a column that only grows or whose tails are not known.
_SIGNIFICANCE = 0.01
_SENTINEL = -90  # Among counts, -99 and -999 mean missing, while -3 may be a temperature.
_MAX_FINDINGS = 5
_FEW_VALUES, _BLOCK_VALUES, _LONG_ROW = 2**13, 2**16, 1024


class UnseenValueWarning(UserWarning):
    """New rows hold a level that training never saw, or a number far outside training's range.

    The model has no evidence about such a value, which is often a mistake of spelling or of units.
    A call gives at most one of these, and none where training shows that new values are usual.
    """


def learn_limits(schema: Schema, table: Table, shard: Shard) -> Schema:
    """Return the schema with `limits` learnt from its training table. Collective."""
    with np.errstate(over="ignore", invalid="ignore"):
        width = schema.high - schema.low
        width = np.where(width > 0, _WIDE_MARGIN * width, np.fmax(np.abs(schema.high), 1))
        limits = np.array([schema.low - width, schema.high + width])
        varied = np.flatnonzero((schema.low < schema.high) & ~schema.is_categorical)
        if 0 < len(varied) <= _MAX_COLUMNS:
            n_rows = min(shard.n_rows, _SAMPLE_ROWS, _SAMPLE_VALUES // schema.n_columns + 1)
            positions = np.arange(n_rows) * shard.n_rows // n_rows
            sample = shard.gather(positions, lambda rows: table.take(rows).block())
            for j in varied.tolist():
                limits[:, j] = _limits_of(sample[:, j], schema.low[j], schema.high[j])
    limits[1, schema.kinds == Kind.DATETIME] = np.inf
    limits[:, schema.is_categorical] = np.nan
    return replace(schema, limits=np.where(np.isnan(limits), [[-np.inf], [np.inf]], limits))


def read_new_rows(schema: Schema, X: Any) -> Table:
    """Read a table to predict on, and warn of mismatched names, unseen levels and far values."""
    source = open_table(X)
    table = schema.read(X if schema.absent_is_missing else source)
    warn_of_names(schema, source.names)
    if table.n_rows and is_enabled("unseen"):
        findings = [*_new_levels(schema, table, source), *_far_values(schema, table)]
        if findings:
            more = f"; and {len(findings) - _MAX_FINDINGS} more" * (len(findings) > _MAX_FINDINGS)
            message = f"{'; '.join(findings[:_MAX_FINDINGS])}{more}."
            advice = " Check the spelling and the units: those rows' predictions are guesses."
            warn("unseen", message[0].upper() + message[1:] + advice, UnseenValueWarning)
    return table


def warn_of_names(schema: Schema, given: Names | None) -> None:
    """Warn, in scikit-learn's words, if columns go by position though one side names them."""
    had_names, has_names = (x is not None and not is_numbering(x) for x in (schema.names, given))
    if had_names != has_names:
        words = (
            "does not have valid feature names, but the model was fitted with feature names"
            if had_names
            else "has feature names, but the model was fitted without feature names"
        )
        warn("names", f"X {words}, so its columns are taken in the order that they have.")


def _limits_of(sample: F64, low: float, high: float) -> tuple[float, float]:
    """Return a column's limits: one range beyond its inliers, or more where a tail is heavy."""
    values = sample[np.isfinite(sample)]
    ascending = np.sort(np.append(values, [x for x in (low, high) if x not in values]))
    first, last = inlier_range(ascending)
    distinct = np.unique(ascending.clip(first, last))
    middle = distinct[(len(distinct) - 1) // 2] / 2 + distinct[len(distinct) // 2] / 2
    tails = np.abs([first - middle, last - middle])
    deciles = np.abs(distinct[[len(distinct) // 10, -1 - len(distinct) // 10]] - middle)
    margins = np.fmax(tails * np.fmax(2, tails / deciles - 1), deciles.sum())
    if len(distinct) == 1:
        margins[:] = max(abs(middle), 1)
    if first >= 0 and len(distinct) >= 20 and not (distinct % 1).any():
        margins[0] = min(margins[0], 0.9 * first)  # For `_far_values` to look closer.
    if len(values) >= 20 and len(distinct) > 2 and (np.diff(values) >= 0).all():
        margins[1] = max(margins[1], _WIDE_MARGIN * (last - first))
    return (
        -np.inf if (sample == -np.inf).any() else first - margins[0],
        np.inf if (sample == np.inf).any() else last + margins[1],
    )


def _new_levels(schema: Schema, table: Table, source: Source) -> Iterator[str]:
    """Describe each column that has significantly more unseen levels than training expects."""
    for j in (
        j
        for j in schema.levels
        if schema.unseen_rate[j] < USUAL_UNSEEN_RATE and j not in schema.vocabularies
    ):
        rows = np.flatnonzero(table.column(j) == schema.n_levels[j])
        # Where rare levels were pooled, a few rows are bound to have one.
        expected = schema.unseen_rate[j] * table.n_rows
        n_unseen = len(rows)
        if n_unseen > 2 * expected and scipy.special.pdtrc(n_unseen - 1, expected) < _SIGNIFICANCE:
            labels = read_labels(source.column(schema.locate(source)[j]))
            example = to_level(labels.distinct[np.bincount(labels.codes[rows]).argmax()])
            how = "never or hardly ever" if expected else "never"
            yield (
                f"column {schema.label(j)!r} has a level that training {how} saw in "
                f"{_count_rows(n_unseen)}, such as {example!r:.80}"
            )


def _far_values(schema: Schema, table: Table) -> Iterator[str]:
    """Describe each column that has values beyond its limits."""
    for j in np.flatnonzero(_exceed_limits(schema, table)).tolist():
        values, ends = table.column(j), [schema.low[j], schema.high[j]]
        is_far = (values < schema.limits[0, j]) | (values > schema.limits[1, j])
        # Only a fraction or a sentinel is far below a count.
        if schema.is_integer[j] and ends[0] >= 0:
            floor = max(ends[0] - (ends[1] - ends[0]), _SENTINEL)
            is_far &= ~((floor < values) & (values < ends[0]) & (values == values.round()))
        far = values[is_far & ~np.isin(values, ends)]  # Such as a -999 that training had too.
        if len(far):
            example, low, high = _as_text(schema.take(np.array([j])), np.array([far[0], *ends]))
            has_outliers = ends[0] < schema.limits[0, j] or ends[1] > schema.limits[1, j]
            known = "usual range" if has_outliers else f"{low} to {high}"
            yield (
                f"column {schema.label(j)!r} is far outside training's {known} in "
                f"{_count_rows(len(far))}, such as {example}"
            )


def _exceed_limits(schema: Schema, table: Table) -> Mask:
    """Tell which columns of a table that was just read have a value beyond their limits."""
    low, high = schema.limits
    if (matrix := table.sparse) is not None:
        beyond = (matrix.data < low[matrix.indices]) | (matrix.data > high[matrix.indices])
        return np.bincount(matrix.indices[beyond], minlength=table.n_columns) > 0
    if table.n_rows * table.n_columns <= _FEW_VALUES:
        block = table.block()
        beyond = (block < low) | (block > high)
        return np.asarray(beyond.any(axis=0)) if beyond.any() else beyond[0]
    if isinstance(table.data, list):
        least = np.array(list(map(np.fmin.reduce, table.data)), np.float64)
        greatest = np.array(list(map(np.fmax.reduce, table.data)), np.float64)
    else:
        least, greatest = _extremes(table.data)
    return np.asarray((least < low) | (greatest > high))


def _extremes(matrix: Array) -> tuple[Array, Array]:
    """Return each column's minimum and maximum.

    Short rows are laid end to end, or NumPy would not vectorise.
    """
    n_rows, n_columns = matrix.shape
    n_joined = max(_LONG_ROW // n_columns, 1)
    n_long = n_rows // n_joined * matrix.flags.c_contiguous
    long = matrix[: n_long * n_joined].reshape(n_long, n_joined * n_columns)
    found = [matrix[n_long * n_joined :]]
    for rows in blocks(n_long, max(_BLOCK_VALUES // long.shape[1], n_long // 64, 1)):
        found += [f.reduce(long[rows]).reshape(-1, n_columns) for f in (np.fmin, np.fmax)]
    rest = np.concatenate(found) if n_long else matrix
    return np.fmin.reduce(rest), np.fmax.reduce(rest)


def _as_text(schema: Schema, values: F64) -> list[str]:
    if schema.kinds[0] == Kind.NUMBER:
        return [f"{value:.8g}" for value in values]
    return list(map(str, as_frame(schema, values[:, None], schema.is_integer).iloc[:, 0]))


def _count_rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
