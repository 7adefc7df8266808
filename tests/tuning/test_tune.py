"""`weald.tune`: its search spaces, scores and trials."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from families import numbers, reloaded
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import weald

X, Y = numbers(400, noise=2)


def tune(estimator, *data, **options):
    options = {"n_trials": 3, "cv": 2, "random_state": 0, "verbose": False} | options
    return weald.tune(estimator, *data or (X, Y), **options)


def test_it_beats_the_default_prunes_and_returns_the_refitted_best(tmp_path):
    tree = weald.DecisionTreeRegressor(calibration=None, random_state=0)
    model = tune(tree, n_trials=25, cv=KFold(4))
    trials, twin = model.trials_, tree.set_params(**model.best_params_)
    scores = cross_val_score(twin, X, Y, cv=KFold(4), scoring="neg_root_mean_squared_error")
    assert model.best_score_ == trials["score"].iloc[0] == pytest.approx(scores.mean())
    assert model.best_score_ > 0.85 * trials["score"][0]
    assert set(trials["state"]) == {"complete", "pruned"}
    assert (trials["n_folds"][trials["state"] == "pruned"] < 4).all()
    weald.save(model, tmp_path / "m.weald")
    np.testing.assert_array_equal(
        weald.load(tmp_path / "m.weald").predict(X), twin.fit(X, Y).predict(X)
    )


def test_a_file_and_a_pickle_keep_the_trials(tmp_path):
    space = {"goss": [None, (0.2, 0.3)], "max_depth": (1, 4), "leaf_type": ["constant", "affine"]}
    model = tune(weald.GradientBoostingRegressor(n_estimators=3), space=space, n_trials=6)
    for twin in reloaded(model, tmp_path), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(twin.trials_, model.trials_)
        assert (twin.best_params_, twin.best_score_) == (model.best_params_, model.best_score_)


@pytest.mark.parametrize(
    ("estimator", "space"),
    [
        (weald.DecisionTreeRegressor(), {"max_depth": (1, 3)}),
        (weald.RandomForestRegressor(3, warm_start=True), {"max_depth": (1, 3)}),
        (weald.RuleFitRegressor(weald.GradientBoostingRegressor(n_estimators=3)), None),
        (weald.ConformalRegressor(Ridge()), {"estimator__alpha": (0.1, 1.0)}),
    ],
)
def test_a_refit_removes_the_trials_and_calibration_does_not(estimator, space):
    model = tune(estimator, space=space, n_trials=1)
    if hasattr(model, "calibrate"):
        assert len(model.calibrate(*numbers(seed=1)).trials_) == 1
    if getattr(model, "warm_start", False):
        model.set_params(n_estimators=4)
    assert not {"best_params_", "best_score_", "trials_"} & vars(model.fit(X, -Y)).keys()


def test_a_file_keeps_a_choice_that_is_an_object_as_text(tmp_path):
    stump = weald.DecisionTreeRegressor(max_depth=1)
    model = tune(weald.BaggingRegressor(n_estimators=2), space={"estimator": [stump]}, n_trials=2)
    assert reloaded(model, tmp_path).trials_["estimator"][1] == repr(stump)


def test_the_same_seed_gives_the_same_trials():
    first, again = (tune(weald.ExtraTreesRegressor(5)).trials_ for _ in range(2))
    pd.testing.assert_frame_equal(first.drop(columns="seconds"), again.drop(columns="seconds"))


def test_groups_keep_replicates_from_rewarding_memory():
    groups = np.arange(300) // 6
    data = X[groups], np.random.default_rng(1).normal(size=50)[groups]
    tree = weald.DecisionTreeRegressor()
    honest, inferred, leaky = (tune(tree, *data, groups=g) for g in (groups, None, range(300)))
    assert max(honest.best_score_, inferred.best_score_) < -0.7 < -0.4 < leaky.best_score_


def test_a_pipeline_a_space_of_ones_own_and_other_scores():
    pipeline = make_pipeline(StandardScaler(), weald.RandomForestRegressor(5))
    assert "randomforestregressor__max_features" in tune(pipeline, scoring="r2").trials_
    space = {"alpha": (1e-3, 1e3, "log"), "fit_intercept": [True, False]}
    trials = tune(Ridge(), space=space, sample_weight=np.arange(400)).trials_.drop(0)
    assert trials["alpha"].between(1e-3, 1e3).all()
    assert -2 < tune(weald.RandomForestRegressor(5), scoring="crps").best_score_ < -1


def test_the_bar_goes_to_standard_error_and_time_can_run_out(capfd):
    model = tune(weald.DecisionTreeRegressor(), n_trials=500, timeout=1e-9, verbose=True)
    out, err = capfd.readouterr()
    assert (len(model.trials_), out) == (1, "")
    assert "1/500" in err


@pytest.mark.parametrize(
    ("estimator", "options", "words"),
    [
        (weald.AutoRegressor(), {}, "Auto tunes itself"),
        (Ridge(), {"space": {"alpha": (3, 1)}}, r"space\['alpha'\] must be"),
        (Ridge(), {"n_trials": 0}, "n_trials must be"),
        (weald.DecisionTreeRegressor(min_samples_leaf=2, max_leaf_nodes=9), {}, "nothing to tune"),
    ],
)
def test_a_mistake_is_named(estimator, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tune(estimator, **options)


def test_optuna_is_needed_only_by_tune():
    program = (
        "import sys; sys.modules['optuna'] = None; import weald\n"
        "weald.tune(weald.DecisionTreeRegressor(), [[0], [1]], [0, 1])"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "weald[tune]" in process.stderr


def test_distributions_and_quantiles_are_scored_through_a_pipeline():
    for last, scoring in (
        (weald.QuantileBoostingRegressor(n_estimators=9), None),
        (weald.ExtraTreesRegressor(3), "crps"),
    ):
        assert -3 < tune(make_pipeline(StandardScaler(), last), scoring=scoring).best_score_ < 0


def test_a_trial_that_fails_does_not_end_the_search_unless_all_do():
    with pytest.warns(UserWarning, match="failed: min_samples_leaf"):
        model = tune(
            weald.DecisionTreeRegressor(), space={"min_samples_leaf": np.array([0, 9])}, n_trials=8
        )
    assert model.best_params_ == {"min_samples_leaf": 9}
    with pytest.raises(ValueError, match="No trial"):
        tune(weald.DecisionTreeRegressor(), scoring=lambda *_: np.nan)
