"""Measure how far new rows lie from a model's training rows: `novelty`."""

from typing import Any

import numpy as np

from weald.cluster.dispatch import lazy
from weald.explain.outputs import explained_model
from weald.runtime.arrays import F64
from weald.runtime.threads import blocks, count_threads, parallel_map
from weald.tables.reading.sources import open_table
from weald.tables.unseen import warn_of_names

_BLOCK_VALUES = 2**19


@lazy
def novelty(model: Any, X: Any) -> F64:
    """Return each row's distance from the training rows, in units of their usual spacing.

    Rows like the training rows get about 1. A level that training never saw, or a missing value in
    a column that had none, makes the distance at least 3. `model` is any of weald's fitted
    estimators.
    """
    fitted = explained_model(model)
    summary, table = fitted.summary, fitted.schema.read(X)
    warn_of_names(fitted.schema, open_table(X).names)
    if summary is None:
        raise ValueError("This tree has only some of its forest's columns; pass the forest.")
    size = max(_BLOCK_VALUES // (table.n_columns + len(summary.centres)), 1)
    parts = blocks(table.n_rows, size) or [slice(0, 0)]
    n_threads = count_threads(model.n_jobs)
    return np.concatenate(parallel_map(lambda x: summary.novelty(table.block(x)), parts, n_threads))
