"""The public ranker: gradient boosting that orders the rows within each query."""

from collections.abc import Iterator
from dataclasses import field, replace
from typing import Any, Never, NoReturn, Self

import numpy as np
from sklearn.utils import Tags

from weald.cluster.dispatch import lazy
from weald.estimators.base.booster import BoostingEstimator
from weald.estimators.parameters import domains_of, public_estimator
from weald.estimators.parameters.boosting import BOOSTING, RANKER
from weald.estimators.parameters.foreign import refuse_in_fit
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import F64, Array
from weald.runtime.state import require
from weald.tables.examples import Examples, read_examples
from weald.tables.targets.target import Target
from weald.training.boosting.defaults import RANKING
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.losses.ranking import LambdaRank, Queries
from weald.training.boosting.settings import FitOptions

_NEEDS_QUERIES = (
    "groups is required: give each row's query, in any order. In scikit-learn's searches and "
    "cross-validation, first call sklearn.set_config(enable_metadata_routing=True)."
)


@public_estimator
class GradientBoostingRanker(BoostingEstimator):
    """Gradient-boosted trees that rank the rows of each query by relevance, by LambdaMART.

    It fits 100 rounds, unless `X_val` or another setting asks for early stopping, which then also
    chooses each parameter that is "auto". `params_` shows the values.
    """

    top_k: int = 10
    max_bins: int = 63
    time: None = field(default=None, init=False)
    calibration: None = field(default=None, init=False)
    eval_metric: None = field(default=None, init=False)
    generate_features: bool = field(default=False, init=False)

    _role = "regressor"
    _specs = BOOSTING | RANKER

    __metadata_request__score = {"sample_weight": True, "groups": True}  # noqa: RUF012

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups_val: Any = None,
        **refused: Never,
    ) -> Self:
        """Fit the model to the rows, and return the estimator.

        Parameters
        ----------
        X : a table, as for `GradientBoostingRegressor`
        y : each row's relevance, from 0 for none up to 31. A row gains 2 ** y - 1.
        sample_weight : one number per row, optional
        groups : each row's query. The rows may be in any order.
        X_val, y_val, sample_weight_val, groups_val : your own queries for early stopping, optional
        refused : no further keyword is accepted
        """
        refuse_in_fit(refused, domains_of(self))
        require(groups is not None, _NEEDS_QUERIES)
        require((groups_val is None) == (X_val is None), "X_val and groups_val go together.")
        return self._fit(X, y, sample_weight, groups, X_val, y_val, sample_weight_val, groups_val)

    @lazy
    def predict(self, X: Any) -> F64:
        """Return each row's score. Within a query, a higher one comes first."""
        return self._model.raw(X, self.n_jobs)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the scores after each round."""
        return (raw[:, 0] for raw in self._staged_raw(X))

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each tree, (n_rows, n_rounds)."""
        return self._leaves(X)[:, :, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> float:
        """Return the mean NDCG at `top_k`, over the `groups` that have a relevant row."""
        require(groups is not None, _NEEDS_QUERIES)
        model = self._model
        rows = read_examples(model.schema, model.target, X, y, sample_weight, groups, None)
        self._check_targets(model.target, rows)
        assert rows.groups is not None
        queries = Queries.of(rows.y[:, 0], rows.groups, rows.relative_weights(), int(self.top_k))
        return queries.ndcg(np.ascontiguousarray(model.predict(rows.table, self.n_jobs)[:, 0]))

    def calibrate(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> NoReturn:
        """Raise `TypeError`, since a score is no estimate of the relevance."""
        raise TypeError("A ranker's scores only order rows. For intervals, fit a regressor.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags = replace(tags.target_tags, required=True, multi_output=False)
        return tags

    @property
    def _loss_class(self) -> type[Loss]:
        return LambdaRank

    def _make_loss(self, target: Target) -> Loss:
        return LambdaRank(1, self.top_k)

    def _fit_options(self, has_validation: bool, is_warm: bool) -> FitOptions:
        """Hold out queries only if asked to, since NDCG on a few of them is too noisy to pay."""
        options = super()._fit_options(has_validation, is_warm)
        return replace(options, early_stopping=bool(options.early_stopping), preset=RANKING)

    def _effective_params(self) -> dict[str, Any]:
        return super()._effective_params() | {
            "support": "real",
            "clip_outliers": False,
            "time": None,
        }

    def _summarised(self, model: Model[HardTrees], train: Examples) -> Model[HardTrees]:
        """Summarise fewer of a wide table's columns, since no interval depends on them."""
        return model.with_summary(train, max_columns=32)

    def _check_targets(self, target: Target, rows: Examples) -> None:
        require(
            target.n_outputs == 1, f"y must be one column of relevance, not {target.n_outputs}."
        )
        super()._check_targets(target, rows)
        has_pairs = rows.holdout.count_groups() < len(rows)
        require(has_pairs, "Each query has one row, so nothing can be ranked. Check groups.")
        require(rows.y.any(), "y is 0 in every row, so no query has a relevant one.")
