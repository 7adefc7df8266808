"""Soft trees and forests, against a plain model that is built from their fitted attributes."""

import numpy as np
import pandas as pd
import pytest
from families import mixed, numbers
from scipy.special import entr, logsumexp, softmax
from soft_reference import differences, from_attributes, log_normals

from weald import SoftForestClassifier, SoftForestRegressor, SoftTreeClassifier, SoftTreeRegressor

QUICK = {"depth": 3, "n_epochs": 40, "random_state": 0}
either_leaf = pytest.mark.parametrize("leaf_type", ["constant", "affine"])


def two_outputs(n_rows=400, seed=0, correlation=0.9):
    """Columns in units far from standard, and noise that the outputs share."""
    X, _ = numbers(n_rows, 3, seed)
    noise = np.random.default_rng(seed + 1).multivariate_normal(
        [0, 0], [[1, correlation], [correlation, 1]], n_rows
    )
    Y = np.column_stack([abs(X[:, 0]) + X[:, 1], X[:, 1] - X[:, 2]]) + 0.5 * noise
    return X * [1, 100, 0.01] + [0, 500, -3], pd.DataFrame(
        Y * [1000, 0.1] + [5e4, 1], columns=["a", "b"]
    )


def covered(model, X, y):
    lower, upper = model.predict_dist(X).interval(0.9)
    return np.mean((lower <= y) & (y <= upper))


@either_leaf
@pytest.mark.parametrize("whiten", [False, True])
def test_a_regressors_predictions_follow_from_its_attributes(leaf_type, whiten):
    X, Y = two_outputs()
    model = SoftTreeRegressor(leaf_type=leaf_type, whiten=whiten, **QUICK).fit(X, Y)
    X, Y, covariances = X[:5], Y[:5].to_numpy(), model.leaves_.covariances
    mean, parts = model.predict_full_cov(X)
    for i, (paths, means) in enumerate(from_attributes(model, x) for x in X):
        np.testing.assert_allclose(model.path_probabilities(X)[i], paths, rtol=1e-7)
        np.testing.assert_allclose(mean[i], paths @ means)
        np.testing.assert_allclose(parts.aleatoric[i], np.tensordot(paths, covariances, 1))
        np.testing.assert_allclose(
            parts.routing[i], np.cov(means.T, aweights=paths, ddof=0), rtol=1e-6
        )
        density = logsumexp(np.log(paths) + log_normals(Y[i], means, covariances))
        assert model.predict_dist(X).logpdf(Y)[i] == pytest.approx(density)
    assert not parts.epistemic.any()


@either_leaf
def test_a_classifiers_predictions_follow_from_its_attributes(leaf_type):
    X, y = numbers()
    model = SoftTreeClassifier(leaf_type=leaf_type, **QUICK).fit(X, np.digitize(y, [-1, 1]))
    shares, parts = model.predict_proba(X[:5], return_components=True)
    for i, (paths, logits) in enumerate(from_attributes(model, x) for x in X[:5]):
        np.testing.assert_allclose(shares[i], paths @ softmax(logits, axis=1))
        assert parts.aleatoric[i] == pytest.approx(
            paths @ entr(softmax(logits, axis=1)).sum(axis=1)
        )
    np.testing.assert_allclose(parts.aleatoric + parts.routing, entr(shares).sum(axis=1))
    assert not parts.epistemic.any()


def test_inputs_have_the_users_names_and_meanings():
    X, y = mixed()
    model = SoftTreeRegressor(leaf_type="affine", **QUICK).fit(X.drop(columns="town"), y)
    levels = ["colour = blue", "colour = green", "colour = red", "flag = False", "flag = True"]
    assert model.input_names_ == ["size", "size is missing", "count", *levels]
    paths, means = from_attributes(model, np.array([0.3, 0, 2, 0, 1, 0, 0, 1]))
    row = pd.DataFrame({"size": [0.3], "count": 2, "colour": "green", "flag": True})
    np.testing.assert_allclose(model.predict(row), paths @ means)
    assert SoftTreeRegressor(**QUICK).fit(X, y).input_names_[-1] == "mean by town"


