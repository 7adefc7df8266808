"""The default search space of each family of estimators: what `tune` varies, and how far."""

from typing import Any, NamedTuple, TypeAlias

from weald.estimators.additive import AdditiveEstimator
from weald.estimators.bagging import BaggingClassifier, BaggingRegressor
from weald.estimators.base.booster import BoostingEstimator
from weald.estimators.base.forest import Forest
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.base.soft import SoftEstimator
from weald.estimators.mars import MARSRegressor
from weald.estimators.optimal import OptimalTree
from weald.estimators.rulefit import RuleFit


class Interval(NamedTuple):
    """A range to search. It holds only integers if both of its ends are integers."""

    low: float
    high: float
    log: bool = False


Space: TypeAlias = dict[str, Interval | list[Any]]


def space_of(estimator: Any, n_rows: int) -> Space:
    """Return the family's search space, without the parameters that the user has set."""
    space = _family_space(estimator, max(n_rows // 20, 2))
    given, defaults = estimator.get_params(deep=False), type(estimator)().get_params(deep=False)
    return {name: x for name, x in space.items() if _is_same(given[name], defaults[name])}


def _family_space(estimator: Any, max_leaf_size: int) -> Space:
    match estimator:
        case BoostingEstimator():
            return _boosting_space(estimator, max_leaf_size)
        case BaggingRegressor() | BaggingClassifier():
            return {"max_samples": Interval(0.1, 1.0), "max_features": Interval(0.3, 1.0)}
        case Forest():  # More trees never hurt, so their number is left to the user's patience.
            return {
                "max_features": Interval(0.1, 1.0),
                "min_samples_leaf": Interval(1, min(max_leaf_size, 50), log=True),
                "max_samples": Interval(0.3, 1.0),
            }
        case SingleTree():
            return {
                "min_samples_leaf": Interval(1, max_leaf_size, log=True),
                "max_leaf_nodes": Interval(2, max(10 * max_leaf_size, 4), log=True),
            }
        case OptimalTree():
            return {"leaf_penalty": Interval(1e-4, 0.05, log=True)}
        case AdditiveEstimator():
            return {"interactions": Interval(0, 30), "max_bins": Interval(16, 255, log=True)}
        case MARSRegressor():
            return {"max_terms": Interval(3, 60, log=True), "max_degree": Interval(1, 3)}
        case RuleFit():
            return {"max_rules": Interval(5, 100, log=True)}
        case SoftEstimator(gamma_init=gamma_init):
            return {
                "depth": Interval(1, 6),
                "leaf_type": ["constant", "affine"],
                "learning_rate": Interval(0.003, 0.06, log=True),
                "weight_decay": Interval(0.003, 30.0, log=True),
                "gamma_max": Interval(float(gamma_init), 8.0 * gamma_init, log=True),
                "whiten": [False, True],
            }
    raise TypeError(
        f"tune has no search space for a {type(estimator).__name__}. It has one for weald's "
        "own learners; Auto tunes itself. For others, pass your own `space`."
    )


def _boosting_space(estimator: BoostingEstimator, max_leaf_size: int) -> Space:
    """Return a booster's space. Early stopping, if it is on, finds the rounds and their rate."""
    space: Space = {
        "grow_policy": ["best_first", "symmetric"],
        "max_leaf_nodes": Interval(4, 256, log=True),
        "min_samples_leaf": Interval(1, min(max_leaf_size, 100), log=True),
        "reg_lambda": Interval(0.03, 30.0, log=True),
        "max_features": Interval(0.2, 1.0),
        "split_noise": Interval(0.0, 1.0),
        "leaf_type": ["constant", "affine"],
    }
    if estimator.goss is None:
        space["subsample"] = Interval(0.5, 1.0)
    if estimator.early_stopping is False or estimator.n_estimators != "auto":
        space["learning_rate"] = Interval(0.01, 0.5, log=True)
    if estimator.early_stopping is False:
        space["n_estimators"] = Interval(30, 1000, log=True)
    return space


def _is_same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default
