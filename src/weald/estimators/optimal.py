"""The public optimal trees: the best of all small trees, with a proof or else a gap."""

from typing import Any, Self, cast

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from weald.cluster.dispatch import fit_on_cluster
from weald.estimators.base.cart import CartClassifier, CartRegressor, forest_settings
from weald.estimators.base.single_tree import OneTree
from weald.estimators.parameters import check_parameters, public_estimator, with_parameters
from weald.estimators.parameters.trees import OPTIMAL
from weald.runtime.progress import progress_bar
from weald.runtime.streams import root_seed
from weald.runtime.warning import warn
from weald.tables.reading.sources import is_dask
from weald.training.optimal.fitting import OptimalFit, OptimalHistory


@with_parameters
class OptimalTree(OneTree):
    """Searches all trees of a depth, starting from CART's."""

    max_depth: int = 3
    leaf_penalty: float = 0.002
    time_limit: float | None = 60

    _specs = OPTIMAL
    _history_type = OptimalHistory

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search for the best tree, and return the estimator. The arguments are a forest's.

        After Ctrl-C the estimator keeps the best tree so far, with its `gap_`, and
        `KeyboardInterrupt` is raised as usual.
        """
        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(self, self._cluster_strategy, X, y, sample_weight, groups)
        params, limit = self._effective_params(), float(self.time_limit or "inf")
        schema, target, train = self._read_training(X, y, sample_weight, groups)
        task = self._task(params, schema, target, root_seed(self.random_state))
        fit = OptimalFit(task, forest_settings(params), train, float(self.leaf_penalty), limit)
        with progress_bar(bool(self.verbose)) as report:
            model, history = fit.run(report)
        refit = self._forward_refit(task, fit.plan)
        self._finish_fit(self._validate_in_time(model.with_summary(train), train, refit), history)
        if fit.interrupt:
            raise fit.interrupt
        if fit.gap:
            message = (
                f"The search reached its time_limit with a gap of {fit.gap:.1%}. The tree is the "
                "best so far, and can differ on another run. Raise time_limit or lower max_depth."
            )
            warn("time limit", message, ConvergenceWarning)
        return self

    @property
    def gap_(self) -> float:
        """The most that another tree could save, as a fraction of this one's cost. 0 is a proof."""
        return cast(OptimalHistory, self._history).gap

    def _effective_params(self) -> dict[str, Any]:
        return super()._effective_params() | {"monotonic_cst": None}


@public_estimator
class OptimalTreeRegressor(OptimalTree, CartRegressor):
    """The tree of least 1 - R² on the training rows, plus a penalty for each leaf.

    Several outputs count equally, whatever their units.
    """


@public_estimator
class OptimalTreeClassifier(OptimalTree, CartClassifier):
    """The tree of least error rate on the training rows, plus a penalty for each leaf."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags
