"""Auto's generated features and smooth members, its constraints, and its validation rows."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from column_cases import daily, rmse, split_in_time
from families import answer, assert_same, level, numbers, reloaded
from onnx_running import assert_matches
from sklearn.model_selection import RepeatedKFold
from threadpoolctl import threadpool_info

import weald
from weald.training.auto.settings import EFFORTS


def accounts(n_rows=900, seed=0):
    """Return simulated firms, and a signal of a ratio, a cross and a size within the sector."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    assets, leverage = rng.lognormal(0, 2, n_rows), rng.uniform(0, 2, n_rows)
    sector, region = rng.integers(0, 8, (2, n_rows))
    staff = rng.lognormal(0, 0.3, n_rows)
    columns = {
        "debt": assets * leverage,
        "assets": assets,
        "sector": [f"s{k}" for k in sector],
        "region": [f"r{k}" for k in region],
        "staff": staff * fixed.lognormal(0, 2, 8)[sector],
    }
    signal = 3 * np.sin(3 * leverage) + fixed.normal(size=(8, 8))[sector, region] + 3 * staff - 3
    return pd.DataFrame(columns), signal + rng.normal(0, 0.2, n_rows)


(X, Y), (NEW, NEW_Y) = accounts(), accounts(300, seed=1)


def regressor(**parameters):
    return weald.AutoRegressor(**{"effort": "fast", "random_state": 0} | parameters)


def booster(**parameters):
    return weald.GradientBoostingRegressor(n_estimators=100, random_state=0, **parameters)


@pytest.fixture(scope="module", params=["Regressor", "Classifier"])
def full(request):
    """A quick fit that has every kind of member."""
    cls, effort = getattr(weald, f"Auto{request.param}"), EFFORTS["fast"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            EFFORTS,
            "fast",
            effort._replace(perceptrons=("perceptrons",), patience=0.2, kernel_rows=120),
        )
        patch.setattr("weald.training.auto.fitting._LEAST_WEIGHT", -1.0)
        model = cls(effort="fast", cv=3, random_state=0, calibration=None)
        return model.fit(X, Y if request.param == "Regressor" else Y > 0)


@pytest.fixture(scope="module")
def generating():
    return booster(generate_features=True).fit(X, Y)


def test_the_features_that_matter_are_found_and_named(full):
    assert {"debt / assets", "assets / debt"} & {*full.generated_features_.index[:2]}
    assert full.members_["weight"].idxmax() == "generated_features"
    assert len(full.feature_importances_) == X.shape[1]


def test_every_kind_of_member_is_saved_and_exported(full, tmp_path):
    kinds = {x.member.kind for x in full.model_.member.members.values()}
    assert kinds == {"trees", "soft", "network", "bag"}
    assert_same(full, reloaded(full, tmp_path), NEW)
    assert_same(full, pickle.loads(pickle.dumps(full)), NEW)
    odd = NEW[:40].assign(debt=np.nan).astype({"debt": float})
    odd.loc[:9, "assets"] = 0.0
    assert_matches(full, pd.concat([NEW, odd]))


def test_a_rows_answer_does_not_depend_on_the_others(full):
    assert (answer(full, NEW[7:8]) == answer(full, NEW)[7]).all()


def test_quick_shap_values_are_near_the_exact_ones(full):
    quick, exact = (weald.shap_values(full, NEW[:30], n_permutations=n) for n in (None, 4096))
    assert (quick.exact, exact.exact) == (False, True)
    error = np.linalg.norm(quick.values - exact.values) / np.linalg.norm(exact.values)
    assert error < 0.12
    offset = 0.5 * hasattr(full, "classes_")
    np.testing.assert_allclose(
        quick.values.sum(1) + quick.base_values, level(full, NEW[:30]) + offset
    )
    np.testing.assert_allclose(quick.base_values, level(full, X).mean() + offset)
    assert (weald.shap_values(full, NEW[20:30]).values == quick.values[20:]).all()


