"""Seeded boosters, and ways to look at their trees, for the suites on boosting."""

import numpy as np

import weald

LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]
POLICIES = ["best_first", "depthwise", "symmetric"]

TEXTBOOK = {
    "n_estimators": 20,
    "learning_rate": 0.3,
    "max_leaf_nodes": 8,
    "min_samples_leaf": 5,
    "reg_lambda": 0.0,
    "subsample": 1.0,
    "max_features": 1.0,
    "split_noise": 0.0,
    "grow_policy": "best_first",
    "leaf_type": "constant",
    "random_state": 0,
}
"""A value for every "auto" that shapes a tree, so that no test leans on how defaults are tuned."""

STUMP = {"n_estimators": 1, "learning_rate": 1.0, "max_leaf_nodes": 2}


def regressor(**parameters):
    return weald.GradientBoostingRegressor(**TEXTBOOK | parameters)


def classifier(**parameters):
    return weald.GradientBoostingClassifier(**TEXTBOOK | parameters)


def positive(signal):
    """Return a target that suits every loss."""
    return np.exp(signal / 4)


def paths(model):
    """Return each tree's paths from root to leaf, as tuples of (feature, threshold)."""
    trees = model.model_.member.trees

    def below(root, node, path):
        at = root + node
        if trees.feature[at] < 0:
            return [path]
        path = (*path, (int(trees.feature[at]), float(trees.threshold[at])))
        return below(root, trees.left[at], path) + below(root, trees.left[at] + 1, path)

    return [below(root, 0, ()) for root in trees.roots[:-1]]


def features_of(*some_paths):
    return {feature for path in some_paths for feature, _ in path}
