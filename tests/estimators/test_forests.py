"""Randomised ensembles: what each tree sees, out-of-bag predictions, and warm starts."""

import numpy as np
import pytest
from families import FAMILIES, answer, assert_same, mixed, numbers
from sklearn import ensemble, metrics

import weald

FORESTS = [family for family in FAMILIES if "bootstrap" in family().get_params()]
every_forest = pytest.mark.parametrize("family", FORESTS, ids=lambda family: family.cls.__name__)


@every_forest
def test_it_is_the_mean_of_its_members(family):
    X, signal = mixed()
    model = family().fit(X, family.target(signal))
    assert len(model) == len(model.estimators_) == 10
    assert model[3] is model.estimators_[3]
    np.testing.assert_allclose(
        answer(model, X), np.mean([answer(t, X) for t in model], 0), atol=1e-12
    )
    np.testing.assert_array_equal(model.apply(X).T, [tree.apply(X) for tree in model])
    shares = np.mean([tree.feature_importances_ for tree in model], axis=0)
    np.testing.assert_allclose(model.feature_importances_, shares)
    paths, starts = model.decision_path(X)
    assert (paths[:, starts[2] : starts[3]] != model[2].decision_path(X)).nnz == 0


def test_a_member_is_the_tree_of_its_bag():
    X, y = numbers(200)
    template = weald.DecisionTreeRegressor(max_depth=2)
    model = weald.BaggingRegressor(template, 5, max_features=2, random_state=0).fit(X, y)
    assert len({tuple(columns) for columns in model.estimators_features_}) > 1
    for tree, rows, columns in zip(
        model, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        assert (len(rows), len(columns), tree.max_depth) == (200, 2, 2)
        expected = template.fit(X[rows][:, columns], y[rows])
        np.testing.assert_allclose(tree.predict(X[:, columns]), expected.predict(X[:, columns]))


def test_members_of_a_subspace_take_the_whole_table_by_name(tmp_path):
    X, y = mixed()
    model = weald.BaggingRegressor(weald.ExtraTreeRegressor(), max_features=0.6, random_state=0)
    weald.save(model.fit(X, y), tmp_path / "m.weald")
    model = weald.load(tmp_path / "m.weald")
    assert type(model.estimator) is type(model[0]) is weald.ExtraTreeRegressor
    np.testing.assert_allclose(
        np.mean([tree.predict(X) for tree in model], axis=0), model.predict(X)
    )
    for tree in model:
        weald.save(tree, tmp_path / "tree.weald")
        assert_same(tree, weald.load(tmp_path / "tree.weald"), X)


@pytest.mark.parametrize("max_samples", [50, 0.25])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_pasting_and_random_patches(bootstrap, max_samples):
    X, y = numbers(200, 20)
    model = weald.BaggingRegressor(
        max_samples=max_samples, bootstrap=bootstrap, bootstrap_features=bootstrap, random_state=0
    ).fit(X, y)
    assert {len(rows) for rows in model.estimators_samples_} == {50}
    assert (len(set(model.estimators_samples_[0])) < 50) == bootstrap
    assert (len(model.estimators_features_[0]) < 20) == bootstrap
    assert model[0].tree_.n_node_samples[0] == len(set(model.estimators_samples_[0]))


def test_a_template_must_be_a_weald_tree_and_a_sound_one():
    X, y = numbers()
    with pytest.raises(ValueError, match="estimator must be None or a weald DecisionTreeRegressor"):
        weald.BaggingRegressor(ensemble.RandomForestRegressor()).fit(X, y)
    with pytest.raises(ValueError, match="max_depth must be"):
        weald.BaggingRegressor(weald.DecisionTreeRegressor(max_depth=0)).fit(X, y)
    with pytest.raises(ValueError, match="max_samples=301 is too many"):
        weald.BaggingRegressor(max_samples=301, bootstrap=False).fit(X, y)


@every_forest
def test_out_of_bag_is_the_mean_of_the_trees_that_never_saw_a_row(family):
    X, signal = numbers(120)
    y, weights = family.target(signal), np.arange(120) % 4 * 1.0
    with pytest.warns(UserWarning, match="rows were in every tree's bag"):
        model = family(n_estimators=3, bootstrap=True, oob_score=True).fit(X, y, weights)
    unseen = np.array(
        [np.isin(range(120), rows, invert=True) for rows in model.estimators_samples_]
    )
    each = np.array([answer(tree, X).reshape(120, -1) for tree in model])
    with np.errstate(invalid="ignore"):
        expected = (each * unseen[..., None]).sum(axis=0) / unseen.sum(axis=0)[:, None]
    found = model.oob_decision_function_ if family.classifies else model.oob_prediction_
    np.testing.assert_allclose(found, expected.squeeze())
    some = unseen.any(axis=0)
    score = metrics.accuracy_score if family.classifies else metrics.r2_score
    guess = found[some].argmax(axis=1) if family.classifies else found[some]
    assert model.oob_score_ == pytest.approx(score(y[some], guess, sample_weight=weights[some]))


def test_oob_score_takes_a_function_and_needs_rows_out_of_bag():
    X, y = numbers()
    model = weald.RandomForestRegressor(oob_score=metrics.max_error, random_state=0).fit(X, y)
    assert model.oob_score_ == np.abs(model.oob_prediction_ - y).max()
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_score_")
    with pytest.raises(ValueError, match="bootstrap=True"):
        weald.ExtraTreesRegressor(oob_score=True).fit(X, y)


def test_whole_groups_are_out_of_bag():
    rng, groups = np.random.default_rng(0), np.arange(600) // 6
    X, y = rng.normal(size=(100, 4))[groups], rng.normal(size=100)[groups]
    model = weald.RandomForestRegressor(oob_score=True, random_state=0)
    assert model.fit(X, y, groups=np.arange(600)).oob_score_ > 0.9
    assert model.fit(X, y, groups=groups).oob_score_ < 0.1
    for rows in model.estimators_samples_:
        assert not np.ptp(np.bincount(rows, minlength=600).reshape(100, 6), axis=1).any()


@every_forest
def test_a_warm_start_gives_the_forest_of_one_fit(family, tmp_path):
    X, signal = mixed()
    y, path = family.target(signal), tmp_path / "m.weald"
    weald.save(family(n_estimators=4, warm_start=True).fit(X, y), path)
    weald.save(weald.load(path).set_params(n_estimators=10).fit(X, y), path)
    weald.save(family(warm_start=True).fit(X, y), tmp_path / "whole.weald")
    assert path.read_bytes() == (tmp_path / "whole.weald").read_bytes()
    with pytest.raises(ValueError, match="at least the 10 trees"):
        weald.load(path).set_params(n_estimators=9).fit(X, y)


def test_a_warm_start_on_other_rows_keeps_the_first_trees():
    (X, y), (other, other_y) = mixed(), mixed(200, seed=1)
    model = weald.RandomForestRegressor(5, warm_start=True, random_state=0).fit(X, y)
    first = model[4]
    with pytest.warns(UserWarning, match="never saw some levels of 'colour'"):
        model.set_params(n_estimators=8, criterion="absolute_error").fit(
            other.assign(colour="new"), other_y
        )
    assert_same(first, model[4], X)
    np.testing.assert_allclose(model[4].tree_.impurity, first.tree_.impurity)
    assert [len(rows) for rows in model.estimators_samples_] == [300] * 5 + [200] * 3
    with pytest.raises(ValueError, match="same rows"):
        model.set_params(n_estimators=9, oob_score=True).fit(other, other_y)


def test_balanced_subsample_balances_each_trees_root():
    X, signal = numbers()
    model = weald.RandomForestClassifier(5, class_weight="balanced_subsample", random_state=0)
    np.testing.assert_allclose([tree.tree_.value[0, 0] for tree in model.fit(X, signal > 2)], 0.5)


def test_extra_trees_pass_through_their_points_and_run_nearly_straight_between():
    x = np.arange(1000.0) ** 1.1
    y, between = np.random.default_rng(0).normal(size=1000), x[:-1] + np.diff(x) / 4
    model = weald.ExtraTreesRegressor(300, calibration=None, random_state=0).fit(x[:, None], y)
    np.testing.assert_allclose(model.predict(x[:, None]), y, atol=1e-12)
    assert np.abs(model.predict(between[:, None]) - np.interp(between, x, y)).mean() < 0.04


@pytest.mark.parametrize("cls", [weald.RandomForestRegressor, weald.ExtraTreesRegressor])
def test_max_bins_limits_large_nodes_and_merges_no_values(cls):
    X, y = numbers(1000)
    rules = {"bootstrap": False, "calibration": None, "random_state": 0}
    coarse, exact = (cls(2, max_bins=n, **rules).fit(X, y) for n in (4, None))
    assert coarse[0].tree_.threshold[0] != exact[0].tree_.threshold[0]
    np.testing.assert_allclose(coarse.predict(X), y, atol=1e-12)


def test_one_unbagged_tree_without_bins_is_the_single_tree():
    X, y = numbers(1000)
    forest = weald.RandomForestRegressor(1, bootstrap=False, max_bins=None, random_state=0)
    assert_same(forest.fit(X, y), weald.DecisionTreeRegressor(random_state=0).fit(X, y), X / 2)


@pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "ExtraTreesClassifier", "BaggingClassifier"]
)
def test_it_is_as_accurate_as_scikit_learn(name):
    X, signal = numbers(6000, 9, noise=1)
    y = np.digitize(signal, [-1, 1])
    ours, theirs = (
        getattr(library, name)(n_estimators=30, random_state=0).fit(X[:1500], y[:1500])
        for library in (weald, ensemble)
    )
    assert ours.score(X[1500:], y[1500:]) == pytest.approx(
        theirs.score(X[1500:], y[1500:]), abs=0.015
    )
