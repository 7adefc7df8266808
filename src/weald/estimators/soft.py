"""The public soft trees and soft forests, whose gates route each row by probability."""

from typing import Any

import numpy as np

from weald.cluster.dispatch import lazy
from weald.estimators.base.estimator import Distillable
from weald.estimators.base.prediction import Classifier, Regressor, squeeze_outputs
from weald.estimators.base.soft import SoftEstimator
from weald.estimators.parameters import Auto, public_estimator, with_parameters
from weald.models.model import Model
from weald.models.output import Link
from weald.models.soft.member import SoftTrees
from weald.runtime.arrays import Array, F64x2
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features
from weald.tables.table import Table
from weald.tables.targets.target import Target


@with_parameters
class _Regressor(Regressor, SoftEstimator):
    """A soft regressor, which can also route by sign and differentiate its predictions."""

    warmup_fraction: float = 0.25
    min_deviation: float = 0.003
    jacobian_weight: float = 1.0

    _takes_censored = True

    @lazy
    def predict(
        self, X: Any, return_std: bool = False, return_components: bool = False, hard: bool = False
    ) -> Any:
        """Return the means: (n_rows,), or (n_rows, n_outputs) for several outputs.

        A mean beyond a bound of the support is clipped to it. Where censored targets are modelled
        by their logs, the prediction is the exponential of the mean log.

        With `return_std`, also return the standard deviations of `predict_dist`. With
        `return_components`, also return its variances: `.total`, and the parts `.aleatoric`
        within leaves, `.routing` between a tree's leaves, and `.epistemic` between trees and far
        from the data. With `hard`, gates route by sign, so a row reaches one leaf of each tree.
        """
        return self._predict(self._routed(hard), X, return_std, return_components)

    @lazy
    def predict_jacobian(self, X: Any) -> Array:
        """Return the derivatives of `predict` by the columns: (n_rows, [n_outputs,] n_columns).

        The derivatives include the gates' effect. They are 0 for a category or a missing value,
        and where the prediction is clipped to a bound.
        """
        model: Model[SoftTrees] = self._model
        output, horizon, n_columns = model.output, model.output.horizon, model.schema.n_columns

        def by_column(block: F64x2) -> Array:
            features = Features(table := Table(block[:, :n_columns]), block[:, n_columns:])
            by_feature = model.member.jacobian(block)
            if horizon is not None and len(rows := horizon.later_rows(table)):
                each = (features.take(rows).at(horizon.columns, x) for x in horizon.references)
                later = np.mean([model.member.jacobian(x.block(slice(None))) for x in each], axis=0)
                later[:, :, horizon.columns] = 0.0
                later[:, :, horizon.column] = horizon.slopes(table.take(rows))
                by_feature[rows] = later
            slopes = model.feature_map.chain_to_columns(block, by_feature)
            if output.link is Link.IDENTITY and model.target.real_support.is_real:
                return slopes
            raw = model.predict_raw(features, 1)
            values = output.link.invert(raw)
            factors = np.where(output.link is Link.LOG, values, 1.0)
            return np.asarray(slopes * (factors * (output.transform(raw) == values))[..., None])

        return squeeze_outputs(model.member.map(by_column, model.read(X), self.n_jobs))

    @property
    def variance_scale_(self) -> Any:
        """The calibrated factor that multiplies the covariances of each tree's leaves."""
        return self._by_tree(self._model.member.soft.variance_scale)

    def _check_targets(self, target: Target, rows: Examples) -> None:
        if target.on_log_scale:
            rows.refuse_negative()


class _Classifier(Classifier, SoftEstimator):
    """A soft classifier, which can also route by sign."""

    @lazy
    def predict(self, X: Any, hard: bool = False) -> Array:
        """Return each row's most probable class. With `hard`, gates route by sign."""
        model = self._routed(hard)
        return model.target.decode(model.raw(X, self.n_jobs))

    @lazy
    def predict_proba(self, X: Any, return_components: bool = False, hard: bool = False) -> Any:
        """Return the class probabilities, (n_rows, n_classes). With `hard`, gates route by sign.

        With `return_components`, also return each row's entropy in nats: `.total`, and the parts
        `.aleatoric` within leaves, `.routing` between a tree's leaves, `.epistemic` between trees.
        """
        return self._predict_proba(self._routed(hard), X, return_components)


@with_parameters
class _Forest(SoftEstimator):
    """The defaults of a soft forest."""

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


@public_estimator
class SoftTreeRegressor(_Regressor, Distillable):
    """One differentiable tree with Gaussian leaves, for one or several numeric targets."""


@public_estimator
class SoftTreeClassifier(_Classifier, Distillable):
    """One differentiable tree whose leaves hold the logits of two or more classes."""


@public_estimator
class SoftForestRegressor(_Forest, _Regressor):
    """A calibrated mixture of soft trees, whose spread grows away from the training rows.

    Each parameter that is "auto" is chosen from the data. `params_` shows the chosen values.
    """


@public_estimator
class SoftForestClassifier(_Forest, _Classifier):
    """A forest of soft trees that averages their class probabilities, and calibrates the result.

    Each parameter that is "auto" is chosen from the data. `params_` shows the chosen values.
    """