@pytest.mark.filterwarnings("ignore::weald.UnseenValueWarning")
@pytest.mark.parametrize("cls", [weald.AutoRegressor, weald.AutoClassifier])
def test_the_effects_of_many_levels_earn_weight_and_are_saved_and_exported(cls, tmp_path):
    rng = np.random.default_rng(0)
    codes, size = rng.integers(0, 60, (1500, 4)), rng.random(1500)
    table = pd.DataFrame(codes, columns=list("abcd")).map("L{}".format).assign(size=size)
    y = rng.normal(size=(60, 4))[codes, range(4)].sum(axis=1) + size + rng.normal(0, 0.3, 1500)
    model = cls(effort="fast", random_state=0).fit(
        table, y if cls is weald.AutoRegressor else y > 0
    )
    assert model.members_["weight"].idxmax() == "level_effects"
    odd = table[:200].assign(a=["new", None, *table["a"][2:200]])
    assert_same(model, reloaded(model, tmp_path), odd)
    assert_matches(model, odd)
    values = weald.shap_values(model, table[:5])
    total = values.values.sum(1) + values.base_values - 0.5 * hasattr(model, "classes_")
    np.testing.assert_allclose(total, level(model, table[:5]))


def test_shap_values_with_an_exposure_add_up():
    table, signal = numbers(300)
    table[:, 3] = years = np.random.default_rng(0).uniform(0.1, 3, 300)
    model = regressor(cv=2, exposure=3).fit(
        table, np.random.default_rng(1).poisson(years * np.exp(signal / 4))
    )
    quick, exact = (
        weald.shap_values(model, table[:20], n_permutations=n).values for n in (None, 4096)
    )
    np.testing.assert_allclose(quick.sum(axis=1), exact.sum(axis=1))
    assert np.linalg.norm(quick - exact) < 0.12 * np.linalg.norm(exact)


def test_a_soft_forests_quick_values_are_near_the_exact_ones():
    table, signal = numbers(300, 9)
    model = weald.SoftForestRegressor(n_estimators=3, depth=2, n_epochs=40, random_state=0).fit(
        table, signal
    )
    quick, exact = (weald.shap_values(model, table[:5], n_permutations=n) for n in (None, 2**16))
    assert exact.exact
    np.testing.assert_allclose(quick.values, exact.values, atol=0.03)


def test_a_booster_gains_from_its_generated_features(generating):
    assert rmse(generating.predict(NEW), NEW_Y) < 0.7 * rmse(
        booster().fit(X, Y).predict(NEW), NEW_Y
    )
    text = weald.export_text(generating, max_depth=1)
    assert re.search(" / .* or missing", text)
    values = weald.shap_values(generating, NEW)
    np.testing.assert_allclose(values.values.sum(1) + values.base_values, generating.predict(NEW))
    assert_matches(generating, NEW)


def test_a_warm_start_keeps_the_generated_features(generating):
    model = pickle.loads(pickle.dumps(generating)).set_params(warm_start=True, n_estimators=120)
    assert rmse(model.fit(X, Y).predict(NEW), NEW_Y) < 1.05 * rmse(generating.predict(NEW), NEW_Y)


def test_noise_gets_no_generated_features():
    noise = np.random.default_rng(5).normal(size=len(X))
    assert booster(generate_features=True).fit(X, noise).generated_features_.empty


@pytest.mark.parametrize("case", ["plain", "groups", "repeated folds"])
def test_auto_seldom_finds_features_in_noise(case):
    n_found = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        rows = np.arange(960) // 6 if case == "groups" else np.arange(300)
        table, y = rng.normal(size=(300, 8))[rows], rng.normal(size=300)[rows]
        cv = RepeatedKFold(n_splits=2, n_repeats=2, random_state=0) if case[0] == "r" else 2
        model = regressor(cv=cv, calibration=None, monotonic_cst={7: 1}).fit(
            table, y, groups=rows if case == "groups" else None
        )
        n_found += "generated_features" in model.members_.index
    assert n_found <= 1


def test_a_wide_classifiers_quick_shap_values_are_near_a_long_runs():
    table, signal = numbers(400, 9)
    model = weald.AutoClassifier(effort="fast", cv=2, random_state=0).fit(table, signal > 0)
    quick, long = (
        weald.shap_values(model, table[:6], n_permutations=n).values for n in (None, 2048)
    )
    assert np.linalg.norm(quick - long) < 0.15 * np.linalg.norm(long)


