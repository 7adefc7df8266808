"""Any table with any settings gives finite predictions, which survive a round trip."""

import pickle

import numpy as np
import pandas as pd
import pytest
from boosting_cases import LOSSES, POLICIES
from families import answer, assert_same
from hypothesis import given, settings
from hypothesis import strategies as st

import weald

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EXTREMES = [0.0, -0.0, 5e-324, 1e-300, 1.0, -1e308, 1.7e308, np.inf, -np.inf, np.nan]
COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "float16": lambda rng, n: rng.normal(size=n).astype(np.float16),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 9,
    "extremes": lambda rng, n: rng.choice(EXTREMES, n),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.7, np.nan, rng.random(n)),
    "empty": lambda rng, n: np.full(n, np.nan),
    "constant": lambda rng, n: np.ones(n, np.int8),
    "mostly zero": lambda rng, n: (rng.random(n) < 0.04) * rng.normal(size=n),
    "huge integers": lambda rng, n: rng.integers(2**64, size=n, dtype=np.uint64),
    "boolean": lambda rng, n: rng.random(n) < 0.5,
    "text": lambda rng, n: rng.choice(np.array(["a", "b", "", None]), n),
    "identifier": lambda rng, n: rng.integers(400, size=n).astype(str),
    "date": lambda rng, n: rng.integers(20_000, size=n).astype("M8[D]"),
}
TARGETS = [
    lambda rng, n: rng.exponential(size=n),
    lambda rng, n: np.exp(rng.normal(0, 8, n)),
    lambda rng, n: 1e-9 + (rng.random(n) < 0.1),
    lambda rng, n: rng.exponential([1e-9, 1, 1e9], (n, 3)),
]
WEIGHTS = [
    lambda rng, n: None,
    lambda rng, n: np.r_[1, rng.integers(3, size=n - 1)],
    lambda rng, n: np.exp(rng.normal(0, 12, n)),
]
CHOICES = {
    "learning_rate": [1e-3, 0.5, 1],
    "max_leaf_nodes": [None, 2, 7, 1000],
    "max_depth": [1, 3, 10**12],
    "min_samples_leaf": [1, 3, 10**12],
    "min_child_weight": [0, 2],
    "min_split_gain": [0.1],
    "reg_alpha": [0.5, 1e30],
    "reg_lambda": [0, 1e-9, 1e30],
    "subsample": [1e-9, 0.5, 1],
    "colsample_bytree": [1e-9, 0.5],
    "max_features": [None, 1, 0.3, "log2"],
    "goss": [(0, 0.01), (0.3, 0.3), (0.99, 0.01)],
    "split_noise": [0, 10],
    "max_bins": [2, 16],
    "grow_policy": POLICIES,
    "second_order": [False],
    "leaf_type": ["constant", "affine"],
    "interaction_cst": ["pairwise", "no_interactions", [[0]], []],
    "monotonic_cst": [{0: 1}],
}


TREE_CHOICES = {
    "max_depth": [1, 3, 10**12],
    "max_leaf_nodes": [2, 7, 10**12],
    "min_samples_leaf": [3, 0.2, 10**12],
    "min_samples_split": [5, 1.0],
    "min_weight_fraction_leaf": [0.1, 0.5],
    "min_impurity_decrease": [1e-3],
    "max_features": [1, 0.3, "log2", 99],
    "ccp_alpha": [1e-3, "cv"],
    "max_bins": [None, 2, 16],
    "bootstrap": [False, True],
    "max_samples": [1, 0.5],
    "calibration": [None, "auto"],
}


def draw_tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n = draw(st.sampled_from([1, 2, 3, 9, 40, 70, 300]))
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=5))
    X, new = (
        pd.DataFrame({j: COLUMNS[kind](rng, n) for j, kind in enumerate(kinds)}) for _ in range(2)
    )
    return rng, n, kinds, X, new


@st.composite
def forest_problems(draw):
    rng, n, _, X, new = draw_tables(draw)
    optional = {name: st.sampled_from(values) for name, values in TREE_CHOICES.items()}
    parameters = draw(
        st.fixed_dictionaries({"n_estimators": st.sampled_from([1, 4, 60])}, optional=optional)
    )
    kind, n_classes = (
        draw(st.sampled_from(["RandomForest", "ExtraTrees"])),
        draw(st.sampled_from([0, 0, 2, 5])),
    )
    if n_classes:
        name, criteria, y = (
            f"{kind}Classifier",
            ["gini", "entropy"],
            rng.integers(n_classes, size=n),
        )
    else:
        name, criteria = f"{kind}Regressor", ["squared_error", "absolute_error", "poisson"]
        y = draw(st.sampled_from(TARGETS))(rng, n)
    model = getattr(weald, name)(
        criterion=draw(st.sampled_from(criteria)), random_state=0, **parameters
    )
    groups = rng.integers(5, size=n) if draw(st.booleans()) else None
    return model, (X, y, draw(st.sampled_from(WEIGHTS))(rng, n), groups), new


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(forest_problems())
def test_any_forest_gives_finite_predictions(problem):
    model, arguments, new = problem
    answers = answer(model.fit(*arguments), new)
    assert np.isfinite(answers).all()
    assert model.feature_importances_.sum() in (0, pytest.approx(1))
    assert np.isfinite(model[0].tree_.value).all()
    assert weald.export_rules(model[0]).rules
    np.testing.assert_array_equal(answer(model, new[:1]), answers[:1])
    assert_same(model, pickle.loads(pickle.dumps(model)), new)
    if not hasattr(model, "classes_"):
        dist = model.predict_dist(new)
        assert np.isfinite(dist.interval()).all()
        assert np.isfinite(dist.logpdf(answers)).all()


@st.composite
def problems(draw):
    """Return an estimator, the arguments of its `fit`, and new rows."""
    rng, n, kinds, X, new = draw_tables(draw)
    optional = {name: st.sampled_from(values) for name, values in CHOICES.items()}
    parameters = draw(
        st.fixed_dictionaries({"n_estimators": st.integers(1, 25)}, optional=optional)
    )
    n_classes = draw(st.sampled_from([0, 0, 0, 2, 5]))
    if "goss" in parameters:
        parameters.pop("subsample", None)
    if n_classes > 2 or kinds[0] in ("boolean", "text", "identifier"):
        parameters.pop("monotonic_cst", None)
    if n >= 40 and draw(st.booleans()):
        parameters["early_stopping"] = True
    if n_classes:
        model, y = weald.GradientBoostingClassifier(), rng.integers(n_classes, size=n)
    else:
        model = weald.GradientBoostingRegressor(loss=draw(st.sampled_from(LOSSES)))
        y = draw(st.sampled_from(TARGETS))(rng, n)
    weights = draw(st.sampled_from(WEIGHTS))(rng, n)
    return model.set_params(**parameters, random_state=0), (X, y, weights), new


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(problems())
def test_any_booster_gives_finite_predictions(problem):
    model, arguments, new = problem
    answers = answer(model.fit(*arguments), new)
    assert np.isfinite(answers).all()
    assert np.isfinite(model.train_score_).all()
    assert model.feature_importances_.sum() in (0, pytest.approx(1))
    np.testing.assert_array_equal(answer(model, new[:1]), answers[:1])
    np.testing.assert_array_equal(list(model.staged_predict(new))[-1], model.predict(new))
    assert_same(model, pickle.loads(pickle.dumps(model)), new)
