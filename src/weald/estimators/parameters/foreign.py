"""Other libraries' names for arguments. They are refused, with weald's own."""

from collections.abc import Collection, Iterable

_THEIRS = {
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
    "max_features": "colsample_bynode feature_fraction_bynode",
    "goss": "top_rate other_rate",
    "dropout": "drop_rate rate_drop",
    "max_bins": "max_bin border_count",
    "leaf_type": "linear_tree",
    "loss": "objective loss_function",
    "alpha": "quantile quantile_alpha",
    "power": "tweedie_variance_power",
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
OWN_NAMES = {theirs: ours for ours, names in _THEIRS.items() for theirs in names.split()}
_IN_FIT = {
    "eval_set": "X_val and y_val",
    "eval_X": "X_val",
    "eval_y": "y_val",
    "eval_sample_weight": "sample_weight_val",
    "sample_weight_eval_set": "sample_weight_val",
}


def hint(given: Iterable[str], parameters: Collection[str]) -> str | None:
    """Return what to write for the first of these names that stands for one of the parameters."""
    for name in given:
        if name not in parameters and OWN_NAMES.get(name) in parameters:
            return f"has no parameter {name!r}; use {OWN_NAMES[name]}"
    return None


def refuse_in_fit(given: Iterable[str], parameters: Collection[str]) -> None:
    """Refuse any keywords that a booster's `fit` does not take."""
    for name in given:
        ours = OWN_NAMES.get(name, name)
        remedy = f"; use the estimator's parameter {ours}" if ours in parameters else ""
        remedy = f"; use {_IN_FIT[name]}" if name in _IN_FIT else remedy
        raise TypeError(f"fit has no argument {name!r}{remedy}.")
