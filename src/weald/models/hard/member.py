"""`HardTrees`: a tree, a forest or a booster as a model's member."""

import math
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.predictor import Predictor
from weald.models.hard.treeshap.explainer import tree_contributions
from weald.models.member import MEMBERS, Contributions, Explainer, Member
from weald.models.output import Link, Output
from weald.models.spread import Spread
from weald.runtime.arrays import F64, Array, Mask
from weald.runtime.state import State, require
from weald.runtime.threads import count_threads
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.schema import Schema

_MAX_KEPT_NODES = 2**19


@MEMBERS.register
class HardTrees(Predictor, Member):
    kind = "trees"
    explains_raw_sums = True
    importance_measure = "the splits' gains"
    _last_tasks: tuple[object, Contributions] | None = None

    def spread(self, features: Features) -> Spread:
        if not self.trees.averaged:
            return super().spread(features)
        values = self.evaluate(features, self.reach(features, 1))
        return Spread.of_leaves(np.ascontiguousarray(values.swapaxes(1, 2)))

    def importances(self, feature_map: FeatureMap) -> F64:
        return feature_map.sum_by_column(self.trees.gains())

    def for_later(self, fraction: float, weights: tuple[float, ...]) -> Self:
        trees, width = self.trees, len(self.trees.baseline)
        if trees.averaged or fraction == 1:
            return self
        n_rounds = math.ceil(fraction * len(trees) / width)
        return type(self)(trees.first(min(n_rounds * width, len(trees))))

    def used_columns(self, feature_map: FeatureMap) -> Mask:
        return feature_map.columns_of(self.trees.used_features)

    def contributions(self, feature_map: FeatureMap) -> Explainer | None:
        """Return TreeSHAP, if every split is on one feature."""
        if self.trees.is_oblique:
            return None
        explain = partial(tree_contributions, self.trees, feature_map)
        if len(self.trees.feature) > _MAX_KEPT_NODES:
            return explain

        def explain_again(sums: slice, background: Features | None, pairs: bool) -> Contributions:
            """Keep the last tasks, whose preparation takes as long as explaining a row."""
            if background is not None:
                return explain(sums, background, pairs)
            if (kept := self._last_tasks) is None or kept[0] != (feature_map, sums, pairs):
                self._last_tasks = kept = (feature_map, sums, pairs), explain(sums, None, pairs)
            return kept[1]

        return explain_again

    def entropies(
        self, features: Features, entropy: Callable[[Array], Array], n_jobs: int | None
    ) -> Array:
        """Return a forest's entropies, as `uncertainty.Ensemble` describes them."""

        def of_block(block: Features) -> Array:
            values = self.trees.value[self.reach(block, 1)]
            leaves = entropy(values).mean(axis=1)
            return np.stack([leaves, leaves, entropy(values.mean(axis=1))], axis=1)

        row_size = len(self.trees) * self.trees.value.shape[1]
        return features.map_blocks(of_block, 2**20 // row_size, count_threads(n_jobs))

    def to_state(self) -> State:
        return self.trees.to_state()

    @classmethod
    def from_state(
        cls, state: State, schema: Schema, feature_map: FeatureMap, output: Output
    ) -> Self:
        trees = TreeEnsemble.from_state(state, feature_map.feature_levels, output.n_sums)
        require(
            output.link is not Link.SOFTMAX or output.n_sums != 2, "its link fits no two classes"
        )
        if output.link is Link.PROBABILITY:
            valid = (trees.value >= 0).all() and not (trees.baseline.any() or trees.is_affine)
            require(valid, "a leaf's probability is invalid")
        return cls(trees)
