"""Compute the SHAP values of a Dask collection lazily, a partition at a time."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any

import dask
import numpy as np

from weald.cluster.partition_map import PartitionMap
from weald.cluster.partitions import concatenate
from weald.cluster.prediction import map_model
from weald.explain.shapley.inputs import Inputs


class LazyShapValues:
    """SHAP values whose `values` and `base_values` are Dask collections.

    `units`, `feature_names` and `output_names` are as in `ShapValues`. The rest needs `compute()`.
    """

    def __init__(self, explain: Callable[..., Any], model: Any, X: Any, **options: Any) -> None:
        self._results = results = map_model(explain, model, X, **options)
        arrays, meta = results.map(attrgetter("values", "base_values")), results.meta
        (self.values, self.base_values), self.units = arrays.collections(), meta.units
        self.feature_names, self.output_names = meta.feature_names, meta.output_names

    def __repr__(self) -> str:
        return f"LazyShapValues(shape={self.values.shape}, units={self.units!r})"

    def compute(self) -> Any:
        """Return the result for all the rows, in memory, to print or to plot."""
        table, meta = PartitionMap.of(self._results.tables[0]), self._results.meta
        parts, results = dask.compute(table.delayed(), self._results.delayed())
        rows, schema = concatenate(parts, table.meta), meta.inputs.schema
        return replace(
            meta,
            values=np.concatenate([result.values for result in results]),
            base_values=np.concatenate([result.base_values for result in results]),
            exact=all(result.exact for result in results),
            inputs=Inputs.of(schema, rows, schema.read(rows)),
        )
