"""The jackknife+ after the bootstrap: which members never saw a row, and what each predicts."""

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
    """Whether the estimator's own trees are bootstrap fits that leave any row out as often.

    Only weald's keep groups whole. Drawn by weight, a heavy row would never be scored.
    """
    from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor  # Slow to import.

    theirs = RandomForestRegressor, ExtraTreesRegressor
    is_theirs = isinstance(template, theirs) and rows.groups is None
    is_forest = isinstance(template, Forest) or is_theirs
    return bool(is_forest and template.bootstrap and rows.weights is None)


def secret_stream(rows: FitData, rng: np.random.Generator) -> np.random.Generator:
    """Return a stream that also depends on the targets.

    With the seed alone, anyone could draw the samples again, and match each score to its row.
    """
    digest = hashlib.sha256(rows.truth.tobytes()).digest()
    return stream(int.from_bytes(digest), int(rng.integers(2**32)))


def resample(rows: FitData, n_samples: int, rng: np.random.Generator) -> list[I64]:
    """Draw rows, or whole groups, with replacement."""
    everyone = np.arange(len(rows))
    units = everyone if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    n_units = int(units.max()) + 1
    draws = (rng.integers(n_units, size=n_units) for _ in range(n_samples))
    return [everyone.repeat(np.bincount(drawn, minlength=n_units)[units]) for drawn in draws]


def left_out(samples: list[I64], n_rows: int) -> Maskx2:
    """Return whether each row is missing from each sample, (n_rows, n_samples)."""
    return np.array([np.bincount(sample, minlength=n_rows) == 0 for sample in samples]).T


def members_predictions(copies: list[Any], X: Any) -> F64x3:
    """Return (n_rows, d, n_members): of the resampled copies, or of a lone forest's trees."""
    *resampled, whole = copies
    if resampled:
        return np.stack([by_output(copy.predict(X)) for copy in resampled], axis=2)
    if isinstance(whole, Forest):
        predictor, features = whole.model_.member, whole.model_.read(X)
        return predictor.evaluate(features, predictor.reach(features, whole.n_jobs)).swapaxes(1, 2)
    whole.predict(X[:1])  # Its trees know no names, so this checks those.
    matrix = check_array(X, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
    return np.stack([by_output(tree.predict(matrix)) for tree in whole.estimators_], axis=2)
