"""`Dataset`: a fit's rows, encoded and binned once for any number of boosters."""

import math
import threading
from typing import NamedTuple

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.output import Link
from weald.runtime.arrays import F64, I64, Array, F32x2, F64x2, Maskx2
from weald.runtime.streams import stream
from weald.runtime.threads import parallel_map
from weald.tables.examples import Examples
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.tables.reading.scalars import Kind
from weald.training.boosting.data.binning import ROWS_PER_THREAD, bin_columns, learn_bins
from weald.training.boosting.data.bundling import pack_rows
from weald.training.boosting.data.starting_line import StartingLine
from weald.training.boosting.data.targets import prepare_targets
from weald.training.boosting.settings import LearningTask
from weald.training.features.feature_map import learn_features, time_transforms

FOLDS_STREAM, NOISE_STREAM, HOLDOUT_STREAM, DART_STREAM, SEARCH_STREAM = range(1, 6)
"""The numbers of a fit's independent random streams."""


class AffineFeatures(NamedTuple):
    """The standardised values of the features that an affine leaf may have a slope on."""

    values: F32x2  # (n_rows, n_columns)
    column: I64  # For each binned feature its column in `values`, or -1.
    centre: F64
    scale: F64


class Dataset:
    """Binned training rows, followed by any validation rows.

    Attributes:
        earlier: the model that a warm start adds to.
        n_train, n_rows: the numbers of training rows and of all rows on this worker.
        n_all_rows: the number of training and validation rows on all workers.
        shard: says which of the training rows this worker holds.
        features: the encoded features of the training rows, and of any validation rows.
        weight_bits: log2 of `max_weight` over a light row's weight.
        eligible: (n_outputs, n_features), the features that each output's trees may use.
    """

    def __init__(
        self,
        task: LearningTask,
        train: Examples,
        validation: Examples | None = None,
        earlier: Model[HardTrees] | None = None,
    ) -> None:
        self.task, self.earlier, self.n_train = task, earlier, len(train)
        self.examples = [train] if validation is None else [train, validation]
        self.shard, self.n_all_rows = train.shard, sum(x.shard.n_rows for x in self.examples)
        loss, schema, cst = task.make_loss(), task.schema, task.monotonic_cst
        self.directions = np.zeros(schema.n_columns, np.int64) if cst is None else cst
        self.targets = targets = prepare_targets(loss, self.examples, task.offset)
        self.scaling, self.n_rows = targets.scaling, len(targets.weights)
        weights = targets.weights[: self.n_train]
        self.max_weight, self.weight_bits = 1.0, 0.0
        if train.weights is not None or task.offset is not None:
            sample = self.shard.sample(weights)
            positive = sample[sample > 0] if sample.any() else np.ones(1)
            light, self.max_weight = np.quantile(positive, [0.01, 1]).tolist()
            self.weight_bits = math.log2(self.max_weight / light)

        def encoding_targets() -> Array:
            loss.bind_targets(targets)
            gaps = False if targets.gaps is None else targets.gaps[:, : self.n_train]
            return loss.encoding_targets(np.where(gaps, np.nan, targets.values[:, : self.n_train]))

        self.feature_map, features = learn_features(
            train, schema.n_levels, MAX_SET_LEVELS, encoding_targets, weights,
            stream(task.seed, FOLDS_STREAM), None if earlier is None else earlier.feature_map,
            schema.ranks(self.directions != 0), time_transforms(schema), task.generated,
        )  # fmt: skip
        self.features = [features, *(self.feature_map.encode(x.table) for x in self.examples[1:])]
        self.bins = learn_bins(features, task, self._unused_features(), self.shard)
        self.columns = bin_columns(self.features, self.bins, task.n_threads)
        self.rows = pack_rows(self.columns, self.bins, task.n_threads)
        self.eligible = self._eligible_features(loss.n_outputs)
        self.line = None
        is_plain = loss.link is Link.IDENTITY and task.offset is None and train.bounds is None
        if task.time is not None and earlier is None and is_plain:
            y = np.where(False if targets.gaps is None else targets.gaps, np.nan, targets.values)
            numbers = np.flatnonzero(schema.kinds == Kind.NUMBER)
            self.line = StartingLine.fit(task.time, train.table, numbers, y, self.shard)
        self.n_validation_groups = 0 if validation is None else validation.holdout.count_groups()
        self._affine: AffineFeatures | None = None
        self._lock = threading.Lock()

    def _unused_features(self) -> list[int]:
        """Return any offset, encoded columns, and features that could break a constraint."""
        feature_map, n_columns = self.feature_map, self.task.schema.n_columns
        is_free = self.directions == 0
        offsets = [] if self.task.offset is None else [self.task.offset.column]
        is_free[offsets] = False
        every, kept = (feature_map.additional(x) for x in (np.ones(n_columns, bool), is_free))
        if self.task.interaction_sets is not None or self.task.max_path_columns is not None:
            kept = np.setdiff1d(kept, feature_map.mixed)
        unused = offsets, feature_map.encoded, feature_map.replaced, np.setdiff1d(every, kept)
        return [int(j) for part in unused for j in part]

    def _eligible_features(self, n_outputs: int) -> Maskx2:
        """Let each output use all features but the other outputs' target statistics.

        The quantiles of one target use the same statistic.
        """
        statistic = self.bins.feature - self.task.schema.n_columns
        encoded = self.feature_map.encoded
        n_each, is_common = (
            np.bincount(encoded).max(initial=1),
            (statistic < 0) | (statistic >= len(encoded)),
        )
        mask: Maskx2 = is_common | ((statistic - np.arange(n_outputs)[:, None]) % n_each == 0)
        return mask

    def line_scores(self) -> F64x2 | float:
        """Return what any starting line adds to the scores, (n_outputs, n_rows)."""
        if self.line is None:
            return 0.0
        times = (x.table.column(self.line.column) for x in self.examples)
        return np.hstack(list(map(self.line.scores, times)))

    def earlier_scores(self) -> F64x2 | None:
        """Return the earlier model's scores, (n_outputs, n_rows), or None if there is no model."""
        if self.earlier is None:
            return None
        predictor = self.earlier.member
        raw = np.vstack([predictor.predict(part, self.task.n_threads) for part in self.features])
        return np.ascontiguousarray(((raw - self.scaling.centre) / self.scaling.scale).T)

    @property
    def affine_features(self) -> AffineFeatures:
        """The features for affine leaves: all that are neither categorical nor mostly zero.

        Python 3.11's `cached_property` would hold one lock for all datasets while it waits for
        other workers.
        """
        with self._lock:
            self._affine = self._affine or self._standardise()
        return self._affine

    def _standardise(self) -> AffineFeatures:
        """Centre each feature on a sample's median, and scale it by the median deviation."""
        numeric = ~self.bins.categorical & (self.bins.zero_bin < 0)
        features, n_train = self.bins.feature[numeric].tolist(), self.shard.n_rows
        samples = self.shard.gather(
            np.arange(0, n_train, n_train // 4096 + 1),
            lambda rows: self.features[0].take(rows).columns(self.bins.feature[numeric]),
        )
        values = np.empty((self.n_rows, len(features)), np.float32)

        def standardise(j: int) -> tuple[float, float]:
            x = np.concatenate([part.column(features[j]) for part in self.features])
            sample = np.sort(samples[np.isfinite(samples[:, j]), j])
            centre = sample[len(sample) // 2] if len(sample) else 0.0
            with np.errstate(over="ignore"):
                gaps = np.abs(sample - centre)
                scale = np.median(gaps[gaps > 0]) if gaps.any() else 1.0
                if not 1e-100 < scale < 1e100:  # A slope could overflow, so the feature gets none.
                    x, centre, scale = np.full_like(x, np.nan), 0.0, 1.0
                values[:, j] = (x - centre) / scale
            return centre, scale

        n_threads = self.task.n_threads if self.n_rows > ROWS_PER_THREAD else 1
        found = parallel_map(standardise, range(len(features)), n_threads)
        centre, scale = np.array(found).reshape(-1, 2).T.copy()
        return AffineFeatures(values, np.where(numeric, np.cumsum(numeric) - 1, -1), centre, scale)
