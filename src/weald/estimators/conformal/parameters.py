"""The valid values and descriptions of the conformal estimators' parameters."""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator, is_classifier, is_regressor

from weald.estimators.parameters.common import COMMON, SPLITS
from weald.estimators.parameters.domains import (
    AUTO,
    FRACTION,
    NONE,
    Domain,
    ParameterSpecs,
    integers,
    one_of,
)

_PASSED_ON = "Passed on to the estimator, unless it is left at its default."
_CV = NONE | FRACTION | integers(2) | SPLITS


def _estimator_spec(role: str, has_role: Callable[[Any], bool]) -> tuple[Domain, str]:
    return (
        NONE | Domain(f"a {role}", lambda x: isinstance(x, BaseEstimator) and has_role(x)),
        "Any weald or scikit-learn estimator; None is a default booster. Wrap an estimator that is "
        "already fitted in scikit-learn's FrozenEstimator.",
    )


CONFORMAL: ParameterSpecs = COMMON | {
    "categorical_features": (COMMON["categorical_features"][0], _PASSED_ON),
    "text_features": (COMMON["text_features"][0], _PASSED_ON),
    "time": (COMMON["time"][0], _PASSED_ON),
    "class_weight": (
        COMMON["class_weight"][0],
        "Passed on to the estimator. The sets reach their coverage with and without these weights.",
    ),
    "calibration": (AUTO | NONE, _PASSED_ON),
    "support": (
        COMMON["support"][0],
        "The values that the target can take, to which the intervals keep. It is passed on to a "
        "weald estimator. 'auto' takes what that estimator declares, and infers the rest from y.",
    ),
    "random_state": (
        COMMON["random_state"][0],
        "Decides the splits and the draws of 'aps', and seeds the estimator unless that has a "
        "seed of its own.",
    ),
    "regressor.estimator": _estimator_spec("regressor", is_regressor),
    "regressor.method": (
        one_of("split", "cqr", "cv+", "jackknife+", "oob"),
        "'split' widens the prediction by held-out errors, scaled by any predicted spread, and "
        "'cqr' widens predicted quantiles. The others use every row both to fit and to score: "
        "'cv+' by folds, 'jackknife+' by leaving out each row or group, 'oob' by the bootstrap.",
    ),
    "regressor.cv": (
        _CV,
        "A fraction of rows to hold out, a number of folds, or your own splits; for 'oob', the "
        "number of resamples. None is 0.25, but 10 folds for 'cv+' and where few groups or uneven "
        "weights need them, and for 'oob' an unweighted bagged forest's own trees or else 30.",
    ),
    "classifier.estimator": _estimator_spec("classifier", is_classifier),
    "classifier.method": (
        one_of("lac", "aps"),
        "'lac' takes each class above a probability threshold, for the smallest sets. 'aps' adds "
        "the likeliest classes until their sum suffices, the last by a repeatable random draw, "
        "which covers easy and hard rows more evenly. Either can give an empty set.",
    ),
    "classifier.cv": (
        _CV,
        "A fraction of rows to hold out, a number of folds, or your own splits. None is 0.25, but "
        "10 folds where few groups or uneven weights need them.",
    ),
}
