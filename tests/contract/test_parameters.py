"""Every parameter of every estimator is explained, checked, and does something."""

import pydoc
import re
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from families import (
    ESTIMATORS,
    answer,
    assert_same,
    every_class,
    every_estimator,
    every_estimator_with,
    numbers,
    spread,
)
from sklearn.base import is_classifier

import weald
from weald.estimators.parameters.foreign import OWN_NAMES
from weald.runtime import threads

X, SIGNAL = numbers(160, noise=1)
X[:, 3] = np.arange(len(X)) % 5
SIGNAL += 3 * (X[:, 3] % 2) - 1.2
NEW = np.c_[numbers(40, 3, seed=1)[0], np.arange(40) % 5]


class Beside(NamedTuple):
    """A value that matters only beside these other settings."""

    value: object
    others: dict


def tree_for(family):
    cls = weald.DecisionTreeClassifier if family.classifies else weald.DecisionTreeRegressor
    return cls(max_depth=2, calibration="auto")


def with_distribution(family):
    if family.is_wrapper:
        return {"estimator": tree_for(family)}
    return ({} if family.is_soft else family.held_out) | {"calibration": "auto"}


def least_squares_on_labels(y, raw):
    return raw - y, np.ones_like(raw)


# Another value for each parameter, or a function of the family that gives it.
OTHER = {
    "alpha": Beside(0.3, {"loss": "quantile"}),
    "batch_size": 30,
    "bootstrap": lambda family: not family().bootstrap,
    "bootstrap_features": True,
    "calibration": lambda family: Beside(None, with_distribution(family)),
    "callbacks": lambda family: [lambda now: now.number == 2],
    "categorical_features": [3],
    "ccp_alpha": 0.1,
    "class_weight": {0: 5},
    "colsample_bytree": 0.5,
    "criterion": lambda family: Beside(
        "entropy" if family.classifies else "absolute_error", {"max_features": None}
    ),
    "cv": 3,
    "depth": 1,
    "dropout": 0.5,
    "early_stopping": Beside(True, {"n_estimators": 40, "learning_rate": 1.0}),
    "effort": Beside("standard", {"calibration": None}),
    "error_distribution": Beside("logistic", {"loss": "censored"}),
    "estimator": tree_for,
    "eval_metric": Beside(lambda model, X, y: 0.0, {"n_iter_no_change": 5}),
    "gamma_init": 2,
    "gamma_max": 1.5,
    "gamma_step": 0,
    "goss": (0.2, 0.2),
    "grow_policy": Beside("symmetric", {"grow_policy": "best_first"}),
    "interaction_cst": "no_interactions",
    "interactions": [(0, 2)],
    "jacobian_weight": Beside(0, {"leaf_type": "affine", "jacobian_weight": 2}),
    "learning_rate": 0.1,
    "learning_rate_schedule": "constant",
    "leaf_penalty": 0.1,
    "leaf_type": Beside("affine", {"leaf_type": "constant"}),
    "loss": lambda family: least_squares_on_labels if family.classifies else "huber",
    "max_bins": 3,
    "max_degree": 1,
    "max_depth": 1,
    "max_features": 1,
    "max_gradient_norm": 0.01,
    "max_leaf_nodes": 2,
    "max_rules": 1,
    "max_samples": 0.3,
    "max_terms": 2,
    "method": lambda family: "aps" if family.classifies else "cv+",
    "min_child_weight": 30,
    "min_deviation": 0.9,
    "min_impurity_decrease": 0.1,
    "min_samples_leaf": 40,
    "min_samples_split": 60,
    "min_split_gain": 20,
    "min_variance": Beside(50, {"calibration": None}),
    "min_weight_fraction_leaf": 0.3,
    "monotonic_cst": [-1, 0, 0, 0],
    "n_bags": 5,
    "n_epochs": 5,
    "n_estimators": 2,
    "n_iter_no_change": Beside(1, {"n_iter_no_change": 50, "n_estimators": 60, "subsample": 0.2}),
    "oob_score": Beside(True, {"n_estimators": 20, "max_samples": 0.3, "bootstrap": True}),
    "power": Beside(1.9, {"loss": "tweedie"}),
    "pruning": "pessimistic",
    "quantiles": (0.1, 0.9),
    "reg_alpha": 5,
    "reg_lambda": 50,
    "second_order": lambda family: Beside(False, {} if family.classifies else {"loss": "poisson"}),
    "significance": Beside(1e-30, {"split_selection": "test"}),
    "smoothing": Beside(1000, {"leaf_type": "affine"}),
    "split_noise": 5,
    "split_selection": "test",
    "split_type": "oblique",
    "splitter": lambda family: {"best": "random", "random": "best"}[family().splitter],
    "subsample": 0.3,
    "support": lambda family: Beside("count", with_distribution(family) | {"support": "real"}),
    "validation_fraction": Beside(0.4, {"validation_fraction": 0.2}),
    "warmup_fraction": 0.9,
    "weight_decay": 30,
    "whiten": Beside(True, {"whiten": False}),
}
TESTED_APART = {"clip_outliers", "n_jobs", "random_state", "verbose", "warm_start"}
TESTED_APART |= {"exposure", "offset", "text_features", "time"}  # They need columns of their own.
TESTED_APART |= {"generate_features", "time_limit"}
CASES = [
    pytest.param(family, name, id=f"{family.name}-{name}")
    for family in ESTIMATORS
    for name in family().get_params(deep=False)
    if not family.variant and name not in TESTED_APART
]


