"""What a booster learns of its own errors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from families import numbers
from scipy import special, stats
from sklearn.metrics import log_loss

import weald
from weald.training.calibration.tails import match_mean


def booster(**settings):
    settings = {"max_leaf_nodes": 16, "learning_rate": 0.1, "grow_policy": "symmetric"} | settings
    return weald.GradientBoostingRegressor(random_state=0, max_features=1.0, **settings)


def inside(model, X, y, level=0.9):
    lower, upper = model.predict_dist(X).interval(level)
    return (lower <= y) & (y <= upper)


def test_widths_follow_the_noise_and_predictions_stay_the_sum_of_the_trees():
    X, signal = numbers(8000, noise=0)
    deviation = np.where(X[:, 3] > 0, 2.0, 0.3)
    y = signal + deviation * np.random.default_rng(1).normal(size=len(X))
    model, new = booster().fit(X[:4000], y[:4000]), X[4000:]
    hits, std = inside(model, new, y[4000:]), model.predict(new, return_std=True)[1]
    for side in new[:, 3] > 0.3, new[:, 3] < -0.3:
        assert 0.86 < hits[side].mean() < 0.95
    assert np.median(std[new[:, 3] > 0]) > 3 * np.median(std[new[:, 3] < 0])
    plain = booster(calibration=None).fit(X[:4000], y[:4000])
    np.testing.assert_array_equal(model.predict(new), plain.predict(new))
    np.testing.assert_allclose(model.predict_dist(new).mean(), plain.predict(new), atol=1e-10)


def test_skewed_noise_gets_a_skewed_interval():
    X, _ = numbers(6000)
    y = X[:, 0] + np.random.default_rng(1).exponential(size=len(X))
    model = booster().fit(X[:3000], y[:3000])
    ranks = model.predict_dist(X[3000:]).cdf(y[3000:])
    assert stats.kstest(ranks, "uniform").statistic < 0.05


def test_a_count_gets_wider_intervals_where_it_is_large():
    X, _ = numbers(6000)
    y = np.random.default_rng(1).poisson(np.exp(2.5 + X[:, 0]))
    model = booster(loss="poisson").fit(X[:3000], y[:3000])
    hits = inside(model, X[3000:], y[3000:])
    for side in X[3000:, 0] > 0.7, X[3000:, 0] < -0.7:
        assert 0.84 < hits[side].mean() < 0.96


def test_several_outputs_keep_the_correlation_of_their_noise():
    X, signal = numbers(3000, noise=0)
    noise = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], len(X))
    y = pd.DataFrame({"a": signal + noise[:, 0], "b": 100 * (X[:, 3] + noise[:, 1])})
    dist, truth = booster().fit(X[:2000], y[:2000]).predict_dist(X[2000:]), y[2000:]
    informed = dist.condition({"b": truth["b"]}).crps(truth["a"]).mean()
    assert informed < 0.65 * dist.marginal("a").crps(truth["a"]).mean()


def test_with_nothing_held_out_it_says_to_calibrate_and_that_works(tmp_path):
    X, y = numbers(4000, noise=1)
    model = booster(n_estimators=60).fit(X[:1000], y[:1000])
    before = model.predict(X)
    for ask in model.predict_dist, lambda X: model.predict(X, return_std=True):
        with pytest.raises(ValueError, match=r"calibrate\(X, y\)"):
            ask(X)
    weald.save(model.calibrate(X[1000:2000], y[1000:2000]), tmp_path / "m.weald")
    assert 0.87 < inside(weald.load(tmp_path / "m.weald"), X[2000:], y[2000:]).mean() < 0.93
    np.testing.assert_array_equal(model.predict(X), before)


def test_calibrating_on_levels_that_training_never_saw_still_saves(tmp_path):
    X = pd.DataFrame({"kind": list("ab") * 100})
    model = booster(n_estimators=9).fit(X, X["kind"] == "a")
    model.calibrate(X.replace("b", "c"), np.arange(200.0))
    weald.save(model, tmp_path / "m.weald")
    assert (weald.load(tmp_path / "m.weald").predict_dist(X).std() > 10).all()


@pytest.mark.parametrize("n_rows", [30, 100])
def test_few_rows_do_not_make_it_overconfident(n_rows):
    found = []
    for X, y in (numbers(n_rows + 500, seed=seed, noise=1) for seed in range(10)):
        found.append(inside(booster().fit(X[:n_rows], y[:n_rows]), X[n_rows:], y[n_rows:]).mean())
    assert 0.86 < np.mean(found) < 0.96


def test_the_spread_grows_off_the_data_and_on_a_new_level():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(600), "kind": rng.choice(list("abc"), 600)})
    model = booster().fit(X, X["x"] + (X["kind"] == "a") + rng.normal(0, 0.05, 600))
    new = pd.DataFrame({"x": [0.5, 1.5, 0.5], "kind": ["a", "a", "new"]})
    _, parts = model.predict(new, return_components=True)
    assert parts.total[0] < 0.01
    assert (parts.epistemic[1:] > 0.1).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibrate_scales_an_overconfident_classifier(n_classes):
    X, signal = numbers(4000, noise=2)
    y = np.digitize(signal, [-1, 1][: n_classes - 1])
    model = weald.GradientBoostingClassifier(n_estimators=150, learning_rate=0.5, random_state=0)
    model.fit(X[:500], y[:500])
    classes, scores = model.predict(X), model.decision_function(X)
    before = log_loss(y[2000:], model.predict_proba(X[2000:]))
    model.calibrate(X[500:2000], y[500:2000])
    assert log_loss(y[2000:], model.predict_proba(X[2000:])) < 0.8 * before
    np.testing.assert_array_equal(model.predict(X), classes)

    def loss(factor):
        logits = factor * (np.c_[0 * scores, scores] if n_classes == 2 else scores)
        return log_loss(y[500:2000], special.softmax(logits[500:2000], axis=1))

    best = min(np.linspace(0.02, 1, 99), key=loss)
    assert np.median(model.decision_function(X) / scores) == pytest.approx(best, abs=0.02)


@pytest.mark.parametrize("drift", [0.0, 0.3, 3.0])
def test_a_bias_that_predict_keeps_widens_the_interval(drift):
    X, y = numbers(3000)
    model = booster(n_estimators=8).fit(X[:1000], y[:1000])
    model.calibrate(X[1000:2000], y[1000:2000] + drift)
    assert inside(model, X[2000:], y[2000:] + drift).mean() > 0.87


def test_replicates_count_for_less_in_calibrate():
    X, y = numbers()
    model, groups = booster(n_estimators=8).fit(X[:200], y[:200]), 200 + np.arange(300) % 5
    with pytest.warns(UserWarning, match=r"Only \d held-out"):
        model.calibrate(X[groups[:30]], y[groups[:30]], groups=groups[:30]).predict_dist(X)


def test_shortening_the_tail_leaves_the_body_as_it_is():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = np.exp(X[:, 0] / 2 + rng.normal(size=600))
    model = weald.GradientBoostingRegressor(random_state=0).fit(X, y)
    long = replace(model.model_.noise, warp=model.model_.noise.warp._replace(far=np.array([1e3])))
    model.model_ = core = replace(model.model_, noise=long)
    before = model.predict_dist(X).quantile(0.2)
    rows = core.noise.inputs(core.member, core.output, core.read(X))
    rows = rows._replace(spread=core.spread(core.read(X)))
    noise = match_mean(core.noise, rows, np.ones(600), y.mean()[None] / 3, core.target.real_support)
    model.model_ = replace(core, noise=noise)
    assert noise.warp.far < core.noise.warp.far
    np.testing.assert_allclose(model.predict_dist(X).quantile(0.2), before, rtol=0.02)
