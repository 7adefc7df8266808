"""How a booster's trees grow: penalties, shapes, sampling, categories, gaps and constraints."""

import numpy as np
import pandas as pd
import pytest
from boosting_cases import (
    LOSSES,
    POLICIES,
    STUMP,
    classifier,
    features_of,
    paths,
    positive,
    regressor,
)
from families import assert_same, level, mixed, numbers
from scipy import sparse

import weald

HALVES = np.repeat([[0.0], [1.0]], 10, axis=0), np.repeat([100.0, 106.0], 10)
"""Each half has H = 10 and |G| = 30, so the split gains 180."""


@pytest.mark.parametrize("second_order", [True, False])
@pytest.mark.parametrize(
    ("penalties", "step"),
    [
        ({}, 3),
        ({"learning_rate": 0.1}, 0.3),
        ({"reg_lambda": 5}, 2),
        ({"reg_alpha": 20}, 1),
        ({"reg_alpha": 15, "reg_lambda": 20}, 0.5),
        ({"reg_alpha": 31}, 0),
        ({"min_split_gain": 179}, 3),
        ({"min_split_gain": 181}, 0),
        ({"min_child_weight": 10}, 3),
        ({"min_child_weight": 10.1}, 0),
        ({"min_samples_leaf": 10}, 3),
        ({"min_samples_leaf": 11}, 0),
    ],
    ids=str,
)
def test_the_formulas_for_a_leaf_and_a_gain(penalties, step, second_order):
    model = regressor(**STUMP | penalties, second_order=second_order).fit(*HALVES)
    np.testing.assert_allclose(model.predict([[0], [1]]), [103 - step, 103 + step])


def test_importances_are_fractions_of_the_gain():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (10, 1))
    model = regressor(n_estimators=1).fit(X, X @ [1.0, 3.0])
    np.testing.assert_allclose(model.feature_importances_, [0.1, 0.9], rtol=1e-4)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("leaves", "depth"), [(5, None), (None, 3), (6, 4), (100, 2)])
def test_limits_on_leaves_and_depth_hold_and_are_reached(policy, leaves, depth):
    model = regressor(grow_policy=policy, max_leaf_nodes=leaves, max_depth=depth)
    trees = paths(model.fit(*numbers(1000)))
    assert max(map(len, trees)) == min(leaves or 99, 2 ** (depth or 99))
    assert max(len(path) for tree in trees for path in tree) <= (depth or 99)


@pytest.mark.parametrize("policy", POLICIES)
def test_no_leaf_has_too_few_rows(policy):
    X, y = numbers()
    model = regressor(grow_policy=policy, max_leaf_nodes=None, min_samples_leaf=17).fit(X, y)
    assert min(np.unique(tree, return_counts=True)[1].min() for tree in model.apply(X).T) == 17


def test_an_unlimited_tree_fits_noise_exactly():
    X, y = numbers(200, noise=100)
    model = regressor(**STUMP | {"max_leaf_nodes": None, "min_samples_leaf": 1}).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=0.05)


def test_each_growth_policy_has_its_shape():
    X, y = numbers(2000)
    best_first, depthwise, symmetric = (
        paths(regressor(grow_policy=policy, n_estimators=1).fit(X, np.exp(y / 4)))[0]
        for policy in POLICIES
    )
    assert max(map(len, best_first)) > 3
    assert max(map(len, depthwise)) == max(map(len, symmetric)) == 3
    assert len({split for path in depthwise for split in path}) > 3
    assert len({split for path in symmetric for split in path}) == 3


@pytest.mark.parametrize("max_bins", [2, 5])
def test_max_bins_limits_the_thresholds(max_bins):
    trees = paths(regressor(max_bins=max_bins).fit(*numbers()))
    splits = {split for tree in trees for path in tree for split in path}
    assert sum(feature == 0 for feature, _ in splits) == max_bins - 1


