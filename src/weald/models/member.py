"""`Member`: the protocol of what computes a model's raw sums, and the registry of its kinds."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from weald.models.output import Output
from weald.models.spread import Spread
from weald.runtime.arrays import F64, I64, Array, F64x2, I32x2, Mask
from weald.runtime.registry import Registered, Registry
from weald.runtime.state import State
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.schema import Schema
from weald.tables.table import Table


class Contributions(NamedTuple):
    """Exact SHAP values as tasks for threads: they are `scale` times the sum of the `parts`.

    Each part maps what `read` makes of a block of features to (n_rows, len(columns), n_sums),
    with a second axis of columns for interactions. Against a background, it sums over its rows.
    """

    columns: I64
    read: Callable[[F64x2], Array]
    parts: Sequence[Callable[[Array], Array]]
    scale: float
    base: F64  # The expected sums without a background.
    block_rows: int


class FirstLayer(NamedTuple):
    """A member as `finish((1, inputs(block)) @ matrix)`, where input i reads `feature[i]`."""

    inputs: Callable[[F64x2], F64x2]
    feature: I64
    matrix: F64x2
    finish: Callable[[F64x2], F64x2]


Explainer: TypeAlias = Callable[[slice, Features | None, bool], Contributions]
"""Takes the sums to explain, and either a background or whether to find interactions."""


class Member(Registered, Protocol):
    """A fitted function from features to raw sums. A subclass inherits the optional methods."""

    explains_raw_sums: ClassVar[bool] = False
    """Whether SHAP values add up to its raw sums, such as log-odds, or else to predictions."""

    importance_measure: ClassVar[str] = "the model's reliance"
    """What its `importances` are, in words."""

    def predict(self, features: Features, n_jobs: int | None) -> F64x2:
        """Return the raw sums, (n_rows, n_sums). A row's must not depend on the other rows."""

    def importances(self, feature_map: FeatureMap) -> F64:
        """Return how much it gains from each column, in any unit."""

    @classmethod
    def from_state(
        cls, state: State, schema: Schema, feature_map: FeatureMap, output: Output
    ) -> Self:
        """Check and undo `to_state`. Raise `ValueError` unless the state fits the other parts."""

    def predict_block(self, block: F64x2) -> F64x2:
        """Like `predict`, for a small table without derived features, on this thread."""
        return self.predict(Features.of(Table(block)), 1)

    def predict_at(
        self, features: Features, columns: I64, values: F64x2, n_jobs: int | None
    ) -> F64x2:
        """Return the mean of the sums, with some columns set to each row of `values` in turn."""
        sums = [self.predict(features.at(columns, x), n_jobs) for x in values]
        return np.asarray(np.mean(sums, axis=0))

    def for_later(self, fraction: float, weights: tuple[float, ...]) -> Self:
        """Return the member with this fraction of any booster's rounds, and a blend's weights."""
        return self

    def spread(self, features: Features) -> Spread:
        """Return a regressor's sums with whatever hints at their error, on this thread."""
        return Spread.of(self.predict(features, 1))

    def contributions(self, feature_map: FeatureMap) -> Explainer | None:
        """Return its method for exact SHAP values. With None they come from coalitions."""
        return None

    def first_layer(self) -> FirstLayer | None:
        """Return its first layer if that is affine, which makes sampled SHAP values far quicker."""
        return None

    def used_columns(self, feature_map: FeatureMap) -> Mask:
        """Mark the columns that can change its sums."""
        return np.ones(len(feature_map.n_levels), bool)

    def apply(self, features: Features, n_jobs: int | None) -> I32x2:
        """Return the leaf that each row reaches in each of its hard trees."""
        return np.empty((features.n_rows, 0), np.int32)


MEMBERS = Registry[Member]()
