"""MARS's backward pass: drop one term at a time, and keep the set of least GCV."""

import numpy as np
from scipy.linalg import qr, solve_triangular

from weald.runtime.arrays import F64, I64, F64x2

_PAIR_COST = 5.0  # Friedman suggests 3, which keeps more terms of noise.


def prune_terms(columns: F64x2, y: F64, n_rows: float, max_terms: int) -> tuple[I64, F64]:
    """Return the terms to keep, of `columns` (n_terms, n_rows), and their coefficients.

    The first term is the constant, and stays. GCV is the squared error over (1 - C / `n_rows`)²,
    where C counts each term, and `_PAIR_COST` more for the choice of each pair's knot.
    """
    lengths = np.linalg.norm(columns, axis=1)
    triangle: F64x2 = qr(np.vstack([columns / lengths[:, None], y]).T, mode="raw")[1]
    kept, least, best = np.arange(len(columns)), np.inf, (np.zeros(1, np.int64), np.zeros(1))
    while size := len(kept):
        own = qr(triangle[:, np.append(kept, -1)], mode="raw")[1]
        inverse = solve_triangular(own[:size, :size], np.eye(size))
        coefficients, error = inverse @ own[:size, size], (own[size:, size] ** 2).sum()
        freedom = 1 - (size + _PAIR_COST * (size - 1) / 2) / n_rows
        score = (error + 1e-20 * (y @ y)) / freedom**2 if freedom > 0 else np.inf
        if size <= max_terms and score <= least:
            least, best = score, (kept, coefficients / lengths[kept])
        rises = coefficients**2 / (inverse**2).sum(axis=1)
        kept = np.delete(kept, 1 + rises[1:].argmin() if size > 1 else 0)
    return best