@pytest.mark.parametrize(
    ("sampling", "n_rows"),
    [({"subsample": 0.4}, 120), ({"goss": (0.2, 0.1)}, 90), ({"goss": (0, 0.5)}, 150)],
    ids=str,
)
def test_each_tree_sees_its_fraction_of_the_rows(sampling, n_rows):
    trees = regressor(**sampling).fit(*numbers()).model_.member.trees
    np.testing.assert_allclose(trees.cover[trees.roots[:-1]], n_rows)


def test_goss_weighs_the_drawn_rows_up_so_that_it_is_unbiased():
    y = np.random.default_rng(0).exponential(size=4000)
    model = regressor(goss=(0.1, 0.2), n_estimators=100, learning_rate=0.05)
    assert model.fit(np.zeros((4000, 1)), y).predict([[0]]) == pytest.approx(y.mean(), abs=0.02)


@pytest.mark.parametrize("sampling", [{"goss": (0.5, 0.5)}, {"goss": [0, 1]}], ids=str)
def test_goss_that_takes_every_row_changes_nothing(sampling):
    X, y = numbers()
    assert_same(regressor(**sampling).fit(X, y), regressor().fit(X, y), X)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rates", [(0.2, 0.1), (0.95, 0.01)])
def test_goss_is_stable(loss, rates):
    X, signal = numbers(1000)
    scores = regressor(loss=loss, goss=rates, learning_rate=0.1, n_estimators=40, reg_lambda=1.0)
    scores = scores.fit(X, positive(signal)).train_score_
    assert scores[-10:].max() < 0.6 * scores[0]


@pytest.mark.parametrize("rates", [(0.2, 0.1), (0.95, 0.01), (0.01, 0.01)])
def test_goss_on_three_rows_draws_at_least_one(rates):
    X, y = [[0], [1], [2]], [0, 1, 5]
    model = regressor(goss=rates, min_samples_leaf=1, reg_lambda=1.0).fit(X, y)
    assert (model.model_.member.trees.cover >= 1).all()
    assert model.train_score_.max() < 3 * np.var(y)


def test_goss_and_subsample_exclude_each_other():
    with pytest.raises(ValueError, match="goss and subsample"):
        regressor(goss=(0.2, 0.1), subsample=0.5).fit(*numbers())


def test_columns_are_drawn_for_each_tree():
    trees = paths(regressor(colsample_bytree=0.25, n_estimators=40).fit(*numbers(n_columns=8)))
    used = [features_of(*tree) for tree in trees]
    assert max(map(len, used)) == 2
    assert len(set().union(*used)) == 8


@pytest.mark.parametrize(
    ("max_features", "n_drawn"),
    [(None, 16), (1.0, 16), (99, 16), (0.5, 8), ("sqrt", 4), ("log2", 4), (np.int64(1), 1)],
)
def test_columns_are_drawn_for_each_split(max_features, n_drawn):
    X, _ = numbers(n_columns=16)
    model = regressor(max_features=max_features, n_estimators=400, learning_rate=1e-4)
    roots = [tree[0][0][0] for tree in paths(model.fit(X, X[:, 5]))]
    assert roots.count(5) / 400 == pytest.approx(n_drawn / 16, abs=0.07)


def test_affine_leaves_fit_a_line_and_level_off_far_beyond_it():
    X = np.linspace(1000, 1010, 200)[:, None]
    model = regressor(learning_rate=1.0, max_leaf_nodes=2, leaf_type="affine").fit(X, 3 * X[:, 0])
    np.testing.assert_allclose(model.predict(X), 3 * X[:, 0], atol=0.05)  # Rows are 0.15 apart.
    assert (np.abs(model.predict([[-np.inf], [1e300], [np.nan]]) - 3015) < 60).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_affine_leaves_help_every_loss_on_a_smooth_target(loss):
    X, signal = numbers(1000, noise=0.1)
    constant, affine = (
        regressor(loss=loss, alpha=0.7, leaf_type=kind, reg_lambda=1.0, min_samples_leaf=20)
        .fit(X, positive(signal))
        .train_score_[-1]
        for kind in ("constant", "affine")
    )
    assert affine < constant


