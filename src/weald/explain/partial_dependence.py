"""Compute partial dependence and individual conditional expectation curves over a grid."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from weald.estimators.parameters.domains import (
    FRACTION,
    MAPPING,
    NONE,
    PERCENTILES,
    integers,
    one_of,
)
from weald.explain.outputs import (
    explained_model,
    explained_outputs,
    feature_names,
    output_names,
    prediction_names,
    without_lone_output,
)
from weald.explain.predictions import sample_rows
from weald.explain.results import Result
from weald.models import uncertainty
from weald.models.model import Model
from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.state import require
from weald.runtime.threads import blocks, count_threads, parallel_map
from weald.runtime.warning import once, warn
from weald.tables.formatting import count, format_cell, format_name
from weald.tables.frames import as_frame
from weald.tables.names import quote_list
from weald.tables.points import PointCodec
from weald.tables.reading.columns import error_context
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema
from weald.tables.table import Table
from weald.tables.targets.target import Target
from weald.tables.unseen import UnseenValueWarning, read_new_rows
from weald.tables.weights import read_weights

MAX_INDIVIDUAL = 2**29
"""The most numbers in `individual`, which then takes 4 GB."""

_RESOLUTIONS = {1: 50, 2: 20}
_BLOCK_VALUES, _BLOCK_POINTS = 2**21, 2**13
_LEVEL, _BAND_POINTS = 0.9, 2048


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(Result):
    """The result of `partial_dependence`: predictions or probabilities over a grid.

    With two classes, the probability is that of `classes_[1]`.

    Attributes
    ----------
    grid : the values that the column was set to, in its own type; for two columns, a pair of grids
    average : the mean over the rows, (n_grid,) or (n_first, n_second)
        More than two classes, or several outputs, add a last axis.
    individual : each row's own values, like `average` with a first axis of rows; or None
    lower, upper : the ends of the rows' prediction intervals at `level`, on average
        They are like `average`. For two columns, or a model without intervals, they are None.
    feature_names, output_names : the names of the columns, and of the outputs or classes
    """

    grid: Any
    average: Array
    individual: Array | None
    lower: Array | None
    upper: Array | None
    level: float
    feature_names: list[Any]
    output_names: list[Any]
    target: Target
    schema: Schema  # Of these columns alone.
    points: list[F64]  # The grids, as the schema reads them.
    observed: F64x2  # The rows' own values in these columns.

    def quantity(self, answer: int | None = None) -> str:
        """Name what is averaged, such as "probability of yes".

        `answer` is the position of one output or class. None describes them all.
        """
        if answer is None and len(self.output_names) > 1:
            return "probability" if self.target.classifies else "prediction"
        name = prediction_names(self.target)[-1 if answer is None else answer]
        return "probability of " * self.target.classifies + format_name(name)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each grid point, with its `average` or else a column for each output."""
        grids = self.grid if len(self.feature_names) > 1 else [self.grid]
        frame = pd.DataFrame(itertools.product(*grids))
        names = self.output_names if len(self.output_names) > 1 else ["average"]
        frame = pd.concat([frame, pd.DataFrame(self.average.reshape(len(frame), -1))], axis=1)
        return frame.set_axis([*self.feature_names, *names], axis="columns")

    def _summary(self) -> tuple[str, pd.DataFrame]:
        frame, n = self.to_frame(), len(self.feature_names)
        grid = frame.iloc[:, :n].astype(object).to_numpy()
        points = [", ".join(map(format_cell, row)) for row in grid]
        names = " and ".join(map(format_name, self.feature_names))
        rows = count(len(self.observed), "row")
        heading = f"The mean {self.quantity()} over {rows}, at each value of {names}."
        return heading, frame.iloc[:, n:].set_axis(points)


