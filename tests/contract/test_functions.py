"""Every function that takes a model, of every estimator: a right answer, or the remedy."""

import html
import inspect
import re

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from families import (
    ESTIMATORS,
    answer,
    assert_same,
    every_estimator,
    fitted,
    inner,
    mixed,
    public_functions,
)
from matplotlib.figure import Figure
from onnx_running import assert_matches
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import weald
from weald import plot

X, SIGNAL = mixed(60, seed=1)
TRAIN = mixed()[0], mixed()[1] > 0
ODD = X[:3].assign(town=["town 1", "nowhere", None])
HELD = {"count": 2, "colour": "red", "town": "town 1", "flag": True}

pytestmark = pytest.mark.usefixtures("in_a_folder_without_pictures")


def explained(model, rows):
    found = answer(model, rows)
    return found[:, 1] if found.ndim == 2 else found


def interval(model, rows, level):
    if hasattr(model, "predict_interval"):
        return model.predict_interval(rows, level)
    return model.predict_dist(rows).interval(level)


def axes():
    return Figure().subplots()


def shap_values(model, y):
    for background in None, X[-6:]:
        found = weald.shap_values(model, ODD, background)
        total = found.base_values + found.values.sum(axis=1)
        assert found.exact != (hasattr(model, "members_") and background is None)
        assert found.values.shape == (3, 5)
        total, expected = (
            expit(total) if found.units == "log-odds" else total,
            explained(model, ODD),
        )
        if found.units == "uncalibrated probability":
            expected = explained(clone(model).set_params(calibration=None).fit(*TRAIN), ODD)
        np.testing.assert_allclose(total, expected, atol=1e-9)
    found = weald.shap_values(model, X[:0])
    assert (found.values.shape, found.to_frame().shape) == ((0, 5), (0, 5))


def shap_interaction_values(model, y):
    for background in None, X[-6:]:
        pairs = weald.shap_interaction_values(model, ODD, background).values
        alone = weald.shap_values(model, ODD, background).values
        np.testing.assert_allclose(pairs.sum(axis=1), alone, atol=1e-9)


def partial_dependence(model, y):
    for name in "size", "colour":
        found = weald.partial_dependence(model, X[:30], name, grid_resolution=3)
        curves = np.transpose([explained(model, X[:30].assign(**{name: x})) for x in found.grid])
        np.testing.assert_allclose(found.individual, curves, atol=1e-12)
        np.testing.assert_allclose(found.average, curves.mean(axis=0), atol=1e-12)


def permutation_importance(model, y):
    found = weald.permutation_importance(model, X, y, [list(X)], n_repeats=2, random_state=0)
    assert found.baseline_score == model.score(X, y)
    assert found.groups == [list(X)]
    assert found.importances_mean[0] > 0


def impurity_importance(model, y):
    gains = weald.impurity_importance(model).to_frame()["importance"]
    np.testing.assert_array_equal(gains[X.columns], inner(model).feature_importances_)


def novelty(model, y):
    assert 0.8 < np.median(weald.novelty(model, X)) < 1.25
    for change in {"count": 20}, {"count": np.nan}, {"colour": "mauve"}, {"town": "nowhere"}:
        assert weald.novelty(model, X.assign(**change)).min() >= 3
    assert weald.novelty(model, X[:0]).shape == (0,)


def export_text(model, y):
    text, estimator = weald.export_text(model), inner(model)
    if hasattr(estimator, "n_rules_") or hasattr(estimator, "terms_"):
        assert text == weald.export_rules(model)
    elif hasattr(estimator, "n_terms_"):
        assert len(re.findall(r"\n +[-+] ", text)) == estimator.n_terms_ - 1
    else:
        leaves = re.findall(r"(class|value|adds|adds to quantile 0\.(16|5|84)): ", text)
        assert len(leaves) == (estimator.model_.member.trees.feature < 0).sum()


def export_rules(model, y):
    rules = weald.export_rules(model).rules
    if hasattr(model, "n_rules_"):
        assert 0 < model.n_rules_ <= len(rules) <= model.max_rules + 1
    elif hasattr(model, "terms_"):
        assert sum(rule.cover for rule in rules) == pytest.approx(1 + len(model.terms_))
    else:
        assert len(rules) == (model.model_.member.trees.feature < 0).sum()
        reached = enumerate(np.ravel(model.apply(X[:1])))
        assert set(reached) <= {(rule.tree, rule.leaf) for rule in rules}


