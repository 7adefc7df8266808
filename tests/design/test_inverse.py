"""`inverse_design`, judged by the functions that the tables were simulated from."""

import numpy as np
import pandas as pd
import pytest

import weald
from weald import inverse_design

pytestmark = pytest.mark.filterwarnings("error")
SMALL = {"n_estimators": 4, "depth": 3, "n_epochs": 150, "random_state": 0}
SUMS_TO_ONE = ({"a": 1, "b": 1, "c": 1}, 1, 1)


def truth(X):
    strength = 10 * X["a"] + 4 * X["b"] ** 2 + 0.5 * X["days"] + 3 * (X["kind"] == "fine")
    return pd.DataFrame({"strength": strength, "flow": 5 * X["c"] - 2 * X["a"] + 0.1 * X["days"]})


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((1500, 3)), columns=list("abc"))
    X["days"], X["kind"] = rng.integers(1, 11, 1500), rng.choice(["coarse", "fine", "wet"], 1500)
    return X, truth(X) + rng.normal(0, 0.1, (1500, 2))


@pytest.fixture(scope="module")
def model(table):
    return weald.SoftForestRegressor(**SMALL).fit(*table)


def design(model, target, **options):
    return inverse_design(model, target, **{"n_starts": 8, "random_state": 0} | options)


@pytest.mark.parametrize("target", [{"strength": 12, "flow": 2}, {"flow": 2, 0: 12}, [12, 2]])
def test_all_outputs_are_met(model, target):
    found = design(model, target)
    assert found.feasible
    np.testing.assert_allclose(truth(found.x).iloc[0], [12, 2], atol=0.3)


def test_candidates_are_distinct_ranked_and_described_as_the_model_would(model, table):
    found = design(model, {"flow": 1.0}, level=0.5)
    rows, dist = found.candidates, model.predict_dist(found.candidates)
    assert list(found.x) == list(table[0]) and found.x.equals(rows[list(found.x)][:1])  # noqa: PT018
    assert len(rows) > 1
    assert not rows[list(found.x)].round(2).duplicated().any()
    assert rows["log_likelihood"].round(6).is_monotonic_decreasing  # Novelty breaks such ties.
    np.testing.assert_allclose(rows["log_likelihood"], dist.marginal("flow").logpdf(1.0))
    np.testing.assert_allclose(rows[["mean_strength", "mean_flow"]], model.predict(rows))
    np.testing.assert_allclose(rows[["upper_strength", "upper_flow"]], dist.interval(0.5)[1])
    np.testing.assert_allclose(rows["novelty"], weald.novelty(model, rows))
    assert rows["days"].dtype == np.int64
    assert rows[list("abc")].stack().between(0, 1).all()
    assert "reached" in repr(found)


def test_bounds_fixed_values_and_constraints_all_hold(model):
    found = design(
        model,
        {"strength": 8},
        bounds={"a": (None, 0.3), "kind": ["coarse", "wet"]},
        fixed={"c": 0.1},
        constraints=[SUMS_TO_ONE, ({"days": 1, "a": -10}, None, 4.5)],
    )
    rows = found.candidates
    assert abs(truth(found.x)["strength"][0] - 8) < 0.3
    assert ((rows["a"] <= 0.3) & (rows["c"] == 0.1) & (rows["kind"] != "fine")).all()
    assert (rows["days"] - 10 * rows["a"] <= 4.5 + 1e-9).all()
    np.testing.assert_allclose(rows[list("abc")].sum(axis=1), 1, atol=1e-12)


def test_only_whole_numbers_and_levels_are_left_to_choose(model):
    fixed = dict.fromkeys("abc", 0.5)
    found = design(model, {"strength": 13.5}, fixed=fixed)
    assert found.x.iloc[0].tolist() == [0.5, 0.5, 0.5, 9, "fine"]
    relaxed = design(model, {"strength": 13.25}, fixed=fixed, integer=[])
    assert 8 < relaxed.x["days"][0] < 9
    assert model.predict(relaxed.x)[0, 0] == pytest.approx(13.25, abs=0.05)


