# The public names. Each is imported on first use, from where this file says.

from . import plot
from .conversion.converting import convert
from .design.counterfactual import counterfactual
from .design.exact.harden import harden
from .design.exact.pyomo_block import to_pyomo
from .design.experiments.first_design import first_design
from .design.experiments.suggest import suggest
from .design.inverse import inverse_design
from .design.pareto import pareto_front
from .design.requirements import at_least, at_most, between, in_class
from .design.result import Design
from .design.search.choices import one_of, steps
from .distributions.mixture import Mixture
from .estimators.additive import AdditiveClassifier, AdditiveRegressor
from .estimators.auto import AutoClassifier, AutoRegressor
from .estimators.bagging import BaggingClassifier, BaggingRegressor
from .estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from .estimators.conformal.classifier import ConformalClassifier
from .estimators.conformal.regressor import ConformalRegressor
from .estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from .estimators.mars import MARSRegressor
from .estimators.optimal import OptimalTreeClassifier, OptimalTreeRegressor
from .estimators.quantile_boosting import QuantileBoostingRegressor
from .estimators.ranking import GradientBoostingRanker
from .estimators.rulefit import RuleFitClassifier, RuleFitRegressor
from .estimators.soft import (
    SoftForestClassifier,
    SoftForestRegressor,
    SoftTreeClassifier,
    SoftTreeRegressor,
)
from .estimators.tree_ensemble import TreeEnsembleClassifier, TreeEnsembleRegressor
from .estimators.trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from .explain.distillation.compress import compress
from .explain.distillation.distill import distill
from .explain.importance.importances import Importances, impurity_importance, permutation_importance
from .explain.novelty import novelty
from .explain.partial_dependence import PartialDependence, partial_dependence
from .explain.shapley.functions import shap_interaction_values, shap_values
from .explain.shapley.results import ShapInteractions, ShapValues
from .explain.text.formulas import export_formula
from .explain.text.rules import export_rules
from .explain.text.trees import export_text
from .export.onnx.exporting import to_onnx
from .export.saving import load, save
from .files.read_table import read_table
from .models.model import Model
from .reporting.page import report
from .tables.targets.censoring import censored
from .tables.unseen import UnseenValueWarning
from .training.boosting.callbacks import BoostingRound
from .tuning.search import tune

__version__: str
__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "AutoClassifier",
    "AutoRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "BoostingRound",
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
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "Importances",
    "MARSRegressor",
    "Mixture",
    "Model",
    "OptimalTreeClassifier",
    "OptimalTreeRegressor",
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
    "TreeEnsembleClassifier",
    "TreeEnsembleRegressor",
    "UnseenValueWarning",
    "at_least",
    "at_most",
    "between",
    "censored",
    "compress",
    "convert",
    "counterfactual",
    "distill",
    "export_formula",
    "export_rules",
    "export_text",
    "first_design",
    "harden",
    "impurity_importance",
    "in_class",
    "inverse_design",
    "load",
    "novelty",
    "one_of",
    "pareto_front",
    "partial_dependence",
    "permutation_importance",
    "plot",
    "read_table",
    "report",
    "save",
    "shap_interaction_values",
    "shap_values",
    "steps",
    "suggest",
    "to_onnx",
    "to_pyomo",
    "tune",
]
