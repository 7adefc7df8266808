"""The public gradient boosting estimators, for regression and for classification."""

from collections.abc import Iterator
from typing import Any

from sklearn.utils import Tags

from weald.cluster.dispatch import lazy
from weald.estimators.base.booster import BoostingEstimator
from weald.estimators.base.prediction import Classifier, Regressor
from weald.estimators.parameters import public_estimator
from weald.runtime.arrays import Array, F64x2
from weald.training.boosting.losses.custom import LossFunction


class RegressionBooster(Regressor, BoostingEstimator):
    """The methods that the boosters of means and of quantiles have in common."""

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the predictions after each round."""
        return map(self._from_raw, self._staged_raw(X))

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each tree: (n_rows, n_rounds[, n_outputs])."""
        leaves = self._leaves(X)
        return leaves[:, :, 0] if leaves.shape[2] == 1 else leaves


@public_estimator
class GradientBoostingRegressor(RegressionBooster):
    """Gradient-boosted trees for one or several numeric targets, with a model of their errors.

    Each parameter that is "auto" is chosen from the data. `params_` shows the chosen values.
    """

    loss: str | LossFunction = "auto"
    alpha: float = 0.9
    power: float = 1.5
    error_distribution: str = "auto"
    exposure: str | int | None = None
    offset: str | int | None = None
    second_order: bool = True

    _takes_censored = True

    @property
    def params_(self) -> dict[str, Any]:
        """The loss, and the parameters that the trees were grown with, with no "auto" left."""
        params = {"loss": self._chosen_loss(self._target), **super().params_}
        if params["loss"] != "censored":
            del params["error_distribution"]
        return params

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._loss_class.positive_only
        return tags


@public_estimator
class GradientBoostingClassifier(Classifier, BoostingEstimator):
    """Gradient-boosted trees for two or more classes, with labels of any kind.

    Each parameter that is "auto" is chosen from the data. `params_` shows the chosen values.
    """

    loss: str | LossFunction = "log_loss"
    offset: str | int | None = None
    second_order: bool = True

    @lazy
    def decision_function(self, X: Any) -> Array:
        """Return the raw scores: the log-odds of `classes_[1]`, or one logit for each class."""
        return self._scores(self._model.raw(X, self.n_jobs))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the predicted classes after each round."""
        return map(self._model.target.decode, self.staged_predict_proba(X))

    def staged_predict_proba(self, X: Any) -> Iterator[F64x2]:
        """Yield the class probabilities after each round."""
        return map(self._model.output.link.invert, self._staged_raw(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return map(self._scores, self._staged_raw(X))

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each tree: (n_rows, n_rounds, trees per round)."""
        return self._leaves(X)

    def _scores(self, raw: F64x2) -> Array:
        return raw[:, 0] if len(self.classes_) == 2 else raw
