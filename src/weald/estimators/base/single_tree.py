"""The base class of the estimators that are one hard tree: `tree_`, paths and pruning."""

from dataclasses import dataclass
from typing import Any

from sklearn.utils import Bunch

from weald.cluster.dispatch import lazy
from weald.estimators.base.cart import (
    CartEstimator,
    TreeShape,
)
from weald.estimators.base.estimator import Distillable
from weald.estimators.parameters import check_parameters, to_builtin
from weald.estimators.parameters.trees import TREES
from weald.estimators.views.hard_tree import TreeView, find_leaves, find_paths
from weald.runtime.arrays import Array
from weald.runtime.progress import progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import root_seed
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.pruning_cv import pruning_path
from weald.training.cart.tree.grower import resolve_max_features

MAX_SET_LEVELS = 256
"""A category with more is split by target statistics, as each split would list every level."""


@dataclass(kw_only=True, eq=False, repr=False)
class SingleTree(CartEstimator, Distillable, TreeShape):
    splitter: str = "best"
    max_features: float | str | None = None

    _specs = TREES

    @property
    def tree_(self) -> TreeView:
        """The nodes, as arrays and methods with scikit-learn's names."""
        model = self._model
        if "tree" not in self._views:
            self._views["tree"] = TreeView.of(model, self._history, self.n_jobs)
        view: TreeView = self._views["tree"]
        return view

    @property
    def max_features_(self) -> int:
        """The number of columns drawn for each split."""
        return resolve_max_features(to_builtin(self.max_features), self.n_features_in_)

    def get_depth(self) -> int:
        """Return the most splits on the way to a leaf."""
        return len(self._model.member.trees.levels) - 1

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return len(self._model.member.trees.feature) // 2 + 1

    @lazy
    def apply(self, X: Any) -> Array:
        """Return the node of `tree_` in which each row ends."""
        return find_leaves(self._model, self._model.read(X), self.n_jobs)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix (n_rows, n_nodes) of the nodes that each row passes."""
        return find_paths(self._model, self._model.read(X), self.n_jobs)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the `ccp_alphas` at which the tree of these rows shrinks, and its `impurities`."""
        check_parameters(self)
        recipe = self._recipe()
        schema, target, train = self._learn(X, y, sample_weight, None)
        task = self._task(recipe, schema, target, root_seed(self.random_state))
        settings = self._plan(recipe).tree
        with progress_bar(bool(self.verbose)) as report:
            alphas, impurities = pruning_path(Dataset(task, settings, train, None), report)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _recipe(self) -> dict[str, Any]:
        return {**self.get_params(deep=False), "max_set_levels": MAX_SET_LEVELS}

    def _history_from_state(self, state: State) -> None:
        require(len(self.model_.member.trees) == 1, "it holds more than one tree")
        super()._history_from_state(state)
