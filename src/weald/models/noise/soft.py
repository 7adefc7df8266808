"""`SoftNoise`: a soft regressor's distribution, which is the mixture of all its leaves."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from weald.distributions.components import (
    Components,
    centred,
    invert,
    outer,
    scatter,
    split_covariance,
)
from weald.models.noise.base import NOISES, TINY, Noise
from weald.models.noise.spread_calibration import SpreadCalibration
from weald.models.output import Output
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.predictor import Routing, SoftPredictor
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.runtime.state import State, require
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.summary.training_summary import TrainingSummary
from weald.tables.table import Table


class Routed(NamedTuple):
    soft: SoftEnsemble
    routing: Routing


@NOISES.register
@dataclass(frozen=True, eq=False, kw_only=True)
class SoftNoise(Noise[Routed]):
    """The leaves' own normal distributions, calibrated. Only then do they widen off the data."""

    kind = "soft"
    margin = 1.0

    calibration: SpreadCalibration | None = None

    @property
    def extrapolates(self) -> bool:
        return super().extrapolates and self.n_held_out is not None

    def n_components(self, member: SoftPredictor) -> int:
        return member.soft.n_leaves

    def inputs(self, member: SoftPredictor, output: Output, features: Features) -> Routed:
        return Routed(member.soft, member.route(features.block(slice(None))))

    def components(self, inputs: Routed) -> Components:
        raw = raw_components(*inputs)
        parts = self._calibrated(raw) if self.calibration else Components(*(x.copy() for x in raw))
        parts.means[:] *= self.scale[:, None]
        parts.means[:] += inputs.soft.centre[:, None]
        return parts

    def variance_parts(self, inputs: Routed) -> Array:
        (soft, routing), means = inputs, inputs.routing.by_tree()
        offsets = routing.outputs - means.repeat(soft.leaves.shape[1], axis=2)
        weights = np.full((len(means), len(soft)), 1 / len(soft))
        between = scatter(weights, means - means.mean(axis=2, keepdims=True))
        parts = np.array([*split_covariance(raw_components(*inputs), offsets), between])
        return parts if self.calibration is None else self.calibration.apply_to_parts(parts)

    def log_density(
        self,
        predictor: SoftPredictor,
        summary: TrainingSummary | None,
        block: F64x2,
        outputs: I64,
        y: F64,
    ) -> tuple[F64, F64x2]:
        """Return the log density of some outputs at y, and its derivatives by the features.

        It is that of the latent mixture, before any warp, rounding or clipping.
        """
        soft, routing, d = predictor.soft, predictor.route(block), len(self.scale)
        raw, columns = raw_components(soft, routing), slice(len(soft.sensitivity))
        weights, means, covariances = self._calibrated(raw)
        extra = self.extra_covariances(summary, Table(block[:, columns]))
        covariances = covariances + extra[..., None]
        precisions, log_determinants = invert(covariances[:, outputs][:, :, outputs])
        errors = ((y - soft.centre[outputs]) / self.scale[outputs])[:, None] - means[:, outputs]
        scaled_errors = np.einsum("rijk,rjk->rik", precisions, errors)
        scores = (
            np.log(weights + 1e-300) - ((scaled_errors * errors).sum(axis=1) + log_determinants) / 2
        )
        top = scores.max(axis=1, keepdims=True)
        posterior = np.exp(scores - top)
        mass = posterior.sum(axis=1, keepdims=True)
        posterior /= mass
        value = (top + np.log(mass))[:, 0] - np.log(self.scale[outputs] * np.sqrt(2 * np.pi)).sum()

        # The derivatives by each mean, and by a covariance that is added to all components.
        by_mean, by_added = np.zeros(means.shape), np.zeros((len(block), d, d))
        by_mean[:, outputs] = posterior[:, None] * scaled_errors
        by_added[:, outputs[:, None], outputs] = (
            scatter(posterior, scaled_errors) - np.einsum("rk,rijk->rij", posterior, precisions)
        ) / 2
        by_path = posterior
        if self.calibration is not None:
            by_weight, by_mean = _through_calibration(self.calibration, raw, by_mean, by_added)
            by_path = posterior + weights * by_weight
        by_feature = predictor.by_features(block, routing, by_path, by_mean)
        if self.extrapolates and self.extrapolation is not None and summary is not None:
            factors = by_added.diagonal(0, 1, 2) @ self.extrapolation.T
            by_feature[:, columns] += summary.excess_gradient(block[:, columns], factors)
        return value, by_feature

    def _calibrated(self, raw: Components) -> Components:
        if self.calibration is None:
            return raw
        return self.calibration.apply(raw, np.ones_like(self.scale))

    def own_state(self) -> State:
        return {"calibration": self.calibration and self.calibration._asdict()}

    @staticmethod
    def read_own_state(
        state: State, member: SoftPredictor, feature_map: FeatureMap, output: Output
    ) -> dict[str, Any]:
        scale = member.soft.scale
        require(np.array_equal(state["scale"], scale), "its noise does not fit its trees")
        return {"calibration": SpreadCalibration.from_state(state["calibration"], len(scale))}


def raw_components(soft: SoftEnsemble, routing: Routing) -> Components:
    """Return the uncalibrated mixtures, with standardised means. They are views: do not write."""
    covariances = soft.covariances_by_leaf + TINY * np.eye(len(soft.scale))[:, :, None]
    repeated = np.broadcast_to(covariances, (len(routing.weights), *covariances.shape))
    return Components(routing.weights, routing.outputs, repeated)


def _through_calibration(
    calibration: SpreadCalibration, raw: Components, by_mean: F64x3, by_added: F64x3
) -> tuple[F64x2, F64x3]:
    """Return the derivatives by the raw weights and means, which also move the row's mean and T."""
    offsets = centred(raw, np.ones_like(calibration.shrink))[1]
    by_centre = ((1 - calibration.shrink) * by_mean.sum(axis=2))[:, :, None]
    by_total = by_added * outer(calibration.widen)
    leverage = by_total @ offsets
    by_weight = ((by_centre + leverage) * offsets).sum(axis=1)
    by_weight += np.einsum("rij,rijk->rk", by_total, raw.covariances)
    by_weight -= (raw.weights * by_weight).sum(axis=1, keepdims=True)
    shared = raw.weights[:, None] * (by_centre + 2 * leverage)
    return by_weight, calibration.shrink[:, None] * by_mean + shared
