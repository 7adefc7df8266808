"""With several outputs, a row teaches those that it has, in every family that takes several."""

from functools import cache

import numpy as np
import pytest
from families import ESTIMATORS, mixed, over
from sklearn.utils import get_tags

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


@cache
def fitted(family, **parameters):
    return family(**parameters).fit(X, with_gaps(family))


@over(SEVERAL)
def test_each_output_is_about_as_accurate_as_a_model_of_its_own_rows(family):
    # A soft tree's 16 constant leaves are too few for three signals, even with no gaps.
    own = {"leaf_type": "affine"} if family.name == "SoftTreeRegressor" else {}
    found = fitted(family, **own).predict(NEW)
    assert np.isfinite(found).all()
    for k, (known, judged) in enumerate(zip(~GAPS.T, JUDGED.T, strict=True)):
        truth = family.target(TRUTH[:, k])
        alone = family(**own).fit(X[known], family.target(WHOLE[known, k])).predict(NEW)
        error, own_error = (np.mean((x - truth)[judged] ** 2) for x in (found[:, k], alone))
        # Outputs that share their splits cost each other something, and most in a single tree.
        allowance = 0.25 if family.is_one_tree or family.classifies else 0.1
        assert error < own_error + allowance * truth.var(), k


@over(REGRESSORS)
def test_each_outputs_intervals_cover(family):
    model = fitted(family)
    interval = model.predict_interval(NEW) if family.is_wrapper else None
    lower, upper = model.predict_dist(NEW).interval(0.9) if interval is None else interval
    assert np.isfinite([lower, upper]).all()
    covered = (lower <= TRUTH) & (upper >= TRUTH)
    coverage = covered.mean(axis=0, where=JUDGED)
    assert ((coverage > 0.82) & (coverage < 0.97)).all(), coverage


@over(SEVERAL)
def test_a_row_or_an_output_with_nothing_is_refused_by_name(family):
    y = with_gaps(family)
    y[7] = np.nan
    with pytest.raises(ValueError, match=r"y is missing .* row 7"):
        family().fit(X, y)
    with pytest.raises(ValueError, match=r"y \('y1'\) is missing"):
        family().fit(X, family.target(WHOLE) * [1, np.nan, 1])
