"""Time how long each long call takes to stop after Ctrl-C, on simulated rows."""

import _thread
import threading
import time

import numpy as np
from measuring import THREADS, print_header, print_row

import weald

X = np.random.default_rng(0).normal(size=(500_000, 16))
Y = X.sum(axis=1) + np.sin(99 * X[:, 0])
DELAY = 2
"""Seconds from the start of a call to Ctrl-C. By then a tree is searching its root."""


def fitting(kind, **parameters):
    return lambda n: kind(**parameters).fit(X[:n], Y[:n])


def long_calls():
    """Return the calls by name. Each takes a number of rows."""
    forest = weald.RandomForestRegressor(60, n_jobs=THREADS).fit(X[:2000], Y[:2000])
    soft = weald.SoftForestRegressor(n_estimators=8, depth=6, n_epochs=1).fit(X[:300], Y[:300])
    medians = {"criterion": "absolute_error"}
    return {
        "fit a booster": fitting(weald.GradientBoostingRegressor, n_jobs=THREADS),
        "fit Auto": fitting(weald.AutoRegressor, effort="fast", n_jobs=THREADS),
        "fit a soft forest": fitting(weald.SoftForestRegressor, depth=8, n_jobs=THREADS),
        "fit a forest of medians": fitting(weald.RandomForestRegressor, **medians, n_jobs=THREADS),
        "fit a tree of medians": fitting(weald.DecisionTreeRegressor, **medians),
        "fit an oblique tree": fitting(weald.DecisionTreeRegressor, split_type="oblique"),
        "sample": lambda n: soft.predict_dist(X[:n]).sample(100),
        "CRPS": lambda n: soft.predict_dist(X[:n]).crps(Y[:n]),
        "Jacobian": lambda n: soft.predict_jacobian(X[:n]),
        "SHAP values": lambda n: weald.shap_values(forest, X[:n]),
        "SHAP values with background rows": lambda n: weald.shap_values(forest, X[:n], X[:30]),
        "SHAP interactions": lambda n: weald.shap_interaction_values(forest, X[:n]),
        "sampled SHAP values": lambda n: weald.shap_values(soft, X[: n // 30]),
        "permutation importance": lambda n: weald.permutation_importance(forest, X[:n], Y[:n]),
        "partial dependence": lambda n: weald.partial_dependence(soft, X[:n], 0),
        "inverse design": lambda n: weald.inverse_design(forest, maximize="y", n_starts=n // 30),
        "suggest": lambda n: weald.suggest(forest, maximize=0, n=n // 30, candidates=X[:n]),
    }


def seconds_to_stop(call):
    timer = threading.Timer(DELAY, _thread.interrupt_main)
    due = time.perf_counter() + DELAY
    timer.start()
    try:
        call(len(X))
        timer.cancel()
    except KeyboardInterrupt:
        return time.perf_counter() - due
    return "finished first"


def main():
    print_header("call", "seconds from Ctrl-C to the stop")
    for name, call in long_calls().items():
        call(30)  # Warms up.
        print_row(name, seconds_to_stop(call))


if __name__ == "__main__":
    main()
