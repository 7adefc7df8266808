"""`SoftTree` and `SoftForest`, as regressors and classifiers."""

from dataclasses import dataclass
from typing import Any

from weald.cluster.dispatch import lazy
from weald.estimators.base.estimator import Distillable
from weald.estimators.base.prediction import Classifier, Regressor, squeeze_outputs
from weald.estimators.base.soft import SoftEstimator
from weald.estimators.parameters import Auto, documented
from weald.models.model import Model
from weald.models.soft.member import SoftTrees
from weald.runtime.arrays import Array, F64x2


@dataclass(kw_only=True, eq=False, repr=False)
class _Regressor(Regressor, SoftEstimator):
    warmup_fraction: float = 0.25
    min_deviation: float = 0.003
    jacobian_weight: float = 1.0

    @lazy
    def predict(
        self, X: Any, return_std: bool = False, return_components: bool = False, hard: bool = False
    ) -> Any:
        """Return the means: (n_rows,), or (n_rows, n_outputs) for several outputs.

        With `return_std`, also return the standard deviations of `predict_dist`. With
        `return_components`, also return its variances: `.total`, and the parts `.aleatoric`
        within leaves, `.routing` between a tree's leaves, and `.epistemic` between trees and off
        the data. With `hard`, gates route by sign, so that a row reaches one leaf of each tree.
        """
        return self._predict(self._routed(hard), X, return_std, return_components)

    @lazy
    def predict_jacobian(self, X: Any) -> Array:
        """Return the derivatives of `predict` by the columns: (n_rows, [n_outputs,] n_columns).

        They include the gates' part. Those by a category or a missing value are 0.
        """
        model: Model[SoftTrees] = self._model
        predictor, features = model.member, model.read(X)

        def by_column(block: F64x2) -> Array:
            return predictor.jacobian(block)[:, :, : model.schema.n_columns]

        return squeeze_outputs(predictor.map(by_column, features, self.n_jobs))

    @property
    def variance_scale_(self) -> Any:
        """The calibrated factor on a tree's leaves' covariances."""
        return self._by_tree(self._model.member.soft.variance_scale)


@dataclass(kw_only=True, eq=False, repr=False)
class _Classifier(Classifier, SoftEstimator):
    class_weight: dict[Any, float] | str | None = None

    @lazy
    def predict(self, X: Any, hard: bool = False) -> Array:
        """Return each row's most probable class. With `hard`, gates route by sign."""
        model = self._routed(hard)
        return model.target.decode(model.raw(X, self.n_jobs))

    @lazy
    def predict_proba(self, X: Any, return_components: bool = False, hard: bool = False) -> Any:
        """Return the probabilities, (n_rows, n_classes). With `hard`, gates route by sign.

        With `return_components`, also return each row's entropy in nats: `.total`, and the parts
        `.aleatoric` within leaves, `.routing` between a tree's leaves, `.epistemic` between trees.
        """
        return self._predict_proba(self._routed(hard), X, return_components)


@dataclass(kw_only=True, eq=False, repr=False)
class _Forest(SoftEstimator):
    n_estimators: int = 16
    depth: int | Auto = "auto"
    leaf_type: str = "affine"
    n_epochs: int | Auto = "auto"
    learning_rate: float = 0.02
    learning_rate_schedule: str = "cosine"
    gamma_step: float | Auto = "auto"
    weight_decay: float | Auto = "auto"
    whiten: bool | Auto = "auto"

    _is_forest = True


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class SoftTreeRegressor(_Regressor, Distillable):
    """One differentiable tree with Gaussian leaves, for one or several numeric targets."""


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class SoftTreeClassifier(_Classifier, Distillable):
    """One differentiable tree whose leaves hold the logits of two or more classes."""


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class SoftForestRegressor(_Forest, _Regressor):
    """A calibrated mixture of soft trees, whose spread grows away from the training rows.

    Each parameter that is "auto" is chosen from the data; `params_` shows the outcome.
    """


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class SoftForestClassifier(_Forest, _Classifier):
    """The calibrated mean probabilities of soft trees.

    Each parameter that is "auto" is chosen from the data; `params_` shows the outcome.
    """
