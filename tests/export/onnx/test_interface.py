"""What a consumer of the file sees, and what is refused."""

import sys
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from awkward import awkward
from families import mixed, numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_running import assert_matches, metadata, run, start
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import weald
from weald.export.onnx import graph


def tree(X, y=None):
    """Return a tree that tells all rows apart."""
    return weald.DecisionTreeRegressor().fit(X, np.arange(len(X)) if y is None else y)


def ends(values):
    return [(x.name, x.type, x.shape) for x in values]


def test_numbers_are_one_input():
    X, y = numbers()
    exported = weald.to_onnx(tree(pd.DataFrame(X, columns=list("dcba")), y))
    assert ends(start(exported).get_inputs()) == [("X", "tensor(double)", ["N", 4])]
    assert ends(start(exported).get_outputs()) == [("prediction", "tensor(double)", ["N"])]
    assert [column["name"] for column in metadata(exported)["columns"]] == list("dcba")
    assert (exported.producer_name, exported.producer_version) == ("weald", weald.__version__)


def test_other_columns_are_an_input_each():
    X, signal = mixed()
    y = pd.Series(np.where(signal > 0, "yes", "no"), name="answer")
    exported = weald.to_onnx(weald.DecisionTreeClassifier().fit(X.drop(columns="town"), y))
    assert ends(start(exported).get_inputs()) == [
        ("size", "tensor(double)", ["N", 1]),
        ("count", "tensor(double)", ["N", 1]),
        ("colour", "tensor(string)", ["N", 1]),
        ("flag", "tensor(double)", ["N", 1]),
    ]
    assert ends(start(exported).get_outputs()) == [
        ("label", "tensor(string)", ["N"]),
        ("probabilities", "tensor(double)", ["N", 2]),
    ]
    known = metadata(exported)
    assert known["columns"][2:] == [
        {
            "name": "colour",
            "input": "colour",
            "kind": "category",
            "levels": ["blue", "green", "red"],
        },
        {"name": "flag", "input": "flag", "kind": "category"},
    ]
    assert known["targets"] == [{"name": "answer", "classes": ["no", "yes"]}]
    assert known["missing_text"] == ""


def test_times_are_seconds_and_names_stay_as_they_are():
    X, y, _ = awkward()
    X.iloc[::5, 2] = X.iloc[::7, 4] = pd.NaT
    exported = assert_matches(tree(X, y), X)
    assert [x.name for x in exported.graph.input] == list(X)


@pytest.mark.parametrize(
    ("names", "inputs"),
    [
        (["prediction", "prediction_", "LabelEncoder_0"], ["prediction__", "prediction_", None]),
        (["", "x0", "Concat_1"], ["x0_", "x0", None]),
        ([5, ("a", 1), "x1"], ["x0", "x1_", None]),
    ],
)
def test_a_name_that_cannot_be_an_inputs_is_replaced(names, inputs):
    X = pd.DataFrame([["a", 1, 2], ["b", 1, 2], ["a", 2, 2], ["a", 1, 3]], columns=names)
    exported = assert_matches(tree(X), X)
    assert [x.name for x in exported.graph.input] == [*inputs[:2], names[2]]


@settings(deadline=None, derandomize=True, max_examples=40)
@given(
    st.data(),
    st.sampled_from([st.text("a1é,", max_size=2), st.floats(width=32), st.integers(-3, 3)]),
)
def test_levels_known_unseen_and_missing(data, levels):
    cells = st.lists(st.none() | levels, max_size=8)
    known = [data.draw(levels.filter(lambda x: x == x)), *data.draw(cells)]
    X = pd.DataFrame({"c": known + data.draw(cells)}, dtype=object)
    model = weald.DecisionTreeRegressor(categorical_features=["c"])
    assert_matches(model.fit(X[: len(known)], range(len(known))), X, missing_text="<gap>")


def test_zero_is_one_level_with_either_sign():
    model = weald.DecisionTreeRegressor(categorical_features=[0])
    model.fit([[0], [1], [1], [np.nan]], [0, 1, 1, 2])
    assert_matches(model, np.array([[0.0], [-0.0], [np.nan], [-np.nan], [0.5]]))


def test_a_category_that_was_empty_in_training():
    X = pd.DataFrame({"c": pd.Categorical([None] * 3), "x": [1, 2, 3]})
    assert_matches(tree(X), X.assign(c=["a", None, "b"]))


