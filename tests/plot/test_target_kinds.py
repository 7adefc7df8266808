"""Survival curves, and the other plots of censored values, gaps and counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from target_cases import BOTH, COUNTS, GAPS, HIGH, LOW, SURVIVAL, TEST, TIMES, TRAIN, X, booster

import weald
from weald import plot


@pytest.fixture(scope="module")
def model():
    return booster().fit(X[TRAIN], SURVIVAL[TRAIN])


@pytest.fixture(scope="module")
def forest():
    return weald.RandomForestRegressor(20, random_state=0).fit(X[TRAIN], BOTH[TRAIN])


def test_a_few_rows_get_a_curve_each_under_their_own_names(model, texts):
    rows = X[:3].set_axis(["$a$", "_b", "c"])
    ax = plot.survival(model, rows)
    times = ax.lines[0].get_xdata()
    assert (times[0], times[-1]) == (0, LOW[TRAIN].max())
    expected = [model.predict_dist(rows).sf(t) for t in times]
    assert_allclose([line.get_ydata() for line in ax.lines], np.transpose(expected))
    assert {"row $a$", "row _b", "days"} <= set(texts(ax))


def test_an_output_s_name_is_not_taken_for_a_position():
    forest = weald.RandomForestRegressor(9, random_state=0).fit(X, BOTH.set_axis([1, 0], axis=1))
    times, found = plot.survival(forest, X[:1], output=1).lines[0].get_data()
    assert found[50] == pytest.approx(forest.predict_dist(X[:1]).sf(times[50])[0, 0])


def test_each_risk_group_gets_its_mean_curve_and_its_kaplan_meier_curve(model, texts):
    ax = plot.survival(model, X[:300], SURVIVAL[:300], n_groups=3)
    for g, rows in enumerate(model.predict(X[:300]).argsort(kind="stable").reshape(3, -1)):
        (times, said), (steps, found) = (line.get_data() for line in ax.lines[2 * g : 2 * g + 2])
        assert said[30] == pytest.approx(model.predict_dist(X.iloc[rows]).sf(times[30]).mean())
        observed = stats.CensoredData.right_censored(LOW[rows], np.isinf(HIGH[rows]))
        followed = steps <= LOW[rows].max()
        assert_allclose(found[followed], stats.ecdf(observed).sf.evaluate(steps[followed]))
    assert {"lowest values", "group 2", "highest values", "Kaplan-Meier"} <= set(texts(ax))


def test_censored_values_are_drawn_at_their_bounds(model, texts):
    is_open = np.isinf(HIGH[:50])
    ax = plot.intervals(model, X[:50], SURVIVAL[:50])
    assert_allclose(np.sort(ax.collections[0].get_offsets()[:, 1]), np.sort(LOW[:50][is_open]))
    assert f"{is_open.sum()} are censored" in " ".join(texts(ax))
    ax = plot.partition(model, X[:50], SURVIVAL[:50])
    assert [len(x.get_offsets()) for x in ax.collections[1:]] == [is_open.sum(), (~is_open).sum()]
    assert "at least" in texts(ax)
    with pytest.raises(ValueError, match=f"censored .* row {is_open.argmax()},.*Leave y out"):
        plot.tree(model, X[:50], SURVIVAL[:50])


def test_a_learning_curve_of_censored_values_is_of_concordance(texts):
    ax = plot.learning_curve(booster(), X[:300], SURVIVAL[:300], random_state=0)
    assert "concordance" in texts(ax)
    assert 0.7 < ax.lines[1].get_ydata()[-1] < 0.9


@pytest.mark.parametrize(
    "y", [COUNTS, SURVIVAL, TIMES.clip(0.7, 2)], ids=["count", "open", "atoms"]
)
def test_a_fair_model_follows_the_diagonal(y):
    model = booster().fit(X[TRAIN], y[TRAIN])
    assert_allclose(*plot.calibration(model, X[TEST], y[TEST]).lines[1].get_data(), atol=0.08)


@pytest.mark.parametrize("draw", [plot.calibration, plot.survival, plot.intervals, plot.tree])
def test_a_gap_counts_as_no_row(forest, draw, texts):
    known = GAPS["v"].notna()
    with_gaps = draw(forest, X, GAPS, output="v")
    without = draw(forest, X[known], BOTH[known], output="v")
    if draw is plot.intervals:
        assert with_gaps.get_title() == without.get_title()
    else:
        assert texts(with_gaps) == texts(without)
        for line, other in zip(with_gaps.lines, without.lines, strict=True):
            assert_allclose(line.get_xydata(), other.get_xydata())


def test_a_gap_is_a_white_dot(forest):
    dots = plot.partition(forest, X[:40], GAPS[:40]).collections[-1]
    assert ((dots.get_facecolors() == 1).all(axis=1) == GAPS["u"][:40].isna()).all()
