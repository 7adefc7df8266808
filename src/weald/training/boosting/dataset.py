"""The rows of one fit, prepared once for any number of boosters."""

from functools import cached_property

import numpy as np

from weald.models.model import Model
from weald.runtime.arrays import F32, F64x2
from weald.runtime.streams import stream
from weald.runtime.threads import parallel_map
from weald.tables.binning import bin_columns, learn_bins
from weald.tables.bundling import pack_rows
from weald.tables.encoding import MAX_SET_LEVELS, encode_for_training
from weald.tables.examples import Examples
from weald.training.boosting.affine import Regressors
from weald.training.boosting.settings import Task

BINS_STREAM, FOLDS_STREAM, JITTER_STREAM, HOLD_OUT_STREAM, DROP_STREAM = range(5)


class Dataset:
    """Binned training rows, followed by any validation rows. `earlier` is a model to add to."""

    def __init__(
        self, task: Task, train: Examples, validation: Examples | None, earlier: Model | None
    ) -> None:
        self.task, self.earlier, self.n_train = task, earlier, len(train)
        self.examples = [train] if validation is None else [train, validation]
        loss = task.make_loss()
        self.units = loss.units(train.y)
        self.targets = np.hstack([loss.targets(part.y, self.units) for part in self.examples])
        self.weights = np.concatenate([relative_weights(part) for part in self.examples])
        self.n_rows, weights = len(self.weights), self.weights[: self.n_train]
        self.weight_bits = 0.0
        if train.weights is not None:
            self.weight_bits = float(np.log2(weights.max()) - np.log2(np.quantile(weights, 0.01)))

        self.encoder, features = encode_for_training(
            train, task.schema.n_levels, MAX_SET_LEVELS,
            lambda: loss.level_targets(self.targets[:, : self.n_train]), weights,
            stream(task.seed, FOLDS_STREAM), None if earlier is None else earlier.encoder,
        )  # fmt: skip
        self.parts = [features, *(self.encoder.encode(part.table) for part in self.examples[1:])]
        rng, skipped = stream(task.seed, BINS_STREAM), self.encoder.source.tolist()
        self.bins = learn_bins(features, task.schema, skipped, task.max_bins, rng, task.n_threads)
        self.columns = bin_columns(self.parts, self.bins, task.n_threads)
        self.rows = pack_rows(self.columns, self.bins, task.n_threads)

    def earlier_scores(self) -> F64x2 | None:
        if self.earlier is None:
            return None
        predictor = self.earlier.predictor
        raw = np.vstack([predictor.predict(part, self.task.n_threads) for part in self.parts])
        return np.ascontiguousarray(((raw - self.units.centre) / self.units.scale).T)

    @cached_property
    def n_held_groups(self) -> int:
        """The number of validation rows, counting those of one group as one."""
        held = self.examples[1]
        return len(held if held.groups is None else np.unique(held.groups))

    @cached_property
    def regressors(self) -> Regressors:
        """The features for affine leaves: all but categories and those that are mostly zero."""
        eligible = ~self.bins.categorical & (self.bins.zero_bin < 0)
        features = self.bins.feature[eligible].tolist()
        values = np.empty((self.n_rows, len(features)), np.float32)

        def standardise(j: int) -> tuple[float, float]:
            x = np.concatenate([part.column(features[j]) for part in self.parts])
            sample = x[: self.n_train : self.n_train // 4096 + 1]
            sample = np.sort(sample[np.isfinite(sample)])
            centre = sample[len(sample) // 2] if len(sample) else 0.0
            with np.errstate(over="ignore"):
                gaps = np.abs(sample - centre)
                scale = np.median(gaps[gaps > 0]) if gaps.any() else 1.0
                if not 1e-100 < scale < 1e100:  # A slope could overflow, so it gets none.
                    x, centre, scale = np.full_like(x, np.nan), 0.0, 1.0
                values[:, j] = (x - centre) / scale
            return centre, scale

        found = parallel_map(standardise, range(len(features)), self.task.n_threads)
        centre, scale = np.array(found).reshape(-1, 2).T.copy()
        return Regressors(values, np.where(eligible, np.cumsum(eligible) - 1, -1), centre, scale)


def relative_weights(examples: Examples) -> F32:
    """Give a typical row weight 1, so that a penalty means the same beside one huge weight."""
    weights = examples.weights
    if weights is None:
        return np.ones(len(examples), np.float32)
    weights = weights / np.quantile(weights, 0.95, method="lower")
    relative: F32 = np.clip(weights / np.minimum(weights, 1).mean(), 1e-18, 1e18)
    return relative.astype(np.float32)
