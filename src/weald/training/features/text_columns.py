"""Decide which columns hold free text, and choose the ridge penalty of each."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from weald.runtime.arrays import F64, F64x2
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.runtime.warning import warn
from weald.tables.examples import Examples
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.tables.names import quote_list
from weald.tables.reading.columns import error_context
from weald.tables.schema import Schema
from weald.tables.text.tokens import LETTER, TextMatrix
from weald.training.features.text_ridge import fit_ridge

_LONG_WORD = re.compile(LETTER + "{4,}")
_FEWEST_TEXTS, _TRIED_TEXTS, _TRIED_CLASSES, _FOLDS = 16, 3000, 8, 5
_PROSE_WORDS, _FEWEST_WORDS = 4.0, 5
_PENALTIES = np.array([0.3, 1.0, 3.0, 10.0])
_SIGNIFICANT = 2.5  # In standard errors.


def find_text_columns(
    given: Any, schema: Schema, train: Examples, constrained: Collection[int]
) -> dict[int, float]:
    """Return the penalty of each column that `text_features` names or implies. Collective.

    "auto" takes prose, and shorter texts whose words predict the target of texts that were not
    seen. So names, codes and plain categories are left as they are.
    """
    is_auto, found = isinstance(given, str) and given == "auto", {}
    columns = sorted({*schema.levels} - {*constrained}) if is_auto else _read(given, schema)
    for j in columns:
        require(j not in constrained, f"The text {schema.label(j)!r} cannot have a monotonic_cst.")
        tried = np.sort(stream(0).permutation(schema.n_levels[j])[:_TRIED_TEXTS])
        texts = [str(schema.levels[j][k]) for k in tried.tolist()]
        if is_auto and not _may_be_text(texts, schema.n_levels[j], train.shard.n_rows):
            continue
        means = _mean_targets(train, j, schema.n_levels[j])
        penalty, significance = _try_ridge(texts, means[tried])
        is_prose = np.mean([len(x.split()) for x in texts] or 0) >= _PROSE_WORDS
        if not is_auto or is_prose or significance > _SIGNIFICANT:
            found[j] = penalty
    if train.shard.is_whole or not found:
        return found
    problem = f"The text in {quote_list(list(map(schema.label, found)))} cannot be read on Dask"
    require(is_auto, f"{problem}. Set text_features=None, or fit in memory.")
    warn("text", f"{problem}, so it is taken as categories. Set text_features=None to accept that.")
    return {}


def _read(given: Any, schema: Schema) -> list[int]:
    with error_context("text_features"):
        columns = [] if given is None else schema.positions(given)
        for j in columns:
            require(j in schema.levels, f"{schema.label(j)!r} holds numbers or times, and not text")
    return columns


def _may_be_text(texts: list[str], n_levels: int, n_rows: int) -> bool:
    """Tell whether a column has many distinct values, most with words, which vary too."""
    if n_levels <= MAX_SET_LEVELS and n_levels < max(n_rows / 2, _FEWEST_TEXTS):
        return False
    words = list(map(_LONG_WORD.findall, texts))
    return sum(map(bool, words)) >= len(texts) / 2 and len(set().union(*words)) >= _FEWEST_WORDS


def _mean_targets(train: Examples, j: int, n_levels: int) -> F64x2:
    """Return each level's mean of each output, or of the first classes' indicators. Collective."""
    y = train.filled().y
    y = y[:, None] if y.ndim == 1 else y
    codes, comm = train.table.column(j), train.shard.comm
    if y.dtype.kind != "f":
        y = np.hstack([y % _TRIED_CLASSES == k for k in range(_TRIED_CLASSES)])
    slots = np.nan_to_num(codes, nan=n_levels).astype(np.intp)
    counts = comm.sum(np.bincount(slots, minlength=n_levels + 1)).clip(1)
    means = [comm.sum(np.bincount(slots, x / counts[slots], n_levels + 1)) for x in y.T]
    return np.array(means).T


def _try_ridge(texts: list[str], y: F64x2) -> tuple[float, float]:
    """Cross-validate over distinct texts. Return the best penalty, and the z-score of its skill."""
    import scipy.stats

    y = y[:, np.ptp(y, axis=0) > 0] if len(y) else y
    if len(texts) < _FOLDS or not y.size:
        return 1.0, 0.0
    hashed, folds = TextMatrix.of(texts), stream(0).permutation(len(texts)) % _FOLDS
    kept, n_texts = np.unique((hashed.tokens @ hashed.buckets).indices, return_counts=True)
    matrix = hashed.weighted(kept, 1 + np.log((1 + len(texts)) / (1 + n_texts)))
    counts = np.tile(1.0 * (folds[:, None] != np.arange(_FOLDS)), len(_PENALTIES))
    errors, products = np.zeros(len(_PENALTIES)), np.zeros((len(texts), len(_PENALTIES)))
    for target in scipy.stats.zscore(scipy.stats.rankdata(y, axis=0)).T:
        totals = counts * target[:, None]
        scores = matrix.times(fit_ridge(matrix, counts, totals, _PENALTIES.repeat(_FOLDS))[1])
        held_out: F64 = scores.reshape(len(texts), -1, _FOLDS)[np.arange(len(texts)), :, folds]
        errors += ((held_out - target[:, None]) ** 2).sum(axis=0)
        products += (held_out - held_out.mean(axis=0)) * target[:, None]
    skill = products[:, best := errors.argmin()]
    return float(_PENALTIES[best]), float(skill.mean() / (skill.std() or 1.0) * np.sqrt(len(skill)))