@pytest.mark.parametrize(("reg_lambda", "unevenness"), [(0, 0), (1, 8), (1, 12)])
def test_affine_leaves_stay_stable_with_no_penalty_or_very_uneven_weights(reg_lambda, unevenness):
    X, y = numbers(1300, 6, noise=1)
    weights = np.random.default_rng(0).lognormal(0, unevenness, 300)
    model = regressor(leaf_type="affine", reg_lambda=reg_lambda, subsample=0.75, max_leaf_nodes=32)
    model.set_params(learning_rate=0.1, n_estimators=100).fit(X[:300], y[:300], weights)
    assert model.score(X[300:], y[300:]) > 0.5


@pytest.mark.parametrize("policy", POLICIES)
def test_one_split_divides_levels_into_any_two_sets(policy):
    codes = np.arange(200) % 10
    y = np.isin(codes, [1, 4, 5, 8]).astype(float)
    model = regressor(**STUMP, grow_policy=policy, categorical_features=[0])
    np.testing.assert_allclose(model.fit(codes[:, None], y).predict(codes[:, None]), y, atol=1e-6)


@pytest.mark.parametrize("n_levels", [30, 33, 300])
def test_a_category_of_many_levels_is_learnt(n_levels):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(n_levels, size=4000), rng.normal(size=n_levels)
    X, y = pd.DataFrame({"town": codes.astype(str)}), effects[codes] + rng.normal(0, 0.3, 4000)
    assert regressor().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.8
    labels = np.digitize(effects[codes], [-0.5, 0.5])
    model = classifier(reg_lambda=1.0).fit(X[:3000], labels[:3000])
    assert model.score(X[3000:], labels[3000:]) > 0.95


