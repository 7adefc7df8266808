import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from awkward import CHINESE, CLASSES, IMAGE, MONEY, SCRIPT, awkward
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import weald
from weald import plot

X, Y, KIND = awkward()
NEW, NEW_Y, NEW_KIND = awkward(400, seed=1)
FOREST = weald.RandomForestRegressor(30, min_samples_leaf=3, random_state=0)
BOOSTER = weald.GradientBoostingClassifier(n_estimators=20, early_stopping=True, random_state=0)


@pytest.fixture(scope="module")
def forest():
    return FOREST.fit(X, Y)


@pytest.fixture(scope="module")
def booster():
    return BOOSTER.fit(X, KIND)


@pytest.fixture(scope="module")
def values(forest):
    return weald.shap_values(forest, X)


PLOTS = {
    "waterfall": lambda m, y, **o: plot.waterfall(weald.shap_values(m, X[:3]), 2, **o),
    "force": lambda m, y, **o: plot.force(weald.shap_values(m, X[:1]), **o),
    "bar": lambda m, y, **o: plot.bar(weald.shap_values(m, X), **o),
    "beeswarm": lambda m, y, **o: plot.beeswarm(weald.shap_values(m, X), **o),
    "dependence": lambda m, y, **o: plot.dependence(
        weald.shap_values(m, X), MONEY, color=SCRIPT, **o
    ),
    "importance": lambda m, y, **o: plot.importance(m, **o),
    "curve": lambda m, y, **o: plot.partial_dependence(m, X[:20], MONEY, **o),
    "map": lambda m, y, **o: plot.partial_dependence(m, X[:20], [MONEY, SCRIPT], **o),
    "partition": lambda m, y, **o: plot.partition(m, X, y, [SCRIPT, MONEY], **o),
}


@pytest.mark.parametrize("name", PLOTS)
def test_each_draws_on_the_given_axes_with_the_user_s_names(name, forest, booster, texts):
    settings = dict(plt.rcParams)
    for model, y in (forest, Y), (booster, KIND):
        ax = FigureCanvasAgg(Figure((9, 5), layout="constrained")).figure.subplots()
        assert PLOTS[name](model, y, ax=ax) is ax
        assert any(MONEY in text for text in texts(ax))
    assert not plt.get_fignums()
    assert dict(plt.rcParams) == settings


def test_a_waterfall_leads_from_the_base_to_the_prediction(forest, values, texts):
    ax = plot.waterfall(values, 7, max_display=3)
    bars = ax.patches
    assert [bar.get_width() for bar in bars[:2]] == pytest.approx(
        sorted(values.values[7], key=abs)[:2:-1]
    )
    assert bars[2].get_x() == pytest.approx(values.base_values[7])
    assert bars[0].get_x() + bars[0].get_width() == pytest.approx(forest.predict(X[7:8])[0])
    assert "3 other columns" in texts(ax)


def test_forces_meet_at_the_prediction(forest, values):
    ax, steps = plot.force(values, 7), values.values[7]
    ends = np.array([patch.get_xy()[:2, 0] for patch in ax.patches])
    assert sorted(np.diff(ends)[:, 0]) == pytest.approx(sorted(np.abs(steps)))
    assert np.r_[ends[:, 0], ends[-1, 1]][(steps > 0).sum()] == pytest.approx(
        forest.predict(X[7:8])[0]
    )


def test_one_row_is_explained_for_its_likeliest_class_or_the_one_named(booster, texts):
    found = weald.shap_values(booster, X[:1])
    assert f"logit of {booster.predict(X[:1])[0]}" in texts(plot.waterfall(found))
    assert f"logit of {CLASSES[1]}" in texts(plot.waterfall(found, output=CLASSES[1]))
    assert set(CLASSES) <= set(texts(plot.bar(found)))


