"""What "auto" achieves, and that a value given in its place is obeyed."""

import numpy as np
import pytest
from boosting_cases import classifier, paths, regressor
from families import answer, assert_same, mixed, numbers
from sklearn import datasets, metrics
from sklearn.model_selection import StratifiedKFold, cross_validate

import weald
from weald import GradientBoostingClassifier, GradientBoostingRegressor
from weald.training.boosting import racing


def test_the_breast_cancer_table_scores_as_with_the_usual_boosters():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    model = GradientBoostingClassifier(random_state=0)
    scores = cross_validate(model, X, y, cv=folds, scoring=["accuracy", "roc_auc"])
    assert scores["test_accuracy"].mean() >= 0.960
    assert scores["test_roc_auc"].mean() >= 0.991


def test_thirty_rows_of_three_classes_are_learnt():
    X, y = datasets.load_iris(return_X_y=True)
    assert GradientBoostingClassifier(random_state=0).fit(X[1::5], y[1::5]).score(X, y) > 0.88


@pytest.mark.parametrize("n_rows", [10, 30])
def test_a_set_number_of_rounds_learns_from_few_rows(n_rows):
    x = np.linspace(0, 1, n_rows)
    assert GradientBoostingRegressor(n_estimators=100).fit(x[:, None], x).score(x[:, None], x) > 0.9


def test_pure_noise_is_not_learnt():
    X, y = numbers(400, noise=1000)
    model = GradientBoostingRegressor(random_state=0).fit(X, y)
    assert model.predict(numbers(seed=1)[0]).std() < 0.2 * y.std()


def test_params_reproduce_the_model():
    X, y = mixed()
    model = GradientBoostingRegressor(random_state=0).fit(X, y)
    assert "auto" not in model.params_.values()
    assert model.learning_rate_ == model.params_["learning_rate"]
    assert_same(model, GradientBoostingRegressor(**model.params_, random_state=0).fit(X, y), X)


EXPLICIT = {
    "learning_rate": 0.37,
    "max_leaf_nodes": 3,
    "max_depth": 2,
    "min_samples_leaf": 40,
    "min_child_weight": 8.0,
    "min_split_gain": 5.0,
    "reg_alpha": 2.0,
    "reg_lambda": 7.0,
    "subsample": 0.4,
    "colsample_bytree": 0.5,
    "max_features": 1,
    "goss": (0.3, 0.3),
    "split_noise": 2.0,
    "grow_policy": "depthwise",
    "second_order": False,
    "leaf_type": "affine",
}


@pytest.mark.parametrize(("name", "value"), [*EXPLICIT.items(), ("max_leaf_nodes", None)])
def test_an_explicit_value_is_obeyed_among_the_defaults(name, value):
    model = GradientBoostingRegressor(**{name: value}, random_state=0).fit(*numbers(60, noise=2))
    assert model.params_[name] == value


def test_max_depth_alone_is_not_undercut_by_a_default_limit_on_leaves():
    model = GradientBoostingRegressor(max_depth=7, n_estimators=1, min_samples_leaf=1)
    assert len(paths(model.fit(*numbers(3000)))[0]) > 64


@pytest.mark.parametrize("extra", [{}, {"early_stopping": False}])
def test_a_set_number_of_rounds_is_run_on_all_rows(extra):
    model = GradientBoostingRegressor(n_estimators=100, subsample=1.0, **extra)
    trees = model.fit(*numbers(noise=100)).model_.member.trees
    assert model.n_estimators_ == len(trees) == 100
    np.testing.assert_allclose(trees.cover[trees.roots[:-1]], 300)


def test_with_early_stopping_n_estimators_is_the_most():
    model = GradientBoostingRegressor(n_estimators=7, early_stopping=True, random_state=0)
    assert model.fit(*numbers()).n_estimators_ == 7


CHANGES = EXPLICIT | {
    "loss": lambda y, raw: (np.tanh(raw) - y, 1),
    "n_estimators": 2,
    "callbacks": [lambda round_: True],
    "max_bins": 4,
    "dropout": 0.2,
    "monotonic_cst": [-1, 0, 0, 0],
    "interaction_cst": "no_interactions",
    "categorical_features": [3],
    "class_weight": {0: 3},
    "alpha": 0.5,
    "power": 1.1,
    "offset": 0,
    "error_distribution": "logistic",
    "early_stopping": True,
    "n_iter_no_change": 1,
    "validation_fraction": 0.7,
    "calibration": None,
    "random_state": 1,
}
NEEDS = {
    "error_distribution": {"loss": "censored"},
    "alpha": {"loss": "huber"},
    "power": {"loss": "tweedie"},
    "n_iter_no_change": {"early_stopping": True, "learning_rate": 0.1, "subsample": 0.2},
    "validation_fraction": {"early_stopping": True},
    "calibration": {"early_stopping": True},
    "random_state": {"subsample": 0.5},
}
TESTED_ELSEWHERE = {"clip_outliers", "exposure", "n_jobs", "support", "verbose", "warm_start"}
TESTED_ELSEWHERE |= {"generate_features", "text_features", "time", "eval_metric"}


