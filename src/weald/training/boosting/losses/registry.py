"""The built-in losses by name, and how the estimators' `loss` parameter becomes a `Loss`.

To add a loss, write its formula in `derivatives`, subclass `Loss`, and enter the class here.
"""

from typing import Any

from weald.tables.targets.target import Target
from weald.training.boosting.losses import censored, classification, regression, robust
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
    "censored": censored.Censored,
}
CLASSIFICATION_LOSSES: dict[str, type[Loss]] = {"log_loss": classification.LogLoss}

LOSS_PARAMETERS = {name for cls in REGRESSION_LOSSES.values() for name in cls.parameters}
"""The regressor's parameters that only some losses use."""


def loss_class(loss: object) -> type[Loss]:
    """Return the class of a named loss, the squared error's for "auto", or else `CustomLoss`.

    scikit-learn reads an estimator's tags before its parameters are checked, so this never raises.
    """
    named = REGRESSION_LOSSES | CLASSIFICATION_LOSSES | {"auto": regression.SquaredError}
    return named.get(str(loss), CustomLoss)


def choose_loss(target: Target, needs_log_link: bool = False) -> str:
    """Return the name of the loss that "auto" stands for."""
    if target.classifies:
        return "log_loss"
    if target.is_censored:
        return "censored"
    if needs_log_link:
        return "poisson" if target.real_support.is_integer.all() else "tweedie"
    return "squared_error"


def default_loss(target: Target, needs_log_link: bool = False) -> Loss:
    """Return the loss of `choose_loss`, with its default parameters."""
    return loss_class(choose_loss(target, needs_log_link)).for_target(target)


def make_loss(loss: str | LossFunction, target: Target, parameters: dict[str, Any]) -> Loss:
    """Return a new loss from its name or function, with the estimator `parameters` it takes."""
    if callable(loss):
        built_in = loss_class("log_loss" if target.classifies else "squared_error")
        return CustomLoss(loss, built_in.for_target(target))
    cls = loss_class(loss)
    return cls.for_target(target, **{name: float(parameters[name]) for name in cls.parameters})
