"""The distribution of a booster or of Auto: a small soft forest, fitted to held-out errors."""

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from weald.distributions.components import Components, centred, outer, scatter, split_covariance
from weald.models.noise.error_features import ErrorFeatures
from weald.models.noise.extrapolation import added_covariances, read_growth
from weald.models.noise.leaves import TINY, read_evidence
from weald.models.noise.soft import raw_components
from weald.models.noise.spread_calibration import are_sizes
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.predictor import Routing, SoftPredictor
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.table import Table

if TYPE_CHECKING:
    from weald.models.model import Model

_FARTHEST_PULL = 20.0
_STRAY_WIDTH, _LEAF_WIDTH = 3.0, 0.02  # In standard deviations of the draws.


class Centring(enum.StrEnum):
    """How a row's mixture is made to have the model's answer for its mean."""

    NONE = "none"
    SHIFT = "shift"  # The forest's components move together, and widen by as much.
    TILT = "tilt"  # Each component moves in proportion to its variance, so a spike stays in place.


class NoiseScale(NamedTuple):
    """A first guess at the size of a row's error, for the forest to refine.

    In `unit`s, that size is exp(intercept + powers @ log spreads), output by output.
    """

    unit: F64
    intercept: F64
    powers: F64x2

    def log_spreads(self, clues: ErrorFeatures) -> F64x3:
        logs: F64x3 = np.log(np.minimum(clues.spreads / self.unit[:, None], 1e30) + 0.1)
        return logs

    def sizes(self, clues: ErrorFeatures) -> F64x2:
        logs = self.intercept + (self.powers * self.log_spreads(clues)).sum(axis=2)
        sizes: F64x2 = self.unit * np.exp(logs.clip(-30, 30))
        return sizes

    def inputs(self, known: F64x2, clues: ErrorFeatures) -> F64x2:
        """Return what the forest reads: some features, the answers, the spreads and the pulls."""
        pulls = (clues.pulls / self.sizes(clues)[:, :, None]).clip(-_FARTHEST_PULL, _FARTHEST_PULL)
        parts = known[:, None], clues.answers[:, None], self.log_spreads(clues), pulls
        return np.hstack([x.reshape(len(x), x.shape[1] * x.shape[2]) for x in parts])


