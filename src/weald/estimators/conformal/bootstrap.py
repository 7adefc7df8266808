"""Resample rows and collect out-of-bag predictions for "oob", the jackknife+ after bootstrap."""

import hashlib
from typing import Any

import numpy as np
from sklearn.utils import check_array

from weald.estimators.base.forest import Forest
from weald.estimators.conformal.bands import by_output
from weald.estimators.wrapping.fitting import FitData
from weald.runtime.arrays import I64, F64x3, Maskx2
from weald.runtime.streams import stream


def is_bagged(template: Any, rows: FitData) -> bool:
    """Tell whether the estimator is a forest whose trees leave every row out equally often.

    Its trees can then serve as the resamples. Only weald's forests keep groups whole, and if rows
    were drawn by weight, a heavy row would never be scored.
    """
    from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor  # Slow to import.

    sklearn_forests = RandomForestRegressor, ExtraTreesRegressor
    is_sklearns = isinstance(template, sklearn_forests) and rows.groups is None
    is_forest = isinstance(template, Forest) or is_sklearns
    return bool(is_forest and template.bootstrap and rows.weights is None)


def data_dependent_stream(rows: FitData, rng: np.random.Generator) -> np.random.Generator:
    """Return a random stream that also depends on the targets.

    With the seed alone, anyone could draw the samples again, and match each score to its row.
    """
    digest = hashlib.sha256(rows.truth.tobytes()).digest()
    return stream(int.from_bytes(digest), int(rng.integers(2**32)))


def resample(rows: FitData, n_samples: int, rng: np.random.Generator) -> list[I64]:
    """Return bootstrap samples of the rows, or of whole groups."""
    all_rows = np.arange(len(rows))
    units = all_rows if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    n_units = int(units.max()) + 1
    draws = (rng.integers(n_units, size=n_units) for _ in range(n_samples))
    return [all_rows.repeat(np.bincount(drawn, minlength=n_units)[units]) for drawn in draws]


def left_out(samples: list[I64], n_rows: int) -> Maskx2:
    """Return whether each row is missing from each sample, (n_rows, n_samples)."""
    return np.array([np.bincount(sample, minlength=n_rows) == 0 for sample in samples]).T


def members_predictions(copies: list[Any], X: Any) -> F64x3:
    """Return the predictions of the resampled copies, or of a single forest's trees.

    The shape is (n_rows, n_outputs, n_members).
    """
    *resampled, final = copies
    if resampled:
        return np.stack([by_output(copy.predict(X)) for copy in resampled], axis=2)
    if isinstance(final, Forest):
        trees, features = final.model_.member, final.model_.read(X)
        return trees.evaluate(features, trees.reach(features, final.n_jobs)).swapaxes(1, 2)
    final.predict(X[:1])  # Checks the columns' names, which its trees do not know.
    matrix = check_array(X, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
    return np.stack([by_output(tree.predict(matrix)) for tree in final.estimators_], axis=2)