def test_common_respellings_find_their_level():
    X = pd.DataFrame({"term": ["One year", "Two year", None]})
    later = pd.DataFrame({"term": ["two year", "TWO YEAR ", " Two Year", "NA", " ", "other"]})
    assert_matches(tree(X), later)
    assert tree(X).predict(later)[:5].tolist() == [1, 1, 1, 2, 2]


def test_a_level_cannot_be_the_marker_of_gaps():
    X = pd.DataFrame({"note": ["NA", "a", None]})
    with pytest.raises(ValueError, match=r"column 'note'.*another missing_text"):
        weald.to_onnx(tree(X), missing_text="NA")
    exported = weald.to_onnx(tree(X), missing_text="?")
    found = start(exported).run(None, {"note": np.array([["NA"], ["a"], ["?"]], object)})
    assert found[0].tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="missing_text must be a string"):
        weald.to_onnx(tree(X), missing_text=None)


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        (np.array([True, False]), np.array([True, False])),
        (np.array([9, -4], np.int8), np.array([9, -4], np.int64)),
        (np.array([2, 1], np.float32), np.array([2.0, 1.0])),
        (np.array(["01", "温"]), np.array(["01", "温"], object)),
        (np.array(["2024-03-01", "2020-01-01"], "M8[D]"), None),
    ],
)
def test_labels_keep_their_type_or_are_text(y, labels):
    X = np.eye(2)
    found = run(weald.to_onnx(weald.DecisionTreeClassifier().fit(X, y)), X)[0]
    expected = y.astype(str).astype(object) if labels is None else labels
    np.testing.assert_array_equal(found, expected, strict=True)


def test_the_file_is_the_same_each_time_and_opens(tmp_path):
    model, path = tree(*mixed()), tmp_path / "model.onnx"
    onnx.save(weald.to_onnx(model), path)
    assert onnx.load(path) == weald.to_onnx(model)


@pytest.mark.filterwarnings("ignore:Column 'c' mixes")
@pytest.mark.parametrize(
    ("levels", "words"),
    [
        ([1, "a"], "mix numbers with text"),
        ([1, 2**53 + 1], "float64 cannot hold 9007199254740993"),
        ([b"a", b"\xff"], "not valid Unicode"),
    ],
)
def test_levels_that_no_tensor_holds_are_refused(levels, words):
    model = tree(pd.DataFrame({"c": pd.Categorical(levels)}))
    with pytest.raises(ValueError, match=f"Cannot export column 'c'.*{words}"):
        weald.to_onnx(model)


def test_classes_that_are_spelt_alike_are_refused():
    model = weald.DecisionTreeClassifier().fit(np.eye(2), [0, 1])
    alike = replace(model.model_.target, classes=np.array([1, "1"], object))  # As format 1 allowed.
    model.model_ = model.model_.with_output(target=alike)
    with pytest.raises(ValueError, match="spelt alike"):
        weald.to_onnx(model)


def test_oblique_splits_are_refused():
    X, _ = numbers()
    model = weald.DecisionTreeClassifier(split_type="oblique").fit(X, X[:, 0] > X[:, 1])
    with pytest.raises(ValueError, match="This model has oblique splits"):
        weald.to_onnx(model)


def test_what_is_not_a_fitted_model_of_wealds_is_refused():
    X, y = numbers()
    for unfitted in weald.SoftTreeRegressor(), weald.ConformalClassifier():
        with pytest.raises(NotFittedError):
            weald.to_onnx(unfitted)
    with pytest.raises(TypeError, match="not a Ridge"):
        weald.to_onnx(weald.ConformalRegressor(Ridge()).fit(X, y))
    with pytest.raises(TypeError, match="not a Pipeline"):
        weald.to_onnx(make_pipeline(weald.DecisionTreeRegressor()).fit(X, y))


@pytest.mark.parametrize("kind", [weald.RandomForestRegressor, weald.RandomForestClassifier])
def test_a_model_over_the_limit_is_refused_and_one_a_little_under_is_not(kind, monkeypatch):
    X, signal = mixed(2000)
    model = kind(40, random_state=0).fit(X, signal.round())
    size = weald.to_onnx(model).ByteSize()
    monkeypatch.setattr(graph, "MAX_BYTES", size - 1)
    with pytest.raises(ValueError, match="at most 2 GiB"):
        weald.to_onnx(model)
    monkeypatch.setattr(graph, "MAX_BYTES", 1.05 * size)
    assert weald.to_onnx(model).ByteSize() == size


def test_without_onnx_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"weald\[onnx\]"):
        weald.to_onnx(tree(np.eye(2)))
