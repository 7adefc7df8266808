"""`ResidualNoise`: a distribution that comes from a model of held-out residuals."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from weald.distributions.components import Components, centred, outer, scatter, split_covariance
from weald.distributions.warp import Warp
from weald.models.member import Member
from weald.models.noise.base import NOISES, Noise, are_sizes
from weald.models.noise.residual_model import ResidualModel
from weald.models.output import Output
from weald.models.spread import Spread
from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.targets.support import Support

_ATOM_DEPTH = 100.0


class LatentCentre(NamedTuple):
    """A row's latent mixture lies around `intercept` + `slope` times its warped prediction.

    The arrays are (d,). For predictions, the warp stays curved down to a distance of `floor`.
    With an exposure, a row whose prediction is a fraction of that has that fraction of the events.
    A leaf that holds a target at a bound stands for a latent value `margin` beyond the bound.
    """

    intercept: F64
    slope: F64
    floor: F64
    margin: F64

    @classmethod
    def identity(cls) -> Self:
        return cls(np.zeros(1), np.ones(1), np.ones(1), np.zeros(1))

    def of(self, predictions: Array, support: Support, warp: Warp | None) -> Array:
        """Map predictions, with a last axis of outputs, to the latent scale. ONNX traces this."""
        if warp is not None:
            warped = warp._replace(near=self.floor).forward(support.clip(predictions))
            predictions = np.where(warp.power == 1, predictions, warped)
        latent: Array = self.intercept + self.slope * predictions
        return latent

    def of_spread(self, spread: Spread, support: Support, warp: Warp | None) -> Spread:
        """Like `of`. The leaves are training targets, so they are only warped."""
        moved = spread._replace(leaves=spread.leaves[:, :, :0])
        moved = moved.mapped(partial(self.of, support=support, warp=warp))
        targets = spread.leaves.swapaxes(1, 2)
        sides = 1.0 * (targets >= support.high) - (targets <= support.low)
        leaves = (warp.forward(targets) if warp else targets) + sides * self.margin
        return moved._replace(leaves=leaves.swapaxes(1, 2))

    @classmethod
    def from_state(cls, state: State, n_outputs: int) -> Self:
        centre = cls(*(array(state, name, np.float64, (n_outputs,)) for name in cls._fields))
        valid = are_sizes(np.abs(centre.intercept), *centre[1:])
        require(valid and centre.floor.all(), "its noise has an invalid centre")
        return centre


class Inputs(NamedTuple):
    known: F64x2  # The features that the residual model reads.
    spread: Spread
    thinning: F64 | None = None  # For a tiny exposure, the chance that the target can be over 0.


@NOISES.register
@dataclass(frozen=True, eq=False, kw_only=True)
class ResidualNoise(Noise[Inputs]):
    kind = "residuals"

    residual_model: ResidualModel
    centre: LatentCentre | None = None

    def n_components(self, member: Member) -> int:
        return self.residual_model.n_components

    def inputs(self, member: Member, output: Output, features: Features) -> Inputs:
        known = features.columns(self.residual_model.features)
        spread = member.spread(features).through(output, features.table)
        support, thinning = output.target.real_support, None
        if output.offset and output.offset.is_exposure and self.centre and not support.low.any():
            thinning = (spread.mean / self.centre.floor).max(axis=1).clip(0, 1)
            spread = spread._replace(mean=np.maximum(spread.mean, self.centre.floor))
        return Inputs(known, self.to_latent(spread, support), thinning)

    def to_latent(self, spread: Spread, support: Support) -> Spread:
        return self.centre.of_spread(spread, support, self.warp) if self.centre else spread

    def latent_centres(self, predictions: F64x2, support: Support) -> F64x2:
        return self.centre.of(predictions, support, self.warp) if self.centre else predictions

    def components(self, inputs: Inputs) -> Components:
        parts = self.residual_model.mixtures(inputs.known, inputs.spread)
        if inputs.thinning is not None:  # The outliers' component becomes an atom, far below 0.
            rows, k = np.flatnonzero(inputs.thinning < 1), self.residual_model.forest.n_leaves
            parts.weights[rows] *= inputs.thinning[rows, None]
            parts.weights[rows, k] += 1 - inputs.thinning[rows]
            zero = self.warp.forward(0 * self.scale) if self.warp else 0.0
            parts.means[rows, :, k] = zero - _ATOM_DEPTH * self.scale
            parts.covariances[rows, :, :, k] = np.eye(len(self.scale))
        return parts

    def variance_parts(self, inputs: Inputs) -> Array:
        model, n_trees = self.residual_model, len(self.residual_model.forest)
        widths, routing, draws = model.draws(inputs.known, inputs.spread)
        within, between = split_covariance(draws, centred(draws, np.ones_like(self.scale))[1])
        by_tree = routing._replace(outputs=draws.means[:, :, : model.forest.n_leaves]).by_tree()
        weights = np.full((len(by_tree), n_trees), model.forest_weight / n_trees)
        trees = scatter(weights, by_tree - by_tree.mean(axis=2, keepdims=True))
        routed = between - trees
        np.einsum("rii->ri", routed)[:] = np.maximum(routed.diagonal(0, 1, 2), 0)
        return np.asarray(np.array([within, routed, trees]) * outer(widths))

    def own_state(self) -> State:
        return {
            "residual_model": self.residual_model.to_state(),
            "centre": self.centre and self.centre._asdict(),
        }

    @staticmethod
    def read_own_state(
        state: State, member: Any, feature_map: FeatureMap, output: Output
    ) -> dict[str, Any]:
        model = ResidualModel.from_state(state["residual_model"], member, feature_map, output)
        require(np.array_equal(state["scale"], model.scale), "its noise has the wrong scale")
        require(state["centre"] or not state["warp"], "its noise has a warp and no centre")
        centre = state["centre"] and LatentCentre.from_state(state["centre"], len(model.scale))
        return {"residual_model": model, "centre": centre or None}
