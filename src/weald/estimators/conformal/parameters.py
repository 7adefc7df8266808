"""The parameters of conformal prediction."""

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

_HANDED_ON = "Unless it has its default, it is handed on to the estimator."
_ESTIMATOR = (
    "Any of weald's or scikit-learn's; None is a default booster. One that is already fitted "
    "comes in scikit-learn's FrozenEstimator."
)
_SHARED: ParameterSpecs = COMMON | {
    "categorical_features": (COMMON["categorical_features"][0], _HANDED_ON),
    "class_weight": (
        COMMON["class_weight"][0],
        "It is handed on to the estimator. Sets cover at their level both with it and without.",
    ),
    "calibration": (AUTO | NONE, _HANDED_ON),
    "random_state": (
        COMMON["random_state"][0],
        "Decides the splits and the draws of 'aps', and seeds the estimator unless that has a "
        "seed of its own.",
    ),
}
_CV = NONE | FRACTION | integers(2) | SPLITS

REGRESSOR: ParameterSpecs = _SHARED | {
    "estimator": (
        NONE | Domain("a regressor", lambda x: isinstance(x, BaseEstimator) and is_regressor(x)),
        _ESTIMATOR,
    ),
    "method": (
        one_of("split", "cqr", "cv+", "jackknife+", "oob"),
        "'split' widens the prediction by held-out errors, scaled by any predicted spread, and "
        "'cqr' widens predicted quantiles. The others use every row both to fit and to score: "
        "'cv+' by folds, 'jackknife+' by leaving out each row or group, 'oob' by the bootstrap.",
    ),
    "cv": (
        _CV,
        "A share of rows to hold out, a number of folds, or your own splits; for 'oob', the "
        "number of resamples. None is 0.25, but 10 folds for 'cv+' and where few groups or uneven "
        "weights need them, and for 'oob' an unweighted bagged forest's own trees or else 30.",
    ),
}
CLASSIFIER: ParameterSpecs = _SHARED | {
    "estimator": (
        NONE | Domain("a classifier", lambda x: isinstance(x, BaseEstimator) and is_classifier(x)),
        _ESTIMATOR,
    ),
    "method": (
        one_of("lac", "aps"),
        "'lac' takes each class above one probability, which gives the smallest sets. 'aps' takes "
        "the likeliest classes until they add up to enough, the last by a repeatable random draw, "
        "which covers easy and hard rows more alike. Either can give an empty set.",
    ),
    "cv": (
        _CV,
        "A share of rows to hold out, a number of folds, or your own splits. None is 0.25, but 10 "
        "folds where few groups or uneven weights need them.",
    ),
}
