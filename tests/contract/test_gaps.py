"""With several outputs, a row teaches those that it has, in every family that takes several."""

from functools import cache

import numpy as np
import pytest
from families import ESTIMATORS, mixed, over
from sklearn.utils import get_tags

from weald.estimators.base.cart import CartEstimator

SEVERAL = [family for family in ESTIMATORS if get_tags(family()).target_tags.multi_output]
REGRESSORS = [family for family in SEVERAL if not family.classifies]


def table(n_rows, seed):
    """Return X and three signals, whole and with gaps: 10% at random, by the inputs, and 80%."""
    (X, first), rng = mixed(n_rows, seed), np.random.default_rng(seed + 9)
    size, noise = X["size"].fillna(0).to_numpy(), rng.normal(0, 0.4, (2, n_rows))
    whole = np.c_[first, 2 * size + X["flag"] - 0.5 + noise[0], X["count"] - 2.5 + noise[1]]
    gaps = np.c_[rng.random(n_rows) < 0.1, X["colour"] == "red", rng.random(n_rows) < 0.8]
    gaps[gaps.all(axis=1), 0] = False
    return X, whole, gaps


(X, WHOLE, GAPS), (NEW, TRUTH, NEW_GAPS) = table(600, 0), table(600, 1)
JUDGED = ~NEW_GAPS | [True, False, True]  # Nothing is known of an output where it is never seen.


def with_gaps(family):
    return np.where(GAPS, np.nan, family.target(WHOLE))


def make(family):
    """Return a model that calibrates itself, as a booster does only when it stops early."""
    if family.is_rules:
        return family(estimator=None, max_rules=20)  # The quick one's folds differ too much.
    if family.aims_at_median:
        return family.holding_out(quantiles=[0.05, 0.95], validation_fraction=0.5)
    return family.holding_out() if "Boosting" in family.name else family()


@cache
def fitted(family):
    return make(family).fit(X, with_gaps(family))


@pytest.mark.filterwarnings("ignore:Column 'colour' has a level that training never saw")
@over(SEVERAL)
def test_each_output_is_about_as_accurate_as_a_model_of_its_own_rows(family):
    """Sharing splits has a cost of its own, so that model gets all the outputs of those rows."""
    found = fitted(family).predict(NEW)
    assert np.isfinite(found).all()
    for k, (known, judged) in enumerate(zip(~GAPS.T, JUDGED.T, strict=True)):
        alone = make(family).fit(X[known], family.target(WHOLE[known])).predict(NEW)
        truth = family.target(TRUTH[:, k])
        error, own_error = (np.mean((x[:, k] - truth)[judged] ** 2) for x in (found, alone))
        allowance = 0.2 if family.is_one_tree else 0.1  # Of the error of a model of no skill.
        if k == 2 and isinstance(family(), CartEstimator):
            allowance *= 2  # The other outputs' many rows earn splits that this one cannot use.
        assert error < own_error + allowance * truth.var() * (1 + family.classifies), k


@over(REGRESSORS)
def test_each_outputs_intervals_cover(family):
    model = fitted(family)
    if family.aims_at_median:
        lower, upper = model.predict_quantiles(NEW).swapaxes(0, 1)
    elif family.is_wrapper:
        lower, upper = model.predict_interval(NEW)
    else:
        lower, upper = model.predict_dist(NEW).interval(0.9)
    assert np.isfinite([lower, upper]).all()
    covered = (lower <= TRUTH) & (upper >= TRUTH)
    coverage = covered.mean(axis=0, where=JUDGED)
    most = 0.995 if family.aims_at_median else 0.98  # Its refit has twice the rows, and errs less.
    assert ((coverage > 0.82) & (coverage < most)).all(), coverage


@over(SEVERAL)
def test_a_row_or_an_output_with_nothing_is_refused_by_name(family):
    y = with_gaps(family)
    y[7] = np.nan
    with pytest.raises(ValueError, match=r"y is missing .* row 7"):
        family().fit(X, y)
    with pytest.raises(ValueError, match=r"y \('y1'\) is missing"):
        family().fit(X, family.target(WHOLE) * [1, np.nan, 1])
