"""Build the report's section for each target, from as many rows as are quick to explain."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import indexable

from weald.estimators.wrapping.fitting import take
from weald.explain.outputs import explained_model
from weald.explain.partial_dependence import PartialDependence, partial_dependence
from weald.explain.predictions import Predictions, exposure_of, sample_rows
from weald.explain.shapley.functions import shap_values
from weald.explain.shapley.results import ShapValues
from weald.models.blend import Blend
from weald.models.model import Model, has_member
from weald.reporting import pictures
from weald.reporting.columns import common_levels
from weald.reporting.evaluation import Evaluation
from weald.reporting.pictures import Picture
from weald.reporting.scores import ClassScore, by_class
from weald.runtime.arrays import F64x2
from weald.tables.examples import Examples
from weald.tables.formatting import format_name
from weald.tables.frames import as_frame
from weald.tables.ranges import find_ranges
from weald.tables.reading.sources import as_indexable
from weald.tables.summary.sample import BACKGROUND_ROWS
from weald.tables.summary.synthetic import MIN_DISTINCT_ROWS
from weald.tables.summary.training_summary import TrainingSummary
from weald.tables.table import Table

MAX_OUTPUTS = 6
"""Further targets get their scores, but no pictures."""

_LEADING = 6
_EXACT_ROWS, _SAMPLED_ROWS, _MIN_ROWS = 400, 120, 12
_MAX_VALUES, _MAX_PREDICTIONS = 2**24, 2**17
_CURVES, _POINTS, _LEVELS, _EXAMPLE_STEP = 120, 30, 20, 15


class Section(NamedTuple):
    """What the report shows of one target."""

    name: str
    classes: list[ClassScore]
    errors: list[Picture]
    uncertainty: list[Picture]
    importance: list[Picture]
    effects: list[Picture]
    rows: list[Picture]


class Explained:
    """The SHAP `values` of a sample of a table's rows, and the sections that show them.

    Without `show_rows`, the curves and the examples are computed from synthetic rows.
    """

    def __init__(
        self, estimator: Any, X: Any, y: Any, read: Examples, seed: int, show_rows: bool
    ) -> None:
        self.estimator, self.model = estimator, explained_model(estimator)
        self.table, self.show_rows, n_rows = read.table, show_rows, len(read)
        X, y = indexable(X)[0], as_indexable(y)
        usable, exposure = np.arange(n_rows), exposure_of(self.model, read.table)
        if exposure is not None and exposure.any():  # An exposure of 0 has an infinite effect.
            read = read.take(usable := np.flatnonzero(exposure))
        rows = usable[sample_rows(len(usable), self._affordable_rows())]
        n_orders = None if self.model.has_exact_shap or has_member(self.model, Blend) else 2
        explain = partial(shap_values, estimator, n_permutations=n_orders, random_state=seed)
        values = explain(take(X, rows))
        if isinstance(values.inputs.index, np.ndarray):  # Positions, which should be those in X.
            values = replace(values, inputs=replace(values.inputs, index=rows))
        self.values: ShapValues = values
        if show_rows:
            self._curve_rows = take(X, sample_rows(n_rows, _CURVES))
            predictions = Predictions.of(estimator, take(X, rows), take(y, rows), None)
            self._examples = partial(pictures.of_rows, values, predictions=predictions)
        else:
            block, schema = _synthetic_rows(self.model, read), self.model.schema
            self._curve_rows = as_frame(schema, block, schema.is_integer)
            examples = slice(_EXAMPLE_STEP // 2, None, _EXAMPLE_STEP)  # From low to high targets.
            self._examples = partial(
                pictures.of_synthetic_rows,
                explain(self._curve_rows[examples]),
                predicted=self.model.predict(Table(block[examples]), estimator.n_jobs),
            )

    def sections(self, evaluation: Evaluation | None) -> Iterator[Section]:
        values, schema, target = self.values, self.model.schema, self.model.target
        sizes = np.abs(values.values).mean(axis=0).reshape(schema.n_columns, -1)
        sizes[np.isnan(schema.low)] = 0  # Such a column has no values to draw a curve over.
        by_output = target.split_columns(sizes) if target.classifies else list(sizes.T[:, :, None])
        curve, dots = cache(self._curve), self._curve_rows if self.show_rows else None
        for k, own in enumerate(by_output[:MAX_OUTPUTS]):
            output = (target.names or target.labels)[k] if target.n_outputs > 1 else None
            leading = np.argsort(-own.sum(axis=1), kind="stable")[:_LEADING].tolist()
            curves = [curve(j) for j in leading if own[j].any()]
            effects = [pictures.of_effect(x, output) for x in curves if x is not None]
            effects += pictures.of_contours(self.estimator, dots, output)
            yield Section(
                format_name(target.labels[k]),
                by_class(evaluation, k) if evaluation and target.classifies else [],
                list(pictures.of_errors(evaluation, k, self.show_rows)) if evaluation else [],
                list(pictures.of_uncertainty(evaluation, k, self.show_rows)) if evaluation else [],
                list(pictures.of_importance(values, output, self.show_rows)),
                effects,
                list(self._examples(output=output, k=k)),
            )

    def _affordable_rows(self) -> int:
        """Return how many rows can be explained in a moment."""
        model, p = self.model, self.model.schema.n_columns
        most = min(_EXACT_ROWS, _MAX_VALUES // (p * model.target.n_columns))
        if not model.has_exact_shap:
            most = min(_SAMPLED_ROWS, _MAX_PREDICTIONS // (2 * p * BACKGROUND_ROWS))
        return max(most, _MIN_ROWS)

    def _curve(self, j: int) -> PartialDependence | None:
        """Return the partial dependence on column j, or None if no value of it may be shown."""
        schema = self.model.schema
        name = schema.names[j] if schema.names else j
        most = _LEVELS if j in schema.levels else _POINTS
        compute = partial(partial_dependence, self.estimator, self._curve_rows, [name])
        if self.show_rows:
            return compute(grid_resolution=most)
        if j in schema.levels:  # The effect of a rare level would disclose a row.
            codes = common_levels(self.table.column(j), schema.n_levels[j], MIN_DISTINCT_ROWS, most)
            grid = [schema.levels[j][code] for code in codes]
        else:
            grid = self._curve_rows.iloc[:, j].dropna().drop_duplicates().sort_values()
        if len(grid) > most:
            return compute(grid_resolution=most, kind="average")
        return compute(custom_values={name: grid}, kind="average") if len(grid) else None


def _synthetic_rows(model: Model, rows: Examples) -> F64x2:
    """Return synthetic rows like these, which need not be training's. New levels become NaN."""
    low, high = find_ranges(rows.table)[:2]
    schema = replace(model.schema, low=low, high=high)
    block = TrainingSummary.learn(schema, rows, model.importances, _CURVES).sample.background
    return np.where(schema.is_categorical & (block == schema.n_levels), np.nan, block)
