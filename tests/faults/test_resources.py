"""Long and crowded runs: memory stays flat, and too many threads cost only time."""

import gc
import os
import threading
import tracemalloc
from contextlib import suppress

import joblib
import numpy as np
import pytest
from families import numbers
from sklearn.model_selection import GridSearchCV

import weald
from weald.runtime import threads

QUICK = [
    weald.GradientBoostingRegressor(n_estimators=2, early_stopping=False),
    weald.RandomForestRegressor(2, calibration=None),
    weald.DecisionTreeRegressor(max_depth=2, leaf_type="affine", calibration=None),
    weald.SoftTreeRegressor(depth=2, n_epochs=1, calibration=None),
]


@pytest.mark.slow
def test_memory_and_threads_stay_flat_over_200_fits(monkeypatch):
    monkeypatch.setattr(threads, "_pool", threads._Pool())  # Other tests have enlarged it.
    X, y = numbers(200)

    def fit(times):
        for k in range(times):
            QUICK[k % len(QUICK)].set_params(n_jobs=2, random_state=k).fit(X, y).predict(X)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    fit(8)
    n_threads = threading.active_count()
    tracemalloc.start()
    try:
        before, after = fit(8), fit(200)
    finally:
        tracemalloc.stop()
    assert after - before < 200 * y.nbytes / 2
    assert threading.active_count() <= n_threads + 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="threads cannot be pinned")
@pytest.mark.parametrize("cls", [weald.GradientBoostingRegressor, weald.RandomForestRegressor])
def test_a_grid_search_with_32_threads_on_one_core(cls):
    X, y = numbers(20_000, 8)

    def scores(inner, outer):
        model = cls(n_estimators=8, calibration=None, n_jobs=inner, random_state=0)
        with joblib.parallel_config("threading"):
            search = GridSearchCV(model, {"max_depth": [3, 6]}, cv=2, n_jobs=outer, refit=False)
            return search.fit(X, y).cv_results_["mean_test_score"]

    def pin(cores):
        for thread in threading.enumerate():
            if thread is threading.current_thread() or thread.name.startswith("weald"):
                with suppress(ProcessLookupError):  # It has just ended.
                    os.sched_setaffinity(thread.native_id, cores)

    cores = os.sched_getaffinity(0)
    pin({min(cores)})
    try:
        crowded = scores(8, 4)
    finally:
        pin(cores)
    np.testing.assert_array_equal(crowded, scores(1, 1))
