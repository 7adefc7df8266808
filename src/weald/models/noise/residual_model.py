"""`ResidualModel`: a small soft forest that predicts the distribution of a model's residuals."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from weald.distributions.components import Components, outer
from weald.models.member import Member
from weald.models.noise.base import TINY, are_sizes
from weald.models.noise.soft import raw_components
from weald.models.output import Output
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.predictor import Routing, SoftPredictor
from weald.models.spread import Spread
from weald.runtime.arrays import F64, I64, F64x2, F64x3
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import FeatureMap
from weald.tables.table import Table

_FARTHEST_OFFSET = 20.0
_LEAF_WIDTH = 0.02  # In standard deviations of the scaled residuals.


class Centring(enum.StrEnum):
    """How a row's mixture is made to have the model's prediction for its mean."""

    NONE = "none"
    SHIFT = "shift"  # The forest's components move together, and widen by as much.
    TILT = "tilt"  # Each component moves in proportion to its variance, so a spike stays in place.


class NoiseScale(NamedTuple):
    """A log-linear first estimate of the size of a row's residual, for the forest to refine.

    In `unit`s, that size is exp(intercept + powers @ log deviations), output by output.
    """

    unit: F64
    intercept: F64
    powers: F64x2

    def log_deviations(self, spread: Spread) -> F64x3:
        logs: F64x3 = np.log(np.minimum(spread.deviations / self.unit[:, None], 1e30) + 0.1)
        return logs

    def sizes(self, spread: Spread) -> F64x2:
        logs = self.intercept + (self.powers * self.log_deviations(spread)).sum(axis=2)
        sizes: F64x2 = self.unit * np.exp(logs.clip(-30.0, 30.0))
        return sizes

    def forest_inputs(self, known: F64x2, spread: Spread) -> F64x2:
        """Return what the forest reads: some features, the means, deviations and offsets."""
        offsets = spread.offsets / self.sizes(spread)[:, :, None]
        parts = self.log_deviations(spread), offsets.clip(-_FARTHEST_OFFSET, _FARTHEST_OFFSET)
        flat = [x.reshape(len(x), x.shape[1] * x.shape[2]) for x in parts]
        return np.concatenate([known, spread.mean, *flat], axis=1)


@dataclass(frozen=True, eq=False)
class ResidualModel:
    """A target is the prediction, plus the row's size by `noise_scale` times a draw from `forest`.

    Its methods take the `known` values of its `features`, and the predictions' `Spread`.

    Attributes:
        features: those of the model's that the forest reads.
        variance: that of all the draws that it was fitted to, in the units of its leaves.
        outlier_weight: that of one more component, for residuals larger than any held-out one.
        outlier_width: its width for each output, in standard deviations of those draws.
        n_trees: the number of averaged trees whose leaves are in the spread.
        leaf_weight: of the rest, what goes to a narrow component on each of those leaves.
    """

    features: I64
    noise_scale: NoiseScale
    forest: SoftEnsemble
    variance: F64
    outlier_weight: float
    outlier_width: F64
    n_trees: int
    leaf_weight: float = 0.0
    centring: Centring = Centring.NONE

    @cached_property
    def scale(self) -> F64:
        """A power of two for each output. Covariances are in units of its square."""
        return np.ldexp(0.5, np.frexp(self.noise_scale.unit)[1])

    @property
    def n_components(self) -> int:
        return self.forest.n_leaves + 1 + (self.n_trees if self.leaf_weight else 0)

    @property
    def forest_weight(self) -> float:
        return (1 - self.outlier_weight) * (1 - self.leaf_weight)

    def mean(
        self, known: F64x2, spread: Spread, route: Callable[[F64x2], Any] | None = None
    ) -> F64x2:
        """Return the mean of the rows' mixtures. ONNX export traces this, with its own `route`."""
        if self.centring is not Centring.NONE:
            return spread.mean
        sizes, forest = self.noise_scale.sizes(spread), self.forest
        routing = (route or self._predictor.route)(self.noise_scale.forest_inputs(known, spread))
        draws = routing.outputs + (forest.centre / forest.scale)[:, None]
        terms = [self.forest_weight * routing.weights[:, None] * draws]
        terms += [weight * means for weight, means, _ in self._fixed_components(sizes, spread)]
        widths = sizes / self.scale * forest.scale
        shift = widths * self.scale * np.concatenate(terms, axis=2).copy().sum(axis=2)
        mean: F64x2 = spread.mean + shift
        return mean

    def mixtures(self, known: F64x2, spread: Spread) -> Components:
        """Return the distributions of the rows' targets."""
        widths, _, draws = self.draws(known, spread)
        means = spread.mean[:, :, None] + (widths * self.scale)[:, :, None] * draws.means
        return Components(draws.weights, means, draws.covariances * outer(widths)[..., None])

    def draws(self, known: F64x2, spread: Spread) -> tuple[F64x2, Routing, Components]:
        """Return each row's unit over `scale`, its routing, and its residual's mixture in units."""
        forest, sizes = self.forest, self.noise_scale.sizes(spread)
        routing = self._predictor.route(self.noise_scale.forest_inputs(known, spread))
        weights, means, covariances = raw_components(forest, routing)
        origin = -forest.centre / forest.scale
        if self.centring is Centring.SHIFT:
            covariances = covariances + outer(routing.mean() - origin)[..., None]
            origin = routing.mean()
        parts = [(self.forest_weight * weights, means - origin[..., None], covariances)]
        for weight, means, width in self._fixed_components(sizes, spread):
            (n, d, k), covariance = means.shape, np.diag(width**2 * self.variance + TINY)
            covariances = np.broadcast_to(covariance[:, :, None], (n, d, d, k))
            parts.append((np.full((n, k), weight), means, covariances))
        joined = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        raw = Components(*map(np.ascontiguousarray, joined))
        if self.centring is Centring.TILT:
            variances = raw.covariances.diagonal(0, 1, 2).swapaxes(1, 2)
            mean, variance = (
                (raw.weights[:, None] * x).sum(axis=2) for x in (raw.means, variances)
            )
            raw.means[:] -= variances * (mean / variance)[:, :, None]
        return sizes / self.scale * forest.scale, routing, raw

    def _fixed_components(self, sizes: F64x2, spread: Spread) -> list[tuple[float, F64x3, Any]]:
        """Return the weight, means (n, d, k) and width of each set of components of fixed width."""
        found: list[tuple[float, F64x3, Any]]
        found = [(self.outlier_weight, 0.0 * sizes[:, :, None], self.outlier_width)]
        if self.leaf_weight:
            offsets = spread.leaves - spread.mean[:, :, None]
            weight = (1 - self.outlier_weight) * self.leaf_weight / self.n_trees
            found.append((weight, offsets / (sizes * self.forest.scale)[:, :, None], _LEAF_WIDTH))
        return found

    @cached_property
    def _predictor(self) -> SoftPredictor:
        return SoftPredictor(self.forest)

    def to_state(self) -> State:
        plain = ("features", "variance", "outlier_weight", "outlier_width", "leaf_weight")
        return {
            "centring": self.centring.value,
            "noise_scale": self.noise_scale._asdict(),
            "forest": self.forest.to_state(),
            **{name: getattr(self, name) for name in plain},
        }

    @classmethod
    def from_state(
        cls, state: State, member: Member, feature_map: FeatureMap, output: Output
    ) -> Self:
        """Check a state against the shapes of the member's spread."""
        d, levels = output.target.n_outputs, feature_map.feature_levels
        require(not output.target.classifies, "a classifier has a residual model")
        features = array(state, "features", np.int64, (None,))
        require(((features >= 0) & (features < len(levels))).all(), "its noise reads no feature")
        no_rows = feature_map.encode(Table(np.empty((0, len(feature_map.n_levels)))))
        spread = member.spread(no_rows).through(output, no_rows.table)
        shapes = {"unit": (d,), "intercept": (d,), "powers": spread.deviations.shape[1:]}
        scale = NoiseScale(*(array(state["noise_scale"], x, np.float64, shapes[x]) for x in shapes))
        variance, width = (array(state, x, np.float64, (d,)) for x in ("variance", "outlier_width"))
        valid = are_sizes(variance, width, scale.unit, np.abs(scale.intercept), scale.powers)
        require(valid and scale.unit.all(), "its noise has no scale")
        n_inputs = scale.forest_inputs(np.empty((0, len(features))), spread).shape[1]
        inputs = FeatureMap(np.pad(levels[features], (0, n_inputs - len(features))))
        forest = SoftEnsemble.from_state(state["forest"], inputs, output.target)
        outliers, leaves = float(state["outlier_weight"]), float(state["leaf_weight"])
        n_trees, centring = spread.leaves.shape[2], Centring(state["centring"])
        valid = 0 <= outliers < 1 and 0 <= leaves < 1 and (n_trees or not leaves)
        require(valid, "its noise has an invalid weight")
        return cls(features, scale, forest, variance, outliers, width, n_trees, leaves, centring)
