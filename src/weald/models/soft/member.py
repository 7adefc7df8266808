"""`SoftTrees`: a soft tree or a soft forest as a model's member."""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.special import entr

from weald.models.member import MEMBERS, FirstLayer, Member
from weald.models.output import Link, Output
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.predictor import SoftPredictor
from weald.models.spread import Spread
from weald.runtime.arrays import F64, Array, F64x2, F64x3, Mask
from weald.runtime.state import State, require
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.schema import Schema
from weald.tables.targets.target import Target


def output_of(target: Target) -> Output:
    """Return the output of soft trees. A regressor's predictions stay within its bounds."""
    if target.classifies:
        return Output.averaging(target)
    return Output(target, Link.LOG if target.on_log_scale else Link.IDENTITY, clips=True)


@MEMBERS.register
class SoftTrees(SoftPredictor, Member):
    kind = "soft"

    def spread(self, features: Features) -> Spread:
        moments = self.map(self._moments, features, 1)
        return Spread.of(moments[:, :, 0], moments[:, :, 1:])

    def first_layer(self) -> FirstLayer:
        embedding, gates, leaves = self.soft.embedding, self._gates, self._leaves

        def finish(sums: F64x2) -> F64x2:
            logits, outputs = np.split(sums, [gates.shape[1]], axis=1)
            outputs = outputs if self.soft.is_affine else leaves
            return self._predictions(self._route_sums(logits.copy(), outputs))

        matrix = np.hstack([gates, leaves]) if self.soft.is_affine else gates
        return FirstLayer(embedding.apply, embedding.feature, matrix, finish)

    def importances(self, feature_map: FeatureMap) -> F64:
        return self.soft.sensitivity

    def used_columns(self, feature_map: FeatureMap) -> Mask:
        return feature_map.columns_of(self.soft.embedding.feature)

    def entropies(
        self, features: Features, entropy: Callable[[Array], Array], n_jobs: int | None
    ) -> Array:
        """Return a classifier's entropies, as `uncertainty.Ensemble` describes them."""

        def of_block(block: F64x2) -> Array:
            routing = self.route(block)
            leaves, trees = routing._replace(outputs=entr(routing.outputs)), routing.by_tree()
            steps = leaves.mean(), entr(trees).mean(axis=2), entr(trees.mean(axis=2))
            return np.asarray(np.stack(steps, axis=1).sum(axis=2, keepdims=True))

        return self.map(of_block, features, n_jobs)

    def _moments(self, block: F64x2) -> F64x3:
        """Return each output's mean and standard deviation, (n, d, 2)."""
        soft, routing = self.soft, self.route(block)
        mean, within = routing.mean(), np.concatenate(soft.covariances).diagonal(0, 1, 2).T
        squares = routing._replace(outputs=(routing.outputs - mean[:, :, None]) ** 2 + within)
        moments = soft.centre + soft.scale * mean, soft.scale * np.sqrt(squares.mean())
        return np.stack(moments, axis=2)

    def to_state(self) -> State:
        return self.soft.to_state()

    @classmethod
    def from_state(
        cls, state: State, schema: Schema, feature_map: FeatureMap, output: Output
    ) -> Self:
        target = output.target
        # A blend's member leaves any log scale to the blend.
        links = output_of(target).link, Output.averaging(target).link
        fits = output.link in links and output.levels is None
        require(fits and not target.subtargets, "its soft trees do not fit its output")
        return cls(SoftEnsemble.from_state(state, feature_map, target))