def test_with_everything_fixed_the_design_is_that_row(model, table):
    row = table[0][:1]
    found = design(model, model.predict(row)[0], fixed=row.iloc[0])
    assert len(found.candidates) == 1
    assert found.x.iloc[0].tolist() == row.iloc[0].tolist()


def test_both_branches_of_a_parabola_are_found():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (1000, 1))
    model = weald.SoftForestRegressor(**SMALL).fit(X, X[:, 0] ** 2 + rng.normal(0, 0.05, 1000))
    found = design(model, 1.0)
    np.testing.assert_allclose(sorted(found.candidates[0][:2]), [-1, 1], atol=0.05)
    np.testing.assert_allclose(model.predict(found.x), 1, atol=0.05)


@pytest.mark.parametrize("bounds", [None, {"a": (-50, 0.5), "c": (-50, 50)}])
@pytest.mark.parametrize("cap", ["auto", None])
def test_a_target_out_of_reach_warns(model, bounds, cap):
    with pytest.warns(UserWarning, match="out of reach|unlike those|extrapolates") as caught:
        assert not design(model, {"strength": 1000}, bounds=bounds, max_novelty=cap).feasible
    assert "out of reach" in str(caught[-1].message)
    assert ("novelty" in str(caught[0].message)) == (bounds is not None and cap is None)


def test_values_that_are_each_likely_may_be_out_of_reach_together():
    x, shared, own = np.random.default_rng(0).normal(size=(3, 1000))
    Y = np.column_stack([0.1 * x + shared, 0.1 * x + shared + 0.05 * own])
    model = weald.SoftForestRegressor(**SMALL).fit(x[:, None], Y)
    assert design(model, [0.5, 0.5], bounds={0: (-1, 1)}).feasible
    with pytest.warns(UserWarning, match="out of reach"):
        assert not design(model, [0.5, -0.5], bounds={0: (-1, 1)}).feasible


def test_one_far_value_or_a_generous_bound_does_not_lead_the_search_astray(table, model):
    X = table[0].copy()
    X.loc[0, "a"] = 9999
    misled = weald.SoftForestRegressor(**SMALL).fit(X, table[1])
    for found in design(misled, [12, 2]), design(model, [12, 2], bounds={"a": (0, 1e6)}):
        np.testing.assert_allclose(truth(found.x).iloc[0], [12, 2], atol=0.4)


@pytest.mark.filterwarnings("ignore:The best inputs are unlike")
def test_whole_numbers_under_an_equality_of_unequal_weights():
    rng, weights = np.random.default_rng(0), np.array([3, 5, 7, 11])
    X = rng.integers(0, 20, (40_000, 4))
    y = X[:1000] @ [2, 1, -0.7, 0] + rng.normal(0, 0.1, 1000)
    model = weald.SoftForestRegressor(**SMALL).fit(X[:1000], y)
    for target in model.predict(X[X @ weights == 200][:4]):
        found = design(
            model, target, constraints=[(dict(enumerate(weights)), 200, 200)], n_starts=16
        )
        assert found.feasible
        assert (found.candidates[[0, 1, 2, 3]] @ weights == 200).all()


def test_a_wanted_class(table):
    X, Y = table
    y = pd.cut(Y["strength"], [-9, 7, 13, 99], labels=["weak", "fair", "strong"]).rename("grade")
    model = weald.SoftForestClassifier(**SMALL).fit(X, y)
    for target in "fair", {"grade": "fair"}:
        found = design(model, target)
        assert 8 < truth(found.x)["strength"][0] < 12
    np.testing.assert_allclose(
        found.candidates["probability"], model.predict_proba(found.candidates)[:, 0]
    )
    with pytest.warns(UserWarning, match="'strong' a probability"):
        assert not design(model, "strong", fixed={"a": 0, "days": 1}).feasible
    with pytest.raises(ValueError, match="'firm' is none of the classes"):
        design(model, "firm")


