"""The public names and signatures, which programs are written against."""

import inspect
import subprocess
import sys

import pytest
from families import ESTIMATORS, every_class, public_functions
from sklearn import ensemble
from sklearn import tree as sklearn_trees
from sklearn.base import BaseEstimator

import weald

LEADING = {
    "at_least": "low probability",
    "at_most": "high probability",
    "between": "low high probability",
    "censored": "low high",
    "compress": "model X y max_leaves",
    "convert": "model_or_path X y",
    "counterfactual": "model row target",
    "distill": "model X estimator",
    "export_formula": "model cells",
    "export_rules": "model feature_names",
    "export_text": "model feature_names",
    "first_design": "space n",
    "harden": "soft_tree X y sample_weight groups",
    "impurity_importance": "model",
    "in_class": "label probability",
    "inverse_design": "model target",
    "load": "path",
    "novelty": "model X",
    "one_of": "",
    "pareto_front": "model",
    "partial_dependence": "model X features",
    "permutation_importance": "model X y feature_groups",
    "read_table": "path",
    "report": "model X y path",
    "save": "model path",
    "shap_interaction_values": "model X background",
    "shap_values": "model X background",
    "steps": "low high step",
    "suggest": "model",
    "to_onnx": "model",
    "to_pyomo": "model",
    "tune": "estimator X y n_trials",
    "plot.bar": "values",
    "plot.beeswarm": "values",
    "plot.calibration": "model X y",
    "plot.contour": "model X features target",
    "plot.dependence": "values feature",
    "plot.error_over_time": "model",
    "plot.force": "values row",
    "plot.importance": "result",
    "plot.intervals": "model X y level",
    "plot.learning_curve": "model X y",
    "plot.pareto": "front",
    "plot.parity": "model X y",
    "plot.partial_dependence": "result X features",
    "plot.partition": "model X y features",
    "plot.pruning_path": "model X y",
    "plot.residuals": "model X y feature",
    "plot.survival": "model X y",
    "plot.terms": "model names",
    "plot.tree": "model X y",
    "plot.waterfall": "values row",
}
_SOFT = "depth leaf_type n_epochs batch_size learning_rate gamma_init gamma_max gamma_step"
_BOOSTING = """n_estimators learning_rate max_leaf_nodes max_depth min_samples_leaf min_child_weight
    min_split_gain reg_alpha reg_lambda subsample colsample_bytree max_features goss dropout
    max_bins grow_policy leaf_type monotonic_cst interaction_cst early_stopping n_iter_no_change
    validation_fraction warm_start"""

# Of each family, the parameters that both kinds have, and those that only the regressor has.
PARAMETERS = {
    "Additive": ("interactions monotonic_cst loss offset", "exposure"),
    "Auto": ("effort cv", ""),
    "Bagging": ("estimator n_estimators max_samples max_features bootstrap_features", ""),
    "Conformal": ("estimator method cv", ""),
    "DecisionTree": ("split_type split_selection pruning", "leaf_type"),
    "ExtraTree": ("split_type", "leaf_type"),
    "ExtraTrees": ("max_bins split_type", "leaf_type min_variance"),
    "GradientBoosting": (f"{_BOOSTING} loss second_order", "alpha power"),
    "MARS": ("max_terms max_degree", ""),
    "OptimalTree": ("max_depth leaf_penalty time_limit", ""),
    "QuantileBoosting": (_BOOSTING, "quantiles"),
    "RandomForest": ("max_bins split_type", "leaf_type min_variance"),
    "RuleFit": ("estimator max_rules", ""),
    "SoftForest": (f"{_SOFT} validation_fraction n_estimators", "warmup_fraction jacobian_weight"),
    "SoftTree": (f"{_SOFT} validation_fraction", "warmup_fraction jacobian_weight"),
}


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return " ".join(x.name for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD)


def test_the_contract_runs_over_every_public_estimator():
    classes = [x for name in weald.__all__ if inspect.isclass(x := getattr(weald, name))]
    public = {x for x in classes if issubclass(x, BaseEstimator)}
    apart = {
        weald.GradientBoostingRanker,
        weald.TreeEnsembleClassifier,
        weald.TreeEnsembleRegressor,
    }
    assert public - apart == {family.cls for family in ESTIMATORS if not family.variant}


def test_each_function_takes_these_by_position_and_all_else_by_keyword():
    assert {name: positional(x) for name, x in public_functions()} == LEADING


def test_every_public_name_is_documented():
    assert all(inspect.getdoc(getattr(weald, name)) for name in weald.__all__)
    assert all(inspect.getdoc(function) for _, function in public_functions())


@every_class
def test_it_has_its_familys_parameters_and_the_common_ones(family):
    both, of_regressor = PARAMETERS[
        family.name.removesuffix("Regressor").removesuffix("Classifier")
    ]
    own, defaults = "class_weight" if family.classifies else of_regressor, family.cls().get_params()
    assert {*both.split(), *own.split(), "calibration"} <= defaults.keys()
    common = {"random_state": None, "n_jobs": None, "verbose": False, "categorical_features": None}
    assert common.items() <= defaults.items()


@every_class
def test_its_methods_begin_alike(family):
    model = family()
    wanted = {"fit": "X y sample_weight groups", "score": "X y sample_weight", "predict": "X"}
    if family.is_wrapper:
        wanted |= {"predict_set" if family.classifies else "predict_interval": "X level"}
    else:
        wanted |= {"calibrate": wanted["fit"], "apply": "X"}
    if family.classifies:
        wanted |= {"predict_proba": "X"}
    elif not family.is_wrapper:
        wanted |= {"predict": "X return_std return_components"}
        wanted |= {"predict_dist": "X", "predict_full_cov": "X"}
    for name, start in wanted.items():
        assert f"{positional(getattr(model, name))} ".startswith(f"{start} "), name
        assert inspect.getdoc(getattr(model, name))
    if family.is_soft or "Boosting" in family.name:
        assert {"X_val", "y_val", "sample_weight_val"} <= {*inspect.signature(model.fit).parameters}


@pytest.mark.parametrize(
    "family",
    [
        x
        for x in ESTIMATORS
        if hasattr(sklearn_trees, x.name) or hasattr(ensemble, x.name)
        if "Boosting" not in x.name
    ],
    ids=lambda family: family.name,
)
def test_a_tree_or_forest_takes_scikit_learns_parameters_with_their_defaults(family):
    theirs = getattr(sklearn_trees, family.name, None) or getattr(ensemble, family.name)
    assert theirs().get_params().items() <= family.cls().get_params().items()
    assert positional(family.cls) == positional(theirs)


def test_loading_imports_no_solver_and_nothing_that_draws():
    slow = {"sklearn.linear_model", "sklearn.metrics", "matplotlib", "optuna", "onnx"}
    program = f"import sys, weald; weald.load; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
