"""Every kind of model gives in ONNX Runtime what it gives in weald."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, mixed, numbers
from onnx_running import assert_matches, run
from sklearn.frozen import FrozenEstimator

import weald
from weald.export.onnx import assembly
from weald.models.noise.residual_model import Centring

STORED = Path(__file__).parents[1] / "stored"
AXIS_PARALLEL = {"split_type": "axis"}
EXPORTED = [family for family in FAMILIES if family.variant not in ("Oblique", "Rotated")]
BY_NAME = {family.name: family for family in EXPORTED}
ONE_OF_EACH = ["LinearDecisionTreeRegressor", "GradientBoostingRegressor", "SoftForestRegressor"]


def make(name, **parameters):
    family = BY_NAME[name]
    return family(**(AXIS_PARALLEL if family.variant else {}) | parameters)


def strange_rows():
    """Return rows of `mixed` with gaps in every column, unseen levels and infinities."""
    X = mixed(200, seed=1)[0].astype({"count": float, "flag": object})
    for k, name in enumerate(X):
        X.loc[k::11, name] = None
    X.loc[5::13, "colour"], X.loc[6::7, "town"] = "mauve", "nowhere"
    X.loc[7::17, "size"], X.loc[8::19, "size"], X.loc[9::23, "count"] = np.inf, -np.inf, 1e300
    return X


def beside_thresholds(model, X):
    """Return rows with a value on each threshold, and on the floats at either side of it."""
    member = model.model_.member
    trees = (member.members["boosting"].member if member.kind == "blend" else member).trees
    splits = np.flatnonzero(trees.feature >= 0)[:300]
    rows = np.resize(X, (3, len(splits), X.shape[1]))
    at = trees.threshold[splits]
    near = np.nextafter(at, -np.inf), at, np.nextafter(at, np.inf)
    rows[:, np.arange(len(splits)), trees.feature[splits]] = near
    return np.concatenate(rows)


@pytest.mark.parametrize("name", BY_NAME)
def test_each_family_on_categories_gaps_and_infinities(name):
    model = weald.load(min(STORED.glob(f"*/{name}.weald")))
    assert_matches(model, strange_rows())


@pytest.mark.parametrize(
    "name", [x for x, family in BY_NAME.items() if not (family.is_soft or family.is_mars)]
)
def test_values_on_and_beside_the_thresholds(name):
    X, signal = numbers(80)
    X[::9, 0] = np.nan
    model = make(name).fit(X, BY_NAME[name].target(signal))
    assert_matches(model, beside_thresholds(model, X))


@pytest.mark.parametrize(
    "parameters",
    [
        {"loss": "poisson"},
        {"loss": "gamma"},
        {"loss": "quantile", "alpha": 0.8},
        {"dropout": 0.3},
        {"leaf_type": "affine"},
        {"grow_policy": "symmetric"},
    ],
    ids=str,
)
def test_kinds_of_booster(parameters):
    X, signal = mixed()
    model = make("GradientBoostingRegressor", **parameters).fit(X, np.exp(signal / 3))
    assert model.model_.feature_map.transforms
    assert_matches(model, strange_rows())


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("RandomForestRegressor", {}),
        ("LinearDecisionTreeRegressor", {}),
        ("GradientBoostingRegressor", {"leaf_type": "affine"}),
        ("QuantileBoostingRegressor", {"quantiles": [0.05, 0.1, 0.9]}),
        ("SoftTreeRegressor", {"leaf_type": "constant", "n_epochs": 20}),
        ("SoftForestRegressor", {"leaf_type": "affine"}),
        ("AutoRegressor", {}),
    ],
)
def test_several_numeric_outputs(name, parameters):
    X, signal = mixed(150)
    model = make(name, **parameters).fit(X, np.c_[signal, X["count"] - signal**2])
    assert_matches(model, strange_rows())


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("GradientBoostingClassifier", {"leaf_type": "affine"}),
        ("RandomForestClassifier", {"n_estimators": 40, "min_samples_leaf": 3}),
        ("SoftForestClassifier", {"leaf_type": "affine"}),
        ("SoftForestClassifier", {"leaf_type": "constant"}),
        ("AutoClassifier", {}),
    ],
)
def test_three_classes(name, parameters):
    X, signal = mixed(150)
    y = np.array(["low", "naïve", "high"])[np.digitize(signal, [-1, 1])]
    assert_matches(make(name, **parameters).fit(X, y), strange_rows())


def test_tempered_probabilities_of_several_outputs():
    X, signal = mixed()
    y = pd.DataFrame({"band": np.digitize(signal, [-1, 1]), "sign": np.where(signal > 0, "+", "-")})
    model = make("RandomForestClassifier", n_estimators=40, calibration="auto").fit(X, y)
    assert model.model_.output.tempering is not None
    exported = assert_matches(model, strange_rows())
    names = [x.name for x in exported.graph.output]
    assert names == ["label_0", "probabilities_0", "label_1", "probabilities_1"]


def test_auto_includes_the_mean_of_its_residual_model():
    X, signal = mixed()
    model = make("AutoRegressor").fit(X, np.exp(signal / 2))
    blend, rows = model.model_, strange_rows()
    unshifted = replace(blend.member, residual_model=None).predict(blend.read(rows), 1)[:, 0]
    assert np.abs(model.predict(rows) - unshifted).max() > 1e-2
    assert_matches(model, rows)


@pytest.mark.parametrize("centring", [Centring.NONE, Centring.TILT])
@pytest.mark.parametrize("leaf_weight", [0.0, 0.4])
def test_auto_with_each_kind_of_noise(centring, leaf_weight):
    model = weald.load(STORED / "1" / "AutoRegressor.weald")
    blend = model.model_.member
    residuals = replace(blend.residual_model, centring=centring, leaf_weight=leaf_weight)
    model.model_ = replace(model.model_, member=replace(blend, residual_model=residuals))
    assert_matches(model, strange_rows())


@pytest.mark.parametrize("name", ["AutoRegressor", "AutoClassifier"])
@pytest.mark.parametrize(("n_rows", "calibration"), [(2, "auto"), (40, None)])
def test_auto_on_a_tiny_table_or_uncalibrated(name, n_rows, calibration):
    X, signal = mixed(n_rows)
    model = make(name, calibration=calibration).fit(X, BY_NAME[name].target(signal))
    assert_matches(model, strange_rows())


@pytest.mark.parametrize("name", BY_NAME)
def test_one_class_or_one_value_and_nothing_to_split_on(name):
    X = np.c_[np.ones(12), np.full(12, np.nan)]
    model = make(name).fit(X, np.full(12, 7))
    assert_matches(model, np.array([[1, np.nan], [np.nan, 2], [-np.inf, np.inf]]))


@pytest.mark.parametrize("name", [*ONE_OF_EACH, "AutoRegressor"])
@pytest.mark.parametrize(("centre", "scale"), [(3e-80, 1e-80), (0, 1e80), (1e8, 1)])
def test_targets_that_float32_could_not_hold(name, centre, scale):
    X, signal = numbers(60)
    assert_matches(make(name).fit(X / scale, centre + scale * signal), X / scale, scale)


@pytest.mark.parametrize("name", [*ONE_OF_EACH, "AutoRegressor", "AutoClassifier"])
def test_any_number_of_rows_in_any_number_of_blocks(name, monkeypatch):
    monkeypatch.setattr(assembly, "_BLOCK_VALUES", 200)
    model, rows = weald.load(min(STORED.glob(f"*/{name}.weald"))), strange_rows()
    for n_rows in 0, 1, 197:
        assert_matches(model, rows[:n_rows])


@pytest.mark.parametrize("method", ["split", "cqr", "cv+", "oob"])
def test_a_conformal_regressor_gives_its_predictions(method):
    X, signal = mixed(100)
    model = weald.ConformalRegressor(make("RandomForestRegressor"), method=method, random_state=0)
    assert_matches(model.fit(X, signal), strange_rows())


def test_a_conformal_classifier_keeps_a_class_that_its_estimator_never_saw():
    X, signal = numbers(60)
    y = np.where(signal > 0, "c", "a")
    y[0], rows = "b", np.arange(60)
    wrapper = weald.ConformalClassifier(make("DecisionTreeClassifier"), cv=[(rows[20:], rows[:20])])
    model = wrapper.fit(X, y)
    assert len(model.estimator_.classes_) == 2
    assert run(assert_matches(model, X), X)[1].shape == (60, 3)


def test_a_frozen_estimator():
    X, signal = numbers(60)
    frozen = FrozenEstimator(make("DecisionTreeClassifier").fit(X[:30], signal[:30] > 0))
    assert_matches(frozen, X)
    assert_matches(weald.ConformalClassifier(frozen).fit(X[30:], signal[30:] > 0), X)
