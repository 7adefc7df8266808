"""A many-levelled column keeps nothing about a level of one or two rows."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import weald

pytestmark = pytest.mark.filterwarnings("error")


def levels(names, groups=None, repeats=1):
    x = np.random.default_rng(0).normal(size=len(names))
    X = pd.DataFrame({"name": names, "x": x}).iloc[np.arange(len(x)).repeat(repeats)]
    return weald.DecisionTreeRegressor().fit(X, X.x, groups=groups).model_.schema.levels[0]


def people(n):
    return [f"Person {i}" for i in range(n)]


@pytest.mark.parametrize(
    "case",
    [
        {"names": people(20)},
        {"names": [*people(27), *["Smith"] * 3][:29]},
        {"names": people(100) * 2},
        {"names": [*people(200), *["Smith"] * 3]},
        {"names": people(100) * 5, "groups": list(range(100)) * 5},
        {"names": people(100), "repeats": 3},
    ],
)
def test_names_are_left_out(case):
    with pytest.warns(UserWarning, match="Left out 'name'"):
        assert levels(**case) == ()


def test_few_levels_are_all_kept_and_so_are_those_of_few_groups():
    assert len(levels(people(22) + people(18))) == 22
    assert len(levels(people(12))) == 12
    assert len(levels(people(40) * 3, groups=[0, 1] * 60)) == 40


@pytest.mark.parametrize("n_rare", [1, 30])
@pytest.mark.parametrize("cls", [weald.DecisionTreeRegressor, weald.GradientBoostingRegressor])
def test_a_rare_level_leaves_no_name_and_no_target(cls, n_rare):
    towns = [f"town {i % 40}" for i in range(400)] + people(n_rare)
    y = np.r_[np.arange(400) % 40, 100 + np.arange(n_rare)]
    model = cls(random_state=0).fit(X := pd.DataFrame({"c": towns}), y)
    exported = weald.to_onnx(model).SerializeToString()
    assert b"Person" not in pickle.dumps(model) + exported + weald.export_text(model).encode()
    with warnings.catch_warnings(action="ignore"):
        predictions = model.predict(pd.DataFrame({"c": [*X.c[400:], "anyone"]}))
    assert np.ptp(predictions) == 0
    assert predictions[0] > 100 if n_rare > 2 else predictions[0] < 60


@pytest.mark.parametrize("n_rows", [25, 300])
def test_a_distilled_tree_keeps_no_name_either(n_rows):
    towns = [f"town {i % 5}" for i in range(n_rows)]
    towns[100:200] = people(n_rows)[100:200]
    X = pd.DataFrame({"name": people(n_rows), "town": towns, "x": np.arange(n_rows) % 7})
    with pytest.warns(UserWarning, match="Left out"):
        model = weald.DecisionTreeRegressor().fit(X, X.x + np.arange(n_rows) / 100)
    student = weald.distill(model, X, n_samples=2000, random_state=0)
    assert b"Person" not in pickle.dumps(student)
    assert student.fidelity_ > 0.5