def test_output_means_the_same_class_or_target_in_every_plot(texts):
    tree = weald.DecisionTreeClassifier(max_depth=2).fit(X, (Y > 4).astype(int))
    found = weald.shap_values(tree, X[:1])
    bar = plot.waterfall(found, output=0).patches[0]
    assert bar.get_x() + bar.get_width() == pytest.approx(tree.predict_proba(X[:1])[0, 0])
    curve = plot.partial_dependence(tree, X, SCRIPT, output=0)
    assert "probability of 0" in texts(curve)
    tree.fit(X, pd.DataFrame({"big": Y > 4, "kind": KIND}))
    found = weald.shap_values(tree, X)
    assert f"kind: {CLASSES[0]}" in texts(plot.bar(found, output=1))
    assert "effect on probability of big: False" in texts(plot.beeswarm(found, output="big: False"))
    assert CLASSES[0] in texts(plot.partition(tree, X, output="kind"))
    with pytest.raises(ValueError, match="shows every class"):
        plot.tree(tree, output="big: True")


def test_large_numbers_that_differ_little_get_an_offset(texts):
    table = 1.7e12 + np.arange(100.0)[:, None]
    tree = weald.DecisionTreeRegressor().fit(table, range(100))
    assert {"+1.7e12", "40"} <= set(texts(plot.partial_dependence(tree, table, 0)))


def test_bars_are_the_mean_sizes_and_dots_the_values(values):
    sizes = np.abs(values.values).mean(axis=0)
    assert [bar.get_width() for bar in plot.bar(values).patches] == pytest.approx(
        sorted(sizes)[::-1]
    )
    top = values.values[:, sizes.argmax()]
    np.testing.assert_allclose(plot.beeswarm(values).collections[0].get_offsets()[:, 0], top)
    np.testing.assert_allclose(plot.dependence(values).collections[0].get_offsets()[:, 1], top)


def test_dependence_finds_the_column_that_interacts(texts):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=list("abc"))
    model = weald.GradientBoostingRegressor(n_estimators=50).fit(
        table, 2 * table.b + table.a * (2 + np.sign(table.c))
    )
    assert "c" in texts(plot.dependence(weald.shap_values(model, table), "a"))


def test_dates_durations_and_gaps_are_shown_as_such(forest, values, texts):
    assert {"Mar", "May", "Jul"} & set(texts(plot.dependence(values, IMAGE)))
    assert f"{CHINESE}, in hours" in texts(plot.partial_dependence(forest, X[:9], CHINESE))
    assert "missing" in texts(plot.dependence(values, MONEY, color=IMAGE))


def test_importance_shows_the_spread_of_the_repeats(forest):
    found = weald.permutation_importance(forest, NEW, NEW_Y, n_repeats=3)
    ax, top = plot.importance(found), found.to_frame().iloc[0]
    assert ax.patches[0].get_width() == pytest.approx(top["importance"])
    assert np.ptp(ax.collections[0].get_segments()[0][:, 0]) == pytest.approx(2 * top["std"])


def test_partial_dependence_draws_the_average_and_perhaps_the_rows(forest):
    found = weald.partial_dependence(forest, X[:9], MONEY)
    for individual in True, False:
        ax = plot.partial_dependence(found, individual=individual)
        np.testing.assert_array_equal(ax.lines[0].get_xydata(), np.c_[found.grid, found.average])
        assert len(ax.collections[0].get_segments()) == 9 * individual


