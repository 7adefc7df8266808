"""The libraries that Auto is compared with. Each takes a split, and predicts its test rows.

A regressor returns the quantiles at LEVELS, and a classifier's the probabilities. All run at
their defaults, but that early stopping is added where they have none and would suffer for it.
"""

import catboost
import chimeraboost
import lightgbm
import ngboost
import numpy as np
import pandas as pd
import quantile_forest
import xgboost
from measuring import LEVELS, THREADS
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from tables import with_category_dtypes

_CATBOOST = {"thread_count": THREADS, "verbose": 0, "allow_writing_files": False}
_LIGHTGBM = {"n_jobs": THREADS, "verbose": -1}
_TUNED = {  # Holzmueller, Grinsztajn and Steinwart (2024), "Better by Default".
    "n_estimators": 1000,
    "learning_rate": 0.04,
    "num_leaves": 50,
    "min_child_samples": 40,
    "subsample": 0.75,
    "subsample_freq": 1,
}


def as_numbers(split):
    """Return the inputs with a column for each level, and medians for missing values."""
    both, n = pd.get_dummies(pd.concat([split.X, split.X_test]), dtype=float), len(split.y)
    values = both.fillna(both[:n].median()).to_numpy(float)
    return values[:n], values[n:]


def as_text(split):
    """Return the inputs with categories as text, none missing, and those columns' positions."""
    names = list(split.X.select_dtypes(exclude="number"))
    X, X_test = (
        part.assign(**{name: part[name].astype(object).fillna("NA") for name in names})
        for part in (split.X, split.X_test)
    )
    return X, X_test, [X.columns.get_loc(name) for name in names] or None


def _hold_out(X, y):
    X, X_val, y, y_val = train_test_split(X, y, test_size=0.15, random_state=0)
    return (X, y), (X_val, y_val)


def _stopped(model, split, patience):
    train, held = _hold_out(split.X, split.y)
    return model.fit(
        *train, eval_set=[held], callbacks=[lightgbm.early_stopping(patience, False, False)]
    )


def _ngboost(split):
    (X, X_test), unit = as_numbers(split), split.y.std()
    train, held = _hold_out(X, split.y / unit)
    model = ngboost.NGBRegressor(
        n_estimators=1000, learning_rate=0.04, minibatch_frac=min(1, 4000 / len(train[1])),
        verbose=False, random_state=0,
    )  # fmt: skip
    model.fit(*train, *held, early_stopping_rounds=50)
    normal = model.pred_dist(X_test, max_iter=model.best_val_loss_itr + 1)
    return unit * stats.norm.ppf(LEVELS, normal.loc[:, None], normal.scale[:, None])


def _catboost_uncertainty(split):
    X, X_test, text = as_text(split)
    train, held = _hold_out(X, split.y)
    model = catboost.CatBoostRegressor(loss_function="RMSEWithUncertainty", **_CATBOOST)
    model.fit(*train, cat_features=text, eval_set=held, early_stopping_rounds=100)
    mean, variance = np.hsplit(model.predict(X_test), 2)
    return stats.norm.ppf(LEVELS, mean, np.sqrt(variance))


def _quantile_forest(kind):
    def predict(split):
        X, X_test = as_numbers(split)
        return kind(random_state=0, n_jobs=THREADS).fit(X, split.y).predict(X_test, list(LEVELS))

    return predict


def _lightgbm_quantile(split):
    split, options = with_category_dtypes(split), {"objective": "quantile", "n_estimators": 500}
    models = (lightgbm.LGBMRegressor(alpha=level, **options, **_LIGHTGBM) for level in LEVELS)
    return np.sort(np.transpose([_stopped(x, split, 30).predict(split.X_test) for x in models]))


def _chimeraboost(split):
    X, X_test, text = as_text(split)
    if split.classify:
        model = chimeraboost.ChimeraBoostClassifier(random_state=0)
        return model.fit(X, split.y, cat_features=text).predict_proba(X_test)
    model = chimeraboost.ChimeraBoostQuantileRegressor(quantiles=list(LEVELS), random_state=0)
    return model.fit(X, split.y, cat_features=text).predict(X_test)


def _catboost(split):
    X, X_test, text = as_text(split)
    return catboost.CatBoostClassifier(**_CATBOOST).fit(X, split.y, text).predict_proba(X_test)


def _on_categories(fit):
    def predict(split):
        split = with_category_dtypes(split)
        return fit(split).predict_proba(split.X_test)

    return predict


def _random_forest(split):
    (X, X_test), model = as_numbers(split), RandomForestClassifier(random_state=0, n_jobs=THREADS)
    return model.fit(X, split.y).predict_proba(X_test)


REGRESSORS = {
    "ngboost": _ngboost,
    "catboost_uncertainty": _catboost_uncertainty,
    "quantile_random_forest": _quantile_forest(quantile_forest.RandomForestQuantileRegressor),
    "quantile_extra_trees": _quantile_forest(quantile_forest.ExtraTreesQuantileRegressor),
    "lightgbm_quantile": _lightgbm_quantile,
    "chimeraboost_quantile": _chimeraboost,
}
CLASSIFIERS = {
    "lightgbm": _on_categories(lambda s: lightgbm.LGBMClassifier(**_LIGHTGBM).fit(s.X, s.y)),
    "lightgbm_tuned": _on_categories(
        lambda s: _stopped(lightgbm.LGBMClassifier(**_TUNED, **_LIGHTGBM), s, 100)
    ),
    "xgboost": _on_categories(
        lambda s: xgboost.XGBClassifier(enable_categorical=True, n_jobs=THREADS).fit(s.X, s.y)
    ),
    "catboost": _catboost,
    "chimeraboost": _chimeraboost,
    "random_forest": _random_forest,
}
