"""`DecisionTree` and `ExtraTree`, as regressors and classifiers."""

from dataclasses import dataclass

from weald.estimators.base.cart import (
    CartClassifier,
    CartRegressor,
    LeafShape,
)
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.parameters import documented


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(CartRegressor, SingleTree, LeafShape):
    """An exact CART tree for one or several numeric targets."""

    criterion: str = "squared_error"
    min_variance: float = 0.0


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(CartClassifier, SingleTree):
    """An exact CART tree for one or several outputs of classes, with labels of any kind."""

    criterion: str = "gini"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regression tree that takes the best of one random threshold per column."""

    splitter: str = "random"
    max_features: float | str | None = 1.0


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A classification tree that takes the best of one random threshold in a few columns."""

    splitter: str = "random"
    max_features: float | str | None = "sqrt"
