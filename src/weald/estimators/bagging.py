"""`BaggingRegressor` and `BaggingClassifier`: bagging, pasting, random subspaces and patches."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from sklearn.base import clone

from weald.estimators.base.cart import CartClassifier, CartRegressor
from weald.estimators.base.forest import Forest, OutOfBagClasses, OutOfBagValues
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.parameters import check_parameters, documented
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


def _template_of(cls: type[SingleTree], role: str) -> tuple[Domain, str]:
    return (
        NONE | Domain(f"a weald {cls.__name__} or ExtraTree{role}", lambda x: isinstance(x, cls)),
        "The template of every tree; None is a default one. The ensemble's `random_state`, "
        "`n_jobs`, `verbose` and `calibration` take the place of the template's, and so do its "
        "`categorical_features` and `class_weight` unless they are None.",
    )


_BAGGING: ParameterSpecs = FORESTS | {
    "regressor.estimator": _template_of(DecisionTreeRegressor, "Regressor"),
    "classifier.estimator": _template_of(DecisionTreeClassifier, "Classifier"),
    "max_features": (
        integers(1) | FRACTION_OR_ONE,
        "The number of columns drawn for each tree, or their share.",
    ),
    "bootstrap_features": (BOOLEAN, "Draw each tree's columns with replacement."),
}


@dataclass(kw_only=True, eq=False, repr=False)
class _Bagging(Forest):
    estimator: SingleTree | None = field(default=None, kw_only=False)
    n_estimators: int = field(default=10, kw_only=False)
    max_features: float = 1.0
    bootstrap_features: bool = False

    _specs = _BAGGING
    _member: ClassVar[type[SingleTree]]

    def _template(self) -> SingleTree:
        template: SingleTree = self._member() if self.estimator is None else clone(self.estimator)
        check_parameters(template)
        return template

    def _own_recipe(self, parameters: dict[str, Any]) -> dict[str, Any]:
        for name in ("categorical_features", "class_weight"):
            if parameters.get(name) is None:
                parameters.pop(name, None)
        parameters["max_columns"] = parameters.pop("max_features")
        return parameters


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class BaggingRegressor(CartRegressor, OutOfBagValues, _Bagging):
    """The mean of trees that each see some of the rows, some of the columns, or both."""

    _member = DecisionTreeRegressor


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class BaggingClassifier(CartClassifier, OutOfBagClasses, _Bagging):
    """The mean probabilities of trees that each see some rows, some columns, or both."""

    _member = DecisionTreeClassifier
