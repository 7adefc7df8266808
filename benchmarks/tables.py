"""The tables that are measured on: public ones from a folder, and simulated ones."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse


class Split(NamedTuple):
    X: object
    y: np.ndarray
    X_test: object
    y_test: np.ndarray
    classify: bool


class Folder:
    """Parquet files, an `index.json` of their targets and tasks, and the standard UCI splits."""

    def __init__(self, path):
        self.path = Path(path)
        self.index = json.loads((self.path / "index.json").read_text())

    def scored_names(self):
        """Return the tables that accuracy is measured on: one target, under 100,000 rows."""
        return [
            name
            for name, entry in self.index.items()
            if entry["task"] != "multioutput" and entry["rows"] < 100_000
        ]

    def whole(self, name):
        """Return a table's inputs and its targets, as two frames."""
        entry = self.index[name]
        table = pd.read_parquet(self.path / entry["file"])
        return table.drop(columns=entry["targets"]), table[entry["targets"]]

    def splits(self, name, every=False):
        """Yield three splits of a table under 5,000 rows, and one of a larger table.

        With `every`, yield all the standard splits of a UCI table.
        """
        entry, (X, Y) = self.index[name], self.whole(name)
        y = Y.iloc[:, 0].to_numpy()
        with np.load(self.path / "uci_splits.npz") as published:
            tests = published.get(name)
        for seed in range(len(tests) if every else 3 if len(X) < 5000 else 1):
            shuffled = np.random.default_rng(seed).permutation(len(X))
            test = shuffled[: len(X) // 5] if tests is None else tests[seed]
            train = shuffled[np.isin(shuffled, test, invert=True)]
            classify = entry["task"] != "regression"
            yield Split(X.iloc[train], y[train], X.iloc[test], y[test], classify)


class FieldTable:
    """A Parquet table whose `is_test` column marks its test rows, with its entry in the index."""

    def __init__(self, folder, name, entry):
        table = pd.read_parquet(folder / entry["file"])
        is_test = table.pop("is_test")
        self.name, self.entry = name, entry
        self.train, self.test = table[~is_test], table[is_test]
        inputs = table.drop(columns=entry["targets"])
        self.X, self.X_test = inputs[~is_test], inputs[is_test]
        self.y, self.y_test = (x[entry["targets"][0]].to_numpy() for x in (self.train, self.test))
        dummies = pd.get_dummies(inputs, drop_first=True, dtype=float)
        dummies = dummies.fillna(dummies[~is_test].median())
        self.dummies, self.dummies_test = dummies[~is_test], dummies[is_test]


def simulate_dense(n_rows, seed=0):
    """Return 28 normal float32 columns, of which 17 bear on a noisy binary label."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 28), dtype=np.float32)
    x = X.T
    products = np.sin(2 * x[0]) * x[1] + x[2] * x[3] + 0.3 * x[16] ** 2
    gated_sum = np.where(x[15] > 0, x[5:15].sum(axis=0) / 2, 0)
    margin = products + np.abs(x[4]) + gated_sum - 1.1
    return X, (margin + 0.7 * rng.logistic(size=n_rows) > 0).astype(np.int32)


def dense_split(n_rows):
    return Split(*simulate_dense(n_rows), *simulate_dense(200_000, seed=1), classify=True)


def simulate_skewed(n_rows, seed=0):
    """Return 37 columns as businesses have them: amounts, counts, flags, grades and gaps."""
    rng = np.random.default_rng(seed)
    amounts = rng.lognormal(0, np.linspace(0.5, 2.5, 10), (n_rows, 10))
    amounts[:, :3] *= rng.random((n_rows, 3)) < 0.3
    counts = rng.poisson(np.geomspace(0.2, 20, 9), (n_rows, 9))
    flags = rng.random((n_rows, 8)) < np.geomspace(0.03, 0.5, 8)
    grades = rng.integers(0, [3, 4, 5, 7, 12, 24], (n_rows, 6))
    gaps = np.where(rng.random((n_rows, 4)) < 0.2, np.nan, rng.exponential(size=(n_rows, 4)))
    margin = (
        np.log1p(amounts[:, ::2]) @ [0.6, -0.5, 0.4, 0.3, -0.3]
        + np.sqrt(counts[:, 5]) * flags[:, 7]
    )
    margin += np.sin(grades[:, 5] / 4) * (counts[:, 2] > 0) + flags[:, 3] * (grades[:, 1] - 1.5)
    margin += np.nan_to_num(gaps[:, 0], nan=2) * flags[:, 6] - 0.1 * counts[:, 7] - 0.8
    X = np.hstack([amounts, counts, flags, grades, gaps], dtype=np.float32)
    return X, (margin + 0.7 * rng.logistic(size=n_rows) > 0).astype(np.int32)


def skewed_split(n_rows):
    return Split(*simulate_skewed(n_rows), *simulate_skewed(200_000, seed=1), classify=True)


def sparse_split():
    """Return 200,000 rows of 5,000 columns, 0.5% filled. One column in ten bears on the label."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((250_000, 5000), density=0.005, format="csr", dtype=np.float32, rng=rng)
    effects = rng.normal(0, 4, 5000) * (rng.random(5000) < 0.1)
    y = (X @ effects + rng.logistic(size=X.shape[0]) > 0).astype(np.int32)
    X = sparse.csr_matrix(X)
    return Split(X[:200_000], y[:200_000], X[200_000:], y[200_000:], classify=True)


def with_category_dtypes(split):
    """Return the split as every library takes it: text as categories, classes as 0, 1, ..."""
    both = pd.concat([split.X, split.X_test], ignore_index=True)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    y = np.concatenate([split.y, split.y_test])
    if split.classify:
        y = np.unique(y, return_inverse=True)[1]
    n = len(split.y)
    return Split(both[:n], y[:n], both[n:], y[n:], split.classify)
