"""`distill`, and the rows that it draws."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from families import mixed, numbers
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import weald


class Listener:
    """A model that notes the rows that it is asked about."""

    def __init__(self):
        self.asked = []

    def __sklearn_tags__(self):
        return LinearRegression().__sklearn_tags__()

    def predict(self, X):
        self.asked.append(X)
        return np.arange(X.shape[0]) % 2.0


def test_fidelity_is_what_new_rows_show_and_drawn_rows_raise_it():
    (X, y), new = numbers(150), numbers(3000, seed=1)[0]
    model = weald.SoftForestRegressor(n_estimators=3, n_epochs=200, random_state=0).fit(X, y)
    template = weald.DecisionTreeRegressor(leaf_type="affine", max_leaf_nodes=16)
    bare, drawn = (
        weald.distill(model, X, template, n_samples=n, random_state=0) for n in (0, None)
    )
    bare_score, score = (r2_score(model.predict(new), x.predict(new)) for x in (bare, drawn))
    assert drawn.fidelity_ == pytest.approx(score, abs=0.05)
    assert 1 - score < 0.8 * (1 - bare_score)


def test_a_soft_student_learns_the_probabilities(tmp_path):
    X, signal = numbers(600, noise=1.5)
    y = pd.Series(np.array(["low", "middle", "high"])[np.digitize(signal, [-1, 1])], name="level")
    model = weald.GradientBoostingClassifier(random_state=0).fit(X, y)
    tree = weald.distill(
        model, X, weald.SoftTreeClassifier(depth=3), n_samples=2000, random_state=0
    )
    assert np.abs(tree.predict_proba(X) - model.predict_proba(X)).mean() < 0.06
    assert tree.model_.target.names == ("level",)
    weald.save(tree, tmp_path / "m.weald")
    assert weald.load(tmp_path / "m.weald").fidelity_ == tree.fidelity_ > 0.8
    assert not hasattr(tree.fit(X, y), "fidelity_")


def test_scikit_learn_models_are_distilled_too():
    X, signal = mixed()
    columns = make_column_transformer((OneHotEncoder(), ["colour"]), ("passthrough", ["count"]))
    for last, y in (LinearRegression(), signal), (LinearSVC(), signal > 0):
        assert (
            weald.distill(make_pipeline(columns, last).fit(X, y), X, random_state=0).fidelity_
            > 0.95
        )


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame.copy, pd.DataFrame.convert_dtypes, pl.from_pandas, pa.Table.from_pandas],
)
def test_drawn_rows_are_new_but_like_the_real_ones(convert):
    X = mixed()[0].astype({"colour": "category"}).assign(day=pd.date_range("2020", periods=300))
    X["twin"] = X["size"] * 2
    weald.distill(teacher := Listener(), convert(X), n_samples=2000, random_state=0)
    drawn = teacher.asked[0]
    assert type(drawn) is type(convert(X))
    if isinstance(drawn, pd.DataFrame):
        pd.testing.assert_series_equal(drawn.dtypes, convert(X).dtypes)
    drawn = pd.DataFrame(drawn.to_pandas() if hasattr(drawn, "to_pandas") else drawn)
    assert len(drawn) == 2240
    assert drawn["size"].nunique() > 800
    assert drawn["size"].corr(drawn["twin"]) > 0.6
    for name in "count", "colour", "town", "day":
        assert set(drawn[name]) <= set(X[name])


def test_held_out_groups_are_never_drawn_from_and_zeros_stay_sparse():
    groups = np.arange(100) // 10
    X = sparse.csr_matrix(np.eye(10)[groups])
    weald.distill(teacher := Listener(), X, groups=groups, validation_fraction=0.3, random_state=0)
    taught, held = (set(rows.nonzero()[1]) for rows in teacher.asked)
    assert (len(taught), len(held), taught & held) == (7, 3, set())


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"estimator": weald.RandomForestRegressor()}, TypeError, "DecisionTreeRegressor"),
        ({"estimator": weald.DecisionTreeClassifier()}, TypeError, "DecisionTreeRegressor"),
        ({"n_samples": -1}, ValueError, "n_samples"),
        ({"validation_fraction": 1}, ValueError, "validation_fraction"),
        ({"groups": [0] * 30}, ValueError, "too few groups"),
    ],
)
def test_mistakes_are_named(arguments, error, words):
    X, y = numbers(30)
    with pytest.raises(error, match=words):
        weald.distill(LinearRegression().fit(X, y), X, **arguments)


@pytest.mark.parametrize("names", [[3, 2, 1, 0], list("abcd")])
def test_the_tree_matches_columns_by_the_models_names(names, tmp_path):
    X, y = numbers(60)
    frame = pd.DataFrame(X, columns=names)
    model = weald.DecisionTreeRegressor(max_depth=2).fit(frame, y)
    for rows in X, frame:
        weald.save(weald.distill(model, rows, random_state=0), tmp_path / "m.weald")
        tree = weald.load(tmp_path / "m.weald")
        np.testing.assert_array_equal(tree.predict(frame[names[::-1]]), tree.predict(X))


@pytest.mark.parametrize("template", [None, weald.SoftTreeRegressor(depth=2, n_epochs=3)])
def test_a_student_has_the_teachers_support_unless_it_declares_its_own(template):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    teacher = weald.RandomForestRegressor(5).fit(X, rng.poisson(np.exp(X[:, 0])))
    student = weald.distill(teacher, X, template, n_samples=200, random_state=0)
    assert (student.support, student.support_) == ("auto", "count")
    assert not (np.array(student.predict_dist(X).interval()) % 1).any()
    declared = weald.DecisionTreeRegressor(support=(0, 50, 1))
    assert weald.distill(teacher, X, declared, n_samples=0).support_ == (0, 50, 1)
