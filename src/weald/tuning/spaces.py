"""What is worth varying in each family of estimators, and over what range."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from weald.estimators.bagging import BaggingClassifier, BaggingRegressor
from weald.estimators.base.booster import BoostingEstimator
from weald.estimators.base.forest import Forest
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.base.soft import SoftEstimator
from weald.estimators.rulefit import RuleFit


class Span(NamedTuple):
    """Whole numbers if its ends are."""

    low: float
    high: float
    log: bool = False


Space: TypeAlias = dict[str, Span | list[Any]]


def space_of(estimator: Any, n_rows: int) -> Space:
    """Return the family's space, less what the user set, which stays as it is."""
    for family, make in _SPACES.items():
        if isinstance(estimator, family):
            given = estimator.get_params(deep=False)
            usual = type(estimator)().get_params(deep=False)
            space = make(estimator, max(n_rows // 20, 2))
            return {name: x for name, x in space.items() if _is_same(given[name], usual[name])}
    raise TypeError(
        f"tune has no search space for a {type(estimator).__name__}. It has one for trees, "
        "forests, boosters, rules and soft trees; Auto tunes itself. For others, pass your own "
        "`space`."
    )


def _boosting(estimator: Any, most_in_leaf: int) -> Space:
    """Early stopping finds the rounds and the rate that go with these, unless it is off."""
    space: Space = {
        "grow_policy": ["best_first", "symmetric"],
        "max_leaf_nodes": Span(4, 256, log=True),
        "min_samples_leaf": Span(1, min(most_in_leaf, 100), log=True),
        "reg_lambda": Span(0.03, 30.0, log=True),
        "max_features": Span(0.2, 1.0),
        "split_noise": Span(0.0, 1.0),
        "leaf_type": ["constant", "affine"],
    }
    if estimator.goss is None:
        space["subsample"] = Span(0.5, 1.0)
    if estimator.early_stopping is False or estimator.n_estimators != "auto":
        space["learning_rate"] = Span(0.01, 0.5, log=True)
    if estimator.early_stopping is False:
        space["n_estimators"] = Span(30, 1000, log=True)
    return space


def _bagging(estimator: Any, most_in_leaf: int) -> Space:
    return {"max_samples": Span(0.1, 1.0), "max_features": Span(0.3, 1.0)}


def _forest(estimator: Any, most_in_leaf: int) -> Space:
    """More trees never hurt, so their number is a matter of time, and is left alone."""
    return {
        "max_features": Span(0.1, 1.0),
        "min_samples_leaf": Span(1, min(most_in_leaf, 50), log=True),
        "max_samples": Span(0.3, 1.0),
    }


def _tree(estimator: Any, most_in_leaf: int) -> Space:
    return {
        "min_samples_leaf": Span(1, most_in_leaf, log=True),
        "max_leaf_nodes": Span(2, max(10 * most_in_leaf, 4), log=True),
    }


def _rules(estimator: Any, most_in_leaf: int) -> Space:
    return {"max_rules": Span(5, 100, log=True)}


def _soft(estimator: Any, most_in_leaf: int) -> Space:
    return {
        "depth": Span(1, 6),
        "leaf_type": ["constant", "affine"],
        "learning_rate": Span(0.003, 0.06, log=True),
        "weight_decay": Span(0.003, 30.0, log=True),
        "gamma_max": Span(float(estimator.gamma_init), 8.0 * estimator.gamma_init, log=True),
        "whiten": [False, True],
    }


def _is_same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default


_SPACES: dict[Any, Callable[[Any, int], Space]] = {
    BoostingEstimator: _boosting,
    (BaggingRegressor, BaggingClassifier): _bagging,
    Forest: _forest,
    SingleTree: _tree,
    RuleFit: _rules,
    SoftEstimator: _soft,
}