@dataclass(frozen=True, eq=False)
class ResidualNoise:
    """A target is the answer, plus the gauge's size times a draw from the forest.

    Attributes:
        features: those of the model's that the forest reads.
        variance: that of all the draws that it was fitted to, in the units of its leaves.
        stray: the weight of one more component, for errors larger than any that were held out.
        leaf_share: of the rest, what goes to a narrow component on each extra tree's leaf.
        growth: the variance that the footprint's excess adds, (n_columns, d).
    """

    features: I64
    gauge: NoiseScale
    forest: SoftEnsemble
    variance: F64
    stray: float
    leaf_share: float
    centring: Centring
    growth: F64x2 | None
    evidence: int

    @cached_property
    def scale(self) -> F64:
        return np.ldexp(0.5, np.frexp(self.gauge.unit)[1])

    def n_components(self, model: "Model") -> int:
        return self.forest.n_leaves + 1 + (len(model.parts[1].trees) if self.leaf_share else 0)

    def components(self, model: "Model", features: Features) -> Components:
        parts = self.mixtures(features.columns(self.features), ErrorFeatures.of(model, features))
        parts.covariances[:] += added_covariances(model, features.table, self.growth)[..., None]
        return parts

    def mixtures(self, known: F64x2, clues: ErrorFeatures) -> Components:
        """Return those of rows with these features and clues, without any growth."""
        widths, _, raw = self._consult(known, clues)
        means = clues.answers[:, :, None] + (widths * self.scale)[:, :, None] * raw.means
        return Components(raw.weights, means, raw.covariances * outer(widths)[..., None])

    def mean(self, model: "Model", features: Features) -> F64x2:
        clues = ErrorFeatures.of(model, features)
        if self.centring is Centring.TILT:
            return clues.answers
        widths, _, raw = self._consult(features.columns(self.features), clues)
        shift = widths * self.scale * (raw.weights[:, None] * raw.means).sum(axis=2)
        return np.asarray(clues.answers + shift)

    def split(self, model: "Model", features: Features) -> Array:
        """Of a blend's variance, as much is epistemic as its members' means disagree."""
        clues = ErrorFeatures.of(model, features)
        widths, routing, raw = self._consult(features.columns(self.features), clues)
        within, between = split_covariance(raw, centred(raw, np.ones_like(self.scale))[1])
        by_tree = routing._replace(outputs=raw.means[:, :, : self.forest.n_leaves]).by_tree()
        shares = np.full((len(by_tree), len(self.forest)), self._own_share / len(self.forest))
        trees = scatter(shares, by_tree - by_tree.mean(axis=2, keepdims=True))
        routed = between - trees
        np.einsum("rii->ri", routed)[:] = np.maximum(routed.diagonal(0, 1, 2), 0)
        parts = np.array([within, routed, trees]) * outer(widths)
        if model.parts:
            offsets = clues.pulls[:, :, : len(model.parts)] / self.scale[:, None]
            disagreement = (offsets**2 * model.weights).sum(axis=2)
            share = np.minimum(disagreement / parts.sum(axis=0).diagonal(0, 1, 2), 1).mean(axis=1)
            moved = parts[:2] * share[:, None, None]
            parts += [*-moved, moved.sum(axis=0)]
        parts[2] += added_covariances(model, features.table, self.growth)
        return np.asarray(parts)

    def _consult(self, known: F64x2, clues: ErrorFeatures) -> tuple[F64x2, Routing, Components]:
        """Return the mixtures of the errors last, and first their units over the scale."""
        forest, sizes = self.forest, self.gauge.sizes(clues)
        routing = self._predictor.route(self.gauge.inputs(known, clues))
        weights, means, covariances = raw_components(forest, routing)
        origin = -forest.centre / forest.scale
        if self.centring is Centring.SHIFT:
            covariances = covariances + outer(routing.mean() - origin)[..., None]
            origin = routing.mean()
        pieces = [
            (self._own_share * weights, means - origin[..., None], covariances),
            _around(np.zeros((*sizes.shape, 1)), self.stray, _STRAY_WIDTH**2 * self.variance),
        ]
        if self.leaf_share:
            leaves = clues.leaves / (sizes * forest.scale)[:, :, None]
            share = (1 - self.stray) * self.leaf_share
            pieces.append(_around(leaves, share, _LEAF_WIDTH**2 * self.variance))
        joined = (np.concatenate(arrays, axis=-1) for arrays in zip(*pieces, strict=True))
        raw = Components(*map(np.ascontiguousarray, joined))
        if self.centring is Centring.TILT:
            variances = raw.covariances.diagonal(0, 1, 2).swapaxes(1, 2)
            mean, variance = (
                (raw.weights[:, None] * x).sum(axis=2) for x in (raw.means, variances)
            )
            raw.means[:] -= variances * (mean / variance)[:, :, None]
        return sizes / self.scale * forest.scale, routing, raw

    @property
    def _own_share(self) -> float:
        """The forest's share of the mixture."""
        return (1 - self.stray) * (1 - self.leaf_share)

    @cached_property
    def _predictor(self) -> SoftPredictor:
        return SoftPredictor(self.forest)

    def to_state(self) -> State:
        plain = ("features", "variance", "stray", "leaf_share", "growth", "evidence")
        return {
            "kind": "residuals",
            "centring": self.centring.value,
            "gauge": self.gauge._asdict(),
            "forest": self.forest.to_state(),
            **{name: getattr(self, name) for name in plain},
        }

    @classmethod
    def from_state(cls, state: State, model: "Model") -> Self:
        d, levels = model.target.n_outputs, model.feature_map.feature_levels
        features = array(state, "features", np.int64, (None,))
        require(((features >= 0) & (features < len(levels))).all(), "its noise reads no feature")
        clues = ErrorFeatures.of(
            model, model.feature_map.encode(Table(np.empty((0, model.schema.n_columns))))
        )
        shapes = {"unit": (d,), "intercept": (d,), "powers": clues.spreads.shape[1:]}
        gauge = NoiseScale(
            *(array(state["gauge"], x, np.float64, shapes[x]) for x in NoiseScale._fields)
        )
        valid = are_sizes(gauge.unit, np.abs(gauge.intercept), gauge.powers) and gauge.unit.all()
        require(valid, "its noise has no scale")
        n_inputs = gauge.inputs(np.empty((0, len(features))), clues).shape[1]
        inputs = FeatureMap.plain(np.pad(levels[features], (0, n_inputs - len(features))))
        forest = SoftEnsemble.from_state(state["forest"], inputs, model.target)
        stray, leaf_share = float(state["stray"]), float(state["leaf_share"])
        are_shares = 0 <= stray < 1 and 0 <= leaf_share < 1
        has_leaves = len(model.parts) > 1 and model.parts[1].trees.averaged
        require(are_shares and (has_leaves or not leaf_share), "its noise has an invalid share")
        variance = array(state, "variance", np.float64, (d,))
        growth = read_growth(state, model)
        require(are_sizes(variance), "its noise has an invalid variance")
        centring, evidence = Centring(state["centring"]), read_evidence(state) or 0
        return cls(features, gauge, forest, variance, stray, leaf_share, centring, growth, evidence)


def _around(means: F64x3, share: float, variances: F64) -> Components:
    """Return components of equal weight and width, which together have this share."""
    n, d, k = means.shape
    covariances = np.broadcast_to(np.diag(variances + TINY)[:, :, None], (n, d, d, k))
    return Components(np.full((n, k), share / k), means, covariances)