def test_hard_routing_follows_the_signs():
    X, y = numbers()
    model = SoftTreeRegressor(**QUICK).fit(X, y)
    node, right = np.zeros(len(X), int), model.gates_.intercepts + X @ model.gates_.slopes.T > 0
    for _ in range(3):
        node = 2 * node + 1 + right[np.arange(len(X)), node]
    np.testing.assert_array_equal(model.apply(X), node - 7)
    mean, std = model.predict(X, return_std=True, hard=True)
    np.testing.assert_allclose(mean, model.leaves_.intercepts[node - 7, 0])
    np.testing.assert_allclose(std**2, model.leaves_.covariances[node - 7, 0, 0], atol=1e-9)
    classifier = SoftTreeClassifier(**QUICK).fit(X, y > 0)
    expected = softmax(classifier.leaves_.intercepts, axis=1)[classifier.apply(X)]
    np.testing.assert_allclose(classifier.predict_proba(X, hard=True), expected)
    np.testing.assert_array_equal(classifier.predict(X, hard=True), expected[:, 1] > 0.5)


@either_leaf
@pytest.mark.parametrize("cls", [SoftTreeRegressor, SoftForestRegressor])
def test_the_jacobian_is_the_means_derivative(cls, leaf_type):
    X, Y = two_outputs()
    model = cls(leaf_type=leaf_type, **QUICK).fit(X, Y)
    for x, found in zip(X[:4], model.predict_jacobian(X[:4]), strict=True):
        expected = differences(lambda x: model.predict(x[None])[0], x, 1e-5 * X.std(axis=0))
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_jacobian_has_a_column_for_each_of_the_tables():
    X, y = mixed()
    jacobian = SoftTreeRegressor(**QUICK).fit(X, y).predict_jacobian(X)
    assert jacobian.shape == X.shape
    np.testing.assert_array_equal(jacobian != 0, X.notna() & [True, True, False, False, False])


def test_a_forests_parts_sum_to_its_distribution_and_its_trees_disagree():
    X, Y = two_outputs()
    model, new = SoftForestRegressor(**QUICK).fit(X, Y), np.vstack([X[:20], X[:20] * [4, 1, 1]])
    (mean, parts), dist = model.predict_full_cov(new), model.predict_dist(new)
    np.testing.assert_allclose(mean, dist.mean())
    np.testing.assert_allclose(parts.total, dist.cov())
    np.testing.assert_allclose(parts.aleatoric + parts.routing + parts.epistemic, parts.total)
    assert all((np.diagonal(part, 0, 1, 2) > 0).all() for part in parts)
    assert model.apply(new).shape == (40, 16)
    np.testing.assert_allclose(model.path_probabilities(new).sum(axis=2), np.ones((40, 16)))


def test_an_uncalibrated_forests_epistemic_part_is_the_variance_of_its_trees_means():
    X, y = numbers()
    model = SoftForestRegressor(calibration=None, leaf_type="constant", **QUICK).fit(X, y)
    means = (model.path_probabilities(3 * X) * model.leaves_.intercepts[:, :, 0]).sum(axis=2)
    np.testing.assert_allclose(
        model.predict(3 * X, return_components=True)[1].epistemic, means.var(axis=1)
    )


def test_a_forests_entropy_has_three_parts():
    X, y = numbers()
    shares, parts = SoftForestClassifier(**QUICK).fit(X, y > 0).predict_proba(X, True)
    np.testing.assert_allclose(sum(parts[1:]), entr(shares).sum(axis=1))
    assert all(part.min() >= 0 < part.mean() for part in parts)


@pytest.mark.parametrize("cls", [SoftTreeRegressor, SoftForestRegressor])
def test_intervals_follow_the_noise_and_cover(cls):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (8000, 1))
    y = np.sin(6 * X[:, 0]) + rng.normal(0, 0.05 + 0.5 * X[:, 0])
    model = cls(depth=3, n_epochs=100, leaf_type="affine", random_state=0).fit(X[:3000], y[:3000])
    ratios = model.predict(X, return_std=True)[1] / (0.05 + 0.5 * X[:, 0])
    for rows in X[:, 0] < 0.3, X[:, 0] > 0.7:
        assert np.median(ratios[rows]) == pytest.approx(1, abs=0.2)
    assert 0.87 < covered(model, X[3000:], y[3000:]) < 0.93


def test_a_forests_spread_grows_off_the_data_and_on_a_new_level():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.uniform(-3, 3, 400), "idle": rng.random(400), "kind": list("ab") * 200}
    )
    y = np.sin(1.5 * X["x"]) + (X["kind"] == "a") + rng.normal(0, 0.2, 400)
    model = SoftForestRegressor(random_state=0, n_estimators=8).fit(X, y)
    new = pd.DataFrame({"x": [0, 3.5, 4.5, 9, 0], "idle": 0.5, "kind": list("aaaac")})
    std = model.predict(new, return_std=True)[1]
    assert std[0] < 0.3 < std[1] < 1 < std[2] < std[3]
    assert std[4] > 0.45


