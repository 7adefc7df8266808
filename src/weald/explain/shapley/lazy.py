"""`LazyShapValues`: what `shap_values` returns for a Dask collection."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any

import dask
import numpy as np

from weald.cluster.partition_map import PerPartition
from weald.cluster.partitions import join
from weald.cluster.prediction import ask
from weald.explain.inputs import Inputs


class LazyShapValues:
    """`values` and `base_values` are Dask collections. The rest is as in `ShapValues`."""

    def __init__(self, explain: Callable[..., Any], model: Any, X: Any, **options: Any) -> None:
        self._results = results = ask(explain, model, X, **options)
        self.values, self.base_values = results.map(
            attrgetter("values", "base_values")
        ).collections()
        empty = results.empty
        self.units = empty.units
        self.feature_names, self.output_names = empty.feature_names, empty.output_names

    def __repr__(self) -> str:
        return f"LazyShapValues(shape={self.values.shape}, units={self.units!r})"

    def compute(self) -> Any:
        """Return the result for all the rows, in memory, to print or to plot."""
        table, empty = PerPartition.of(self._results.tables[0]), self._results.empty
        parts, results = dask.compute(table.delayed(), self._results.delayed())
        rows, schema = join(parts, table.empty), empty.inputs.schema
        return replace(
            empty,
            values=np.concatenate([result.values for result in results]),
            base_values=np.concatenate([result.base_values for result in results]),
            exact=all(result.exact for result in results),
            inputs=Inputs.of(schema, rows, schema.read(rows)),
        )