@pytest.mark.parametrize(
    "name",
    sorted({*regressor().get_params(), *classifier().get_params()} - TESTED_ELSEWHERE),
)
def test_every_parameter_changes_the_model(name):
    X, signal = numbers(noise=1.5)
    X[:, 3] = np.arange(len(X)) % 7
    make = classifier if name in classifier().get_params() else regressor
    base = {"n_estimators": 50, "reg_lambda": 1.0} | NEEDS.get(name, {})
    before, after = (make(**base | k).fit(X, signal > 0) for k in ({}, {name: CHANGES[name]}))
    assert np.abs(answer(before, X) - answer(after, X)).max() > 1e-4


def test_return_std_is_the_error_on_new_rows():
    X, y = numbers(3000, noise=1)
    mean, std = regressor(n_estimators="auto").fit(X[:1000], y[:1000]).predict(X[1000:], True)
    assert std.mean() == pytest.approx(np.std(y[1000:] - mean), rel=0.15)


def test_return_std_is_measured_on_the_users_rows():
    X, y = numbers()
    model = regressor().fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    mean, std = model.predict(X[200:], return_std=True)
    assert std.mean() == pytest.approx(metrics.root_mean_squared_error(y[200:], mean), rel=0.15)


@pytest.mark.parametrize("parameters", [{}, {"early_stopping": True, "calibration": None}])
def test_return_std_says_what_it_needs(parameters):
    X, y = numbers()
    with pytest.raises(ValueError, match="held-out rows"):
        regressor(**parameters).fit(X, y).predict(X, return_std=True)


@pytest.mark.parametrize("cuts", [[0], [-1, 1]], ids=["binary", "softmax"])
def test_calibration_tempers_an_overconfident_classifier(cuts):
    X, signal = numbers(3000, noise=2)
    y, models = np.digitize(signal, cuts), []
    for calibration in "auto", None:
        model = classifier(n_estimators=80, early_stopping=False, calibration=calibration)
        models.append(model.fit(X[:300], y[:300], X_val=X[300:900], y_val=y[300:900]))
    tempered, raw = (metrics.log_loss(y[900:], m.predict_proba(X[900:])) for m in models)
    assert tempered < 0.8 * raw
    np.testing.assert_array_equal(*(model.predict(X) for model in models))


@pytest.mark.parametrize(
    "parameters",
    [
        {"grow_policy": "symmetric", "leaf_type": "affine", "subsample": 0.8},
        {"grow_policy": "depthwise", "goss": (0.2, 0.2), "max_features": 0.5, "split_noise": 0.5},
        {"loss": "huber", "monotonic_cst": {0: 1}, "interaction_cst": "pairwise"},
        {"loss": "quantile", "leaf_type": "affine", "colsample_bytree": 0.7},
        {"loss": "poisson", "second_order": False},
    ],
    ids=lambda parameters: " ".join(parameters),
)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_every_way_of_growing_gives_the_same_bits_on_any_threads(parameters, n_outputs):
    X, signal = numbers(70_000, 10)
    y = np.abs(np.column_stack([signal, X[:, 3]]))[:, :n_outputs]
    one, five = (regressor(**parameters, n_estimators=3, n_jobs=n).fit(X, y) for n in (1, 5))
    assert_same(one, five, X[:2000])
    np.testing.assert_array_equal(one.train_score_, five.train_score_)


def test_the_defaults_choose_alike_on_any_threads():
    X, signal = numbers(150, noise=2)
    y = np.digitize(signal, [-1, 1])
    one, five = (GradientBoostingClassifier(random_state=0, n_jobs=n).fit(X, y) for n in (1, 5))
    assert one.params_ == five.params_
    assert_same(one, five, X)


def test_a_large_table_gets_a_model_from_the_defaults(tmp_path):
    X, y = numbers(110_000, 3, noise=5)
    model = GradientBoostingRegressor(random_state=0).fit(X, y)
    new, truth = numbers(2000, 3, seed=1, noise=0)
    assert model.score(new, truth) > 0.95
    weald.save(model, tmp_path / "m.weald")
    assert_same(model, weald.load(tmp_path / "m.weald"), new)


def test_a_refit_that_starts_on_an_idle_thread_gives_the_same_model(monkeypatch):
    started, boosters = [], racing.Race._boosters

    def watching(race, *arguments):
        started.append(race.refit is not None)
        return boosters(race, *arguments)

    monkeypatch.setattr(racing.Race, "_boosters", watching)
    monkeypatch.setattr(racing, "_LONG", 1)
    X, y = numbers(3000)
    options = {"validation_fraction": 0.2, "calibration": None, "random_state": 0}
    one, two = (GradientBoostingRegressor(n_jobs=n, **options).fit(X, y) for n in (1, 2))
    assert any(started)
    np.testing.assert_array_equal(one.predict(X), two.predict(X))
