"""Every regressor's distribution keeps to its target's support, with the right mass at a bound."""

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, reloaded
from scipy import stats

import weald

OWN = [family for family in FAMILIES if "Regressor" in family.name]
each_family = pytest.mark.parametrize("family", OWN, ids=lambda family: family.name)


def simulate(kind, n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    z = X[:, 0] + 0.5 * X[:, 1]
    return X, {
        "count": rng.poisson(np.exp(0.7 * z)).astype(float),
        "share": (85 + 15 * z + rng.normal(0, 12, n)).clip(0, 100),
        "claim": (rng.random(n) < stats.norm.cdf(z / 2 - 1)) * rng.lognormal(6, 1, n),
    }[kind]


@each_family
@pytest.mark.parametrize(
    ("kind", "support", "atom"),
    [("count", "count", 0), ("share", (0, 100), 100), ("claim", (0, np.inf), 0)],
)
def test_no_value_is_impossible_and_the_atom_has_its_mass(family, kind, support, atom, tmp_path):
    model, (X, y) = family.holding_out().fit(*simulate(kind, 900, 0)), simulate(kind, 1500, 1)
    assert model.support_ == support
    dist = reloaded(model, tmp_path).predict_dist(X)
    values = np.c_[dist.quantile([0, 0.01, 0.5, 0.99]), dist.sample(3, 0)]
    assert values.min() >= 0
    assert values.max() <= 100 or kind != "share"
    assert (values == values.round()).all() or kind != "count"
    lower, upper = dist.interval(0.9)
    assert np.mean((lower <= y) & (y <= upper)) > 0.85
    np.testing.assert_array_equal(dist.cdf(y), model.predict_dist(X).cdf(y))
    if family.cls is not weald.QuantileBoostingRegressor:  # It knows only its own few levels.
        assert np.exp(dist.logpdf(atom)).mean() == pytest.approx(np.mean(y == atom), abs=0.08)
        np.testing.assert_allclose(model.predict(X, return_std=True)[1], dist.std())


@each_family
def test_a_target_outside_a_declared_support_is_named(family):
    X, y = simulate("share", 60, 0)
    y[17] = 118
    with pytest.raises(
        ValueError, match=r"y is not a number from 0 to 100 in 1 of 60 rows.* row 17"
    ):
        family.holding_out().set_params(support=(0, 100)).fit(X, y)


@each_family
def test_new_rows_widen_an_inferred_support(family):
    X, y = simulate("count", 300, 0)
    model = family.holding_out().fit(X, y).calibrate(X, y - 0.5)
    assert model.support_ == "real"
    assert model.predict_dist(X).quantile(0.05).min() < 0


def test_real_leaves_a_positive_target_unbounded():
    X, y = simulate("claim", 300, 0)
    model = weald.GradientBoostingRegressor(support="real", random_state=0).fit(X, y)
    assert type(model.predict_dist(X)) is weald.Mixture


@pytest.mark.parametrize("support", ["counts", (1, 0), (0, 1, 2), (0.5, 3, 1), {"y": 3}, 5])
def test_an_invalid_support_is_refused(support):
    with pytest.raises(ValueError, match="support must be"):
        weald.DecisionTreeRegressor(support=support).fit([[0], [1]], [0, 1])


def with_one_bound(y, row, cell):
    cells = y.astype(object)
    cells[row] = cell
    return cells


LEARN_FROM_BOUNDS = pytest.mark.parametrize(
    "model",
    [weald.GradientBoostingRegressor(random_state=0), weald.SoftTreeRegressor(random_state=0)],
    ids=["booster", "soft"],
)
UNIFORM = np.random.default_rng(0).random((1500, 3))


@LEARN_FROM_BOUNDS
def test_one_censored_cell_changes_neither_the_mean_nor_the_atom(model):
    rng = np.random.default_rng(1)
    y = (rng.random(1500) < 0.3 * UNIFORM[:, 0]) * rng.lognormal(7, 1, 1500)
    model.fit(UNIFORM, with_one_bound(y, y.argmax(), ">10000"))
    assert model.predict(UNIFORM).mean() == pytest.approx(y.mean(), rel=0.2)
    assert model.predict_dist(UNIFORM).sf(0).mean() == pytest.approx(np.mean(y > 0), rel=0.15)


@LEARN_FROM_BOUNDS
def test_a_censored_output_leaves_an_exact_one_its_mean(model):
    rng = np.random.default_rng(1)
    cost, dose = rng.lognormal(3 + UNIFORM[:, 0], 1), rng.lognormal(-2.5, 1, 1500)
    model.fit(UNIFORM, pd.DataFrame({"cost": cost, "dose": np.where(dose < 0.06, "<0.06", dose)}))
    assert model.predict(UNIFORM)[:, 0].mean() == pytest.approx(cost.mean(), rel=0.1)


def test_censored_cells_keep_the_bounds_and_the_whole_numbers_that_they_allow():
    rng, model = np.random.default_rng(1), weald.GradientBoostingRegressor(random_state=0)
    y = (60 + 50 * UNIFORM[:, 0] + rng.normal(0, 5, 1500)).clip(0, 100)
    assert model.fit(UNIFORM, with_one_bound(y, y.argmin(), "<50")).support_ == (0, 100)
    assert model.fit(UNIFORM, with_one_bound(y, y.argmax(), ">100")).support_ == (0, np.inf)
    years = rng.geometric(0.3, 1500)
    model.fit(UNIFORM, weald.censored(years.clip(max=5), np.where(years > 5, np.inf, years)))
    for t in 1, 3, 5:
        assert model.predict_dist(UNIFORM).sf(t).mean() == pytest.approx(0.7**t, abs=0.04)


def test_a_quantile_booster_whose_levels_lie_in_an_atom_still_has_the_right_mass():
    rng = np.random.default_rng(1)
    y = (rng.random(1500) < 0.2 * UNIFORM[:, 0]) * rng.lognormal(7, 0.5, 1500)
    dist = weald.QuantileBoostingRegressor(random_state=0).fit(UNIFORM, y).predict_dist(UNIFORM)
    assert dist.sf(0).mean() == pytest.approx(np.mean(y > 0), rel=0.15)
    assert dist.mean().mean() == pytest.approx(y.mean(), rel=0.25)


@pytest.mark.parametrize(
    "model", [weald.GradientBoostingRegressor(), weald.AutoRegressor(effort="fast")], ids=str
)
def test_the_chance_of_an_event_follows_the_exposure_to_zero_and_beyond_the_data(model):
    X = UNIFORM * [1, 1, 0.95] + [0, 0, 0.05]
    y = np.random.default_rng(1).random(1500) < 0.4 * X[:, 2]
    model.set_params(exposure=2, random_state=0).fit(X, 1.0 * y)
    new = np.c_[np.full((3, 2), 0.5), [0, 0.005, 10]]
    assert model.support_ == "count"
    assert model.predict_dist(new).sf(0)[:2] == pytest.approx([0, 0.002], rel=0.6, abs=1e-12)
    assert model.predict(new)[2] == pytest.approx(4, rel=0.25)


def test_an_offset_beyond_its_range_widens_nothing_and_no_exposure_can_be_plotted():
    X, noise = UNIFORM * [1, 1, 300], np.random.default_rng(1).normal(0, 0.3, 1500)
    model = weald.GradientBoostingRegressor(offset=2, random_state=0)
    model.fit(X, X[:, 0] + X[:, 2] + noise)
    assert model.predict([[0.5, 0.5, 600]], return_std=True)[1] == pytest.approx(0.3, rel=0.3)
    model.set_params(offset=None, exposure=2).fit(X, np.round(X[:, 2] / 100))
    assert np.isfinite(weald.shap_values(model, X[:3] * [1, 1, 0]).values).all()


def test_a_warm_start_takes_a_support_that_is_declared_later():
    model = weald.RandomForestRegressor(3, warm_start=True).fit(UNIFORM, 20 * UNIFORM[:, 0])
    with pytest.raises(ValueError, match="y is not"):
        model.set_params(n_estimators=4, support=(0, 10)).fit(UNIFORM, 20 * UNIFORM[:, 0])
    assert model.set_params(support=(0, 30)).fit(UNIFORM, 20 * UNIFORM[:, 0]).support_ == (0, 30)


def test_auto_fits_an_output_that_one_row_has():
    y = np.c_[UNIFORM[:60, 0], np.r_[1.5, np.full(59, np.nan)]]
    model = weald.AutoRegressor(effort="fast", random_state=0).fit(UNIFORM[:60], y)
    assert model.predict(UNIFORM[:5])[:, 1] == pytest.approx(1.5, abs=0.1)
