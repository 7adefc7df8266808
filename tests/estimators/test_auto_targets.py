"""Auto with exposure, offsets, many zeros and censored values, on simulated rows."""

import numpy as np
import pandas as pd
import pytest
from families import reloaded
from scipy import special, stats

import weald

QUICK = {"effort": "fast", "random_state": 0}


def table(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    return X.assign(years=rng.uniform(0.1, 2, n)), (0.8 * X.a - 0.4 * X.b).to_numpy(), rng


(X, SIGNAL, RNG), (NEW, NEW_SIGNAL, _) = table(1500, 0), table(400, 1)
COUNTS, TIMES = RNG.poisson(X.years * np.exp(SIGNAL - 1)), np.exp(SIGNAL + RNG.normal(0, 0.5, 1500))
ENDS, UNIFORM = RNG.exponential(3, 1500), RNG.random(1500)


def test_an_exposure_multiplies_the_mean(tmp_path):
    model = reloaded(weald.AutoRegressor(exposure="years", **QUICK).fit(X, COUNTS), tmp_path)
    truth, found = NEW.years * np.exp(NEW_SIGNAL - 1), model.predict(NEW)
    np.testing.assert_array_equal(model.predict(NEW.assign(years=2 * NEW.years)), 2 * found)
    assert np.abs(found - truth).mean() < 0.25 * truth.mean()
    assert np.abs(model.predict_dist(NEW).sf(0) + np.expm1(-truth)).mean() < 0.07
    explained = weald.shap_values(model, NEW[:2], X[:4])
    np.testing.assert_allclose(explained.base_values + explained.values.sum(axis=1), found[:2])
    with pytest.raises(ValueError, match=r"'years' is negative in 1 of 400 rows.* row 3"):
        model.predict_dist(NEW.assign(years=np.where(np.arange(400) == 3, -1, NEW.years)))


def test_an_offset_is_added_to_a_prediction_or_to_the_log_odds():
    model = weald.AutoRegressor(offset="years", **QUICK).fit(X, SIGNAL + X.years + UNIFORM - 0.5)
    np.testing.assert_allclose(
        model.predict(NEW.assign(years=NEW.years + 9)), model.predict(NEW) + 9
    )
    assert model.score(NEW, NEW_SIGNAL + NEW.years) > 0.98
    model = weald.AutoClassifier(offset="years", random_state=0).fit(
        X, special.expit(SIGNAL + X.years) > UNIFORM
    )
    odds, raised = (
        special.logit(model.predict_proba(x)[:, 1]) for x in (NEW, NEW.assign(years=NEW.years + 1))
    )
    np.testing.assert_allclose(raised, odds + 1)
    assert np.abs(odds - NEW_SIGNAL - NEW.years).mean() < 0.3


def test_a_log_link_is_tried_for_many_zeros_and_predictions_stay_in_the_support():
    model = weald.AutoRegressor(**QUICK).fit(X, COUNTS)
    assert model.members_.weight["log_link_boosting"] > 0.1
    assert model.predict(NEW).min() >= 0
    assert (
        "log_link_boosting"
        not in weald.AutoRegressor(**QUICK).fit(X[:60], TIMES[:60]).members_.index
    )


@pytest.mark.parametrize(
    "y",
    [
        weald.censored(np.minimum(TIMES, ENDS), np.where(TIMES < ENDS, TIMES, np.inf)),
        np.where(TIMES < 0.6, "<0.6", TIMES.astype(str)),
    ],
    ids=["survival", "detection limit"],
)
def test_censored_values_give_the_true_distribution(y, tmp_path):
    model = reloaded(weald.AutoRegressor(**QUICK).fit(X, y), tmp_path)
    assert np.abs(np.log(model.predict(NEW)) - NEW_SIGNAL).mean() < 0.15
    for t in 0.7, 1, 3:
        truth = stats.norm.sf(np.log(t), NEW_SIGNAL, 0.5)
        assert np.abs(model.predict_dist(NEW).sf(t) - truth).mean() < 0.06
    assert model.held_out_score_ <= model.members_.log_loss.max()
    assert np.isfinite(model.calibrate(X, y).predict(NEW, return_components=True)[1].total).all()


def test_a_noisy_target_with_atoms_gets_a_quantile_forest_and_its_heaps():
    y = np.select([special.expit(SIGNAL) > UNIFORM, UNIFORM > 0.8], [0, 20], 40 * ENDS / 9)
    model = weald.AutoRegressor(**QUICK).fit(X, y)
    assert {"quantile_forest", "extra_trees"} & set(model.model_.member.members) == {
        "quantile_forest"
    }
    dist = model.predict_dist(NEW)
    assert np.abs(dist.cdf(0) - special.expit(NEW_SIGNAL)).mean() < 0.07
    assert (dist.cdf(20.5) - dist.cdf(19.5)).mean() > 0.4 * np.mean(y == 20)


def test_an_input_far_off_the_data_widens_the_interval_but_not_without_end():
    model = weald.AutoRegressor(**QUICK).fit(X, COUNTS)
    with pytest.warns(weald.UnseenValueWarning):
        upper = model.predict_dist(NEW[:3].assign(a=[3, 10, 1e4], b=0, years=1)).quantile(0.95)
    assert upper[0] < upper[1] < upper[2] < 20 * COUNTS.max()
