"""Files and pickles of every format version still open, and predict as they did.

A pickle names the modules that its classes are in, so those must stay where they are.
Run this file to store the families that the current version lacks. Never replace a released file.
"""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, Family, answer, mixed

import weald
from weald.models.migration import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")
ROWS = pd.read_csv(STORED / "rows.csv")
WRAPPERS = [
    Family(wrapper, {"estimator": tree(max_depth=3), "cv": 2}, {}, {})
    for wrapper, tree in [
        (weald.ConformalRegressor, weald.DecisionTreeRegressor),
        (weald.ConformalClassifier, weald.DecisionTreeClassifier),
    ]
]


def path_of(family):
    return STORED / str(FORMAT_VERSION) / f"{family.name}.weald"


def unpickle(path):
    """Return the estimator, and then its `Model` if it has one."""
    return pickle.loads(lzma.decompress(path.with_suffix(".pickle.xz").read_bytes()))


def predictions(model):
    """Return all that a model says of the stored rows, as one matrix."""
    if hasattr(model, "predict_set"):
        return model.predict_set(ROWS)
    if hasattr(model, "predict_interval"):
        return np.column_stack(model.predict_interval(ROWS))
    if hasattr(model, "classes_"):
        return answer(model, ROWS)
    return np.column_stack(model.predict(ROWS, return_std=True))


@pytest.mark.parametrize("family", FAMILIES + WRAPPERS, ids=lambda family: family.name)
def test_each_family_is_stored_in_the_current_format(family):
    assert type(weald.load(path_of(family))) is type(unpickle(path_of(family))[0]) is family.cls


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.weald")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_stored_model_predicts_as_it_did(path):
    expected = np.loadtxt(path.with_suffix(".txt"))
    unpickled, model = unpickle(path)
    for estimator in weald.load(path), unpickled:
        np.testing.assert_allclose(predictions(estimator), expected, rtol=1e-9, atol=1e-12)
    if model is not None:
        np.testing.assert_array_equal(model.raw(ROWS, 1), unpickled.model_.raw(ROWS, 1))


if __name__ == "__main__":
    X, signal = mixed(100)
    for family in FAMILIES + WRAPPERS:
        if not (path := path_of(family)).exists():
            path.parent.mkdir(exist_ok=True)
            weald.save(family.holding_out().fit(X, family.target(signal)), path)
            np.savetxt(path.with_suffix(".txt"), predictions(weald.load(path)))
        if not (pickled := path.with_suffix(".pickle.xz")).exists():
            estimator = weald.load(path)
            pair = estimator, getattr(estimator, "model_", None)
            pickled.write_bytes(lzma.compress(pickle.dumps(pair, protocol=5)))
