"""Every regressor's distribution keeps to its target's support, with the right mass at a bound."""

import numpy as np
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
