"""Features that are 1 where a column has a level, or is missing, for a linear term to weigh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from weald.runtime.arrays import I64, F64x2
from weald.runtime.state import State, array, require
from weald.tables.features.embedding import IS_MISSING
from weald.tables.features.feature_map import TRANSFORMS, Transform
from weald.tables.table import Table


@TRANSFORMS.register
@dataclass(frozen=True, eq=False)
class Indicators(Transform):
    """For each feature, its column, its level or IS_MISSING, and words for that level.

    A level's indicator is missing where the value is none of the column's `n_levels`.
    """

    kind = "indicators"

    column: I64
    level: I64
    n_levels: I64
    words: tuple[str, ...]

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [(j,) for j in self.column.tolist()]

    def names(self, columns: Sequence[str]) -> list[str]:
        return [f"[{columns[j]} is {x}]" for j, x in zip(self.column, self.words, strict=True)]

    def transform(self, table: Table) -> F64x2:
        return np.asarray(
            self.of_values(np.column_stack(list(map(table.column, self.column.tolist()))))
        )

    def of_values(self, values: Any) -> Any:
        """Return the features, given each one's column. ONNX export traces this."""
        by_level = np.where(values == 1.0 * self.level, 1.0, 0.0)
        by_level = np.where(values < 1.0 * self.n_levels, by_level, np.nan)
        return np.where(self.level == IS_MISSING, np.where(np.isnan(values), 1.0, 0.0), by_level)

    def take(self, columns: I64) -> Self | None:
        if not (kept := np.isin(self.column, columns)).any():
            return None
        words = tuple(x for x, own in zip(self.words, kept, strict=True) if own)
        column = np.searchsorted(columns, self.column[kept])
        return replace(
            self, column=column, level=self.level[kept], n_levels=self.n_levels[kept], words=words
        )

    def to_state(self) -> State:
        return {"column": self.column, "level": self.level, "words": list(self.words)}

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        words = tuple(map(str, state["words"]))
        column, level = (array(state, x, np.int64, (len(words),)) for x in ("column", "level"))
        require(words and np.isin(column, range(len(n_levels))).all(), "an indicator has no column")
        return cls(column, level, n_levels[column], words)
