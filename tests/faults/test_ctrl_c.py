"""Ctrl-C stops every long call, and leaves no thread at work.

benchmarks/interrupt_latency.py measures how soon.
"""

import _thread
import signal
import sys
import time
import traceback
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from families import numbers

import weald
from weald.training.cart.tree.grower import Grower

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no timers")

X, Y = numbers(100_000, 12)


@cache
def forest():
    return weald.RandomForestRegressor(60, n_jobs=2, random_state=0).fit(X[:2000], Y[:2000])


@cache
def soft():
    return weald.SoftForestRegressor(n_estimators=8, depth=6, n_epochs=1).fit(X[:300], Y[:300])


CALLS = {
    "boosting": lambda n: weald.GradientBoostingRegressor(n_jobs=2).fit(X[:n], Y[:n]),
    "auto": lambda n: weald.AutoRegressor(effort="fast", cv=2, n_jobs=2).fit(X[:n], Y[:n]),
    "soft": lambda n: weald.SoftForestRegressor(n_estimators=4, n_epochs=n).fit(X[:n], Y[:n]),
    "sample": lambda n: soft().predict_dist(X[:n]).sample(100),
    "crps": lambda n: soft().predict_dist(X[:n]).crps(Y[:n]),
    "jacobian": lambda n: soft().predict_jacobian(X[:n]),
    "shap": lambda n: weald.shap_values(forest(), X[:n]),
    "background": lambda n: weald.shap_values(forest(), X[:n], X[:30]),
    "interactions": lambda n: weald.shap_interaction_values(forest(), X[:n]),
    "sampled shap": lambda n: weald.shap_values(soft(), X[: n // 30]),
    "importance": lambda n: weald.permutation_importance(forest(), X[:n], Y[:n]),
    "dependence": lambda n: weald.partial_dependence(soft(), X[:n], 0),
    "design": lambda n: weald.inverse_design(forest(), maximize="y", n_starts=n // 30),
    "suggest": lambda n: weald.suggest(forest(), maximize=0, n=max(n // 300, 1), candidates=X[:n]),
}


@pytest.fixture
def press():
    """Return a function that sends Ctrl-C once the next call is under way.

    The timer counts the processor's time, so that a busy machine changes nothing.
    """
    before = signal.signal(signal.SIGPROF, lambda *_: signal.raise_signal(signal.SIGINT))
    yield lambda: signal.setitimer(signal.ITIMER_PROF, 0.15)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, before)


def assert_no_thread_is_in_weald():
    stacks = [traceback.extract_stack(frame) for frame in sys._current_frames().values()]
    assert not [x for stack in stacks for x in stack if x.filename.startswith(weald.__path__[0])]


@pytest.mark.parametrize("name", CALLS)
def test_a_long_call(name, press):
    CALLS[name](30)  # It loads the kernels.
    press()
    with pytest.raises(KeyboardInterrupt):
        CALLS[name](len(X))
    assert_no_thread_is_in_weald()


def test_an_interrupted_refit_of_a_forest_keeps_the_last_model(press):
    model = weald.RandomForestRegressor(2, criterion="absolute_error", n_jobs=2).fit(X[:50], Y[:50])
    before = model.predict(X[:9])
    press()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    np.testing.assert_array_equal(model.predict(X[:9]), before)


@pytest.mark.parametrize(
    "parameters",
    [{"split_type": "oblique"}, {"criterion": "absolute_error"}],
    ids=["oblique", "medians"],
)
def test_the_split_search_of_a_huge_node_tries_no_column_after_ctrl_c(parameters, monkeypatch):
    grow, root_gains = Grower.grow, []

    def grow_after_ctrl_c(grower, *arguments):
        _thread.interrupt_main()
        while not grower.cancelled.is_set():
            time.sleep(0.01)
        # Python's own check passes once, so only the kernel can notice the flag.
        grower.cancelled = SimpleNamespace(is_set=iter([False, True, True]).__next__)
        try:
            return grow(grower, *arguments)
        finally:
            root_gains.append(grower.nodes[0]["gain"])

    monkeypatch.setattr(Grower, "grow", grow_after_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        weald.DecisionTreeRegressor(calibration=None, **parameters).fit(X, Y)
    assert len(root_gains) == 1
    assert root_gains[0] <= 0
    assert_no_thread_is_in_weald()