def test_a_partition_is_the_model_s_predictions():
    table = np.random.default_rng(0).uniform(0, [1, 100], (200, 2))
    tree = weald.DecisionTreeRegressor(max_depth=3).fit(table, table[:, 0] + (table[:, 1] > 70))
    mesh = plot.partition(tree, table).collections[0]
    corners = mesh.get_coordinates()
    middles = (corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2
    np.testing.assert_allclose(mesh.get_array().ravel(), tree.predict(np.array(middles)))


@pytest.mark.parametrize("conformal", [False, True])
def test_intervals_and_calibration_count_the_rows_inside(forest, conformal, texts):
    model = weald.ConformalRegressor(FOREST).fit(X, Y) if conformal else forest
    lower, upper = (
        model.predict_interval(NEW, 0.8) if conformal else model.predict_dist(NEW).interval(0.8)
    )
    inside = NEW_Y.between(lower, upper).mean()
    assert f"The intervals hold {inside:.1%} of 400 true values" in texts(
        plot.intervals(model, NEW, NEW_Y, 0.8)
    )
    assert dict(plot.calibration(model, NEW, NEW_Y).lines[1].get_xydata())[0.8] == pytest.approx(
        inside
    )


def test_intervals_of_one_column_lie_along_it_and_need_no_truth(texts):
    model = weald.RandomForestRegressor(30).fit(X[[MONEY]], Y)
    shown = texts(plot.intervals(model, X[[MONEY]]))
    assert MONEY in shown
    assert "outside" not in shown


def test_a_classifier_s_calibration_bins_its_probabilities():
    table = np.repeat([[0.0], [1.0]], 100, axis=0)
    tree = weald.DecisionTreeClassifier().fit(
        table, np.r_[np.arange(100) < 25, np.arange(100) < 85]
    )
    truth = np.r_[np.arange(100) < 40, np.arange(100) < 70]
    np.testing.assert_allclose(
        plot.calibration(tree, table, truth).lines[1].get_xydata(), [[0.25, 0.4], [0.85, 0.7]]
    )
    ax = plot.calibration(tree, table, truth, output=False)
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[0.15, 0.3], [0.75, 0.6]])


def test_the_pruning_path_is_the_tree_s(texts):
    tree = weald.DecisionTreeRegressor(ccp_alpha=0.25, random_state=0)
    ax, path = plot.pruning_path(tree, X, Y), tree.cost_complexity_pruning_path(X, Y)
    assert "this tree's, 0.25" in texts(ax)
    for drawn in ax, plot.pruning_path(path):
        np.testing.assert_array_equal(drawn.lines[0].get_ydata()[:-1], path.impurities)


def test_learning_curves_by_round_by_epoch_and_by_rows(forest, booster):
    np.testing.assert_array_equal(
        plot.learning_curve(booster).lines[1].get_ydata(), booster.learning_curve_.validation
    )
    soft = weald.SoftTreeRegressor(depth=1, n_epochs=5).fit(X, Y)
    np.testing.assert_array_equal(plot.learning_curve(soft).lines[0].get_ydata(), soft.loss_curve_)
    train, held = (
        line.get_xydata() for line in plot.learning_curve(forest, NEW, NEW_Y, random_state=0).lines
    )
    assert held[:, 0].tolist() == [20, 40, 80, 160, 320]
    assert train[-1, 1] < held[-1, 1] < held[0, 1]


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda m, v: plot.waterfall(m), "what weald.shap_values returns"),
        (lambda m, v: plot.waterfall(v, 200), "row must be"),
        (lambda m, v: plot.bar(v[:0]), "no rows"),
        (lambda m, v: plot.bar(v, max_display=0), "max_display must be"),
        (lambda m, v: plot.beeswarm(v, output="z"), "no output 'z'"),
        (lambda m, v: plot.partial_dependence(m), "give X and features"),
        (lambda m, v: plot.partition(m, X, Y, [0]), "two different columns"),
        (lambda m, v: plot.intervals(m, X, Y, 90), "level must be"),
        (lambda m, v: plot.pruning_path(m, X, Y), "of a single tree"),
        (lambda m, v: plot.learning_curve(m), "Give X and y"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_figure(forest, values, draw, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        draw(forest, values)
    assert not plt.get_fignums()


def test_importing_weald_loads_nothing_that_draws():
    program = (
        "import sys, weald; "
        "print({'matplotlib', 'jinja2', 'typer', 'shap', 'onnx'} & set(sys.modules));"
        "weald.plot.tree, weald.report"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