@pytest.mark.parametrize("rows_per_level", [1, 2])
def test_an_identifier_does_not_leak_the_target(rows_per_level):
    X, y = numbers(2000)
    X = pd.DataFrame(X).assign(id=(np.arange(2000) // rows_per_level).astype(str))
    model = regressor().fit(X[:1000], y[:1000])
    assert model.feature_importances_[-1] < 0.02
    assert model.score(X[1000:], y[1000:]) > 0.85


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("y", [[0, 1, 0], [0, 1, 1], [0, 0, 1]], ids=["left", "right", "alone"])
@pytest.mark.parametrize("values", [[1, 2, np.nan], ["a", "b", None]], ids=["number", "text"])
def test_missing_values_take_the_side_that_they_resemble(policy, y, values):
    X = pd.DataFrame({"x": values * 20})
    model = regressor(**STUMP, grow_policy=policy).fit(X, y * 20)
    np.testing.assert_allclose(model.predict(X[:3]), y, atol=1e-6)


def test_one_hot_columns_are_learnt_without_being_made_dense():
    codes = np.arange(3000) % 40
    X = sparse.csr_array((np.ones(3000), (np.arange(3000), 5000 * codes)), (3000, 200_000))
    model = regressor(max_leaf_nodes=40, n_estimators=2, learning_rate=1.0).fit(X, codes)
    np.testing.assert_allclose(model.predict(X), codes, atol=1e-3)


def sweeps(model, X, column):
    """Return the model's answers along a fine grid of one column, for each of 20 rows."""
    grid = np.r_[-np.inf, np.linspace(-4, 4, 400), np.inf]
    table = X[:20].repeat(len(grid), axis=0)
    table[:, column] = np.tile(grid, 20)
    return level(model, table).reshape(20, -1)


def wavy():
    X, signal = numbers(400)
    signal += 2 * np.sin(4 * X[:, 0]) - X[:, 1]
    X[::11, 0] = np.nan
    return X, signal


@pytest.mark.parametrize("loss", [*LOSSES, "log_loss"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"leaf_type": "affine", "grow_policy": "symmetric", "subsample": 0.6},
        {"leaf_type": "affine", "grow_policy": "depthwise", "second_order": False},
        {"goss": (0.2, 0.3), "reg_alpha": 0.1, "split_noise": 1.0},
    ],
    ids=["plain", "symmetric", "first order", "goss"],
)
def test_monotone_constraints_hold_on_a_fine_grid(loss, settings):
    X, signal = wavy()
    make, y = (classifier, signal > 0) if loss == "log_loss" else (regressor, positive(signal))
    model = make(loss=loss, monotonic_cst=[1, -1, 0, 0], max_leaf_nodes=16, **settings).fit(X, y)
    for column, direction in enumerate([1, -1]):
        steps = direction * np.diff(sweeps(model, X, column))
        assert steps.min() >= 0
        assert steps.max() > 0


@pytest.mark.parametrize("cls", [weald.GradientBoostingRegressor, weald.GradientBoostingClassifier])
def test_monotone_constraints_hold_at_the_defaults_and_go_by_name(cls):
    X, signal = wavy()
    model = cls(monotonic_cst={"b": -1, "a": 1}, random_state=0)
    model.fit(pd.DataFrame(X, columns=list("abcd")), signal > 0)
    assert np.diff(sweeps(model, X, 0)).min() >= 0 >= np.diff(sweeps(model, X, 1)).max()
    assert np.corrcoef(level(model, X), signal)[0, 1] > 0.6


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("constraint", "allowed"),
    [
        ([[0, 1], [1, 2]], lambda used: used <= {0, 1} or used <= {1, 2} or used <= {3, 4}),
        ([{"a"}], lambda used: used == {0} or 0 not in used),
        ("pairwise", lambda used: len(used) <= 2),
        ("no_interactions", lambda used: len(used) == 1),
    ],
    ids=["positions", "names", "pairwise", "none"],
)
def test_paths_keep_to_the_interaction_constraints(policy, constraint, allowed):
    X, y = numbers(600, 5)
    X = pd.DataFrame(X, columns=list("abcde"))
    model = regressor(interaction_cst=constraint, grow_policy=policy, max_leaf_nodes=16)
    used = [features_of(path) for tree in paths(model.fit(X, y + X.d * X.e)) for path in tree]
    assert all(map(allowed, used))
    assert set().union(*used) == set(range(5))


def test_without_interactions_a_default_model_is_additive():
    X, y = mixed()
    model = weald.GradientBoostingRegressor(interaction_cst="no_interactions", random_state=0)
    model.fit(X, y)
    for column, values in {"size": (-1, 1), "town": ("town 0", "town 1")}.items():
        low, high = (model.predict(X.assign(**{column: value})) for value in values)
        assert np.ptp(high - low) < 1e-9 < (high - low).mean()


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"monotonic_cst": [1, 0]}, "2 entries for 5 columns"),
        ({"monotonic_cst": {"size": 2}}, "'size'; use -1, 0 or 1"),
        ({"monotonic_cst": {"sise": 1}}, "monotonic_cst.*Did you mean 'size'"),
        ({"monotonic_cst": {"colour": 1}}, "'colour', whose levels have no order"),
        ({"monotonic_cst": pd.Series([1, 0, 0, 0, 0], list("edcba"))}, "monotonic_cst must be"),
        ({"interaction_cst": ["size", "count"]}, "list of lists"),
        ({"interaction_cst": [[0, 5]]}, "interaction_cst.*no column 5"),
    ],
)
def test_a_faulty_constraint_is_explained(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        regressor(**parameters).fit(*mixed())


def test_monotone_constraints_are_refused_for_three_classes():
    with pytest.raises(ValueError, match="more than two classes"):
        classifier(monotonic_cst=[1]).fit([[0], [1], [2]], [0, 1, 2])
