"""`calibrate`: choose the calibration that a model needs, and fit it to held-out rows."""

from typing import Any

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model, has_member
from weald.models.noise.residuals import ResidualNoise
from weald.models.output import Link
from weald.models.soft.member import SoftTrees
from weald.training.calibration.forests import calibrate_forest, held_out_spread
from weald.training.calibration.latent import has_atoms
from weald.training.calibration.probabilities import fit_inverse_temperature
from weald.training.calibration.quantiles import calibrate_quantiles
from weald.training.calibration.residuals import add_residual_noise
from weald.training.calibration.settings import Calibration
from weald.training.calibration.soft_trees import calibrate_soft_trees
from weald.training.held_out import HeldOut, joined


def calibrate(model: Model[Any], held_out: list[HeldOut], settings: Calibration) -> Model[Any]:
    """Return the model, calibrated. Each held-out set's model is this one, or one fitted alike."""
    if has_member(model, SoftTrees):
        if not _needs_residual_noise(model, held_out):
            return calibrate_soft_trees(model, held_out, settings)
    elif has_member(model, HardTrees) and model.member.trees.averaged:
        if not _needs_residual_noise(model, held_out):
            return calibrate_forest(model, held_out, settings)
        spreads = [held_out_spread(x, settings.n_threads) for x in held_out]
        return add_residual_noise(model, held_out, spreads, settings)
    if model.output.levels is not None:
        model = calibrate_quantiles(model, held_out, settings)
        if not _needs_residual_noise(model, held_out):
            return model
    if not model.target.classifies:
        return add_residual_noise(
            model, held_out, [x.model.spread(x.features) for x in held_out], settings
        )
    sums = np.concatenate([x.model.sums(x.features, settings.n_threads) for x in held_out])
    logits = np.hstack([0 * sums, sums]) if model.output.link is Link.LOGISTIC else sums
    offsets = None
    if (offset := model.output.offset) is not None:
        offsets = np.concatenate([offset.terms(x.features.table) for x in held_out])
        offsets = np.c_[0 * offsets, offsets]
    factor = fit_inverse_temperature(logits, *joined(held_out), settings.n_trained, offsets)
    return model.with_output(factor=factor)


def _needs_residual_noise(model: Model, held_out: list[HeldOut]) -> bool:
    """Tell whether many targets lie at a bound, which leaves or a few quantiles cannot show."""
    if model.noise is None or model.target.on_log_scale:
        return False
    y, support = joined(held_out)[0], model.target.real_support
    return isinstance(model.noise, ResidualNoise) or has_atoms(support, y)
