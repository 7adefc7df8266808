import numpy as np
import pandas as pd
import pytest

import weald

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": rng.integers(20, 70, 1500),
        "debt": rng.uniform(0, 50, 1500).round(1),
        "home": rng.choice(["rents", "owns"], 1500),
        "noise": rng.random(1500),
    }
)
X["loan"] = np.where(X["home"] == "rents", "none", rng.choice(["fixed", "floating"], 1500))
SCORE = X["age"] / 10 - X["debt"] / 5 + 3 * (X["loan"] == "fixed")
ROW = pd.DataFrame([{"age": 30, "debt": 25.0, "home": "rents", "noise": 0.123456, "loan": "none"}])


@pytest.fixture(scope="module")
def model():
    return weald.GradientBoostingClassifier(random_state=0).fit(X, np.where(SCORE > 0, "yes", "no"))


def test_the_changes_are_few_small_valid_and_possible(model):
    found = weald.counterfactual(model, ROW, "yes", fixed=["age"], random_state=0)
    rows = found.candidates
    assert found.feasible
    assert (model.predict(rows) == "yes").all()
    assert rows["changes"][1] == "home: rents to owns; loan: none to fixed"
    assert 12 < found.x["debt"][0] < 16  # The boundary is at 15.
    assert found.x.drop(columns="debt").equals(ROW.drop(columns="debt"))
    assert (rows["age"] == 30).all()
    assert rows["n_changes"].tolist()[:2] == [1, 2]


@pytest.mark.parametrize("row", [ROW.iloc[0], ROW.iloc[0].to_dict(), ROW.iloc[0].tolist()])
def test_a_row_that_has_its_class_is_left_alone(model, row):
    found = weald.counterfactual(model, row, "no")
    assert found.candidates["n_changes"].tolist() == [0]
    assert found.x.iloc[0].tolist() == ROW.iloc[0].tolist()


def test_a_range_and_a_missing_value():
    model = weald.GradientBoostingRegressor(random_state=0).fit(X, SCORE)
    row = ROW.assign(noise=np.nan)
    found = weald.counterfactual(model, ROW, weald.at_least(1), n=1, random_state=0)
    assert found.feasible
    assert 1 < model.predict(found.x)[0] < 2.5
    with pytest.warns(UserWarning, match="out of reach"):
        found = weald.counterfactual(model, row, weald.at_least(99), random_state=0)
    assert found.x["noise"].isna().all()


@pytest.mark.parametrize(
    ("row", "options", "words"),
    [
        (X[:2], {}, "one row, not 2"),
        (ROW, {"fixed": ["agee"]}, "Did you mean 'age'"),
        (ROW, {"fixed": {"age": 3}}, "a list of columns"),
    ],
)
def test_a_mistake_is_named(model, row, options, words):
    with pytest.raises(ValueError, match=words):
        weald.counterfactual(model, row, "yes", **options)
