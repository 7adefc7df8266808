"""`ResidualNoise`: a booster's distribution, from a model of its held-out residuals."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from weald.distributions.components import Components, centred, outer, scatter, split_covariance
from weald.models.member import Member
from weald.models.noise.base import NOISES, Noise
from weald.models.noise.residual_model import ResidualModel
from weald.models.output import Output
from weald.models.spread import Spread
from weald.runtime.arrays import Array, F64x2
from weald.runtime.state import State, require
from weald.tables.features.feature_map import FeatureMap, Features


class Inputs(NamedTuple):
    known: F64x2  # The features that the residual model reads.
    spread: Spread


@NOISES.register
@dataclass(frozen=True, eq=False, kw_only=True)
class ResidualNoise(Noise[Inputs]):
    kind = "residuals"

    residual_model: ResidualModel

    def n_components(self, member: Member) -> int:
        return self.residual_model.n_components

    def inputs(self, member: Member, output: Output, features: Features) -> Inputs:
        known = features.columns(self.residual_model.features)
        return Inputs(known, member.spread(features).through(output, features.table))

    def components(self, inputs: Inputs) -> Components:
        return self.residual_model.mixtures(*inputs)

    def variance_parts(self, inputs: Inputs) -> Array:
        model, n_trees = self.residual_model, len(self.residual_model.forest)
        widths, routing, draws = model.draws(*inputs)
        within, between = split_covariance(draws, centred(draws, np.ones_like(self.scale))[1])
        by_tree = routing._replace(outputs=draws.means[:, :, : model.forest.n_leaves]).by_tree()
        weights = np.full((len(by_tree), n_trees), model.forest_weight / n_trees)
        trees = scatter(weights, by_tree - by_tree.mean(axis=2, keepdims=True))
        routed = between - trees
        np.einsum("rii->ri", routed)[:] = np.maximum(routed.diagonal(0, 1, 2), 0)
        return np.asarray(np.array([within, routed, trees]) * outer(widths))

    def own_state(self) -> State:
        return {"residual_model": self.residual_model.to_state()}

    @staticmethod
    def read_own_state(
        state: State, member: Any, feature_map: FeatureMap, output: Output
    ) -> dict[str, Any]:
        model = ResidualModel.from_state(state["residual_model"], member, feature_map, output)
        require(np.array_equal(state["scale"], model.scale), "its noise has the wrong scale")
        return {"residual_model": model}
