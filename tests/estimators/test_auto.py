"""Auto: its blend, its folds and its held-out scores."""

import numpy as np
import pandas as pd
import pytest
from families import mixed, numbers
from scipy import optimize, sparse
from sklearn import ensemble, tree
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import weald
from weald.models.blend import blend_output
from weald.tables.examples import Examples
from weald.tables.table import Table
from weald.tables.targets.target import Target
from weald.training.auto import blending


def regressor(**settings):
    return weald.AutoRegressor(**{"effort": "fast", "random_state": 0} | settings)


def classifier(**settings):
    return weald.AutoClassifier(**{"effort": "fast", "random_state": 0} | settings)


def coverage(model, X, y):
    lower, upper = model.predict_dist(X).interval(0.9)
    return np.mean((lower <= y) & (y <= upper))


def test_the_default_is_calibrated_sharp_and_wary_off_the_data():
    rng = np.random.default_rng(0)
    far = rng.uniform(3, 4.5, 1000) * rng.choice([-1, 1], 1000)
    x = np.r_[rng.uniform(-3, 3, 2400), far]
    X, y = x[:, None], np.sin(1.5 * x) + 0.3 * x + rng.normal(0, 0.2, len(x))
    model = weald.AutoRegressor(random_state=0).fit(X[:400], y[:400])
    assert 0.86 < coverage(model, X[400:2400], y[400:2400]) < 0.95
    assert model.predict_dist(X[400:2400]).crps(y[400:2400]).mean() < 1.1 * 0.2 / np.sqrt(np.pi)
    assert coverage(model, X[2400:], y[2400:]) > 0.7


def test_training_rows_get_no_wilder_intervals_than_new_ones():
    X, y = numbers(700, noise=2)
    model = regressor().fit(X[:300], y[:300])
    widths = np.ptp(model.predict_dist(X).interval(0.9), axis=0)
    assert widths[:300].max() < 1.3 * widths[300:].max()


def test_it_shows_each_members_score_and_weight():
    X, y = mixed()
    model = regressor().fit(X, y)
    members, held = model.members_, model.held_out_predictions_
    assert list(members.index[:3]) == ["boosting", "extra_trees", "soft_forest"]
    assert list(members.index[-3:]) == ["additive", "level_effects", "gaussian_process"]
    assert members["weight"].sum() == pytest.approx(1)
    assert model.held_out_score_ == pytest.approx(root_mean_squared_error(y, held))
    assert model.held_out_score_ < 1.02 * members["rmse"].min()
    other = classifier().fit(X, y > 0)
    assert other.held_out_score_ == pytest.approx(log_loss(y > 0, other.held_out_predictions_))
    assert list(other.members_) == ["log_loss", "weight"]


def test_the_weights_are_those_of_least_squares_where_errors_are_normal():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(20_000, 3)) @ [[1, 0.5, 2], [0, 1.5, 1], [0, 0, 1]]
    zeros, output = np.zeros((20_000, 1)), blend_output(Target(None, 1, None))
    rows = Examples(Table(zeros), zeros)
    found = blending.fit_weights(list(errors.T[:, :, None]), output, rows, len(rows))
    expected = optimize.minimize(
        lambda w: np.mean((errors @ w) ** 2), np.ones(3) / 3, bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )  # fmt: skip
    np.testing.assert_allclose(found, expected.x, atol=0.02)


def test_a_target_of_few_values_gets_its_mass_on_them():
    X, signal = numbers(3000, noise=1)
    y = np.round(signal / 3)
    dist = regressor().fit(X[:1500], y[:1500]).predict_dist(X[1500:])
    draws = dist.sample(20, 0)
    assert np.mean(np.abs(draws - draws.round()) < 0.1) > 0.8


def test_rows_in_time_order_are_scored_on_later_ones():
    y = np.random.default_rng(0).normal(size=600).cumsum()
    X = np.arange(600.0)[:, None]
    honest, leaky = (regressor(cv=cv).fit(X, y) for cv in (TimeSeriesSplit(5), None))
    assert np.isnan(honest.held_out_predictions_).tolist() == [True] * 100 + [False] * 500
    assert honest.held_out_score_ > 3 * leaky.held_out_score_
    assert honest.predict_dist(X[-50:]).std().mean() > 2 * leaky.predict_dist(X[-50:]).std().mean()


def test_ones_own_splits_number_the_rows_of_ones_own_table():
    X, y = numbers(90)
    weights, pairs = np.arange(90) % 3 > 0, [(np.arange(60), np.arange(60, 90))]
    held = regressor(cv=pairs).fit(X, y, weights * 1.0).held_out_predictions_
    np.testing.assert_array_equal(~np.isnan(held), weights & (np.arange(90) >= 60))
    for bad, words in (
        ([([0, 1], [1, 2])], "trains on"),
        ([([0], [90])], "below 90"),
        ([], "no split"),
    ):
        with pytest.raises(ValueError, match=words):
            regressor(cv=bad).fit(X, y)


