"""The base classes of the estimators that are one hard tree: `tree_`, paths and pruning."""

from typing import Any, cast

from sklearn.utils import Bunch

from weald.cluster.dispatch import lazy
from weald.estimators.base.cart import (
    CartEstimator,
    TreeParameters,
    forest_settings,
)
from weald.estimators.base.estimator import Distillable
from weald.estimators.parameters import (
    check_parameters,
    to_builtin,
    with_parameters,
)
from weald.estimators.parameters.trees import TREES
from weald.estimators.views.hard_tree import TreeView, find_leaves, find_paths
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.runtime.progress import progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import root_seed
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.history import History
from weald.training.cart.forest.pruning_cv import pruning_path
from weald.training.cart.tree.grower import resolve_max_features

MAX_SET_LEVELS = 256
"""A category with more levels is split by target statistics, or each split would list them all."""


class OneTree(CartEstimator):
    """One tree, with the attributes and methods of scikit-learn's decision trees."""

    @property
    def tree_(self) -> TreeView:
        """The tree's nodes, as arrays and methods with scikit-learn's names."""
        model = self._model
        if "tree" not in self._views:
            self._views["tree"] = TreeView(model, self._history, self.n_jobs)
        return cast(TreeView, self._views["tree"])

    def get_depth(self) -> int:
        """Return the depth: the largest number of splits between the root and a leaf."""
        return len(self._model.member.trees.levels) - 1

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return len(self._model.member.trees.feature) // 2 + 1

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf, as a node number of `tree_`."""
        return find_leaves(self._model, self._model.read(X), self.n_jobs)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix (n_rows, n_nodes) of the nodes that each row passes."""
        return find_paths(self._model, self._model.read(X), self.n_jobs)

    def _effective_params(self) -> dict[str, Any]:
        return {**self.get_params(deep=False), "max_set_levels": MAX_SET_LEVELS}

    def _read_history(self, state: State, model: Model[HardTrees]) -> History:
        require(len(model.member.trees) == 1, "it holds more than one tree")
        return super()._read_history(state, model)


@with_parameters
class SingleTree(OneTree, Distillable, TreeParameters):
    """One tree that is grown greedily, and may be pruned."""

    splitter: str = "best"
    max_features: float | str | None = None

    _specs = TREES

    @property
    def max_features_(self) -> int:
        """The number of columns drawn for each split."""
        return resolve_max_features(to_builtin(self.max_features), self.n_features_in_)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a tree on these rows, and return its cost-complexity pruning path.

        The result has the `ccp_alphas` at which the tree shrinks, and the total `impurities` of
        its leaves at each.
        """
        check_parameters(self)
        params = self._effective_params()
        schema, target, train = self._read_training(X, y, sample_weight, None)
        task = self._task(params, schema, target, root_seed(self.random_state))
        data = Dataset(task, forest_settings(params).tree, train, None)
        with progress_bar(bool(self.verbose)) as report:
            alphas, impurities = pruning_path(data, report)
        return Bunch(ccp_alphas=alphas, impurities=impurities)
