"""`GradientBoostingRegressor` and `GradientBoostingClassifier`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.utils import Tags

from weald.cluster.dispatch import lazy
from weald.estimators.base.booster import BoostingEstimator
from weald.estimators.base.prediction import Classifier, Regressor
from weald.estimators.parameters import documented
from weald.runtime.arrays import Array, F64x2
from weald.tables.targets import Target
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.losses.custom import LossFunction
from weald.training.boosting.losses.registry import LOSS_PARAMETERS, make_loss


class RegressionBooster(Regressor, BoostingEstimator):
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the predictions after each round."""
        return map(self._answer, self._staged_raw(X))

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each tree: (n_rows, n_rounds), and an axis for many outputs."""
        leaves = self._leaves(X)
        return leaves[:, :, 0] if leaves.shape[2] == 1 else leaves


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingRegressor(RegressionBooster):
    """Gradient-boosted trees for one or several numeric targets, with a model of their errors.

    Each parameter that is "auto" is chosen from the data; `params_` shows the outcome.
    """

    loss: str | LossFunction = "squared_error"
    alpha: float = 0.9
    power: float = 1.5
    second_order: bool = True

    def _idle_parameters(self) -> dict[str, str]:
        idle = super()._idle_parameters()
        for name in sorted(LOSS_PARAMETERS.difference(self._loss_class.parameters)):
            if getattr(self, name) != getattr(type(self), name):
                idle[name] = f"loss={self.loss!r}"
        return idle

    def _make_loss(self, target: Target) -> Loss:
        return make_loss(self.loss, target, self.get_params())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._loss_class.positive_only
        return tags


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingClassifier(Classifier, BoostingEstimator):
    """Gradient-boosted trees for two or more classes, with labels of any kind.

    Each parameter that is "auto" is chosen from the data; `params_` shows the outcome.
    """

    loss: str | LossFunction = "log_loss"
    second_order: bool = True
    class_weight: dict[Any, float] | str | None = None

    @lazy
    def decision_function(self, X: Any) -> Array:
        """Return the log-odds of `classes_[1]` for two classes, else the softmax's inputs."""
        return self._scores(self._model.raw(X, self.n_jobs))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the classes after each round."""
        return map(self._model.target.decode, self.staged_predict_proba(X))

    def staged_predict_proba(self, X: Any) -> Iterator[F64x2]:
        """Yield the probabilities after each round."""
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

    def _make_loss(self, target: Target) -> Loss:
        return make_loss(self.loss, target, self.get_params())
