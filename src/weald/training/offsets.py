"""Read the `exposure` and `offset` parameters, and check the rows against the column they name."""

from dataclasses import replace

import numpy as np

from weald.models.offset import Offset
from weald.runtime.state import require
from weald.tables.examples import Examples
from weald.tables.reading.columns import error_context
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema
from weald.tables.sharding.exact_sum import ExactSum
from weald.tables.table import Table
from weald.tables.targets.censoring import censored_rows
from weald.tables.targets.target import Target
from weald.training.held_out import weights_of


def find_offset(exposure: object, offset: object, schema: Schema) -> Offset | None:
    """Return the column that either parameter names, with a mean of 0."""
    if exposure is None and offset is None:
        return None
    require(
        exposure is None or offset is None,
        "exposure and offset are both given; set only one. To combine them, add the log of the "
        "exposure to the offset.",
    )
    is_exposure = exposure is not None
    parameter = "exposure" if is_exposure else "offset"
    with error_context(parameter):
        column = schema.position(exposure if is_exposure else offset)
    found = Offset(column, schema.label(column), is_exposure, 0.0)
    require(
        schema.kinds[column] in (Kind.NUMBER, Kind.DURATION),
        f"The {parameter} {found.name!r} must be a column of numbers, and not of categories or "
        "dates. Convert it, or name another column.",
    )
    return found


def learn_offset(
    exposure: object, offset: object, schema: Schema, target: Target, train: Examples
) -> Offset | None:
    """Like `find_offset`, and also check the rows and learn their mean. Collective."""
    if (found := find_offset(exposure, offset, schema)) is None:
        return None
    require(
        len(target.codes) <= 2,
        "offset does not apply to more than two classes, as it would raise them all alike.",
    )
    check_offset(found, train)
    terms = found.terms(train.table)
    n_finite = train.shard.comm.sum(np.isfinite(terms).sum())
    require(n_finite, f"The exposure {found.name!r} is 0 in every row; name another column.")
    total = ExactSum(np.where(np.isfinite(terms), terms, 0), train.shard).total()
    return found._replace(mean=float(total / n_finite))


def check_offset(offset: Offset, rows: Examples) -> None:
    """Raise for a row whose offset is invalid, or whose target its exposure rules out."""
    values = offset.values(rows.table)
    if not offset.is_exposure:
        return
    if rows.bounds is not None:
        remedy = "An exposure needs exact values. Pass its log as offset instead."
        rows.refuse_rows(censored_rows(rows.bounds), "y is censored", remedy)
    rows.refuse_rows(
        np.fmin.reduce(rows.y, axis=1) < 0, "y is negative", "An exposure needs y >= 0."
    )
    rows.refuse_rows(
        (values == 0) & (rows.y > 0).any(axis=1),
        f"y is positive although the exposure {offset.name!r} is 0",
        "Correct those rows, or leave them out.",
    )


def without_offset(offset: Offset, rows: Examples) -> Examples:
    """Return a regressor's rows for a learner that knows no offsets, with the column all missing.

    The targets become rates that weigh their exposure, or else have the offset subtracted.
    """
    values, blank = offset.values(rows.table), np.full(Table(rows.table.data).n_rows, np.nan)
    rows = replace(rows, table=rows.table.with_columns({offset.column: blank}))
    if offset.is_exposure:
        rows, values = rows.take(np.flatnonzero(values)), values[values > 0]
        return replace(rows, y=rows.y / values[:, None], weights=weights_of(rows) * values)
    return replace(rows, y=rows.y - values[:, None])


def without_limits(schema: Schema, offset: Offset | None) -> Schema:
    """Return the schema without warnings for the offset's column, which holds at any value."""
    if offset is None:
        return schema
    limits = schema.limits.copy()
    limits[:, offset.column] = -np.inf, np.inf
    return replace(schema, limits=limits)
