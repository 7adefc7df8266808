"""The public bagging estimators, which fit copies of a tree to random rows and columns."""

from dataclasses import field
from typing import Any

from sklearn.base import clone

from weald.estimators.base.forest import Forest, ForestClassifier, ForestRegressor
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.parameters import (
    check_parameters,
    public_estimator,
    with_parameters,
)
from weald.estimators.parameters.domains import (
    BOOLEAN,
    FRACTION_OR_ONE,
    NONE,
    Domain,
    ParameterSpecs,
    integers,
)
from weald.estimators.parameters.trees import FORESTS
from weald.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor


def _estimator_spec(cls: type[SingleTree], role: str) -> tuple[Domain, str]:
    return (
        NONE | Domain(f"a weald {cls.__name__} or ExtraTree{role}", lambda x: isinstance(x, cls)),
        "The template of every tree; None is a default one. The ensemble's `random_state`, "
        "`n_jobs`, `verbose` and `calibration` take the place of the template's, and so do its "
        "`categorical_features` and `class_weight` unless they are None.",
    )


_BAGGING: ParameterSpecs = FORESTS | {
    "regressor.estimator": _estimator_spec(DecisionTreeRegressor, "Regressor"),
    "classifier.estimator": _estimator_spec(DecisionTreeClassifier, "Classifier"),
    "max_features": (
        integers(1) | FRACTION_OR_ONE,
        "The number or fraction of columns for each tree.",
    ),
    "bootstrap_features": (BOOLEAN, "Draw each tree's columns with replacement."),
}


@with_parameters
class _Bagging(Forest):
    """A forest whose trees take their parameters from the template `estimator`."""

    estimator: SingleTree | None = field(default=None, kw_only=False)
    n_estimators: int = field(default=10, kw_only=False)
    max_features: float = 1.0
    bootstrap_features: bool = False

    _specs = _BAGGING

    def _template(self) -> SingleTree:
        tree: SingleTree = self._tree_class() if self.estimator is None else clone(self.estimator)
        check_parameters(tree)
        return tree

    def _forest_params(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        params["max_columns"] = params.pop("max_features")  # Per tree; the template's is per split.
        inherited = "categorical_features", "class_weight"
        return {name: x for name, x in params.items() if x is not None or name not in inherited}


@public_estimator
class BaggingRegressor(ForestRegressor, _Bagging):
    """Bagged regression trees, each fitted to random rows, random columns, or both.

    That covers bagging, pasting, random subspaces and random patches.
    """

    _tree_class = DecisionTreeRegressor


@public_estimator
class BaggingClassifier(ForestClassifier, _Bagging):
    """Bagged classification trees, each fitted to random rows, random columns, or both.

    That covers bagging, pasting, random subspaces and random patches.
    """

    _tree_class = DecisionTreeClassifier
