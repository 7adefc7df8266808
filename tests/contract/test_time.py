"""Every family uses the calendar, and answers rows that are later than all of training."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from column_cases import daily, hourly, rmse, split_in_time
from families import FAMILIES, assert_same, every_estimator, every_family, level, over, reloaded
from onnx_running import assert_matches

import weald

REGRESSORS = [family for family in FAMILIES if not family.classifies]
X, Y, LATER, LATER_Y = split_in_time(*hourly(32))
RISING = split_in_time(*daily(500))
BOTH = pd.concat([RISING[0][:10], RISING[2][:10]])


@cache
def on_hours(family):
    return family.smooth().fit(X, family.target(Y - 0.1))


@cache
def on_trend(family):
    return family.holding_out().fit(RISING[0], family.target(RISING[1] - 2.5))


@every_estimator
def test_the_calendar_predicts_later_rows(family):
    assert np.corrcoef(level(on_hours(family), LATER), family.target(LATER_Y - 0.1))[0, 1] > 0.45


@over(REGRESSORS)
def test_a_trend_continues(family):
    """The last training value would fall short by 0.63 on average."""
    assert abs(np.mean(on_trend(family).predict(RISING[2]) + 2.5 - RISING[3])) < 0.35


@over(REGRESSORS)
def test_intervals_cover_later_rows(family):
    model = on_trend(family)
    low, high = model.predict_dist(RISING[2]).interval(0.9)
    assert np.mean((low <= RISING[3] - 2.5) & (RISING[3] - 2.5 <= high)) > 0.8


@every_family
def test_rows_within_the_span_do_not_depend_on_the_forward_folds(family):
    if family.is_blend:
        pytest.skip("With a time it keeps more members.")
    assert_same(on_hours(family), family.smooth(time=None).fit(X, family.target(Y - 0.1)), X)


@every_family
def test_a_row_is_answered_alike_alone_and_among_others(family):
    model = on_trend(family)
    alone = [level(model, BOTH[k : k + 1])[0] for k in (0, 19)]
    np.testing.assert_allclose(alone, level(model, BOTH)[[0, 19]], atol=1e-6)


@every_estimator
def test_the_model_is_saved_and_pickled_whole(family, tmp_path):
    model = on_trend(family)
    for other in reloaded(model, tmp_path), pickle.loads(pickle.dumps(model)):
        assert_same(model, other, BOTH)
        if not family.is_wrapper:
            pd.testing.assert_frame_equal(other.forward_scores_, model.forward_scores_)
        if family in REGRESSORS:
            assert (other.predict_dist(BOTH).std() == model.predict_dist(BOTH).std()).all()


@over(REGRESSORS)
def test_shap_values_are_by_column_and_add_up(family):
    model = on_trend(family)
    values = weald.shap_values(model, BOTH, random_state=0)
    assert list(values.feature_names) == ["when", "shop"]
    assert len(model.feature_importances_) == 2
    total = values.values.sum(axis=1) + values.base_values
    np.testing.assert_allclose(total, model.predict(BOTH), atol=1e-4)


@over([family for family in FAMILIES if not family.variant])
def test_onnx_answers_alike(family):
    assert_matches(
        on_trend(family), BOTH, deviation=1e3 if family.is_soft or family.is_blend else 1
    )


@every_family
def test_threads_change_no_bit(family):
    y = family.target(RISING[1] - 2.5)
    one, two = (family(n_jobs=n).fit(RISING[0][:200], y[:200]) for n in (1, 2))
    assert_same(one, two, BOTH)


@over(REGRESSORS)
def test_the_forward_scores_are_near_the_error_on_later_rows(family):
    model = on_hours(family)
    scores, error = model.forward_scores_, rmse(model.predict(LATER), LATER_Y - 0.1)
    assert (scores["time"] > scores["cut"]).all()
    assert 0.5 < np.sqrt(np.average(scores["rmse"] ** 2, weights=scores["rows"])) / error < 2