@pytest.mark.parametrize("cls", [SoftTreeRegressor, SoftForestRegressor])
def test_measuring_one_output_sharpens_the_other_as_their_noise_is_correlated(cls):
    (X, Y), (new, truth) = two_outputs(2000), two_outputs(1000, seed=5)
    dist = (
        cls(depth=3, n_epochs=100, leaf_type="affine", random_state=0).fit(X, Y).predict_dist(new)
    )
    given = dist.condition({"a": truth["a"]})
    assert np.std(given.mean() - truth["b"]) < 0.7 * np.std(dist.mean()[:, 1] - truth["b"])
    lower, upper = given.interval(0.9)
    assert 0.85 < np.mean((lower <= truth["b"]) & (truth["b"] <= upper)) < 0.95


@pytest.mark.parametrize("whiten", [False, True])
def test_known_derivatives_teach_what_few_rows_cannot(whiten):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1040, 8)) @ (np.eye(8) + 0.2) * np.arange(1, 9)
    u = X @ (direction := rng.normal(size=8) / np.arange(1, 9) / 3)
    y, dydx = 50 * np.tanh(u), 50 / np.cosh(u)[:, None] ** 2 * direction
    dydx[rng.random(dydx.shape) < 0.2] = np.nan
    noisy = y[:40] + rng.normal(0, 15, 40)

    def error(**given):
        model = SoftTreeRegressor(depth=2, leaf_type="affine", whiten=whiten, random_state=0)
        model.set_params(jacobian_weight=30.0 if given else 1.0).fit(X[:40], noisy, **given)
        return np.nanmean((model.predict_jacobian(X[40:]) - dydx[40:]) ** 2)

    assert error(dydx=dydx[:40]) < 0.5 * error()


def test_derivatives_are_matched_by_name_and_follow_their_rows():
    X, y = numbers(60)
    X, dydx = pd.DataFrame(X, columns=list("abcd")), pd.DataFrame(X * 2, columns=list("abcd"))
    kept, model = np.arange(60) % 3 > 0, SoftTreeRegressor(leaf_type="affine", **QUICK)
    expected = model.fit(X[kept], y[kept], dydx=dydx[kept].to_numpy()).predict(X)
    model.fit(X, y, kept * 1.0, dydx=dydx[list("dcba")])
    np.testing.assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    ("model", "dydx", "words"),
    [
        (SoftTreeRegressor(), np.zeros((300, 4)), "leaf_type='affine'"),
        (SoftForestClassifier(), np.zeros((300, 4)), "for regressors"),
        (SoftForestRegressor(), np.zeros((300, 3)), r"shape \(300, 4\)"),
        (SoftForestRegressor(), np.full((300, 4), np.inf), "infinite"),
        (SoftTreeRegressor(depth=40), None, r"depth must be .* 1 to 12 .*2\*\*depth"),
        (SoftForestRegressor(depth=12, n_estimators=5000), None, "parameters.*limit.*Lower depth"),
        (SoftTreeRegressor(gamma_init=6), None, "gamma_init"),
    ],
)
def test_what_cannot_work_is_refused(model, dydx, words):
    X, y = numbers()
    with pytest.raises(ValueError, match=words):
        model.fit(X, y > 0, dydx=dydx)


@pytest.mark.parametrize("cls", [SoftTreeRegressor, SoftTreeClassifier, SoftForestRegressor])
@pytest.mark.parametrize("rate", [1e4, 1e38])
def test_a_diverging_fit_raises(cls, rate):
    X, y = numbers(noise=3)
    with pytest.raises(FloatingPointError, match=r"diverged.*learning_rate"):
        cls(learning_rate=rate, **QUICK).fit(X, y > 0)


def test_params_shows_what_was_given_and_what_auto_came_to():
    given = {"n_estimators": 2, "n_epochs": 3, "whiten": True, "gamma_max": 2.0}
    found = SoftForestRegressor(**given).fit(*numbers()).params_
    assert (found["n_epochs"], found["whiten"], found["gamma_max"]) == (3, True, 2.0)
    assert "auto" not in found.values()


@pytest.mark.parametrize("idle", [{"jacobian_weight": 2}, {"validation_fraction": 0.2}])
def test_a_setting_that_is_overruled_warns(idle):
    with pytest.warns(UserWarning, match=f"{next(iter(idle))} has no effect"):
        SoftTreeRegressor(calibration=None, **QUICK | idle).fit(*numbers())


