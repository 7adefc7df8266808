"""Decision trees, forests, gradient boosting and soft trees for real tables."""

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
from weald.explain.novelty import novelty
from weald.explain.rules import export_rules
from weald.explain.text import export_text
from weald.export.saving import load, save
from weald.models.model import Model
from weald.tuning.search import tune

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
    "Mixture",
    "Model",
    "QuantileBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "SoftForestClassifier",
    "SoftForestRegressor",
    "SoftTreeClassifier",
    "SoftTreeRegressor",
    "at_least",
    "at_most",
    "between",
    "export_rules",
    "export_text",
    "in_class",
    "inverse_design",
    "load",
    "novelty",
    "save",
    "suggest",
    "tune",
]
