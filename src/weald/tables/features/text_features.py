"""Features of a text column: a ridge regression's score for each target, and leading components."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from weald.runtime.arrays import F64, I64, F32x2, F64x2
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import TRANSFORMS, Transform
from weald.tables.features.target_statistics import slots_of
from weald.tables.table import Table
from weald.tables.text.vocabulary import N_COMPONENTS


@TRANSFORMS.register
@dataclass(frozen=True, eq=False)
class TextFeatures(Transform):
    """The scores of one column, followed by its components. Trees never split on the column itself.

    Attributes:
        by_level: the features of each level, then of an unknown text, and of a missing one.
        weights: (n_buckets, n_scores). Any other text adds these to the scores of an unknown text.
    """

    kind = "text"
    replaces_sources = True

    column: int
    by_level: F32x2
    weights: F32x2

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [(self.column,)] * self.by_level.shape[1]

    def names(self, columns: Sequence[str]) -> list[str]:
        n_scores, name = self.weights.shape[1], columns[self.column]
        scores = [f"text score{f' {k}' * (n_scores > 1)} of {name}" for k in range(n_scores)]
        return [*scores, *(f"topic {k + 1} of {name}" for k in range(N_COMPONENTS))]

    def transform(self, table: Table) -> F64x2:
        n_levels = len(self.by_level) - 2
        slots = slots_of(table.column(self.column), n_levels)
        features = self.by_level[slots].astype(np.float64)
        if self.column not in table.texts:
            return features
        corpus, numbers = table.texts[self.column].corpus, table.text_numbers(self.column)
        if len(rows := np.flatnonzero((numbers >= 0) & (slots >= n_levels))):
            if (scores := corpus.scores.get(self)) is None:
                scores = corpus.scores[self] = corpus.matrix.times(self.weights.astype(np.float64))
            unknown: F64 = self.by_level[n_levels, : scores.shape[1]]
            own = numbers[rows]
            features[rows] = np.c_[unknown + scores[own], corpus.components[own]]
        return features

    def take(self, columns: I64) -> Self | None:
        if self.column not in columns:
            return None
        return replace(self, column=int(np.searchsorted(columns, self.column)))

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        column, weights = state["column"], array(state, "weights", np.float32, (None, None))
        require(type(column) is int and 0 <= column < len(n_levels), "a text has no column")
        shape = int(n_levels[column]) + 2, weights.shape[1] + N_COMPONENTS
        return cls(column, array(state, "by_level", np.float32, shape), weights)
