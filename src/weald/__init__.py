"""Decision trees, forests, gradient boosting and soft trees for real tables."""

import importlib
from typing import TYPE_CHECKING, Any

from weald.design.inverse import Design, inverse_design
from weald.design.suggesting import suggest
from weald.design.wanted import at_least, at_most, between, in_class
from weald.distributions.mixture import Mixture
from weald.estimators.auto import AutoClassifier, AutoRegressor
from weald.estimators.bagging import BaggingClassifier, BaggingRegressor
from weald.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from weald.estimators.conformal.classifier import ConformalClassifier
from weald.estimators.conformal.regressor import ConformalRegressor
from weald.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from weald.estimators.quantile_boosting import QuantileBoostingRegressor
from weald.estimators.rulefit import RuleFitClassifier, RuleFitRegressor
from weald.estimators.soft import (
    SoftForestClassifier,
    SoftForestRegressor,
    SoftTreeClassifier,
    SoftTreeRegressor,
)
from weald.estimators.trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from weald.explain.dependence import PartialDependence, partial_dependence
from weald.explain.distilling import distill
from weald.explain.importance import Importances, impurity_importance, permutation_importance
from weald.explain.novelty import novelty
from weald.explain.rules import export_rules
from weald.explain.shapley.explaining import shap_interaction_values, shap_values
from weald.explain.shapley.values import ShapInteractions, ShapValues
from weald.explain.text import export_text
from weald.export.onnx.exporting import to_onnx
from weald.export.saving import load, save
from weald.models.model import Model
from weald.tuning.search import tune

if TYPE_CHECKING:
    from weald import plot
    from weald.reporting.page import report

__version__ = "0.1.0"
__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "ConformalClassifier",
    "ConformalRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "Design",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "Importances",
    "Mixture",
    "Model",
    "PartialDependence",
    "QuantileBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RuleFitClassifier",
    "RuleFitRegressor",
    "ShapInteractions",
    "ShapValues",
    "SoftForestClassifier",
    "SoftForestRegressor",
    "SoftTreeClassifier",
    "SoftTreeRegressor",
    "at_least",
    "at_most",
    "between",
    "distill",
    "export_rules",
    "export_text",
    "impurity_importance",
    "in_class",
    "inverse_design",
    "load",
    "novelty",
    "partial_dependence",
    "permutation_importance",
    "plot",
    "report",
    "save",
    "shap_interaction_values",
    "shap_values",
    "suggest",
    "to_onnx",
    "tune",
]


def __getattr__(name: str) -> Any:
    """Matplotlib is slow to import, so what draws is loaded when it is first used."""
    if name == "plot":
        return importlib.import_module("weald.plot")
    if name == "report":
        return importlib.import_module("weald.reporting.page").report
    raise AttributeError(f"module 'weald' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
