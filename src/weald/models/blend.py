"""`Blend`: a member that is a weighted combination of named models, as Auto fits it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from weald.models.member import MEMBERS, Member
from weald.models.model import Model
from weald.models.noise.base import NOISES
from weald.models.noise.residual_model import ResidualModel
from weald.models.noise.residuals import Inputs, ResidualNoise
from weald.models.output import Link, Output
from weald.models.spread import Spread, weighted_mean
from weald.runtime.arrays import F64, I64, Array, F64x2, I32x2, Mask
from weald.runtime.state import State, require
from weald.runtime.threads import count_threads
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.schema import Schema
from weald.tables.targets.target import Target

_LEAST_PROBABILITY = 1e-12
_FEWEST_ROWS, _MOST_ROWS = 256, 4096  # In one block.


@MEMBERS.register
@dataclass(frozen=True, eq=False)
class Blend(Member):
    """A weighted mean of models' predictions, or a weighted sum of their log probabilities.

    Each of the `members` derives its own features from the table. A regressor may be stacked: it
    then adds the mean of its `residual_model`, which alone reads the blend's own features.
    """

    kind = "blend"

    members: dict[str, Model]
    weights: tuple[float, ...]
    classifies: bool
    residual_model: ResidualModel | None = None

    def predict(self, features: Features, n_jobs: int | None) -> F64x2:
        if (residuals := self.residual_model) is None:
            return self.combine([x.predict(features.table, n_jobs) for x in self.members.values()])

        def stacked(block: Features) -> F64x2:
            return residuals.mean(block.columns(residuals.features), self.spread(block))

        n_threads = count_threads(n_jobs)
        size = min(max(-(-features.n_rows // n_threads), _FEWEST_ROWS), _MOST_ROWS)
        return features.map_blocks(stacked, size // len(residuals.variance) ** 2, n_threads)

    def predict_at(
        self, features: Features, columns: I64, values: F64x2, n_jobs: int | None
    ) -> F64x2:
        """Set the columns within each member, after its derived features. Nothing is stacked."""
        members, table = self.members.values(), features.table
        sums = (
            x.member.predict_at(x.feature_map.encode(table), columns, values, n_jobs)
            for x in members
        )
        return self.combine([x.output.transform(own) for x, own in zip(members, sums, strict=True)])

    def for_later(self, fraction: float, weights: tuple[float, ...]) -> Self:
        kept = [x for x in zip(self.members.items(), weights or self.weights, strict=True) if x[1]]
        members = {
            name: replace(x, member=x.member.for_later(fraction, ())) for (name, x), _ in kept
        }
        return type(self)(members, tuple(weight for _, weight in kept), self.classifies)

    def combine(self, predictions: Sequence[F64x2]) -> F64x2:
        """Return the raw sums for the members' predictions, before any stacking."""
        if not self.classifies:
            return weighted_mean(predictions, self.weights)
        pairs = zip(self.weights, predictions, strict=True)
        return reduce(np.add, (weight * floored_log(p) for weight, p in pairs))

    def spread(self, features: Features) -> Spread:
        spreads = [x.spread(x.feature_map.encode(features.table)) for x in self.members.values()]
        return Spread.blended(spreads, self.weights)

    def importances(self, feature_map: FeatureMap) -> F64:
        pairs = zip(self.weights, self.members.values(), strict=True)
        return reduce(np.add, (weight * model.importances() for weight, model in pairs))

    def used_columns(self, feature_map: FeatureMap) -> Mask:
        return np.asarray(np.any([x.used_columns() for x in self.members.values()], axis=0))

    def apply(self, features: Features, n_jobs: int | None) -> I32x2:
        models, table = self.members.values(), features.table
        return np.hstack([x.member.apply(x.feature_map.encode(table), n_jobs) for x in models])

    def entropies(
        self, features: Features, entropy: Callable[[Array], Array], n_jobs: int | None
    ) -> Array:
        """Return a classifier's entropies, as `uncertainty.Ensemble` describes them."""
        each = [model.predict(features.table, n_jobs) for model in self.members.values()]
        within = np.average(list(map(entropy, each)), axis=0, weights=self.weights)
        return np.stack([within, within, entropy(np.average(each, 0, self.weights))], axis=1)

    def to_state(self) -> State:
        pairs = zip(self.members.items(), self.weights, strict=True)
        return {
            "members": [{"name": name, "weight": w, **x.core_state()} for (name, x), w in pairs],
            "residual_model": self.residual_model and self.residual_model.to_state(),
        }

    @classmethod
    def from_state(
        cls, state: State, schema: Schema, feature_map: FeatureMap, output: Output
    ) -> Self:
        target = output.target
        fits = output.link is blend_output(target).link and output.levels is None
        require(fits, "its blend does not fit its output")
        members, weights = read_members(state, schema, target)
        later = output.horizon.weights if output.horizon else ()
        valid = not later or (len(later) == len(weights) and any(later))
        require(valid, "its later weights are invalid")
        blend = cls(members, weights, target.classifies)
        if state["residual_model"] is None:
            return blend
        residuals = ResidualModel.from_state(state["residual_model"], blend, feature_map, output)
        return replace(blend, residual_model=residuals)


