"""`GradientBoostingRegressor` and `GradientBoostingClassifier`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, overload

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from weald.estimators.booster_base import BoostingEstimator
from weald.estimators.parameters import documented
from weald.runtime.arrays import Array, F64x2
from weald.tables.targets import Target
from weald.training.boosting import losses
from weald.training.boosting.custom_loss import CustomLoss, LossFunction


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingRegressor(RegressorMixin, BoostingEstimator):  # type: ignore[misc]
    """Gradient-boosted trees for one or several numeric targets.

    Each parameter that is "auto" is chosen from the data; `params_` shows the outcome.
    """

    loss: str | LossFunction = "squared_error"
    alpha: float = 0.9
    power: float = 1.5

    _role = "regressor"

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return the predictions: (n_rows,), or (n_rows, n_outputs) for several outputs.

        With `return_std`, also return the root mean square of the errors on held-out rows, in
        the same shape. It is the same for every row.
        """
        model = self._model
        predictions = self._answer(model.raw(X, self.n_jobs))
        if not return_std:
            return predictions
        if model.noise is None:
            raise ValueError(
                "return_std needs errors measured on held-out rows. Fit with calibration='auto', "
                "and with early stopping or X_val."
            )
        return predictions, np.full(predictions.shape, model.noise)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the predictions after each round."""
        return map(self._answer, self._staged_raw(X))

    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each tree: (n_rows, n_rounds), and an axis for many outputs."""
        leaves = self._leaves(X)
        return leaves[:, :, 0] if leaves.shape[2] == 1 else leaves

    def _answer(self, raw: F64x2) -> Array:
        means = self.model_.link.invert(raw)
        return means[:, 0] if means.shape[1] == 1 else means

    def _make_loss(self, target: Target) -> losses.Loss:
        if callable(self.loss):
            return CustomLoss(self.loss, losses.SquaredError(target.n_outputs))
        by_name: dict[str, Any] = {
            "squared_error": losses.SquaredError,
            "absolute_error": partial(losses.Quantile, level=0.5, factor=2.0),
            "quantile": partial(losses.Quantile, level=float(self.alpha)),
            "huber": partial(losses.Huber, alpha=float(self.alpha)),
            "poisson": partial(losses.Tweedie, power=1.0),
            "gamma": partial(losses.Tweedie, power=2.0),
            "tweedie": partial(losses.Tweedie, power=float(self.power)),
        }
        loss: losses.Loss = by_name[self.loss](target.n_outputs)
        return loss

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma", "tweedie")
        return tags


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingClassifier(ClassifierMixin, BoostingEstimator):  # type: ignore[misc]
    """Gradient-boosted trees for two or more classes, with labels of any kind.

    Each parameter that is "auto" is chosen from the data; `params_` shows the outcome.
    """

    loss: str | LossFunction = "log_loss"
    class_weight: dict[Any, float] | str | None = None

    _role = "classifier"

    @property
    def classes_(self) -> Array:
        """The labels, sorted, in the order of `predict_proba`'s columns."""
        classes = self._model.target.classes
        assert classes is not None
        return classes

    def predict(self, X: Any) -> Array:
        """Return each row's most probable class."""
        return self._label(self._model.raw(X, self.n_jobs))

    def predict_proba(self, X: Any) -> F64x2:
        """Return the probabilities, (n_rows, n_classes)."""
        model = self._model
        return model.link.invert(model.raw(X, self.n_jobs))

    def predict_log_proba(self, X: Any) -> F64x2:
        """Return the logarithms of the probabilities."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> Array:
        """Return the log-odds of `classes_[1]` for two classes, else the softmax's inputs."""
        return self._scores(self._model.raw(X, self.n_jobs))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the classes after each round."""
        return map(self._label, self._staged_raw(X))

    def staged_predict_proba(self, X: Any) -> Iterator[F64x2]:
        """Yield the probabilities after each round."""
        return map(self._model.link.invert, self._staged_raw(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return map(self._scores, self._staged_raw(X))

    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each tree: (n_rows, n_rounds, trees per round)."""
        return self._leaves(X)

    def _label(self, raw: F64x2) -> Array:
        binary = len(self.classes_) == 2
        return self.classes_.take((raw[:, 0] > 0).view(np.int8) if binary else raw.argmax(axis=1))

    def _scores(self, raw: F64x2) -> Array:
        return raw[:, 0] if len(self.classes_) == 2 else raw

    def _make_loss(self, target: Target) -> losses.Loss:
        standard = losses.LogLoss(len(target.codes))
        return CustomLoss(self.loss, standard) if callable(self.loss) else standard
