"""The rows of one fit, prepared once for any number of boosters."""

import math
import threading

import numpy as np

from weald.models.model import Model
from weald.runtime.arrays import F64x2
from weald.runtime.streams import stream
from weald.runtime.threads import parallel_map
from weald.tables.examples import Examples
from weald.tables.features.feature_map import MAX_SET_LEVELS, encode_for_training
from weald.training.boosting.data.binning import bin_columns, learn_bins
from weald.training.boosting.data.bundling import pack_rows
from weald.training.boosting.grower.affine import Regressors
from weald.training.boosting.settings import LearningTask

FOLDS_STREAM, JITTER_STREAM, HOLD_OUT_STREAM, DROP_STREAM = range(1, 5)


class Dataset:
    """Binned training rows, followed by any validation rows. `earlier` is a model to add to.

    `n_train` and `n_rows` count the rows that are here. `share` is that of the training rows.
    """

    def __init__(
        self,
        task: LearningTask,
        train: Examples,
        validation: Examples | None,
        earlier: Model | None,
    ) -> None:
        self.task, self.earlier, self.n_train = task, earlier, len(train)
        self.examples = [train] if validation is None else [train, validation]
        self.shard, self.n_all_rows = train.shard, sum(x.shard.n_rows for x in self.examples)
        loss = task.make_loss()
        self.units = loss.units(self.shard.sample(train.y))
        self.targets = np.hstack([loss.targets(part.y, self.units) for part in self.examples])
        self.weights = np.concatenate([part.relative_weights() for part in self.examples])
        self.n_rows, weights = len(self.weights), self.weights[: self.n_train]
        self.heaviest, self.weight_bits = 1.0, 0.0
        if train.weights is not None:
            light, self.heaviest = np.quantile(self.shard.sample(weights), [0.01, 1]).tolist()
            self.weight_bits = math.log2(self.heaviest / light)

        self.feature_map, features = encode_for_training(
            train, task.schema.n_levels, MAX_SET_LEVELS,
            lambda: loss.level_targets(self.targets[:, : self.n_train]), weights,
            stream(task.seed, FOLDS_STREAM), None if earlier is None else earlier.feature_map,
            task.schema.ranks(task.directions != 0),
        )  # fmt: skip
        self.parts = [
            features,
            *(self.feature_map.encode(part.table) for part in self.examples[1:]),
        ]
        self.bins = learn_bins(
            features, task.schema, self.feature_map.source.tolist(), task.max_bins, self.shard,
            task.n_threads,
        )  # fmt: skip
        self.columns = bin_columns(self.parts, self.bins, task.n_threads)
        self.rows = pack_rows(self.columns, self.bins, task.n_threads)
        self.n_held_groups = 0 if validation is None else validation.holdout.count_groups()
        self._regressors: Regressors | None = None
        self._lock = threading.Lock()

    def earlier_scores(self) -> F64x2 | None:
        if self.earlier is None:
            return None
        predictor = self.earlier.predictor
        raw = np.vstack([predictor.predict(part, self.task.n_threads) for part in self.parts])
        return np.ascontiguousarray(((raw - self.units.centre) / self.units.scale).T)

    @property
    def regressors(self) -> Regressors:
        """The features for affine leaves: all but categories and those that are mostly zero.

        Python 3.11's `cached_property` would hold one lock for all datasets as it waits for peers.
        """
        with self._lock:
            self._regressors = self._regressors or self._standardise()
        return self._regressors

    def _standardise(self) -> Regressors:
        eligible = ~self.bins.categorical & (self.bins.zero_bin < 0)
        features, n_train = self.bins.feature[eligible].tolist(), self.shard.n_rows
        samples = self.shard.gather(
            np.arange(0, n_train, n_train // 4096 + 1),
            lambda rows: self.parts[0].take(rows).columns(self.bins.feature[eligible]),
        )
        values = np.empty((self.n_rows, len(features)), np.float32)

        def standardise(j: int) -> tuple[float, float]:
            x = np.concatenate([part.column(features[j]) for part in self.parts])
            sample = np.sort(samples[np.isfinite(samples[:, j]), j])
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
