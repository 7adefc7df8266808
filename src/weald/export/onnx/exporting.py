"""`to_onnx`: export a fitted estimator as an ONNX model."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from weald.estimators.base.estimator import model_of
from weald.estimators.parameters.domains import FRACTION
from weald.estimators.unwrapping import unwrap_predictor
from weald.runtime.state import require
from weald.tables.targets.target import Target

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Any, *, levels: Any = None, missing_text: str = "") -> "ModelProto":
    """Return an ONNX model that gives what `predict` and `predict_proba` do.

    If all columns are numbers, its one input is "X", float64 of shape (N, n_columns). Otherwise
    each column is an input of its own name and of shape (N, 1): strings for text, and float64 for
    the rest, with times in seconds. A regressor's output is "prediction", and a classifier's are
    "label" and "probabilities". Run it in ONNX Runtime 1.25 or later.

    Parameters
    ----------
    model : a fitted estimator without oblique splits
        Of a conformal one, the estimator that predicts is exported, without intervals or sets.
    levels : a level such as 0.9, or a list of them, for a booster with distributions
        The outputs "lower" and "upper" then have `predict_dist`'s interval at each, (N, n_levels).
        Several targets add a last axis.
    missing_text : str
        What stands for a missing value in a text input, as NaN does among numbers. No column may
        have it as a level.
    """
    if find_spec("onnx") is None:
        raise ImportError("weald.to_onnx needs onnx: pip install 'weald[onnx]'")
    from weald.export.onnx.assembly import assemble

    require(isinstance(missing_text, str), f"missing_text must be a string, not {missing_text!r}.")
    wanted = [] if levels is None else list(levels) if np.ndim(levels) else [levels]
    for level in wanted:
        FRACTION.check(levels=level)
    is_plain = not (wanted and (is_classifier(model) or hasattr(model, "predict_interval")))
    require(
        is_plain, "levels is for a booster's regressor. Of a conformal one, pass its estimator_."
    )
    fitted = model_of(unwrap_predictor(model))
    shown = fitted.target
    if shown.classes is not None:  # A conformal one can know classes that its estimator never saw.
        shown = Target(shown.names, 1, model.classes_)
    return assemble(fitted, shown, missing_text, list(map(float, wanted)))
