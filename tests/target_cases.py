"""Simulated targets that are censored, counted or partly missing, over one table."""

import numpy as np
import pandas as pd

import weald

_RNG = np.random.default_rng(7)
N = 1200
X = pd.DataFrame(_RNG.uniform(-1, 1, (N, 3)), columns=["dose", "age", "noise"])
TRAIN, TEST = slice(700), slice(700, None)
_SIGNAL = X["dose"] + X["age"] / 2

TIMES = np.exp(_SIGNAL + _RNG.normal(0, 0.5, N)).rename("days")
_ENDS = _RNG.uniform(0.2, 3, N)
LOW, HIGH = np.minimum(TIMES, _ENDS), np.where(_ENDS < TIMES, np.inf, TIMES)
SURVIVAL = weald.censored(LOW, HIGH)

YEARS = _RNG.uniform(0.1, 3, N)
COUNTS = pd.Series(_RNG.poisson(YEARS * np.exp(_SIGNAL - 1)), name="claims")

BOTH = pd.DataFrame({"u": _SIGNAL, "v": 3 * (X["age"] - X["dose"])}) + _RNG.normal(0, 0.3, (N, 2))
GAPS = BOTH.mask(_RNG.integers(0, 3, (N, 1)) == np.arange(2))


def booster(**settings):
    usual = {"n_estimators": 40, "learning_rate": 0.15, "max_depth": 2, "early_stopping": True}
    return weald.GradientBoostingRegressor(**usual | settings, random_state=0)