def export_formula(model, y):
    try:
        weald.export_formula(model)
    except ValueError as error:  # Its many levels have no formula.
        if "cannot read 'town'" not in str(error):
            raise
    assert "A2" in weald.export_formula(weald.MARSRegressor().fit(X[["size"]], y))


def compress(model, y):
    small = weald.compress(model, TRAIN[0], max_leaves=60, random_state=0)
    assert small.n_leaves_ <= 60
    assert np.corrcoef(explained(small, X), explained(model, X))[0, 1] > 0.6


def plot_terms(model, y):
    heights = plot.terms(model, "colour", ax=axes()).containers[0].lines[0].get_ydata()
    np.testing.assert_allclose(heights.astype(float), model.terms_["colour"]["effect"])


def distill(model, y):
    tree = weald.distill(model, X.assign(extra=1), n_samples=600, random_state=0)
    assert tree.get_n_leaves() <= 16
    assert list(tree.feature_names_in_) == list(X.columns)
    assert -np.inf < tree.fidelity_ <= 1
    assert tree.score(X, model.predict(X)) > 0.5


def inverse_design(model, y):
    free, fixed = "colour", {"size": 0.0} | HELD
    del fixed[free]
    every = X[:3].assign(colour=["red", "green", "blue"], **fixed)
    request = {"target": 1} if hasattr(model, "classes_") else {"maximize": "y"}
    found = weald.inverse_design(model, fixed=fixed, n_starts=4, random_state=0, **request)
    assert explained(model, found.x)[0] == pytest.approx(explained(model, every).max())


def suggest(model, y):
    batch = weald.suggest(model, maximize=0, n=1, candidates=X.dropna(), best=1.0)
    assert batch["expected_improvement"].iloc[0] > 0.5
    assert model.predict(batch)[0] > np.quantile(model.predict(X), 0.8)


def pareto_front(model, y):
    rows = X.dropna().assign(count=2)
    cost = {"maximize": "count"} if hasattr(model, "classes_") else {"maximize": "y"}
    front = weald.pareto_front(model, minimize="size", candidates=rows, **cost)
    assert front.index[-1] == rows["size"].idxmin()
    if not hasattr(model, "classes_"):
        assert model.predict(front)[0] == model.predict(rows).max()


def counterfactual(model, y):
    row = X.dropna().loc[[pd.Series(SIGNAL)[X.dropna().index].idxmin()]]
    wanted = 1 if hasattr(model, "classes_") else weald.at_least(-1, 0.3)
    found = weald.counterfactual(model, row, wanted, fixed=["flag"], n=1, random_state=0)
    assert explained(model, found.x)[0] > explained(model, row)[0]
    assert found.x["flag"][0] == row["flag"].iloc[0]


def to_pyomo(model, y):
    row = X.dropna()[:1]
    block = weald.to_pyomo(model, fixed=row.iloc[0].to_dict())
    assert pyo.value([*block.outputs.values()][-1]) == pytest.approx(explained(model, row)[0])


def plot_parity(model, y):
    found = plot.parity(model, X, y, ax=axes()).lines[0].get_data()
    np.testing.assert_allclose(found, [model.predict(X), y])


def plot_residuals(model, y):
    found = plot.residuals(model, X, y, "count", ax=axes()).lines[1].get_data()
    np.testing.assert_allclose(found, [X["count"], y - model.predict(X)])


def plot_contour(model, y):
    fixed = {name: HELD[name] for name in ("colour", "town", "flag")}
    ax = plot.contour(model, fixed=fixed, ax=axes())
    corner = X[:1].assign(size=ax.get_xlim()[1], count=ax.get_ylim()[1], **fixed)
    filled = ax.collections[0]
    assert filled.zmin - 1e-9 <= explained(model, corner)[0] <= filled.zmax + 1e-9


def report(model, y):
    page = weald.report(model, X[:20], y[:20], "report.html").read_text("utf-8")
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())
    errors = model.predict(X[:20]) - y[:20]
    name, expected = (
        ("accuracy", np.mean(errors == 0))
        if hasattr(model, "classes_")
        else ("RMSE", np.sqrt(np.mean(errors**2)))
    )
    assert float(re.search(rf"{name} ([\d.]+)", text)[1]) == pytest.approx(expected, 1e-3)


def save(model, y):
    weald.save(model, "m.weald")
    twin = weald.load("m.weald")
    assert_same(model, twin, ODD)
    np.testing.assert_array_equal(weald.novelty(twin, X), weald.novelty(model, X))