def test_later_validation_rows_are_a_forward_fold():
    table, y, later, later_y = split_in_time(*daily(700, slopes=(0.03,)))
    model = regressor().fit(table, y, X_val=later, y_val=later_y)
    assert model.held_out_score_ < 0.4
    assert model.forward_scores_["cut"].max() == table["when"].max()
    assert 0.25 < np.median(model.predict_dist(table).std()) < 0.45


def test_a_constraint_on_the_time_leaves_the_weights_as_they_are():
    members = regressor(cv=2, monotonic_cst={"when": 1}).fit(*daily(100)).members_
    np.testing.assert_allclose(members["later_weight"], members["weight"])


def test_generated_features_keep_to_constraints():
    model = booster(generate_features=True, monotonic_cst={"debt": 1}).fit(X, Y)
    assert not model.generated_features_.index.str.contains("debt").any()
    with pytest.raises(ValueError, match="against interaction_cst"):
        booster(generate_features=True, interaction_cst="pairwise").fit(X, Y)


def test_a_few_smooth_rows_go_to_the_gaussian_process():
    table = np.random.default_rng(0).uniform(-1, 1, (540, 3))
    y = np.sin(3 * table[:, 0]) * np.cos(2 * table[:, 1])
    model = regressor().fit(table[:40], y[:40])
    assert model.members_["weight"].idxmax() == "gaussian_process"
    assert rmse(model.predict(table[40:]), y[40:]) < 0.3 * y.std()


@pytest.mark.parametrize("cls", [weald.AutoRegressor, weald.AutoClassifier])
def test_a_monotone_constraint_holds_to_the_last_bit(cls):
    table, signal = numbers(400)
    y = signal if cls is weald.AutoRegressor else signal > 0
    model = cls(effort="fast", monotonic_cst=[0, 1, 0, 0], random_state=0).fit(table[:300], y[:300])
    rows = table[:20].repeat(200, axis=0)
    rows[:, 1] = np.tile(np.linspace(-4, 4, 200), 20)
    for _ in range(2):
        steps = np.diff(level(model, rows).reshape(20, 200))
        assert steps.min() >= 0 < steps.max()
        model.calibrate(table[300:], y[300:])


def test_validation_rows_take_the_place_of_the_folds():
    table, y = numbers(900)
    noisier = y + np.random.default_rng(0).normal(0, 3, 900)
    model = regressor().fit(table[:300], y[:300], X_val=table[300:600], y_val=noisier[300:600])
    assert model.held_out_score_ == pytest.approx(3, rel=0.15)
    assert np.isnan(model.held_out_predictions_).all()
    assert np.median(model.predict_dist(table[600:]).std()) == pytest.approx(3, rel=0.2)
    with pytest.raises(ValueError, match="X_val takes the place of cv"):
        regressor(cv=3).fit(table, y, X_val=table, y_val=y)


def test_a_member_without_weight_on_the_first_folds_is_fitted_to_no_others(monkeypatch):
    monkeypatch.setattr("weald.training.auto.fitting._FIRST_ROWS", 100)
    folds = []
    learner = "weald.training.auto.learners.smooth.Additive.fit_member"
    fit = weald.training.auto.learners.Learner.fit_member
    monkeypatch.setattr(learner, lambda x, *args: folds.append(args[1]) or fit(x, *args))
    table = numbers(600)[0]
    model = regressor(cv=4).fit(table, table[:, 0] * table[:, 1])
    assert (folds, model.members_.loc["additive", "weight"]) == ([0], 0)


def test_a_large_tables_forest_is_small_unless_it_rivals_the_booster(monkeypatch):
    table, y = numbers(1500, noise=0.05)

    def size():
        return (
            regressor(cv=2)
            .fit(table, y)
            .model_.member.members["extra_trees"]
            .member.trees.tree_size.max()
        )

    pure = size()
    monkeypatch.setattr("weald.training.auto.learners.forests._PURE_ROWS", (100, 5000))
    monkeypatch.setattr("weald.training.auto.learners.forests._MOST_LEAVES", 100)
    assert size() < pure / 5


def test_a_fit_gives_blas_its_threads_back():
    before = [x["num_threads"] for x in threadpool_info()]
    regressor(cv=2).fit(*numbers(40))
    assert [x["num_threads"] for x in threadpool_info()][: len(before)] == before