@once()
def partial_dependence(
    model: Any,
    X: Any,
    features: Any,
    *,
    grid_resolution: int | None = None,
    percentiles: tuple[float, float] = (0.02, 0.98),
    custom_values: Mapping[Any, Any] | None = None,
    kind: str = "both",
    sample_weight: Any = None,
    level: float = _LEVEL,
) -> PartialDependence:
    """Return how the predictions change as one or two columns are set to each value of a grid.

    The result, a `PartialDependence`, has a curve for each row of X, and their mean.

    Parameters
    ----------
    model : any of weald's fitted estimators
    features : a column or a list of two, by name or position
    grid_resolution : the most grid values for a column; by default 50, or 20 for each of two
        If X has no more distinct values than that, they are the grid. A category gets its
        commonest levels.
    percentiles : the quantiles of X, from 0 to 1, between which a grid is evenly spaced
    custom_values : {column: values}, to use in place of that column's grid
    kind : "both", or "average" to keep no `individual` curves
    sample_weight : one number per row, which weights the average
    level : the probability that the intervals cover, for a regressor and one column
    """
    fitted = explained_model(model)
    schema, table = fitted.schema, read_new_rows(fitted.schema, X)
    require(table.n_rows, "X has no rows.")
    (NONE | integers(2, 10_000)).check(grid_resolution=grid_resolution)
    PERCENTILES.check(percentiles=percentiles)
    (NONE | MAPPING).check(custom_values=custom_values)
    one_of("both", "average").check(kind=kind)
    columns, weights = _read_features(schema, features), read_weights(sample_weight, table.n_rows)
    FRACTION.check(level=level)
    has_band = fitted.noise is not None and len(columns) == 1
    require(has_band or level == _LEVEL, "level is for one column, and a model with intervals.")
    with error_context("custom_values"):
        custom = {schema.position(name): values for name, values in (custom_values or {}).items()}
    require(set(custom) <= set(columns), "custom_values names a column that is not in features.")
    observed = np.column_stack([table.column(j) for j in columns])
    counted = observed if weights is None else observed[weights > 0]
    resolution, grids, points = grid_resolution or _RESOLUTIONS[len(columns)], [], []
    for j, values in zip(columns, counted.T, strict=True):
        own = schema.take(np.array([j]))
        if j in custom:
            frame = _as_column(custom[j])
        else:
            grid = _make_grid(own, values, resolution, percentiles)
            frame = as_frame(own, grid[:, None], own.is_integer)
        points.append(own.read(frame.set_axis(own.names or [0], axis="columns")).column(0))
        is_new = ~(points[-1] < own.n_levels[0])
        require(
            not (own.vocabularies and is_new.any()),
            f"Partial dependence cannot vary the free text {own.label(0)!r}, except over texts "
            "that training had three times or more. Use shap_values, or predict on changed rows.",
        )
        if own.levels and (is_new := points[-1] == own.n_levels[0]).any():
            new = quote_list(frame.iloc[is_new, 0].tolist())
            rarely = ", or too seldom to keep it" if own.unseen_rate[0] else ""
            message = f"Training never saw {new} in column {own.label(0)!r}{rarely}."
            warn("unseen", message, UnseenValueWarning)
        grids.append(frame.iloc[:, 0].to_numpy())
    n_threads = count_threads(model.n_jobs)
    found = predict_on_grid(fitted, table, columns, points, weights, kind == "both", n_threads)
    average, curves = (without_lone_output(x[..., explained_outputs(fitted)]) for x in found)
    individual = curves if kind == "both" else None
    lower = upper = None
    if has_band:
        ends = _band(fitted, table, columns[0], points[0], weights, level, n_threads) + found[0]
        lower, upper = (without_lone_output(fitted.target.real_support.clip(x)) for x in ends)
    return PartialDependence(
        grids[0] if len(grids) == 1 else tuple(grids), average, individual, lower, upper, level,
        [feature_names(fitted)[j] for j in columns], output_names(fitted), fitted.target,
        schema.take(np.array(columns)), points, observed,
    )  # fmt: skip