def to_onnx(model, y):
    assert_matches(model, ODD)


def tune(model, y):
    best = weald.tune(model, X, y, 2, cv=2, random_state=0, verbose=False)
    assert np.isfinite(best.trials_["score"]).all()
    defaults = type(model)().get_params(deep=False)
    given = {k: x for k, x in model.get_params(deep=False).items() if x != defaults[k]}
    assert not given.keys() & set(best.trials_)
    assert repr({name: best.get_params()[name] for name in given}) == repr(given)


def plot_tree(model, y):
    ax = plot.tree(model, max_depth=0, ax=axes())
    texts = [text.get_text() for text in ax.findobj(lambda x: hasattr(x, "get_text"))]
    assert any(re.search(r"[Tt]ree( 0 of \d+,)? for", text) for text in texts)


def plot_partition(model, y):
    rows = X[:4].assign(size=0.0, count=2, town="town 1", colour=["red", "blue"] * 2, flag=True)
    mesh = plot.partition(model, rows, None, ["colour", "flag"], ax=axes()).collections[0]
    expected = explained(model, rows[:2])
    if hasattr(model, "classes_"):  # Equal probabilities, and only those, have equal colours.
        colours = mesh.get_array().reshape(2, -1)
        assert np.allclose(*colours) == np.isclose(*expected)
    else:
        np.testing.assert_allclose(np.sort(mesh.get_array().ravel()), np.sort(expected))


def plot_importance(model, y):
    widths = [bar.get_width() for bar in plot.importance(model, ax=axes()).patches]
    assert widths == pytest.approx(sorted(inner(model).feature_importances_)[::-1])


def plot_partial_dependence(model, y):
    line = plot.partial_dependence(model, X[:9], "count", ax=axes()).lines[0]
    expected = weald.partial_dependence(model, X[:9], "count").average
    np.testing.assert_array_equal(line.get_ydata(), expected)


def plot_intervals(model, y):
    title = plot.intervals(model, X[:10], y[:10], 0.6, ax=axes()).get_title()
    lower, upper = interval(model, X[:10], 0.6)
    assert f"hold {np.mean((lower <= y[:10]) & (y[:10] <= upper)):.1%} of 10" in title


def plot_calibration(model, y):
    said, found = plot.calibration(model, X, y, ax=axes()).lines[1].get_data()
    if hasattr(model, "classes_"):
        assert said.min() <= explained(model, X).mean() <= said.max()
        assert found.min() <= y.mean() <= found.max()
    else:
        lower, upper = interval(model, X, said[4])
        assert found[4] == pytest.approx(np.mean((lower <= y) & (y <= upper)))


def plot_error_over_time(model, y):
    plot.error_over_time(model, ax=axes())


def plot_survival(model, y):
    times, found = plot.survival(model, X[:2], y[:2], ax=axes()).lines[1].get_data()
    assert found[40] == pytest.approx(model.predict_dist(X[:2]).sf(times[40])[1])


def plot_pruning_path(model, y):
    line = plot.pruning_path(model, X, y, ax=axes()).lines[0]
    expected = model.cost_complexity_pruning_path(X, y).impurities
    np.testing.assert_array_equal(line.get_ydata()[:-1], expected)


def plot_learning_curve(model, y):
    train, held = plot.learning_curve(model, X[:40], y[:40], random_state=0, ax=axes()).lines
    assert held.get_xdata().tolist() == [32]
    assert np.isfinite([train.get_ydata(), held.get_ydata()]).all()


FUNCTIONS = [
    shap_values, shap_interaction_values, partial_dependence, permutation_importance,
    impurity_importance, novelty, export_text, export_rules, distill, inverse_design, suggest,
    report, save, to_onnx, tune, plot_tree, plot_partition, plot_importance,
    plot_partial_dependence, plot_intervals, plot_calibration, plot_pruning_path,
    plot_learning_curve, plot_survival, plot_error_over_time, pareto_front, counterfactual,
    to_pyomo, plot_parity, plot_residuals, plot_contour, export_formula, compress, plot_terms,
]  # fmt: skip
every_function = pytest.mark.parametrize("function", FUNCTIONS, ids=lambda x: x.__name__)