@NOISES.register
@dataclass(frozen=True, eq=False, kw_only=True)
class BlendNoise(ResidualNoise):
    """A blend's distribution. If it `is_shared`, its residual model is the blend's own."""

    kind = "blend"

    weights: tuple[float, ...]
    is_shared: bool

    def variance_parts(self, inputs: Inputs) -> Array:
        """Count as much of the variance as epistemic as the members' means disagree."""
        parts = super().variance_parts(inputs)
        offsets = inputs.spread.offsets[:, :, : len(self.weights)] / self.scale[:, None]
        disagreement = (offsets**2 * self.weights).sum(axis=2)
        fraction = np.minimum(disagreement / parts.sum(axis=0).diagonal(0, 1, 2), 1).mean(axis=1)
        moved = parts[:2] * fraction[:, None, None]
        parts += [*-moved, moved.sum(axis=0)]
        return parts

    def own_state(self) -> State:
        return {"residual_model": None, "centre": None} if self.is_shared else super().own_state()

    @staticmethod
    def read_own_state(
        state: State, member: Blend, feature_map: FeatureMap, output: Output
    ) -> dict[str, Any]:
        if state["residual_model"] is not None:
            own = ResidualNoise.read_own_state(state, member, feature_map, output)
            return own | {"weights": member.weights, "is_shared": False}
        model = member.residual_model
        require(model and np.array_equal(state["scale"], model.scale), "its noise has no model")
        return {"residual_model": model, "weights": member.weights, "is_shared": True}


def read_members(
    state: State, schema: Schema, target: Target
) -> tuple[dict[str, Model], tuple[float, ...]]:
    """Return the members in a blend's state, and their weights."""
    states = state["members"]
    require(all(x["member"]["kind"] != Blend.kind for x in states), "a blend is inside another")
    members = {str(x["name"]): Model.from_core_state(x, schema, target) for x in states}
    weights = tuple(float(x["weight"]) for x in states)
    valid = 0 < len(members) == len(weights) and all(0 <= w < np.inf for w in weights)
    require(valid, "a member's name or weight is invalid")
    return members, weights


def blend_output(target: Target) -> Output:
    """Return a blend's output. For a target on the log scale, its members predict the log."""
    if target.classifies:
        return Output(target, Link.SOFTMAX)
    return Output(target, Link.LOG if target.on_log_scale else Link.IDENTITY, clips=True)


def floored_log(probabilities: F64x2) -> F64x2:
    """Return what a classifier adds to a blend, before its weight."""
    logs: F64x2 = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
    return logs
