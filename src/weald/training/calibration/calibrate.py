"""`calibrate`: choose the calibration that a model needs, and fit it to held-out rows."""

from typing import Any

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model, has_member
from weald.models.output import Link
from weald.models.soft.member import SoftTrees
from weald.training.calibration.forests import calibrate_forest
from weald.training.calibration.probabilities import fit_inverse_temperature
from weald.training.calibration.quantiles import calibrate_quantiles
from weald.training.calibration.residuals import add_residual_noise
from weald.training.calibration.settings import Calibration
from weald.training.calibration.soft_trees import calibrate_soft_trees
from weald.training.held_out import HeldOut, joined


def calibrate(model: Model[Any], held_out: list[HeldOut], settings: Calibration) -> Model[Any]:
    """Return the model, calibrated. Each held-out set's model is this one, or one fitted alike."""
    if has_member(model, SoftTrees):
        return calibrate_soft_trees(model, held_out, settings)
    if has_member(model, HardTrees) and model.member.trees.averaged:
        return calibrate_forest(model, held_out, settings)
    if model.output.levels is not None:
        return calibrate_quantiles(model, held_out, settings)
    if not model.target.classifies:
        return add_residual_noise(model, held_out, settings)
    sums = np.concatenate(
        [x.model.member.predict(x.features, settings.n_threads) for x in held_out]
    )
    logits = np.hstack([0 * sums, sums]) if model.output.link is Link.LOGISTIC else sums
    offsets = None
    if (offset := model.output.offset) is not None:
        offsets = np.concatenate([offset.terms(x.features.table) for x in held_out])
        offsets = np.c_[0 * offsets, offsets]
    factor = fit_inverse_temperature(logits, *joined(held_out), settings.n_trained, offsets)
    return model.with_output(factor=factor)
