"""Fit an additive model: ridge or logistic regression on a piecewise-linear basis."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from weald.models.model import Model
from weald.models.network import Network
from weald.runtime.arrays import F64, F64x2
from weald.training.networks.dataset import NetworkData

N_RAMPS = 8
_PENALTIES = 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1

_CONSTANT = 100.0  # The intercept's input is large, so that its penalty is slight.
_STEPS = 20


def fit_path(data: NetworkData) -> Iterator[Model[Network]]:
    """Yield a model for each penalty. Each fit starts from the one before.

    L-BFGS works along the principal axes of the inputs, scaled to make the curvature about 1.
    """
    design = np.c_[np.full(len(data.inputs), _CONSTANT), data.inputs]
    variances, axes = np.linalg.eigh(design.T @ (design * data.weights.mean(axis=1)[:, None]))
    rotated, found = design @ axes, np.zeros((len(axes), data.targets.shape[1]))
    for penalty in _PENALTIES:
        curvatures = variances.clip(0) * (0.15 if data.target.classifies else 1.0) + penalty
        found = minimise(data, rotated, penalty, found, curvatures[:, None] ** -0.5)
        layer = axes @ found
        yield data.model([np.vstack([_CONSTANT * layer[0], layer[1:]])])


def minimise(data: NetworkData, design: Any, penalty: float, start: F64x2, units: F64x2) -> F64x2:
    """Return the penalised slopes of a dense or sparse design. The search is in these `units`."""

    def loss(numbers: F64) -> tuple[float, F64]:
        slopes = numbers.reshape(start.shape) * units
        outputs = design @ slopes
        gradient = design.T @ data.residuals(outputs) + penalty * slopes
        return data.loss(outputs) + penalty * (slopes**2).sum() / 2, (gradient * units).ravel()

    options = {"jac": True, "method": "L-BFGS-B", "options": {"maxiter": _STEPS, "ftol": 1e-6}}
    found = scipy.optimize.minimize(loss, (start / units).ravel(), **options)
    return np.asarray(found.x.reshape(start.shape) * units)
