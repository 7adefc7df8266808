"""Compute SHAP values on threads, by the member's own method or else from coalitions."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from weald.explain.outputs import explained_outputs
from weald.explain.shapley.coalitions import CoalitionExplainer
from weald.models.member import Explainer
from weald.models.model import Model
from weald.models.output import Link
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.lanes import WIDTH
from weald.runtime.progress import ProgressFn
from weald.runtime.threads import blocks, cancellable_map, parallel_map
from weald.tables.table import Table

_BLOCK_VALUES = 2**21
_COALITION_ROWS = 256
_UNITS = {
    Link.IDENTITY: "target",
    Link.LOG: "log of the target",
    Link.LOGISTIC: "log-odds",
    Link.SOFTMAX: "logits",
    Link.PROBABILITY: "probability",
}


class ShapArrays(NamedTuple):
    """SHAP values as plain arrays, with the expected value that they start from."""

    values: Array  # (n_rows, [n_columns,] n_columns, n_outputs)
    base: F64
    units: str
    exact: bool


@dataclass(frozen=True)
class ShapComputation:
    """The computation of a table's SHAP values, or with `pairs` its interaction values.

    The diagonal of the interactions holds each column's whole SHAP value.
    """

    model: Model
    table: Table
    pairs: bool
    n_threads: int
    report: ProgressFn

    def by_member(self, explainer: Explainer, background: Table | None) -> ShapArrays:
        """Use the member's own method, such as TreeSHAP. With a background, it has no pairs."""
        model, sums = self.model, _explained_sums(self.model)
        features = model.feature_map.encode(self.table)
        others = None if background is None else model.feature_map.encode(background)
        tasks = explainer(sums, others, self.pairs)
        scale, base = model.output.factor * tasks.scale, model.output.factor * tasks.base
        if others is not None:
            scale /= others.n_rows
            base = model.predict_raw(others, self.n_threads)[:, sums].mean(axis=0)

        def read(rows: slice) -> Array:
            return tasks.read(features.block(rows))

        values = self._sum_parts(read, tasks.parts, tasks.columns, tasks.block_rows, scale)
        return ShapArrays(values, base, self._raw_units(), True)

    def by_coalition(self, background: Table, n_permutations: int | None, seed: int) -> ShapArrays:
        """Enumerate or sample coalitions of columns, which works for any member."""
        model, n_others, is_raw = self.model, background.n_rows, self.model.member.explains_raw_sums

        def predict(points: F64x2) -> F64x2:
            raw = model.predict_raw(model.feature_map.encode(Table(points)), 1)
            if is_raw:
                return raw[:, _explained_sums(model)]
            return model.output.transform(raw)[:, explained_outputs(model)]

        others, is_used = background.block(), model.used_columns()
        explainer = CoalitionExplainer(predict, is_used, others, n_permutations, self.pairs, seed)
        parts = [partial(explainer.explain, b=b) for b in range(n_others)]
        columns = np.arange(self.table.n_columns)
        values = self._sum_parts(self.table.block, parts, columns, _COALITION_ROWS, 1 / n_others)
        units = "probability" if model.target.classifies else "target"
        units = self._raw_units() if is_raw else units
        return ShapArrays(values, explainer.base.mean(axis=0), units, explainer.is_exact)

    def _sum_parts(
        self,
        read: Callable[[slice], Any],
        parts: Sequence[Callable[[Any], Array]],
        columns: I64,
        max_rows: int,
        scale: float,
    ) -> Array:
        """Return `scale` times the sum of the parts' values for the `columns`, block by block.

        Threads divide the blocks of rows among them or, if those are few, the parts. Either way a
        row's parts are added in the same order, so the result has the same bits.
        """
        n_rows, n_axes, outputs = self.table.n_rows, 1 + self.pairs, explained_outputs(self.model)
        n_outputs = outputs.stop - outputs.start
        values = np.zeros((n_rows, *[self.table.n_columns] * n_axes, n_outputs))
        row_size = max(len(columns) ** n_axes * n_outputs, self.table.n_columns)
        row_blocks = blocks(n_rows, min(max_rows, max(_BLOCK_VALUES // row_size, WIDTH)))
        by_part = len(row_blocks) < 4 * self.n_threads and len(row_blocks) < len(parts)
        n_inner, done = self.n_threads if by_part else 1, itertools.count(1)
        index: Any = (slice(None), *np.ix_(*[columns] * n_axes))
        batches = blocks(len(parts), 4 * n_inner)

        def fill(rows: slice, check_cancelled: Callable[[], None]) -> None:
            block, total = read(rows), np.zeros(())

            def run(part: Callable[[Any], Array]) -> Array:
                check_cancelled()
                return part(block)

            for batch in batches:
                total = sum(parallel_map(run, parts[batch], n_inner), total)
                self.report("Explaining", next(done), len(row_blocks) * len(batches), "")
            values[rows][index] = scale * total

        cancellable_map(fill, row_blocks if len(columns) else [], self.n_threads // n_inner)
        return values

    def _raw_units(self) -> str:
        output = self.model.output
        return "uncalibrated " * (output.tempering is not None) + _UNITS[output.link]


def _explained_sums(model: Model) -> slice:
    """Return the raw sums that the explained predictions are made of."""
    output = model.output
    has_sum_per_class = model.target.classifies and output.link is not Link.LOGISTIC
    return explained_outputs(model) if has_sum_per_class else output.predicted_sums
