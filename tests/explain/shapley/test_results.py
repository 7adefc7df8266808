"""The shapes, units, tables and messages of SHAP values."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from families import mixed
from scipy.special import expit, softmax

import weald

X, SIGNAL = mixed(200)
X.index += 1000
THREE = np.array(["low", "middle", "high"])[np.digitize(SIGNAL, [-1, 1])]
FEW = {"n_estimators": 5, "random_state": 0}


def total(found):
    return found.base_values + found.values.sum(axis=1)


@pytest.fixture(scope="module")
def booster():
    return weald.GradientBoostingRegressor(**FEW).fit(X, pd.Series(SIGNAL, name="yield"))


def test_units_say_how_the_sum_becomes_the_prediction():
    two = weald.GradientBoostingClassifier(early_stopping=True, **FEW).fit(X, SIGNAL > 0)
    found = weald.shap_values(two, X)
    assert (found.units, found.values.shape, found.output_names) == ("log-odds", (200, 5), [True])
    np.testing.assert_allclose(expit(total(found)), two.predict_proba(X)[:, 1])

    three = weald.GradientBoostingClassifier(**FEW).fit(X, THREE)
    found = weald.shap_values(three, X)
    assert (found.units, found.values.shape) == ("logits", (200, 5, 3))
    assert found.output_names == ["high", "low", "middle"]
    np.testing.assert_allclose(softmax(total(found), axis=1), three.predict_proba(X))

    counts = weald.GradientBoostingRegressor(loss="poisson", **FEW).fit(X, np.exp(SIGNAL))
    found = weald.shap_values(counts, X)
    assert found.units == "log of the target"
    np.testing.assert_allclose(np.exp(total(found)), counts.predict(X))


def test_a_calibrated_forest_says_that_it_explains_the_raw_probabilities():
    raw, calibrated = (
        weald.RandomForestClassifier(30, random_state=0, calibration=x).fit(X, SIGNAL > 0)
        for x in (None, "auto")
    )
    found = weald.shap_values(calibrated, X)
    assert found.units == "uncalibrated probability"
    np.testing.assert_allclose(total(found), raw.predict_proba(X)[:, 1], atol=1e-12)


def test_several_outputs_of_classes_lie_side_by_side():
    model = weald.RandomForestClassifier(3).fit(X, pd.DataFrame({"a": THREE, "b": SIGNAL > 0}))
    found = weald.shap_values(model, X)
    assert found.output_names == ["a: high", "a: low", "a: middle", "b: False", "b: True"]
    np.testing.assert_allclose(total(found), np.hstack(model.predict_proba(X)), atol=1e-12)


def test_a_quantile_booster_explains_each_output_s_median():
    model = weald.QuantileBoostingRegressor((0.1, 0.9), **FEW).fit(X, np.c_[SIGNAL, -3 * SIGNAL])
    np.testing.assert_allclose(total(weald.shap_values(model, X)), model.predict(X))
    np.testing.assert_allclose(total(weald.shap_values(model, X, X[:9])), model.predict(X))


def test_tables_keep_the_index_and_the_names(booster):
    found = weald.shap_values(booster, X[X.columns[::-1]])
    pd.testing.assert_frame_equal(found.to_frame(), pd.DataFrame(found.values, X.index, X.columns))
    pd.testing.assert_frame_equal(found[[3, 5]].data, X.iloc[[3, 5]], check_dtype=False)
    pairs = weald.shap_interaction_values(booster, X[:2])
    assert pairs.to_frame()["size", "town"].tolist() == pairs.values[:, 0, 3].tolist()
    classes = weald.shap_values(weald.DecisionTreeClassifier().fit(X, THREE), X)
    assert classes.to_frame()["count", "low"].tolist() == classes.values[:, 1, 1].tolist()


def test_one_row_prints_with_its_inputs_even_a_new_level(booster):
    text = repr(weald.shap_values(booster, X[:1].assign(town="Ystad")))
    assert text.startswith("Exact SHAP values of 1 row, in units of yield.")
    assert "Ystad" in text


def test_markup_in_names_stays_text_in_a_notebook():
    table = X.rename(columns={"size": "<b>size</b>"})
    model = weald.DecisionTreeRegressor(max_depth=3).fit(table, pd.Series(SIGNAL, name="<i>y"))
    for result in (
        weald.shap_values(model, table),
        weald.shap_interaction_values(model, table),
        weald.impurity_importance(model),
        weald.partial_dependence(model, table, 0),
    ):
        page = result._repr_html_()
        assert "&lt;b&gt;size" in page
        assert "<b>" not in page
        assert "<i>" not in page
        assert "<b>size</b>" in repr(result)


def test_the_shap_package_draws_them(booster):
    shap = pytest.importorskip("shap")
    found = weald.shap_values(booster, X).to_shap()
    classes = weald.shap_values(weald.DecisionTreeClassifier().fit(X, THREE), X).to_shap()
    assert found.feature_names == list(X)
    assert classes[:, :, "low"].values.shape == (200, 5)
    for draw, values in [
        (shap.plots.beeswarm, found),
        (shap.plots.bar, classes[:, :, 1]),
        (shap.plots.scatter, found[:, "colour"]),
        (shap.plots.waterfall, found[0]),
    ]:
        plt.close("all")
        draw(values, show=False)
    labels = [label.get_text() for label in plt.gcf().axes[0].get_yticklabels()]
    assert f"{X['colour'].iloc[0]} = colour" in labels


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"background": X[:0]}, "background has no rows"),
        ({"background": X.drop(columns="town")}, "Cannot read background: .*'town'"),
        ({"n_permutations": 0}, "n_permutations must be"),
    ],
)
def test_bad_arguments_are_named(booster, options, cause):
    with pytest.raises(ValueError, match=cause):
        weald.shap_values(booster, X, **options)


def test_permutations_for_exact_values_get_a_warning(booster):
    with pytest.warns(UserWarning, match="n_permutations has no effect"):
        weald.shap_values(booster, X, n_permutations=4)


def test_a_result_too_large_is_refused_at_once():
    wide = np.eye(3, 6000)
    with pytest.raises(ValueError, match="36,000,000 values for each row"):
        weald.shap_interaction_values(weald.DecisionTreeRegressor().fit(wide, range(3)), wide)
