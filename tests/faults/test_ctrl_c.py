"""Every long call hears Ctrl-C soon, and leaves no thread at work.

Time is the processor's, so that a busy machine changes nothing.
"""

import signal
import sys
import time
import traceback
from functools import cache

import numpy as np
import pytest
from families import numbers

import weald
from weald.training.cart.grower import Grower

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
    """Return a function that sends Ctrl-C after so many seconds, and says when that will be."""

    def press(seconds):
        signal.setitimer(signal.ITIMER_PROF, seconds)
        return time.process_time() + seconds

    before = signal.signal(signal.SIGPROF, lambda *_: signal.raise_signal(signal.SIGINT))
    yield press
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, before)


def assert_stopped(pressed, within):
    assert time.process_time() - pressed < within
    stacks = [traceback.extract_stack(frame) for frame in sys._current_frames().values()]
    assert not [x for stack in stacks for x in stack if x.filename.startswith(weald.__path__[0])]


@pytest.mark.parametrize("name", CALLS)
def test_a_long_call(name, press):
    CALLS[name](30)  # It loads the kernels.
    pressed = press(0.15)
    with pytest.raises(KeyboardInterrupt):
        CALLS[name](len(X))
    assert_stopped(pressed, 1.5)


@pytest.mark.parametrize(
    ("parameters", "shape"),
    [({"split_type": "oblique"}, (500_000, 16)), ({"criterion": "absolute_error"}, (100_000, 40))],
    ids=["oblique", "medians"],
)
def test_the_search_of_one_huge_node(parameters, shape, press, monkeypatch):
    X, _ = numbers(*shape)
    tree = weald.DecisionTreeRegressor(calibration=None, **parameters).fit(X[:50], X[:50, 0])
    grow, pressed = Grower.grow, []
    monkeypatch.setattr(Grower, "grow", lambda *x: (pressed.append(press(0.5)), grow(*x))[1])
    with pytest.raises(KeyboardInterrupt):
        tree.fit(X, np.sum(X, axis=1))
    assert_stopped(pressed[0], 0.6)
