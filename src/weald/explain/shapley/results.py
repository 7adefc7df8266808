"""The results of SHAP, `ShapValues` and `ShapInteractions`, and their conversion to tables."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from weald.distributions.arguments import find_rows
from weald.explain.outputs import prediction_names, with_all_outputs
from weald.explain.results import Result
from weald.explain.shapley.inputs import Inputs
from weald.runtime.arrays import Array
from weald.tables.formatting import count, format_cell, format_name, format_number
from weald.tables.reading.scalars import Kind
from weald.tables.targets.target import Target


@dataclass(frozen=True, eq=False, repr=False)
class _ShapResult(Result):
    """What SHAP values and interaction values have in common. `ShapValues` describes the fields."""

    values: Array
    base_values: Array
    units: str
    exact: bool
    feature_names: list[Any]
    output_names: list[Any]
    target: Target
    inputs: Inputs

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, rows: Any) -> Self:
        """Select rows by a slice, a mask or positions. One position gives a batch of one."""
        chosen = find_rows(rows, len(self), "columns from to_frame()")
        values, inputs = self.values[chosen], self.inputs.take(chosen)
        return replace(self, values=values, base_values=self.base_values[chosen], inputs=inputs)

    @property
    def data(self) -> pd.DataFrame:
        """The rows that were explained."""
        return self.inputs.to_frame().set_axis(self.feature_names, axis="columns")

    def to_shap(self) -> Any:
        """Return a `shap.Explanation` for the shap package's plots. Index it to get one row."""
        import shap

        has_outputs = len(self.output_names) > 1
        return shap.Explanation(
            self.values,
            self.base_values,
            data=self.inputs.table.block().copy(),
            display_data=None if self.inputs.schema.all_numeric else self._displayed(),
            feature_names=list(map(str, self.feature_names)),
            output_names=list(map(str, self.output_names)) if has_outputs else None,
        )

    def quantity(self, answer: int | None = None) -> str:
        """Name what is explained, such as "log-odds of yes".

        `answer` is the position of one output or class. None describes them all.
        """
        classifies = self.target.classifies
        if answer is None and len(self.output_names) > 1:
            return f"{self.units} of each class" if classifies else f"each {self.units}"
        name = format_name(prediction_names(self.target)[-1 if answer is None else answer])
        if classifies:
            return f"{self.units.replace('logits', 'logit')} of {name}"
        return name if self.units == "target" else f"log of {name}"

    def _displayed(self) -> Array:
        """Return the rows for shap to display: numbers as they are, and other values as text."""
        frame, plain = self.data.astype(object), self.inputs.schema.kinds == Kind.NUMBER
        return np.asarray(np.where(plain, frame, frame.map(format_cell)))

    def _frame(self, levels: list[list[Any]], names: list[str]) -> pd.DataFrame:
        """Return the values under columns of these index levels, and a level for any outputs."""
        if len(self.output_names) > 1:
            levels, names = [*levels, self.output_names], [*names, "output"]
        indexes = [pd.Index(level, tupleize_cols=False) for level in levels]
        columns = pd.MultiIndex.from_product(indexes, names=names) if levels[1:] else indexes[0]
        values = self.values.reshape(len(self), len(columns))
        return pd.DataFrame(values, self.inputs.index, columns)

    def _heading(self, kind: str) -> str:
        how = "Exact" if self.exact else "Sampled"
        return f"{how} {kind} of {count(len(self), 'row')}, in units of {self.quantity()}."

    def _mean_absolute(self) -> Array:
        """Return the mean absolute values, with a last axis of outputs."""
        sizes = np.abs(self.values).sum(axis=0) / max(len(self), 1)
        return np.asarray(sizes if len(self.output_names) > 1 else sizes[..., None])


class ShapValues(_ShapResult):
    """What each column adds to each row's prediction. Index the result to select rows.

    Attributes
    ----------
    values : (n_rows, n_columns), with a last axis for more than two classes or several outputs
        With two classes, the values are those of `classes_[1]`.
    base_values : (n_rows[, n_outputs])
        The mean prediction. Adding a row's values to it gives that row's prediction.
    units : the scale of that prediction
        "target", "log of the target", "probability", "uncalibrated probability", "log-odds", or
        "logits", whose softmax is the probabilities.
    exact : False if the values were estimated by sampling
    feature_names, output_names : the names of the columns, and of the outputs or classes
    """

    def to_frame(self) -> pd.DataFrame:
        """Return the values. With several outputs, a column's name is (feature, output)."""
        return self._frame([self.feature_names], ["feature"])

    def by_answer(self) -> tuple[Array, Array]:
        """Return `values` and `base_values` with a last axis of every output or class.

        That axis is there even for a single output, and has both of two classes.
        """
        bases = with_all_outputs(self.base_values, self.target, 1, "probability" in self.units)
        return with_all_outputs(self.values, self.target, 2, 0), bases

    def _summary(self) -> tuple[str, pd.DataFrame]:
        sizes, names = self._mean_absolute(), pd.Index(self.feature_names, tupleize_cols=False)
        order, heading = np.argsort(-sizes.sum(axis=1), kind="stable"), self._heading("SHAP values")
        if len(self) != 1:
            columns = self.output_names if sizes.shape[1] > 1 else ["mean |value|"]
            heading += " Their mean absolute values:" * (sizes.shape[1] > 1)
            return heading, pd.DataFrame(sizes, names, columns).iloc[order]
        columns = self.output_names if sizes.shape[1] > 1 else ["value"]
        table = pd.DataFrame(self.values[0], names, columns)
        table.insert(0, "input", [format_cell(x) for x in self.data.astype(object).iloc[0]], True)
        if sizes.shape[1] == 1:
            base, total = self.base_values[0], self.base_values[0] + self.values.sum()
            heading += f" They lead from {format_number(base)} to {format_number(total)}."
        return heading, table.iloc[order]


class ShapInteractions(_ShapResult):
    """SHAP interaction values: like `ShapValues`, but `values` has two axes of columns.

    A pair's interaction is divided equally between its two entries, and the diagonal holds each
    column's main effect. So a sum over either axis gives the SHAP values.
    """

    def to_frame(self) -> pd.DataFrame:
        """Return the values. A column's name is (feature, partner[, output])."""
        return self._frame([self.feature_names] * 2, ["feature", "partner"])

    def _summary(self) -> tuple[str, pd.DataFrame]:
        names = list(map(format_name, self.feature_names))
        sizes = self._mean_absolute().sum(axis=-1)
        i, j = np.triu_indices(len(names), 1)
        strongest = np.argsort(-sizes[i, j], kind="stable")[:12]
        pairs = [f"{names[i[k]]} with {names[j[k]]}" for k in strongest]
        table = pd.DataFrame({"mean |interaction|": 2 * sizes[i, j][strongest]}, pairs)
        return f"{self._heading('SHAP interaction values')} The strongest pairs:", table
