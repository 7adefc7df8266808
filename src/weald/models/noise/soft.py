"""The distribution of a soft regressor: the mixture of all its leaves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from weald.distributions.components import (
    Components,
    centred,
    invert,
    outer,
    scatter,
    split_covariance,
)
from weald.models.noise.extrapolation import added_covariances, read_growth
from weald.models.noise.leaves import TINY, read_calibration
from weald.models.noise.spread_calibration import SpreadCalibration
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.predictor import Routing
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.runtime.state import State
from weald.tables.features.feature_map import Features
from weald.tables.table import Table

if TYPE_CHECKING:
    from weald.models.model import Model


@dataclass(frozen=True, eq=False)
class SoftNoise:
    """What soft trees add to their leaves' own spread. Variances are in units of `scale` squared.

    Once calibrated, the variances gain the footprint's excess times `growth`, (n_columns, d).
    """

    scale: F64
    stretch: SpreadCalibration | None = None
    growth: F64x2 | None = None
    evidence: int | None = None  # The number of rows behind the calibration, if one was wanted.

    def n_components(self, model: "Model") -> int:
        return model.soft.n_leaves

    def components(self, model: "Model", features: Features) -> Components:
        block = features.block(slice(None))
        raw = raw_components(model.soft, model.soft_predictor.route(block))
        parts = self._calibrated(model, block, raw)
        means = model.soft.centre[:, None] + self.scale[:, None] * parts.means
        return Components(*map(np.ascontiguousarray, (parts.weights, means, parts.covariances)))

    def split(self, model: "Model", features: Features) -> Array:
        block = features.block(slice(None))
        routing, soft = model.soft_predictor.route(block), model.soft
        means = routing.by_tree()
        offsets = routing.outputs - means.repeat(soft.leaves.shape[1], axis=2)
        shares = np.full((len(block), len(soft)), 1 / len(soft))
        between = scatter(shares, means - means.mean(axis=2, keepdims=True))
        parts = np.array([*split_covariance(raw_components(soft, routing), offsets), between])
        if self.stretch is not None:
            parts = self.stretch.apply_to_parts(parts)
        parts[2] += self._grown(model, block)
        return parts

    def log_density(self, model: "Model", block: F64x2, outputs: I64, y: F64) -> tuple[F64, F64x2]:
        """Return the log density of some outputs at y, and its derivatives by the features."""
        predictor, soft = model.soft_predictor, model.soft
        routing, d = predictor.route(block), len(self.scale)
        raw = raw_components(soft, routing)
        weights, means, covariances = self._calibrated(model, block, raw)
        precisions, log_determinants = invert(covariances[:, outputs][:, :, outputs])
        errors = ((y - soft.centre[outputs]) / self.scale[outputs])[:, None] - means[:, outputs]
        pulls = np.einsum("rijk,rjk->rik", precisions, errors)
        scores = np.log(weights + 1e-300) - ((pulls * errors).sum(axis=1) + log_determinants) / 2
        top = scores.max(axis=1, keepdims=True)
        posterior = np.exp(scores - top)
        mass = posterior.sum(axis=1, keepdims=True)
        posterior /= mass
        value = (top + np.log(mass))[:, 0] - np.log(self.scale[outputs] * np.sqrt(2 * np.pi)).sum()

        # The derivatives by each mean, and by a covariance that is added to all components.
        by_mean, by_added = np.zeros(means.shape), np.zeros((len(block), d, d))
        by_mean[:, outputs] = posterior[:, None] * pulls
        by_added[:, outputs[:, None], outputs] = (
            scatter(posterior, pulls) - np.einsum("rk,rijk->rij", posterior, precisions)
        ) / 2
        by_path = posterior
        if self.stretch is not None:
            by_weight, by_mean = _through_stretch(self.stretch, raw, by_mean, by_added)
            by_path = posterior + weights * by_weight
        by_feature = predictor.by_features(block, routing, by_path, by_mean)
        if self.growth is not None and self.evidence is not None and model.summary:
            columns, factors = slice(len(self.growth)), by_added.diagonal(0, 1, 2) @ self.growth.T
            by_feature[:, columns] += model.summary.excess_gradient(block[:, columns], factors)
        return value, by_feature

    def _calibrated(self, model: "Model", block: F64x2, raw: Components) -> Components:
        parts = raw if self.stretch is None else self.stretch.apply(raw, np.ones_like(self.scale))
        return parts._replace(covariances=parts.covariances + self._grown(model, block)[..., None])

    def _grown(self, model: "Model", block: F64x2) -> F64x3:
        growth = None if self.evidence is None else self.growth
        return added_covariances(model, Table(block[:, : model.schema.n_columns]), growth, 1.0)

    def to_state(self) -> State:
        stretch = self.stretch and self.stretch._asdict()
        return {
            "kind": "soft",
            "stretch": stretch,
            "growth": self.growth,
            "evidence": self.evidence,
        }

    @classmethod
    def from_state(cls, state: State, model: "Model") -> Self:
        stretch, evidence = read_calibration(state, len(model.soft.scale))
        return cls(model.soft.scale, stretch, read_growth(state, model), evidence)


def raw_components(soft: SoftEnsemble, routing: Routing) -> Components:
    """Return the uncalibrated mixtures, with standardised means. They are views: do not write."""
    covariances = np.moveaxis(np.concatenate(soft.covariances), 0, -1)
    covariances = np.ascontiguousarray(covariances + TINY * np.eye(len(covariances))[:, :, None])
    repeated = np.broadcast_to(covariances, (len(routing.weights), *covariances.shape))
    return Components(routing.weights, routing.outputs, repeated)


def _through_stretch(
    stretch: SpreadCalibration, raw: Components, by_mean: F64x3, by_added: F64x3
) -> tuple[F64x2, F64x3]:
    """Return the derivatives by the raw weights and means, which also move the row's mean and T."""
    offsets = centred(raw, np.ones_like(stretch.shrink))[1]
    by_centre = ((1 - stretch.shrink) * by_mean.sum(axis=2))[:, :, None]
    by_total = by_added * outer(stretch.widen)
    leverage = by_total @ offsets
    by_weight = ((by_centre + leverage) * offsets).sum(axis=1)
    by_weight += np.einsum("rij,rijk->rk", by_total, raw.covariances)
    by_weight -= (raw.weights * by_weight).sum(axis=1, keepdims=True)
    shared = raw.weights[:, None] * (by_centre + 2 * leverage)
    return by_weight, stretch.shrink[:, None] * by_mean + shared
