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
TIMED = [Family(x.cls, x.quick, x.held_out, {}, "Timed") for x in FAMILIES[:4:3]]
WRAPPERS = [
    Family(wrapper, {"estimator": tree(max_depth=3), "cv": 2}, {}, {})
    for wrapper, tree in [
        (weald.ConformalRegressor, weald.DecisionTreeRegressor),
        (weald.ConformalClassifier, weald.DecisionTreeClassifier),
    ]
]


def converted(X, y):
    from catboost import CatBoostRegressor

    options = {"cat_features": ["colour", "town"], "allow_writing_files": False, "verbose": 0}
    return weald.convert(
        CatBoostRegressor(iterations=9, **options).fit(X[:60], y[:60]), X[60:], y[60:]
    )


def ranker(X, y):
    return weald.GradientBoostingRanker(n_estimators=5).fit(
        X, y > 0, groups=np.arange(len(X)) // 10
    )


def fitter(family):
    def fit(X, signal):
        if family in TIMED:
            X, signal = with_time_and_text(X, "2020-01-01"), signal + np.arange(len(X)) / 10
        return family.holding_out().fit(X, family.target(signal))

    return fit


MAKERS = {x.name: fitter(x) for x in FAMILIES + WRAPPERS + TIMED}
MAKERS |= {"TreeEnsembleRegressor": converted, "GradientBoostingRanker": ranker}


def path_of(name):
    return STORED / str(FORMAT_VERSION) / f"{name}.weald"


def unpickle(path):
    """Return the estimator, and then its `Model` if it has one."""
    return pickle.loads(lzma.decompress(path.with_suffix(".pickle.xz").read_bytes()))


def with_time_and_text(X, start):
    when = pd.date_range(start, periods=len(X), freq="175h", tz="Europe/Paris")
    return X.assign(
        when=when, note=[f"{x} paint from yesterday {k}" for k, x in enumerate(X.colour)]
    )


def rows_for(model):
    is_timed = "when" in model.feature_names_in_
    return with_time_and_text(ROWS, "2021-11-01") if is_timed else ROWS


def predictions(model):
    """Return all that a model says of the stored rows, as one matrix."""
    if hasattr(model, "predict_set"):
        return model.predict_set(ROWS)
    if hasattr(model, "predict_interval"):
        return np.column_stack(model.predict_interval(ROWS))
    if hasattr(model, "classes_") or hasattr(model, "top_k"):
        return answer(model, ROWS)
    return np.column_stack(model.predict(rows_for(model), return_std=True))


@pytest.mark.parametrize("name", MAKERS)
def test_each_family_is_stored_in_the_current_format(name):
    assert type(weald.load(path_of(name))) is type(unpickle(path_of(name))[0])
    assert name.endswith(type(weald.load(path_of(name))).__name__)


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.weald")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_stored_model_predicts_as_it_did(path):
    expected = np.loadtxt(path.with_suffix(".txt"))
    unpickled, model = unpickle(path)
    for estimator in weald.load(path), unpickled:
        np.testing.assert_allclose(predictions(estimator), expected, rtol=1e-9, atol=1e-12)
    if model is not None:
        rows = rows_for(unpickled)
        np.testing.assert_array_equal(model.raw(rows, 1), unpickled.model_.raw(rows, 1))


if __name__ == "__main__":
    for name, fit in MAKERS.items():
        if not (path := path_of(name)).exists():
            path.parent.mkdir(exist_ok=True)
            weald.save(fit(*mixed(100)), path)
            np.savetxt(path.with_suffix(".txt"), predictions(weald.load(path)))
        if not (pickled := path.with_suffix(".pickle.xz")).exists():
            estimator = weald.load(path)
            pair = estimator, getattr(estimator, "model_", None)
            pickled.write_bytes(lzma.compress(pickle.dumps(pair, protocol=5)))
