"""The built-in losses by name, and how the estimators' `loss` parameter becomes a `Loss`.

To add a loss, write its formula in `derivatives`, subclass `Loss`, and enter the class here.
"""

from typing import Any

from weald.tables.targets.target import Target
from weald.training.boosting.losses import classification, regression, robust
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.losses.custom import CustomLoss, LossFunction

REGRESSION_LOSSES: dict[str, type[Loss]] = {
    "squared_error": regression.SquaredError,
    "absolute_error": robust.AbsoluteError,
    "huber": robust.Huber,
    "quantile": robust.Quantile,
    "poisson": regression.Poisson,
    "gamma": regression.Gamma,
    "tweedie": regression.Tweedie,
}
CLASSIFICATION_LOSSES: dict[str, type[Loss]] = {"log_loss": classification.LogLoss}

LOSS_PARAMETERS = {name for cls in REGRESSION_LOSSES.values() for name in cls.parameters}
"""The regressor's parameters that only some losses use."""


def loss_class(loss: object) -> type[Loss]:
    """Return the class of a named loss, or `CustomLoss` for any other value.

    scikit-learn reads an estimator's tags before its parameters are checked, so this never raises.
    """
    return (REGRESSION_LOSSES | CLASSIFICATION_LOSSES).get(str(loss), CustomLoss)


def default_loss(target: Target) -> Loss:
    """Return the log loss for classes, and the squared error for numbers."""
    return loss_class("log_loss" if target.classifies else "squared_error")(target.n_columns)


def make_loss(loss: str | LossFunction, target: Target, parameters: dict[str, Any]) -> Loss:
    """Return a new loss from its name or function, with the estimator `parameters` it takes."""
    if callable(loss):
        return CustomLoss(loss, default_loss(target))
    cls = loss_class(loss)
    return cls(target.n_columns, **{name: float(parameters[name]) for name in cls.parameters})
