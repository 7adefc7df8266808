"""Fit the ridge regressions of a text column, cross-fitted so that no row sees its own target."""

import numpy as np
from scipy import sparse

from weald.runtime.arrays import Array, F64x2
from weald.tables.features.target_statistics import slots_of
from weald.tables.features.text_features import TextFeatures
from weald.tables.table import Table
from weald.tables.text.tokens import TextMatrix

_MAX_STEPS, _TOLERANCE = 60, 1e-3


def learn_text_features(
    table: Table, column: int, n_levels: int, targets: Array, weights: Array, folds: Array
) -> tuple[TextFeatures, F64x2]:
    """Learn a score for each row of `targets`, (n_targets, n_rows), in which NaN is a gap.

    Also return the training rows' features, whose scores come from the other folds. Besides its
    n-grams, each level has an indicator of its own, and so has a missing text.
    """
    whole, corpus = Table(table.data, None, table.texts), table.texts[column].corpus
    matrix, slots = _with_indicators(whole, column, n_levels)
    texts, n_folds = table.text_numbers(column) % len(slots), int(folds.max(initial=0)) + 1
    shape, n_buckets = (len(slots), n_folds), corpus.matrix.buckets.shape[1]
    has_text = np.r_[np.bincount(texts, minlength=len(slots))[:-1] > 0, False]
    typical = corpus.components[has_text[:-1]].sum(axis=0) / max(has_text.sum(), 1)
    components = np.vstack([corpus.components, typical])
    examples = np.full(n_levels + 2, -1)  # For each level, a text that spells it.
    examples[slots[slots < n_levels]] = np.flatnonzero(slots < n_levels)

    by_level, by_bucket, by_row = [], [], []
    for y in targets:
        known = np.where(np.isnan(y), 0.0, weights)
        counts, totals = (
            np.bincount(texts * n_folds + folds, x, np.prod(shape)).reshape(shape)
            for x in (known, known * np.nan_to_num(y))
        )
        counts, totals = map(_without_each_fold, (counts, totals))
        means, coefficients = fit_ridge(matrix, counts, totals, corpus.vocabulary.penalty)
        scores = means + matrix.times(coefficients)
        is_unknown = np.arange(n_levels + 2) == n_levels
        by_level.append(np.where(is_unknown, means[-1], scores[examples, -1]))
        by_bucket.append(coefficients[:n_buckets, -1])
        by_row.append(scores[texts, folds])
    parts = np.column_stack([*by_level, components[examples]]), np.column_stack(by_bucket)
    transform = TextFeatures(column, *(x.astype(np.float32) for x in parts))
    features = np.column_stack([*by_row, components[texts]])
    return transform, features.astype(np.float32).astype(np.float64)


def fit_ridge(
    matrix: TextMatrix, counts: F64x2, totals: F64x2, penalty: float | Array
) -> tuple[Array, F64x2]:
    """Solve several ridge regressions at once, by conjugate gradients.

    `counts` and `totals` are each text's weight and weighted sum of targets, (n_texts, n_problems).
    Return each problem's mean target, and its coefficients, (n_buckets, n_problems).
    """

    def dot(a: F64x2, b: F64x2) -> Array:
        return np.asarray(np.einsum("bp,bp->p", a, b))

    means = totals.sum(axis=0) / counts.sum(axis=0).clip(1e-300)
    residual = matrix.transposed_times(totals - counts * means)
    coefficients, direction, size = 0 * residual, residual, dot(residual, residual)
    enough = _TOLERANCE**2 * size
    for _ in range(_MAX_STEPS):
        if not (is_open := size > enough).any():
            break
        image = matrix.transposed_times(counts * matrix.times(direction)) + penalty * direction
        step = is_open * size / dot(direction, image).clip(1e-300)
        coefficients, residual = coefficients + step * direction, residual - step * image
        size, before = dot(residual, residual), size
        direction = residual + size / before.clip(1e-300) * direction
    return means, coefficients


def _without_each_fold(sums: F64x2) -> F64x2:
    """Turn sums by fold into those of all folds but each in turn, and then of all."""
    totals = sums.sum(axis=1, keepdims=True)
    return np.hstack([totals - sums, totals])


def _with_indicators(table: Table, column: int, n_levels: int) -> tuple[TextMatrix, Array]:
    """Return a matrix of the corpus and then of a missing text, and the slot of each."""
    (tokens, buckets), numbers = table.texts[column].corpus.matrix, table.text_numbers(column)
    slots = np.full(tokens.shape[0] + 1, n_levels)
    slots[numbers] = slots_of(table.column(column), n_levels).clip(max=n_levels)
    slots[-1], has_slot = n_levels + 1, np.r_[slots[:-1] < n_levels, True]
    cells = np.flatnonzero(has_slot), slots[has_slot]
    indicators = sparse.csr_array((np.ones(len(cells[0])), cells), (len(slots), n_levels + 2))
    tokens = sparse.vstack([tokens, sparse.csr_array((1, tokens.shape[1]))])
    buckets = sparse.block_diag([buckets, sparse.eye_array(n_levels + 2)], "csr")
    return TextMatrix(sparse.hstack([tokens, indicators], "csr"), buckets), slots
