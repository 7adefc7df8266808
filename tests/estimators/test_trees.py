"""Single trees, as a user meets them."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from families import answer, assert_same, mixed, numbers
from sklearn.base import clone

import weald


def test_a_tree_thousands_of_levels_deep_fits_saves_predicts_and_prints(tmp_path):
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = weald.DecisionTreeClassifier().fit(X, y)
    weald.save(model, tmp_path / "m.weald")
    for twin in weald.load(tmp_path / "m.weald"), pickle.loads(pickle.dumps(model)):
        assert twin.get_depth() == twin.tree_.max_depth == 2999
        np.testing.assert_array_equal(twin.predict(X), y)
    assert model.decision_path(X[-2:]).sum(axis=1).max() == 3000
    assert weald.export_text(model, spacing=1).count("class:") == 3000
    assert len(weald.export_rules(model).rules) == 3000
    assert len(model.cost_complexity_pruning_path(X, y).ccp_alphas) > 1


@pytest.mark.parametrize("cls", [weald.DecisionTreeRegressor, weald.DecisionTreeClassifier])
def test_cross_validation_prunes_to_about_the_true_tree(cls):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = ((X[:, 0] > 0) & (X[:, 1] > 0)) ^ (rng.random(3000) < 0.15)
    model = cls(ccp_alpha="cv", random_state=0).fit(X, y)
    assert 3 <= model.get_n_leaves() <= 5
    assert_same(model, cls(ccp_alpha=model.ccp_alpha_, random_state=0).fit(X, y), X)
    assert cls(ccp_alpha="cv", random_state=0).fit(X, rng.permutation(y)).get_n_leaves() <= 3


def test_cross_validation_picks_the_alpha_that_refitting_would():
    from weald.tables.examples import Examples
    from weald.tables.table import Table
    from weald.training.cart.forest.held_out import make_folds

    X, y = numbers(150, noise=1)
    plain = weald.DecisionTreeRegressor(random_state=0, min_samples_leaf=4, calibration=None)
    steps = plain.cost_complexity_pruning_path(X, y).ccp_alphas
    candidates, folds = (
        np.sqrt(steps[1:] * steps[:-1]),
        make_folds(Examples(Table(X), y[:, None]), 0),
    )

    def error(alpha, held):
        model = clone(plain).set_params(ccp_alpha=alpha).fit(X[~held], y[~held])
        return ((model.predict(X[held]) - y[held]) ** 2).sum()

    errors = np.array([sum(error(alpha, held) for held in folds) for alpha in candidates])
    chosen = plain.set_params(ccp_alpha="cv").fit(X, y).ccp_alpha_
    assert errors[np.abs(candidates - chosen).argmin()] == pytest.approx(errors.min(), rel=0.02)


@pytest.mark.parametrize("n_levels", [40, 400])
@pytest.mark.parametrize("cls", [weald.DecisionTreeRegressor, weald.RandomForestRegressor])
def test_a_category_of_many_levels_is_learnt_beside_an_identifier(cls, n_levels):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(n_levels, size=4000), rng.normal(size=n_levels)
    X = pd.DataFrame({"town": codes.astype(str), "id": np.arange(4000).astype(str)})
    y = effects[codes] + rng.normal(0, 0.3, 4000)
    model = cls(min_samples_leaf=5, random_state=0).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.8


@pytest.mark.parametrize("cls", [weald.DecisionTreeClassifier, weald.ExtraTreesClassifier])
def test_several_outputs_of_classes(cls, tmp_path):
    X, signal = mixed()
    X = X.drop(columns="town").assign(row=range(len(X)))
    y = pd.DataFrame({"sign": np.where(signal > 0, "up", "down"), "third": np.arange(len(X)) % 3})
    weald.save(
        cls(class_weight=[{"up": 2}, {0: 3}], random_state=0).fit(X, y), tmp_path / "m.weald"
    )
    model = weald.load(tmp_path / "m.weald")
    assert model.n_classes_ == [2, 3]
    assert [list(classes) for classes in model.classes_] == [["down", "up"], [0, 1, 2]]
    np.testing.assert_array_equal(cls(random_state=0).fit(X, y).predict(X), y)
    favoured = y == ["up", 0]
    assert (model.predict(X) == y).to_numpy()[favoured.all(axis=1)].all()
    probabilities, parts = model.calibrate(X, y[["third", "sign"]]).predict_proba(X, True)
    np.testing.assert_allclose([p.sum(axis=1) for p in probabilities], 1)
    assert parts.total.shape == (len(X), 2)
    with pytest.raises(ValueError, match="list of as many dicts"):
        cls(class_weight={"up": 2}).fit(X, y)


@pytest.mark.parametrize(
    ("cls", "criterion"),
    [
        (weald.DecisionTreeRegressor, "absolute_error"),
        (weald.ExtraTreesRegressor, "squared_error"),
        (weald.RandomForestRegressor, "poisson"),
        (weald.RandomForestClassifier, "gini"),
        (weald.ExtraTreeClassifier, "entropy"),
    ],
)
def test_monotone_constraints_hold_on_a_fine_grid(cls, criterion):
    X, signal = numbers(400, noise=2)
    y = signal > 0 if "Classifier" in cls.__name__ else np.exp(signal / 4)
    X[::10, 0] = np.nan
    model = cls(criterion=criterion, monotonic_cst={0: 1, 1: -1}, random_state=0).fit(X, y)
    for column, direction in (0, 1), (1, -1):
        grid = X[:20].repeat(200, axis=0)
        grid[:, column] = np.tile(np.linspace(-4, 4, 200), 20)
        rises = direction * np.diff(answer(model, grid).reshape(20, 200, -1)[..., -1])
        assert rises.min() >= -1e-12
        assert rises.max() > 0 or column == 1


def test_a_constraint_on_several_outputs_is_refused():
    X, y = numbers()
    with pytest.raises(ValueError, match=r"monotonic_cst.*several outputs"):
        weald.DecisionTreeRegressor(monotonic_cst={0: 1}).fit(X, np.c_[y, y])


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "DecisionTreeClassifier"])
def test_the_methods_of_tree_match_scikit_learn(name, n_outputs):
    X, signal = numbers()
    X, y = X.astype(np.float32), np.c_[signal, X[:, 1]][:, :n_outputs].squeeze()
    y = np.digitize(y, [-1, 1]) if name.endswith("Classifier") else y
    model, theirs = (getattr(x, name)(max_depth=2).fit(X, y) for x in (weald, sklearn.tree))
    ours = model.tree_
    assert [x for x in dir(theirs.tree_) if x[0] != "_" and not hasattr(ours, x)] == [
        "compute_partial_dependence"
    ]
    np.testing.assert_array_equal(ours.split_kind, np.where(ours.feature < 0, -1, 0))
    np.testing.assert_array_equal(ours.apply(X), model.apply(X), strict=True)
    np.testing.assert_allclose(ours.predict(X), theirs.tree_.predict(X), strict=True)
    assert (ours.decision_path(X) != model.decision_path(X)).nnz == 0


def test_a_member_s_tree_finds_its_leaves():
    X, y = mixed()
    forest = weald.RandomForestRegressor(3, random_state=0).fit(X, y)
    np.testing.assert_array_equal([t.tree_.apply(X) for t in forest], forest.apply(X).T)
    with warnings.catch_warnings(action="error"):
        named = weald.DecisionTreeRegressor().fit(X[["count"]], y)
        assert len(named.tree_.apply(X[["count"]].to_numpy(np.float32))) == len(X)
    view = pickle.loads(pickle.dumps(forest[1].tree_))
    np.testing.assert_array_equal(view.value[view.apply(X), 0, 0], forest[1].predict(X))
