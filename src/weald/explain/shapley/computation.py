"""Compute SHAP values on threads, by the member's own method or else from coalitions."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
from weald.tables.features.feature_map import Features
from weald.tables.points import PointCodec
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
        model, explained = self.model, _explained_sums(self.model)
        features = model.feature_map.encode(self.table)
        others = None if background is None else model.feature_map.encode(background)
        values, base = self.contributions(explainer, features, others, explained)
        if others is not None:
            base = self._member_sums(others, self.n_threads).mean(axis=0)
        if (horizon := model.output.horizon) is not None:
            later = model.later_member.contributions(model.feature_map)
            if later and len(rows := horizon.later_rows(self.table)):
                each = (features.take(rows).at(horizon.columns, x) for x in horizon.references)
                values[rows] = np.mean(
                    [self.contributions(later, x, others, explained)[0] for x in each], 0
                )
            # The time is credited with the trend, and with any difference between the bases.
            wholes = np.einsum("rcck->rck", values) if self.pairs else values
            sums = self._member_sums(features, self.n_threads)
            wholes[:, horizon.column] += sums - base - wholes.sum(axis=1)
        return self._with_offset(ShapArrays(values, base, self._raw_units(), True), background)

    def contributions(
        self, explainer: Explainer, features: Features, others: Features | None, sums: slice
    ) -> tuple[Array, F64]:
        """Return the values of these sums, and the base if there is no background."""
        factor, picked = self.model.output.factor, range(self.model.output.n_sums)[sums]
        tasks = explainer(slice(picked.start, picked.stop), others, self.pairs)
        scale = factor * tasks.scale / (others.n_rows if others else 1)

        def read(rows: slice) -> Array:
            return tasks.read(features.block(rows))

        own = replace(self, table=features.table)
        values = own.sum_parts(
            read, tasks.parts, tasks.columns, tasks.block_rows, scale, len(picked)
        )
        return values, factor * tasks.base

    def by_coalition(self, background: Table, n_permutations: int | None, seed: int) -> ShapArrays:
        """Enumerate or sample coalitions of columns, which works for any member."""
        model, n_others, is_raw = self.model, background.n_rows, self.model.member.explains_raw_sums
        codec = PointCodec(model.schema.n_levels, self.table, background)

        def predict(points: F64x2) -> F64x2:
            if is_raw:
                return self._member_sums(model.feature_map.encode(codec.table(points)), 1)
            return model.predict(codec.table(points), 1)[:, explained_outputs(model)]

        is_used = (model.with_output(offset=None) if is_raw else model).used_columns()
        others = codec.points(background)
        explainer = CoalitionExplainer(predict, is_used, others, n_permutations, self.pairs, seed)
        parts = [partial(explainer.explain, b=b) for b in range(n_others)]
        columns = np.arange(self.table.n_columns)
        read = partial(codec.points, self.table)
        values = self.sum_parts(
            read, parts, columns, _COALITION_ROWS, 1 / n_others, explainer.base.shape[1]
        )
        units = "probability" if model.target.classifies else "target"
        units = self._raw_units() if is_raw else units
        arrays = ShapArrays(values, explainer.base.mean(axis=0), units, explainer.is_exact)
        return self._with_offset(arrays, background) if is_raw else arrays

    def _member_sums(self, features: Features, n_threads: int) -> F64x2:
        """Return the raw sums that are explained, without any offset."""
        output, own = self.model.output, self.model.sums(features, n_threads)
        sums = output.scaled(own)
        if output.horizon is not None and output.horizon.has_trend:
            without = output.shifted(own, output.offsets(features.table))
            with np.errstate(invalid="ignore"):  # An exposure of 0 has no log.
                sums = sums + np.nan_to_num(output.raw(own, features.table) - without)
        return sums[:, _explained_sums(self.model)]

    def _with_offset(self, arrays: ShapArrays, background: Table | None) -> ShapArrays:
        """Credit an offset's column with what it adds beyond its mean, which joins the base.

        An exposure of 0 has no log. It takes no part in the mean, and counts as a millionth of it.
        """
        if (offset := self.model.output.offset) is None:
            return arrays
        others = np.empty(0) if background is None else offset.terms(background)
        mean = others[np.isfinite(others)].mean() if np.isfinite(others).any() else offset.mean
        index: Any = (slice(None), *[offset.column] * (1 + self.pairs))
        terms = offset.terms(self.table)[:, None] - mean
        arrays.values[index] = np.where(np.isinf(terms), np.log(1e-6), terms)
        return arrays._replace(base=arrays.base + mean)

    def sum_parts(
        self,
        read: Callable[[slice], Any],
        parts: Sequence[Callable[[Any], Array]],
        columns: I64,
        max_rows: int,
        scale: float,
        n_outputs: int,
    ) -> Array:
        """Return `scale` times the sum of the parts' values for the `columns`, block by block.

        Threads divide the blocks of rows among them or, if those are few, the parts. Either way a
        row's parts are added in the same order, so the result has the same bits.
        """
        n_rows, n_axes = self.table.n_rows, 1 + self.pairs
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