def _band(
    model: Model, table: Table, j: int, grid: F64, weights: F64 | None, level: float, n_threads: int
) -> Array:
    """Return how far the intervals' ends lie from the predictions, (2, n_grid, n_outputs).

    That is a mean over a sample of the rows, since an interval costs far more than a prediction.
    """
    weights = np.ones(table.n_rows) if weights is None else weights / weights.max()
    rows = np.flatnonzero(weights)
    rows = rows[sample_rows(len(rows), max(_BAND_POINTS // len(grid), 4))]
    codec = PointCodec(model.schema.n_levels, some := table.take(rows))
    points = codec.points(some, slice(0, len(rows))).repeat(len(grid), axis=0)
    points[:, j] = np.tile(grid, len(rows))
    dist = uncertainty.distribution(model, model.feature_map.encode(codec.table(points)), n_threads)
    predicted = model.predict(codec.table(points), n_threads).reshape(len(rows), len(grid), -1)
    ends = np.reshape(dist.interval(level), (2, *predicted.shape))
    return np.asarray(np.average(ends - predicted, 1, weights[rows]))


def _make_grid(schema: Schema, values: F64, most: int, percentiles: tuple[float, float]) -> F64:
    """Return an ascending grid of up to `most` values for a schema's only column.

    If the rows have under two distinct values, the grid spans the training range.
    """
    values = values[np.isfinite(values)]
    if schema.vocabularies and not schema.n_levels[0]:
        return np.array([np.nan])
    if schema.is_categorical[0] and schema.n_levels[0]:
        counts = np.bincount(values.astype(np.intp), minlength=schema.n_levels[0])
        return np.sort(np.argsort(-counts[: schema.n_levels[0]], kind="stable")[:most]) * 1.0
    distinct, ends = np.unique(values), np.r_[schema.low, schema.high]
    if len(distinct) > most:
        ends = np.quantile(values, percentiles, method="nearest")
        if np.count_nonzero((ends[0] <= distinct) & (distinct <= ends[1])) < most / 2:
            ends = np.quantile(distinct, percentiles, method="nearest")
    elif len(distinct) > 1:
        return distinct
    require(np.isfinite(ends).all(), f"Column {schema.label(0)!r} has no values to make a grid of.")
    grid = 2 * np.linspace(ends[0] / 2, ends[1] / 2, most)
    if schema.kinds[0] != Kind.NUMBER:  # Whole days, or else seconds, if the values are.
        step = next((s for s in (86_400, 1) if not (np.r_[distinct, ends] % s).any()), 1e-6)
        return np.unique((grid / step).round() * step)
    return np.unique(grid.round() if schema.is_integer[0] else grid)


def predict_on_grid(
    model: Model,
    table: Table,
    columns: list[int],
    grids: list[F64],
    weights: F64 | None,
    keeps_rows: bool,
    n_threads: int,
) -> tuple[Array, Array]:
    """Predict the table with the `columns` set to each combination of their grids' values.

    Return the average, (*grid sizes, n_prediction_columns), and the same for each row if
    `keeps_rows`, or else for no rows.
    """
    points = np.array(list(itertools.product(*grids)))
    shape = (*map(len, grids), model.target.n_columns)
    require(
        not keeps_rows or table.n_rows * np.prod(shape) <= MAX_INDIVIDUAL,
        f"The individual curves would take over {MAX_INDIVIDUAL:,} values. Pass fewer rows, or "
        "kind='average'.",
    )
    individual = np.empty((table.n_rows * keeps_rows, len(points), shape[-1]))
    row_weights = np.ones(table.n_rows) if weights is None else weights / weights.max()
    most = max(min(_BLOCK_VALUES // table.n_columns, _BLOCK_POINTS), 1)
    codec = PointCodec(model.schema.n_levels, table)

    def total(rows: slice) -> Array:
        block, sums = codec.points(table, rows), []
        for part in blocks(len(points), max(most // len(block), 1)):
            varied = np.repeat(block[:, None], part.stop - part.start, axis=1)
            varied[:, :, columns] = points[part]
            predictions = model.predict(codec.table(np.concatenate(varied)), 1)
            predictions = predictions.reshape(*varied.shape[:2], -1)
            if keeps_rows:
                individual[rows, part] = predictions
            sums.append((row_weights[rows, None, None] * predictions).sum(axis=0))
        return np.concatenate(sums)

    parts = blocks(table.n_rows, max(most // len(points), min(most, 32)))
    average = np.sum(parallel_map(total, parts, n_threads), axis=0) / row_weights.sum()
    return average.reshape(shape), individual.reshape(-1, *shape)


def _read_features(schema: Schema, features: Any) -> list[int]:
    with error_context("features"):
        columns = schema.positions(features)
    require(
        len(columns) == len(set(columns)) in _RESOLUTIONS,
        f"features must be one column or two different ones, not {features!r}.",
    )
    return columns


def _as_column(values: Any) -> pd.DataFrame:
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    require(is_list and len(listed := list(values)), "custom_values needs a list for each column.")
    return pd.Series(listed).to_frame()