def outcome(family, settings):
    """Return all that a fit tells of new rows."""
    y = family.target(SIGNAL)
    y = np.exp(y / 4) if settings.get("loss") in ("poisson", "tweedie") else y
    y = np.abs(y).round() if "support" in settings else y
    slopes = {"dydx": X} if "jacobian_weight" in settings else {}
    model = family(**settings).fit(X, y, **slopes)
    told = [answer(model, NEW), getattr(model, "oob_score_", 0)]
    if hasattr(model, "predict_quantiles"):
        told.append(model.predict_quantiles(NEW)[:, 0])
    if hasattr(model, "predict_set"):
        told.append(model.predict_set(NEW, 0.3))
    elif not is_classifier(model) and (family.is_wrapper or model.model_.noise is not None):
        told.append(spread(model, NEW))
    return np.concatenate(told, axis=None)


@cache
def usual_outcome(family, **settings):
    return outcome(family, settings)


@pytest.mark.filterwarnings("error:.*no effect")
@pytest.mark.parametrize(("family", "name"), CASES)
def test_it_changes_the_answers(family, name):
    case = OTHER[name](family) if callable(OTHER[name]) else OTHER[name]
    value, others = case if isinstance(case, Beside) else (case, {})
    usual, changed = usual_outcome(family, **others), outcome(family, others | {name: value})
    assert np.isfinite(changed).all()
    assert usual.shape != changed.shape or np.abs(changed - usual).max() > 1e-4


def test_each_case_is_of_some_parameter():
    assert {case.values[1] for case in CASES} == set(OTHER)


@every_estimator_with("warm_start")
def test_a_warm_start_keeps_the_trees_so_far(family):
    y = family.target(SIGNAL)
    for warm_start in True, False:
        model = family(n_estimators=2, warm_start=warm_start).fit(X, y)
        before = model.apply(NEW)
        after = model.set_params(n_estimators=3).fit(X[:80], y[:80]).apply(NEW)
        assert after.shape[1] == 3
        assert np.array_equal(after[:, :2], before) == warm_start


@every_class
def test_n_jobs_is_whether_other_threads_are_asked_to_help(family, monkeypatch):
    asked, submit = [], threads._pool.submit
    monkeypatch.setattr(threads._pool, "submit", lambda *x: asked.append(x) or submit(*x))
    many = np.tile(X, (3000 if family.is_rules else 600, 1))  # Little work is left to one thread.
    for n_jobs in 1, 2:
        assert not asked
        answer(family(n_jobs=n_jobs).fit(X, family.target(SIGNAL)), many)
    assert asked


@every_estimator
def test_only_verbose_prints_and_only_to_standard_error(family, capsys):
    X, signal = numbers(60)
    silent = family.holding_out().fit(X, family.target(signal))
    assert capsys.readouterr() == ("", "")
    assert_same(silent, family.holding_out(verbose=1).fit(X, family.target(signal)), X)
    out, err = capsys.readouterr()
    assert not out
    assert re.search(r"\d+/\d+", err)


@every_class
def test_help_explains_every_parameter(family):
    text = pydoc.render_doc(family.cls, renderer=pydoc.plaintext)
    for name, default in family.cls().get_params().items():
        assert re.search(rf" {name} : .+default={re.escape(repr(default))}\n \| {{6}}\w*\S", text)


@every_class
@pytest.mark.parametrize("bad", [..., "nonsense", np.nan, -0.5, np.array(0.5)], ids=repr)
def test_a_bad_value_is_named(family, bad):
    for name in family().get_params(deep=False):
        with pytest.raises(ValueError, match=name):
            family(**{name: bad}).fit(X, family.target(SIGNAL))


def test_another_librarys_name_is_refused_with_wealds():
    booster = weald.GradientBoostingRegressor()
    with pytest.raises(TypeError, match="no parameter 'num_leaves'; use max_leaf_nodes"):
        weald.GradientBoostingRegressor(num_leaves=31)
    with pytest.raises(ValueError, match="no parameter 'max_iter'; use n_estimators"):
        booster.set_params(max_iter=9)
    with pytest.raises(TypeError, match="no argument 'eval_set'; use X_val and y_val"):
        booster.fit(X, SIGNAL, eval_set=[(X, SIGNAL)])
    with pytest.raises(TypeError, match="use the estimator's parameter n_iter_no_change"):
        booster.fit(X, SIGNAL, early_stopping_rounds=5)
    with pytest.raises(TypeError, match=r"no argument 'feature_name'\.$"):
        booster.fit(X, SIGNAL, feature_name=[])
    with pytest.raises(TypeError, match="unexpected keyword argument 'num_leaves'"):
        weald.SoftTreeRegressor(num_leaves=31)
    assert set(OWN_NAMES.values()) <= {*OTHER, *TESTED_APART}
