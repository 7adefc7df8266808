"""The public single-tree estimators: exact CART trees, and extremely randomised trees."""

from weald.estimators.base.cart import (
    CartClassifier,
    CartRegressor,
    LeafParameters,
)
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.parameters import public_estimator


@public_estimator
class DecisionTreeRegressor(CartRegressor, SingleTree, LeafParameters):
    """An exact CART tree for one or several numeric targets."""

    criterion: str = "squared_error"
    min_variance: float = 0.0


@public_estimator
class DecisionTreeClassifier(CartClassifier, SingleTree):
    """An exact CART tree for one or several outputs of classes, with labels of any kind."""

    criterion: str = "gini"


@public_estimator
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regression tree that draws one random threshold per column, and splits on the best."""

    splitter: str = "random"
    max_features: float | str | None = 1.0


@public_estimator
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A classification tree that tries one random threshold in each of a few columns."""

    splitter: str = "random"
    max_features: float | str | None = "sqrt"