def test_variances_are_frozen_in_the_warm_up_and_gates_steepen_to_their_limit():
    X, y = numbers()
    model = SoftTreeRegressor(calibration=None, warmup_fraction=0.99, **QUICK).fit(X, y)
    np.testing.assert_allclose(model.leaves_.covariances, y.var(), rtol=0.1)
    np.testing.assert_allclose(model.steepness_, [1 + 39 * 0.1] * 3)
    assert model.set_params(n_epochs=60).fit(X, y).steepness_.tolist() == [5, 5, 5]
    assert model.variance_scale_ == 1


def test_the_loss_curves_are_negative_log_likelihoods_in_the_users_units():
    (X, Y), (new, truth) = two_outputs(), two_outputs(seed=3)
    model = SoftTreeRegressor(calibration=None, learning_rate_schedule="cosine", **QUICK)
    model.fit(X, Y, X_val=new, y_val=truth)
    assert model.loss_curve_[-1] == pytest.approx(-model.predict_dist(X).logpdf(Y).mean(), abs=1e-3)
    expected = -model.predict_dist(new).logpdf(truth).mean()
    assert model.validation_loss_curve_[-1] == pytest.approx(expected, abs=1e-4)
    assert np.isnan(model.fit(X, Y).validation_loss_curve_).all()


@pytest.mark.parametrize("cls", [SoftTreeRegressor, SoftForestRegressor])
def test_calibrating_on_noisier_rows_widens_the_intervals_and_moves_no_gate_or_leaf(cls):
    (X, y), own, new = (
        numbers(1000),
        numbers(2000, seed=1, noise=1.5),
        numbers(2000, seed=2, noise=1.5),
    )
    model = cls(leaf_type="affine", **QUICK).fit(X, y)
    before = covered(model, *new), model.gates_, model.leaves_[:2]
    assert before[0] < 0.75 < 0.86 < covered(model.calibrate(*own), *new) < 0.94
    np.testing.assert_equal((model.gates_, model.leaves_[:2]), before[1:])
    assert 0.86 < covered(model.fit(X, y, X_val=own[0], y_val=own[1]), *new) < 0.94


def test_calibration_finds_the_likeliest_steepness_and_variance_scale():
    (X, y), (new, truth) = numbers(), numbers(4000, seed=1, noise=0.6)
    model = SoftTreeRegressor(**QUICK).fit(X, y).calibrate(new, truth)
    state = model.__getstate__()

    def loss(logs):
        member = state["fitted"]["model"]["member"]
        member["steepness"] = model.steepness_[None] * np.exp(logs[:3])
        member["variance_scale"] = model.variance_scale_ * np.exp(logs[3:])
        (twin := SoftTreeRegressor()).__setstate__(state)
        return -twin.predict_dist(new).logpdf(truth).mean()

    np.testing.assert_allclose(differences(loss, np.zeros(4), 1e-4), 0, atol=0.01)


def test_whitening_finds_a_signal_in_the_difference_of_near_twins():
    X, _ = numbers(2000)
    X, y = np.column_stack([X[:, 0], X[:, 0] + 0.01 * X[:, 1]]), X[:, 1]
    assert SoftForestRegressor(n_estimators=2, **QUICK).fit(X, y).score(X, y) > 0.99
    assert SoftForestRegressor(n_estimators=2, whiten=False, **QUICK).fit(X, y).score(X, y) < 0.9


def test_a_column_that_never_varied_has_no_say_later():
    X, y = numbers()
    model = SoftForestRegressor(**QUICK).fit(X * [1, 1, 1, 0], y)
    np.testing.assert_array_equal(model.predict(X), model.predict(X * [1, 1, 1, 0]))


def test_a_fit_that_matches_derivatives_can_diverge_too():
    X, y = numbers()
    with pytest.raises(FloatingPointError, match="diverged"):
        SoftTreeRegressor(leaf_type="affine", learning_rate=1000, **QUICK).fit(X, y, dydx=X)


def test_a_forest_that_is_calibrated_later_grows_off_the_data_too():
    X, y = numbers()
    model, far = SoftForestRegressor(calibration=None, **QUICK).fit(X, y), [[0, 12, 0, 0]]
    before = model.predict(far, return_components=True)[1].epistemic
    model.calibrate(*numbers(seed=1))
    assert model.predict(far, return_components=True)[1].epistemic > before + y.var()


def test_rare_values_of_training_get_no_absurd_spread():
    X, y = numbers(500)
    X[:4, 3] = 500
    std = SoftForestRegressor(**QUICK).fit(X, y + 0.02 * X[:, 3]).predict(X, True)[1]
    assert std.max() < 4 * y.std()