def test_a_splitter_gets_the_groups_and_one_that_cuts_them_is_pointed_out(tmp_path):
    (X, y), groups = numbers(90), np.arange(90) % 30
    model = regressor(cv=GroupKFold(2)).fit(X, y, groups=groups)
    with pytest.warns(UserWarning, match="without its cv"):
        weald.save(model, tmp_path / "m.weald")
    np.testing.assert_array_equal(weald.load(tmp_path / "m.weald").predict(X), model.predict(X))
    with pytest.warns(UserWarning, match="one group on both sides"):
        regressor(cv=KFold(2)).fit(X, y, groups=groups)


def test_a_class_that_an_early_fold_lacks():
    X, signal = numbers(150)
    y = np.where(np.arange(150) > 130, 2, signal > 0)
    model = classifier(cv=TimeSeriesSplit(3)).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()
    assert model.score(X[:130], y[:130]) > 0.85


def test_without_calibration_it_is_the_plain_blend_until_calibrated():
    X, y = numbers(2300, noise=1)
    model = regressor(calibration=None).fit(X[:300], y[:300])
    blend, table = model.model_.member, model.model_.schema.read(X)
    parts = [member.predict(table, 1)[:, 0] for member in blend.members.values()]
    np.testing.assert_allclose(model.predict(X), np.array(blend.weights) @ parts)
    with pytest.raises(ValueError, match="calibrate"):
        model.predict_dist(X)
    assert 0.86 < coverage(model.calibrate(X[300:1000], y[300:1000]), X[1000:], y[1000:]) < 0.94


def test_a_classifier_calibrates_and_splits_its_entropy():
    (X, y), (noisy, noisier) = numbers(noise=0.1), numbers(2000, seed=1, noise=4)
    model = classifier().fit(X, y > 0)
    before = log_loss(noisier > 0, model.predict_proba(noisy))
    shares, parts = model.calibrate(noisy, noisier > 0).predict_proba(noisy, True)
    assert log_loss(noisier > 0, shares) < 0.8 * before
    np.testing.assert_allclose(parts.aleatoric + parts.epistemic, parts.total)


def test_a_wide_sparse_table_does_without_the_soft_forest():
    X = sparse.random_array((300, 5000), density=0.002, format="lil", rng=0)
    X[::2, 7] = 1
    y = X[:, [7]].toarray()[:, 0] + np.random.default_rng(0).normal(0, 0.1, 300)
    model = regressor(cv=2).fit(X.tocsr(), y)
    assert list(model.members_.index) == ["boosting", "extra_trees"]
    assert np.median(model.predict_dist(X.tocsr()).std()) < 0.2


def test_a_large_table_keeps_the_models_of_its_one_fold(monkeypatch):
    monkeypatch.setattr("weald.training.auto.fitting.LARGE_TABLE", 1000)
    X, y = numbers(9000)
    model = classifier().fit(X, y > 0)
    held = ~np.isnan(model.held_out_predictions_[:, 0])
    np.testing.assert_allclose(model.predict_proba(X[held]), model.held_out_predictions_[held])


def ours(role):
    return [
        ("auto", getattr(weald, f"Auto{role}")(effort="fast", cv=2, random_state=0)),
        ("booster", getattr(weald, f"GradientBoosting{role}")(n_estimators=30)),
        ("forest", getattr(weald, f"RandomForest{role}")(10, random_state=0)),
        ("soft", getattr(weald, f"SoftForest{role}")(n_estimators=2, n_epochs=50, random_state=0)),
    ]


@pytest.mark.parametrize("role", ["Regressor", "Classifier"])
@pytest.mark.parametrize("kind", ["Voting", "Stacking"])
def test_scikit_learn_votes_with_and_stacks_ours(kind, role):
    X, signal = mixed(500)
    y = pd.Series(signal if role == "Regressor" else np.where(signal > 0, "yes", "no"))
    options = {"cv": 2} if kind == "Stacking" else {"voting": "soft"} if role[0] == "C" else {}
    model = getattr(ensemble, kind + role)(ours(role), **options).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.8


@pytest.mark.parametrize("role", ["Regressor", "Classifier"])
def test_adaboost_boosts_ours(role):
    X, signal = numbers(600)
    y, boost = signal if role == "Regressor" else signal > 0, getattr(ensemble, f"AdaBoost{role}")
    weak = (getattr(library, f"DecisionTree{role}")(max_depth=2) for library in (weald, tree))
    found, expected = (
        boost(x, random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) for x in weak
    )
    assert found == pytest.approx(expected, abs=0.03)
    for _, member in ours(role):
        model = boost(member, n_estimators=2, random_state=0).fit(X[:400], y[:400])
        assert model.score(X[400:], y[400:]) > 0.7
