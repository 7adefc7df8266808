"""`RandomForest` and `ExtraTrees`, as regressors and classifiers."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from weald.estimators import trees
from weald.estimators.base.cart import CartClassifier, CartRegressor, LeafShape, TreeShape
from weald.estimators.base.forest import Forest, OutOfBagClasses, OutOfBagValues
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.parameters import documented
from weald.estimators.parameters.trees import FORESTS


@dataclass(kw_only=True, eq=False, repr=False)
class _OfOwnTrees(Forest, TreeShape):
    """A forest that has its trees' parameters as its own."""

    n_estimators: int = field(default=100, kw_only=False)

    _specs = FORESTS
    _member: ClassVar[type[SingleTree]]

    def _template(self) -> SingleTree:
        own = self.get_params()
        shared = own.keys() & self._member().get_params().keys() - _OF_THE_WHOLE
        return self._member(**{name: own[name] for name in shared})

    def _own_recipe(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return parameters | {"in_forest": True}


_OF_THE_WHOLE = {"class_weight", "random_state", "verbose"}


@dataclass(kw_only=True, eq=False, repr=False)
class _Regressor(CartRegressor, OutOfBagValues, _OfOwnTrees, LeafShape):
    criterion: str = "squared_error"
    max_features: float | str | None = 1.0
    min_variance: float = 0.0


@dataclass(kw_only=True, eq=False, repr=False)
class _Classifier(CartClassifier, OutOfBagClasses, _OfOwnTrees):
    criterion: str = "gini"
    max_features: float | str | None = "sqrt"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestRegressor(_Regressor):
    """The mean of trees that each see a bootstrap sample, for one or several numeric targets."""

    max_bins: int | None = 255

    _member = trees.DecisionTreeRegressor


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestClassifier(_Classifier):
    """The mean probabilities of trees that see a bootstrap sample, and few columns per split."""

    max_bins: int | None = 255

    _member = trees.DecisionTreeClassifier


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesRegressor(_Regressor):
    """The mean of trees with random thresholds, for one or several numeric targets."""

    bootstrap: bool = False
    max_bins: int | None = None

    _member = trees.ExtraTreeRegressor


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesClassifier(_Classifier):
    """The mean probabilities of trees with random thresholds."""

    bootstrap: bool = False
    max_bins: int | None = None

    _member = trees.ExtraTreeClassifier