def remedy(function, family):
    """Return what the refusal must name, or None where the function must work."""
    boosts = "Boosting" in family.name or family.is_wrapper
    refusals = [
        ((export_text, export_rules), family.is_soft or family.is_blend, "weald.distill"),
        ((compress,), family.is_soft or family.is_blend or family.is_mars, "weald.distill"),
        ((plot_tree,), family.is_mars, "weald.distill"),
        ((export_rules,), family.is_mars, "weald.export_text"),
        ((export_formula,), not family.is_mars, "takes a MARSRegressor"),
        ((plot_terms,), not family.is_additive, "use partial_dependence"),
        ((export_rules,), boosts, "use export_text"),
        (
            (inverse_design, suggest, pareto_front, counterfactual, to_pyomo),
            family.is_wrapper,
            "pass its estimator_",
        ),
        ((suggest,), family.classifies, "needs a regressor"),
        (
            (to_onnx,),
            family.variant and fitted(family).model_.member.trees.is_oblique,
            "split_type='axis'",
        ),
        ((tune,), family.is_blend or family.is_wrapper or family.is_rules, "pass your own `space`"),
        ((to_pyomo,), family.is_blend or family.is_mars, "Fit a booster"),
        ((plot_intervals, plot_parity, plot_residuals), family.classifies, "plot.calibration"),
        ((plot_survival,), family.classifies or family.is_wrapper, "fit a regressor"),
        ((plot_error_over_time,), True, "They need a time"),
        ((plot_pruning_path,), not family.is_one_tree or family.is_optimal, "Pass a DecisionTree"),
    ]
    return next((words for some, holds, words in refusals if function in some and holds), None)


def test_no_function_that_takes_a_model_is_missing():
    first = {name: next(iter(inspect.signature(x).parameters)) for name, x in public_functions()}
    wanted = {name for name, x in first.items() if x in ("model", "estimator", "result")}
    assert {x.__name__.replace("plot_", "plot.") for x in FUNCTIONS} == wanted


@every_estimator
@every_function
@pytest.mark.filterwarnings("ignore:The (best inputs are unlike|target is out of reach)")
def test_it_answers_rightly_or_names_the_remedy(function, family):
    model, y = fitted(family), family.target(SIGNAL)
    if (words := remedy(function, family)) is None:
        function(model, y)
    else:
        with pytest.raises((TypeError, ValueError), match=re.escape(words)):
            function(model, y)


@pytest.mark.parametrize(
    "family", [x for x in ESTIMATORS if not x.is_blend], ids=lambda family: family.name
)
def test_a_constant_target_is_owed_to_no_column(family):
    constant = family().fit(X[:40], np.ones(40, int))
    for background in None, X[:5]:
        np.testing.assert_allclose(
            weald.shap_values(constant, X[:2], background).values, np.zeros((2, 5)), atol=1e-6
        )


REFITTING = (tune, plot_learning_curve, plot_pruning_path)
OF_A_FIT = pytest.mark.parametrize(
    "function", [x for x in FUNCTIONS if x not in REFITTING], ids=lambda x: x.__name__
)


@OF_A_FIT
def test_an_unfitted_model_is_refused(function):
    with pytest.raises(NotFittedError):
        function(weald.RandomForestRegressor(), SIGNAL)


@OF_A_FIT
def test_a_frozen_model_stands_for_itself(function):
    forest = fitted(next(x for x in ESTIMATORS if x.cls is weald.RandomForestRegressor))
    if function is save:
        with pytest.raises(TypeError, match="use pickle"):
            function(FrozenEstimator(forest), SIGNAL)
    elif function in (export_formula, plot_terms):
        own = next(
            x for x in ESTIMATORS if (x.is_mars if function is export_formula else x.is_additive)
        )
        function(FrozenEstimator(fitted(own)), SIGNAL)
    elif function is plot_error_over_time:
        with pytest.raises(ValueError, match="They need a time"):
            function(FrozenEstimator(forest), SIGNAL)
    else:
        function(FrozenEstimator(forest), SIGNAL)


@pytest.mark.parametrize(
    "function", [x for x in FUNCTIONS if x not in (*REFITTING, distill)], ids=lambda x: x.__name__
)
def test_a_foreign_model_is_refused_with_a_remedy(function):
    tree, table = weald.DecisionTreeRegressor(calibration=None), X[["count"]]
    for model, words in [
        (Ridge(), "weald.distill"),
        (make_pipeline(tree), "pass its last step"),
        (GridSearchCV(tree, {}, cv=2), "pass its best_estimator_"),
    ]:
        with pytest.raises(TypeError, match="use pickle" if function is save else words):
            function(model.fit(table, SIGNAL), SIGNAL)
