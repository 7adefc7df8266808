"""The standard booster in each library: 100 rounds of 63 leaves, best first, at a rate of 0.1.

Each function imports only its own library, so that memory is measured fairly.
"""

from functools import partial

from measuring import THREADS

_COMMON = {"n_estimators": 100, "learning_rate": 0.1, "n_jobs": THREADS, "random_state": 0}


def _weald(classify):
    import weald

    kind = weald.GradientBoostingClassifier if classify else weald.GradientBoostingRegressor
    return kind(max_leaf_nodes=63, grow_policy="best_first", early_stopping=False, **_COMMON)


def _lightgbm(classify, **settings):
    import lightgbm

    kind = lightgbm.LGBMClassifier if classify else lightgbm.LGBMRegressor
    return kind(num_leaves=63, max_bin=255, verbose=-1, **_COMMON, **settings)


def _xgboost(classify):
    import xgboost

    kind = xgboost.XGBClassifier if classify else xgboost.XGBRegressor
    shape = {"max_leaves": 63, "max_depth": 0, "grow_policy": "lossguide", "max_bin": 255}
    return kind(enable_categorical=True, **shape, **_COMMON)


STANDARD = {
    "weald": _weald,
    "LightGBM": _lightgbm,
    "LightGBM, quantised": partial(_lightgbm, use_quantized_grad=True),
    "XGBoost": _xgboost,
}