def test_dates_gaps_and_a_column_with_a_results_name():
    days = np.arange(300)
    X = pd.DataFrame(
        {
            "when": np.datetime64("2024-01-01") + days,
            "novelty": np.where(days % 2, np.nan, days % 7),
        }
    )
    model = weald.SoftTreeRegressor(depth=1, leaf_type="affine", random_state=0).fit(
        X, days + days % 5
    )
    found = design(
        model, 102, fixed={"novelty": None}, bounds={"when": (pd.Timestamp("2024-03-01"), None)}
    )
    assert abs(found.x["when"][0] - pd.Timestamp("2024-04-10")) < np.timedelta64(5, "D")
    assert found.candidates["novelty"].isna().all()
    assert found.candidates["novelty_new"].notna().all()


def test_the_seed_decides_and_threads_do_not(model):
    first, other = (
        design(model, [12, 2], random_state=seed, n_starts=40).candidates for seed in (1, 2)
    )
    assert first.equals(
        design(model.set_params(n_jobs=1), [12, 2], random_state=1, n_starts=40).candidates
    )
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": {"strenght": 1}}, "Did you mean 'strength'"),
        ({"target": 3}, "2 output"),
        ({"target": {}}, "no output"),
        ({"target": [1, np.nan]}, "finite"),
        ({"target": {"flow": "high"}}, "high"),
        ({"bounds": {"z": (0, 1)}}, "bounds.*no column 'z'"),
        ({"bounds": {"a": (1, 0)}}, "'a'.*lower end"),
        ({"bounds": {"a": (5, None)}}, "training range"),
        ({"bounds": {"a": (0, np.inf)}}, "not finite"),
        ({"bounds": {"a": 3}}, r"\(low, high\)"),
        ({"bounds": {"kind": "fine"}}, "list of its levels"),
        ({"bounds": {"days": (1.2, 1.8)}}, "no whole number.*'days'"),
        ({"fixed": {"kind": "dry"}}, "never saw 'dry'"),
        ({"fixed": {"a": "x"}}, "not a number"),
        ({"fixed": {"a": 2}, "bounds": {"a": (0, 1)}}, "outside its bounds"),
        ({"constraints": SUMS_TO_ONE}, "a list of those"),
        ({"constraints": [({"kind": 1}, 0, 1)]}, "not a column of numbers"),
        ({"constraints": [({"a": 1}, 1, 0)]}, "lower end"),
        ({"constraints": [({}, 1, 2)]}, "between 0 and 0"),
        ({"constraints": [SUMS_TO_ONE], "fixed": {"a": 0.7, "b": 0.6}}, r"contradicts.*\[0\].*1.3"),
        ({"constraints": [SUMS_TO_ONE, ({"a": 1, "b": 1}, 1.5, None)]}, r"\[1\].*before it"),
        ({"constraints": [({"days": 2}, 7, 7)]}, "no whole numbers give"),
        ({"fixed": {"a": 0.5}, "integer": ["a"]}, "not whole"),
        ({"n_starts": 0}, "n_starts"),
        ({"level": 90}, "level"),
    ],
)
def test_a_bad_request_is_named(model, options, words):
    with pytest.raises(ValueError, match=words):
        design(model, **{"target": [12, 2]} | options)


def test_a_prediction_far_beyond_trainings_gets_a_warning():
    X = np.random.default_rng(0).random((200, 6))
    model = weald.DecisionTreeRegressor(leaf_type="affine", max_depth=1).fit(X, X.sum(axis=1))
    with pytest.warns(UserWarning, match="extrapolates 'y' to"):
        weald.inverse_design(model, 5.9, max_novelty=10, random_state=0)
    with pytest.raises(ValueError, match=r"weald\.between"):
        weald.inverse_design(model, {0: (2, 3)})
