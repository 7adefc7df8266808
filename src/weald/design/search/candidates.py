"""Read a user's table of candidates, and return the rows that were chosen from it."""

import warnings
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from weald.design.search.region import Region
from weald.estimators.parameters import is_auto
from weald.models.model import Model
from weald.runtime.arrays import I64, F64x2, Mask
from weald.tables.reading.columns import error_context
from weald.tables.schema import Schema


def read_candidates(
    model: Model,
    schema: Schema,
    candidates: Any,
    rng: np.random.Generator,
    max_novelty: Any,
    limits: dict[str, Any],
) -> tuple[Schema, Region, F64x2, I64]:
    """Return the schema with their levels, the region, their points, and the rows that are in it.

    That the user listed a row shows that it is possible, so only the user's own limits apply.
    """
    with error_context("candidates"):
        schema = schema.extended_to(candidates)
        points = schema.read(candidates).block()
    cap = None if is_auto(max_novelty) else max_novelty
    region = Region.read(schema, model.summary, rng, cap, **limits)
    return schema, region, points, rows_within(region, points, _are_complete(model.schema, points))


def rows_within(region: Region, points: F64x2, is_usable: Mask | bool = True) -> I64:
    rows = np.flatnonzero(region.space.contains(points) & is_usable)
    return rows[region.violation(points[rows]) == 0] if len(rows) else rows


def rows_of(table: Any, rows: I64) -> pd.DataFrame:
    """Return these rows as a DataFrame. If the table has no index, they get their positions."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows].copy()
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame[rows].to_pandas().set_axis(rows)
    values = table.tocsr()[rows].toarray() if sparse.issparse(table) else [table[i] for i in rows]
    return pd.DataFrame(values, rows)


def _are_complete(schema: Schema, points: F64x2) -> Mask:
    """Mark the candidates that have no infinite value and no unexpected missing one.

    The model is unsure of the other rows, which would pass for a high expected improvement.
    """
    invalid = np.isinf(points) | (np.isnan(points) & ~schema.has_missing)
    if (incomplete := invalid.any(axis=1)).any():
        name = schema.label(int(invalid.any(axis=0).argmax()))
        warnings.warn(
            f"Passed over {incomplete.sum()} candidate(s) with a value that is infinite, or "
            f"missing where training had none, as in {name!r}. If that column is known only "
            "after an experiment, fit again without it.",
            stacklevel=4,
        )
    return np.asarray(~incomplete)
