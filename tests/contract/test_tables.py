"""The tables and targets that every estimator takes, and the shapes of its answers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from families import (
    assert_same,
    every_classifier,
    every_estimator,
    every_family,
    every_regressor,
    fitted,
    mixed,
    numbers,
    reloaded,
    spread,
)
from scipy import sparse

CONTAINERS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "object": lambda X: X.astype(object),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("c"),
    "polars": pl.DataFrame,
    "arrow": lambda X: pa.table({f"c{j}": column for j, column in enumerate(X.T)}),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
}


@every_estimator
def test_every_container_of_numbers_gives_the_same_model(family):
    X, signal = numbers(n_columns=8)
    rng = np.random.default_rng(1)
    X[rng.random(X.shape) < [0.2, 0.2, 0.5, 0.5, 0.97, 0.97, 0.97, 1]] = 0
    X[rng.random(len(X)) < 0.1, 1] = np.nan
    y = family.target(signal + 3 * X[:, 4])
    model = family.holding_out().fit(X, y)
    for convert in CONTAINERS.values():
        twin = family.holding_out().fit(other := convert(X), y)
        assert_same(model, twin, X, other)
        assert_same(model, twin, other, X)


@every_estimator
@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda X: X.astype({"colour": "category", "town": object}),
    ],
    ids=["polars", "arrow", "nullable", "category"],
)
def test_every_container_of_text_gives_the_same_model(family, convert):
    X, signal = mixed()
    y = family.target(signal)
    model, twin = fitted(family), family.holding_out().fit(convert(X), pl.Series(y))
    assert_same(model, twin, X, convert(X))
    assert_same(model, twin, convert(X), X)
    assert list(twin.feature_names_in_) == list(X.columns)


@every_classifier
@pytest.mark.parametrize(
    "labels",
    [[False, True], [-3, 10**12], ["a", "b", "é"], np.arange(3).astype("M8[D]")],
    ids=["boolean", "integer", "text", "date"],
)
def test_any_labels_come_back_as_they_were(family, labels, tmp_path):
    codes = np.arange(120) % len(labels)
    X, y = codes[:, None], np.array(labels)[codes]
    model = reloaded(family().fit(X, y), tmp_path)
    np.testing.assert_array_equal(model.classes_, labels, strict=True)
    np.testing.assert_array_equal(model.predict(X), y, strict=True)
    np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), codes)


@every_regressor
def test_several_outputs_add_a_trailing_axis(family):
    X, signal = numbers()
    y = pd.DataFrame({"large": 1e4 * signal, "small": 1e-4 * X[:, 3]})
    model = family.holding_out().fit(X, y)
    assert model.predict(X).shape == spread(model, X).shape == y.shape
    most = 0.85 if family.is_optimal else 0.5  # It has four leaves for both outputs.
    assert ((family().fit(X, y).predict(X) - y).std() < most * y.std()).all()
    assert family().fit(X, y[["large"]]).predict(X).shape == (len(X),)


@every_family
def test_importances_are_shares_by_column(family):
    X, signal = mixed(1000)
    X["noise"], X["constant"] = np.random.default_rng(1).random(len(X)), 1
    shares = pd.Series(
        family.smooth().fit(X, family.target(signal)).feature_importances_, X.columns
    )
    assert shares.sum() == pytest.approx(1)
    assert 0 == shares["constant"] <= shares["noise"] < shares[["size", "colour", "town"]].min()
