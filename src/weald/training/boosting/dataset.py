"""The rows of one fit, prepared once for any number of boosters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from weald.runtime.arrays import F32
from weald.runtime.streams import stream
from weald.runtime.threads import parallel_map
from weald.tables.binning import bin_columns, learn_bins
from weald.tables.bundling import pack_rows
from weald.tables.encoding import learn_encoder
from weald.tables.examples import Examples
from weald.tables.schema import Schema
from weald.tables.splitting import assign_folds
from weald.training.boosting.affine import Regressors
from weald.training.boosting.losses import Loss
from weald.training.boosting.settings import Constraints

MAX_SET_LEVELS = 32
"""A category with more levels is split by target statistics, as sets of them would overfit."""

_FOLDS = 5
_BINS_STREAM, _FOLDS_STREAM = 0, 1


@dataclass(frozen=True)
class Task:
    """What to learn, whichever rows it is learnt from."""

    schema: Schema
    make_loss: Callable[[], Loss]
    constraints: Constraints
    max_bins: int
    seed: int
    n_threads: int


class Dataset:
    """Binned training rows, followed by any validation rows."""

    def __init__(self, task: Task, train: Examples, validation: Examples | None) -> None:
        self.task, self.n_train = task, len(train)
        self.examples = [train] if validation is None else [train, validation]
        loss, schema = task.make_loss(), task.schema
        self.units = loss.units(train.y)
        self.targets = np.hstack([loss.targets(part.y, self.units) for part in self.examples])
        self.weights = np.concatenate([_relative_weights(part) for part in self.examples])
        weights, targets = self.weights[: self.n_train], self.targets[:, : self.n_train]
        self.weight_bits = 0.0
        if train.weights is not None:
            self.weight_bits = float(np.log2(weights.max()) - np.log2(np.quantile(weights, 0.01)))

        many = np.flatnonzero(schema.n_levels > min(MAX_SET_LEVELS, task.max_bins)).tolist()
        rng = stream(task.seed, _FOLDS_STREAM)
        folds = assign_folds(len(train), _FOLDS, rng, None, train.groups) if many else np.empty(0)
        level_targets = loss.level_targets(targets) if many else targets
        self.encoder, features = learn_encoder(
            train.table, schema.n_levels, many, level_targets, weights, folds
        )
        self.parts = [features, *(self.encoder.encode(part.table) for part in self.examples[1:])]
        rng = stream(task.seed, _BINS_STREAM)
        self.bins = learn_bins(features, schema, many, task.max_bins, rng, task.n_threads)
        self.columns = bin_columns(self.parts, self.bins, task.n_threads)
        self.rows = pack_rows(self.columns, self.bins, task.n_threads)

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @cached_property
    def regressors(self) -> Regressors:
        """The features for affine leaves: all but categories and those that are mostly zero."""
        eligible = ~self.bins.categorical & (self.bins.zero_bin < 0)
        features = self.bins.feature[eligible].tolist()
        values = np.empty((self.n_rows, len(features)), np.float32)

        def standardise(j: int) -> tuple[float, float]:
            x = np.concatenate([part.column(features[j]) for part in self.parts])
            finite = x[: self.n_train][np.isfinite(x[: self.n_train])]
            if len(finite) == 0:
                finite = np.zeros(1)
            # The bulk sets the scale, and values far from it count as no further than its edge.
            low, high = np.quantile(finite[:: len(finite) // 2**16 + 1], [0.001, 0.999])
            bulk = np.clip(finite, low, high)
            centre, scale = bulk.mean(), bulk.std() or 1.0
            np.clip(x, finite.min(), finite.max(), out=x)
            values[:, j] = np.clip((x - centre) / scale, -_MAX_DEVIATIONS, _MAX_DEVIATIONS)
            return centre, scale

        found = parallel_map(standardise, range(len(features)), self.task.n_threads)
        centre, scale = np.array(found).reshape(-1, 2).T.copy()
        return Regressors(values, np.where(eligible, np.cumsum(eligible) - 1, -1), centre, scale)


_MAX_DEVIATIONS = 1e3


def _relative_weights(examples: Examples) -> F32:
    """Give the median row weight 1, so that a penalty means the same beside one huge weight."""
    if examples.weights is None:
        return np.ones(len(examples), np.float32)
    relative: F32 = np.clip(examples.weights / np.median(examples.weights), 1e-18, 1e18)
    return relative.astype(np.float32)
