"""Suggest weald's parameter in the error for a LightGBM, XGBoost or CatBoost name or value."""

import ast
import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from weald.estimators.parameters.domains import Domain
from weald.tables.features.bin_edges import MAX_BINS

_FOREIGN_NAMES = {
    "n_estimators": "max_iter num_iterations num_boost_round num_trees iterations",
    "learning_rate": "eta shrinkage_rate",
    "max_leaf_nodes": "num_leaves max_leaves",
    "max_depth": "depth",
    "depth": "max_depth",
    "min_samples_leaf": "min_child_samples min_data_in_leaf",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain": "gamma min_split_loss min_gain_to_split",
    "reg_alpha": "lambda_l1",
    "reg_lambda": "lambda_l2 l2_regularization l2_leaf_reg",
    "subsample": "bagging_fraction",
    "colsample_bytree": "feature_fraction",
    "max_features": "colsample_bynode feature_fraction_bynode rsm",
    "goss": "top_rate other_rate",
    "dropout": "drop_rate rate_drop",
    "split_noise": "random_strength",
    "max_bins": "max_bin border_count",
    "leaf_type": "linear_tree",
    "loss": "objective loss_function",
    "alpha": "quantile quantile_alpha",
    "power": "tweedie_variance_power",
    "error_distribution": "aft_loss_distribution",
    "eval_metric": "metric scoring",
    "monotonic_cst": "monotone_constraints",
    "interaction_cst": "interaction_constraints",
    "n_iter_no_change": "early_stopping_rounds early_stopping_round",
    "warm_start": "init_model xgb_model",
    "categorical_features": "categorical_feature cat_features enable_categorical",
    "class_weight": "scale_pos_weight is_unbalance class_weights",
    "random_state": "seed random_seed",
    "n_jobs": "nthread num_threads thread_count",
    "verbose": "verbosity",
}
OWN_NAMES = {x: ours for ours, names in _FOREIGN_NAMES.items() for x in names.split()}
_FIT_ARGUMENTS = {
    "eval_set": "X_val and y_val",
    **dict.fromkeys(["init_score", "base_margin", "baseline"], "a column of X, named by offset"),
    "group": "groups, with a query for each row",
    "qid": "groups",
    "eval_X": "X_val",
    "eval_y": "y_val",
    "eval_sample_weight": "sample_weight_val",
    "sample_weight_eval_set": "sample_weight_val",
}
_FOREIGN_VALUES = {
    "squared_error": "regression regression_l2 l2 mse rmse mean_squared_error reg:squarederror",
    "absolute_error": "regression_l1 l1 mae mean_absolute_error reg:absoluteerror",
    "huber": "huber reg:pseudohubererror",
    "quantile": "quantile reg:quantileerror",
    "poisson": "poisson count:poisson",
    "gamma": "gamma reg:gamma",
    "tweedie": "tweedie reg:tweedie",
    "censored": "survival:aft survivalaft",
    "extreme_value": "extreme",
    "log_loss": "binary multiclass softmax logloss binary:logistic multi:softprob multi:softmax",
    "best_first": "lossguide",
    "symmetric": "symmetrictree",
}
_OWN_VALUES = {x: ours for ours, values in _FOREIGN_VALUES.items() for x in values.split()}
_FOREIGN_METRICS = {
    "roc_auc": "auc",
    "average_precision": "aucpr prauc",
    "accuracy": "accuracy error merror binary_error multi_error",
    "neg_log_loss": "logloss log_loss mlogloss binary_logloss multi_logloss multiclass",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_squared_error": "l2 mse",
    "neg_mean_absolute_error": "l1 mae",
    "neg_mean_absolute_percentage_error": "mape",
}
_SCORERS = {x: ours for ours, names in _FOREIGN_METRICS.items() for x in names.split()}
_LONGEST_VALUE = 60  # In characters.


def name_hint(given: Mapping[str, Any], domains: Mapping[str, Domain]) -> str | None:
    """Return advice for the first given name that is another library's name for a parameter."""
    for name, value in given.items():
        if name not in domains and OWN_NAMES.get(name) in domains:
            return f"has no parameter {name!r}; use {_own_setting(name, value, domains)}"
    return None


def value_hint(name: str, value: Any, domain: Domain) -> str:
    """Return advice for an invalid value that another library accepts, or an empty string."""
    own = _own_value(name, name, value, domain)
    return f" Use {name}={own!r}." if domain.accepts(own) else ""


def refuse_in_fit(given: Mapping[str, Any], domains: Mapping[str, Domain]) -> None:
    """Raise `TypeError` for a keyword that a booster's `fit` lacks, naming any equivalent."""
    for name, value in given.items():
        remedy = f"; use {_FIT_ARGUMENTS[name]}" if name in _FIT_ARGUMENTS else ""
        if name in domains or OWN_NAMES.get(name) in domains:
            remedy = f"; use the estimator's parameter {_own_setting(name, value, domains)}"
        raise TypeError(f"fit has no argument {name!r}{remedy}.")


def _own_setting(name: str, value: Any, domains: Mapping[str, Domain]) -> str:
    """Return weald's parameter with the equivalent value, or else with its valid values."""
    ours = name if name in domains else OWN_NAMES[name]
    if ours == "n_iter_no_change" and (value is None or (_is_number(value) and value <= 0)):
        return "early_stopping=False"
    own = _own_value(name, ours, value, domains[ours])
    if not domains[ours].accepts(own):
        return f"{ours}, which is {domains[ours].description}"
    note = ", with the positive class's label as the key" * (name == "scale_pos_weight")
    return f"{ours}={own!r}{note}" if len(repr(own)) <= _LONGEST_VALUE else ours


def _own_value(name: str, ours: str, value: Any, domain: Domain) -> Any:
    """Translate a value of another library's parameter `name` to weald's parameter `ours`."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if ours == "warm_start" and name != ours:
        return value is not None
    if isinstance(value, str):
        return _own_text(ours, value)
    if name == "class_weights" and isinstance(value, list):
        return dict(enumerate(value))
    if not _is_number(value):
        return value
    if ours == "max_features" and name != ours:
        return float(value)  # An integer would count columns.
    by_their_name = {
        "scale_pos_weight": {1: value},
        "is_unbalance": "balanced" if value else None,
        "linear_tree": "affine" if value else "constant",
        "enable_categorical": None,
        "top_rate": (value, 0.1),  # With LightGBM's default for the other.
        "other_rate": (0.2, value),
        "verbosity": value > 0,
    }
    if name in by_their_name or domain.accepts(value):
        return by_their_name.get(name, value)
    if ours == "max_bins":
        return min(value, MAX_BINS)
    off = {"max_depth": None, "max_leaf_nodes": None, "n_jobs": None, "verbose": False}
    return off.get(ours, value) if value in (0, -1) else value


def _own_text(ours: str, text: str) -> Any:
    if ours == "eval_metric":
        return _SCORERS.get(text.lower(), text)
    if ours in ("monotonic_cst", "interaction_cst"):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return list(ast.literal_eval(text))
    if ours == "categorical_features" and text == "auto":
        return None
    return (
        _OWN_VALUES.get(text.lower(), text)
        if ours in ("loss", "grow_policy", "error_distribution")
        else text
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)
