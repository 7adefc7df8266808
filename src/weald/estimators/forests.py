"""The public forest estimators: random forests and extra trees."""

from dataclasses import field
from typing import Any

from weald.estimators import trees
from weald.estimators.base.cart import LeafParameters, TreeParameters
from weald.estimators.base.forest import Forest, ForestClassifier, ForestRegressor
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.parameters import public_estimator, with_parameters
from weald.estimators.parameters.trees import FORESTS


@with_parameters
class _RandomizedForest(Forest, TreeParameters):
    """A forest that takes its trees' parameters directly, where bagging takes a template tree."""

    n_estimators: int = field(default=100, kw_only=False)

    _specs = FORESTS

    def _template(self) -> SingleTree:
        own = self.get_params()
        names = own.keys() & self._tree_class().get_params().keys() - _NOT_FOR_TREES
        return self._tree_class(**{name: own[name] for name in names})

    def _forest_params(self) -> dict[str, Any]:
        return dict(self.get_params(deep=False), in_forest=True)


_NOT_FOR_TREES = {"class_weight", "random_state", "verbose"}


@with_parameters
class _Regressor(ForestRegressor, _RandomizedForest, LeafParameters):
    criterion: str = "squared_error"
    max_features: float | str | None = 1.0
    min_variance: float = 0.0


@with_parameters
class _Classifier(ForestClassifier, _RandomizedForest):
    criterion: str = "gini"
    max_features: float | str | None = "sqrt"


@public_estimator
class RandomForestRegressor(_Regressor):
    """A random forest for one or several numeric targets.

    It averages trees that are each fitted to a bootstrap sample of the rows.
    """

    max_bins: int | None = 255

    _tree_class = trees.DecisionTreeRegressor


@public_estimator
class RandomForestClassifier(_Classifier):
    """A random forest for classes.

    It averages the probabilities of trees that are each fitted to a bootstrap sample of the rows,
    and that try a few random columns at each split.
    """

    max_bins: int | None = 255

    _tree_class = trees.DecisionTreeClassifier


@public_estimator
class ExtraTreesRegressor(_Regressor):
    """Extremely randomised trees for one or several numeric targets.

    It averages trees whose thresholds are drawn at random.
    """

    bootstrap: bool = False
    max_bins: int | None = None

    _tree_class = trees.ExtraTreeRegressor


@public_estimator
class ExtraTreesClassifier(_Classifier):
    """Extremely randomised trees for classes.

    It averages the probabilities of trees whose thresholds are drawn at random.
    """

    bootstrap: bool = False
    max_bins: int | None = None

    _tree_class = trees.ExtraTreeClassifier
