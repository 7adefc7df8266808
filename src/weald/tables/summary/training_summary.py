"""`TrainingSummary`: cluster centres and ranges of the training rows, to measure novelty."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2, Mask, Maskx2
from weald.runtime.state import State, array, require
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.embedding import NUMBER, Embedding
from weald.tables.features.feature_map import Features
from weald.tables.inliers import inlier_range
from weald.tables.schema import Schema
from weald.tables.summary.nearest import MAX_CENTRES, nearest
from weald.tables.summary.relations import Relations
from weald.tables.summary.sample import RowSample
from weald.tables.summary.synthetic import MIN_DISTINCT_ROWS, synthetic_rows
from weald.tables.table import Table
from weald.tables.targets.target import Target

_MAX_ROWS = 3000
_MAX_VALUES = 2**19
_MAX_DISTANCE = 1e6  # In standard deviations.
_UNSEEN_NOVELTY = 3.0  # The novelty of a level or a missing value that training never saw.
_BY_COLUMN = ("ranges", "sentinels", "usual_ranges")


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """Where a model's training rows lie.

    Attributes:
        centres: the centres of clusters of rows, in the standardised space of `embedding`.
        median_distance: the median distance to the nearest centre, of a row like those in training.
        radius: the distance within which 99% of such rows lie.
        ranges: each column's range without its outliers, or NaN, (2, n_columns).
        sentinels: a code such as -999 below that range and one above it, or NaN, (2, n_columns).
            Training had each several times, so it counts as missing and not as novel.
        usual_ranges: each column's middle 98%, tripled in width, or NaN, (2, n_columns).
        target_range: the least and the greatest target of each of a regressor's outputs, (2, d).
        linear_reach: in standard deviations off a column's range, how far an error may go on
            growing in proportion. Beyond that it levels off.
        relations: the sums, products and excluded pairs that the sampled rows all obey.
        open_ended: the columns that add no variance off their range, such as an offset.
    """

    schema: Schema
    embedding: Embedding
    centres: F64x2
    median_distance: float
    radius: float
    ranges: F64x2
    sentinels: F64x2
    usual_ranges: F64x2
    target_range: F64x2
    sample: RowSample
    open_ended: I64
    relations: Relations
    linear_reach: float = math.inf

    @classmethod
    def learn(
        cls,
        schema: Schema,
        train: Examples,
        importances: Callable[[], F64],
        n_background: int,
        open_ended: Sequence[int] = (),
        max_columns: int = 256,
    ) -> Self:
        """Summarise a sample of the rows and, of a wide table, the most important columns."""
        shard, columns = train.shard, np.arange(schema.n_columns)
        y_range = (
            shard.extremes(train.filled().y) if train.y.dtype.kind == "f" else np.empty((2, 0))
        )
        if len(columns) > max_columns:
            columns = np.sort(np.argsort(-importances(), kind="stable")[:max_columns])
        n_rows = min(shard.n_rows, _MAX_ROWS, max(_MAX_VALUES // schema.n_columns, 16))
        drawn = train.gather(stream(0).choice(shard.n_rows, n_rows, replace=False))
        values = drawn.table.block()
        ranges, sentinels = _inlier_ranges(schema, values, columns)
        is_outlier = ((values < ranges[0]) | (values > ranges[1])) & ~schema.is_categorical
        block = np.where(is_outlier, np.nan, values) if is_outlier.any() else values
        features = Features.of(Table(block))
        embedding = Embedding.learn(features, schema.n_levels, columns.tolist(), np.ones(n_rows))
        usual = embedding.usual_ranges()
        embedding = _rescale_near_constants(embedding, block, ranges)
        centres, distances = _cluster(_distinct(points := embedding.apply(block)))
        n_groups = n_rows if drawn.groups is None else len(np.unique(drawn.groups))
        relations = Relations.learn(schema, block, columns, min(len(distances), n_groups))
        ranks = [len(distances) // 2, int(0.99 * len(distances))]
        median, radius = np.sort(distances)[ranks].tolist()
        span = _MAX_DISTANCE * embedding.scale
        unfenced = replace(embedding, low=embedding.centre - span, high=embedding.centre + span)
        background = np.empty((0, schema.n_columns))
        if n_background:
            is_outlier &= ~_is_sentinel(values, sentinels)
            rows = replace(drawn, table=Table(np.where(is_outlier, values.clip(*ranges), values)))
            background = synthetic_rows(schema, rows.filled(), points, n_background)
        return cls(
            schema, unfenced, centres, median or 1.0, radius, ranges, sentinels, usual, y_range,
            RowSample.learn(train, drawn, background), np.array(open_ended, np.int64), relations,
        )  # fmt: skip

    @property
    def trusted_novelty(self) -> float:
        """The novelty that rows like those in training hardly ever exceed."""
        return max(_UNSEEN_NOVELTY, 1.5 * self.radius / self.median_distance)

    def novelty(self, block: F64x2) -> F64:
        """Return each row's distance to the nearest centre, in units of `median_distance`."""
        squares = nearest(self._embed(block), self.centres)[1]
        penalty = _UNSEEN_NOVELTY**2 * self._unseen(block).sum(axis=1)
        return np.asarray(np.sqrt(squares / self.median_distance**2 + penalty))

    def excess_distance(self, block: F64x2, margin: float = 1.0) -> F64x2:
        """Return each value's squared distance from the data, in standard deviations.

        That is the value's distance from its column's range, plus its part in the row's distance
        beyond `margin` times the radius. The first term grows only by its log beyond
        `linear_reach`. The second levels off at 1, as a rare value is no more novel than a missing
        value.
        """
        points, excess = self._embed(block), self._unseen(block).astype(np.float64)
        is_off = nearest(points, self.centres)[1] > (margin * self.radius) ** 2
        is_off |= (((points < self._range[0]) | (points > self._range[1])) & self._numbers).any(
            axis=1
        )
        if len(rows := np.flatnonzero(is_off)):
            offsets, outside, beyond = self._locate(block[rows], margin * self.radius)
            apart, near = (
                (beyond * offsets) ** 2,
                np.minimum(np.abs(outside), self.linear_reach) ** 2,
            )
            by_input = near * (1 + np.log(self._overreach(outside))) + apart / (1 + apart)
            excess[rows[:, None], self.embedding.feature[self._numbers]] += by_input[
                :, self._numbers
            ]
        return excess

    def excess_gradient(self, block: F64x2, factors: F64x2) -> F64x2:
        """Return the gradient of the sum of `factors * excess_distance`, by each column."""
        offsets, outside, beyond = self._locate(block, self.radius)
        factors = factors[:, self.embedding.feature] * self._numbers
        by_apart = factors / (1 + (beyond * offsets) ** 2) ** 2
        squares = np.maximum((offsets**2).sum(axis=1, keepdims=True), 1e-200)
        by_beyond = (1 - beyond) * (by_apart * offsets**2).sum(axis=1, keepdims=True) / squares
        by_outside = factors * outside / self._overreach(outside)
        gradient = 2 * (by_outside + (by_apart * beyond + by_beyond) * beyond * offsets)
        by_column = self.embedding.chain_to_features(block, gradient[:, None])[:, 0]
        return np.where(_is_sentinel(block, self.sentinels), 0.0, by_column)

    def draw_rows(self, n_rows: int, rng: np.random.Generator) -> F64x2:
        """Return rows like training's. Each is near a centre, with levels as frequent as there.

        A column of which the centres say nothing is NaN.
        """
        embedding, numbers = self.embedding, self._numbers
        centres = self.centres[np.resize(rng.permutation(len(self.centres)), n_rows)]
        reach = self.median_distance / math.sqrt(max(len(embedding), 1)) / 2
        near = centres + reach * numbers * rng.normal(size=centres.shape)
        values = (near * embedding.scale + embedding.centre) * embedding.unit
        rows = np.full((n_rows, self.schema.n_columns), np.nan)
        rows[:, embedding.feature[numbers]] = values[:, numbers]
        rows = rows.clip(*self.ranges)
        for j in np.unique(embedding.feature[embedding.level >= 0]).tolist():
            below = values[:, (embedding.feature == j) & (embedding.level >= 0)].cumsum(axis=1)
            rows[:, j] = (below[:, :-1] < below[:, -1:] * rng.random((n_rows, 1))).sum(axis=1)
        return rows

    def _overreach(self, outside: F64x2) -> F64x2:
        return np.maximum((outside / self.linear_reach) ** 2, 1.0)

    def _embed(self, block: F64x2) -> F64x2:
        return self.embedding.apply(np.where(_is_sentinel(block, self.sentinels), np.nan, block))

    def _locate(self, block: F64x2, radius: float) -> tuple[F64x2, F64x2, F64x2]:
        """Return each row's offsets from its nearest centre and from the columns' ranges.

        The third result is the fraction of the distance to the centre that lies beyond `radius`.
        """
        points = self._embed(block)
        inputs = np.isin(self.embedding.feature, self.open_ended) & self._numbers
        points[:, inputs] = points[:, inputs].clip(*self._range[:, inputs])
        closest, squares = nearest(points, self.centres)
        beyond = 1 - radius / np.maximum(np.sqrt(squares)[:, None], radius or 1)
        offsets = points - self.centres[closest]
        return offsets, points - points.clip(*self._range), beyond

    def _unseen(self, block: F64x2) -> Maskx2:
        """Mark unseen levels, missing values where training had none, and changed constants."""
        schema, (low, high) = self.schema, self.ranges
        unseen = (block == schema.n_levels) & (schema.n_levels > 0) & ~schema.is_pooled
        unseen |= (low == high) & ((block < low) | (block > high))
        return np.asarray(unseen | (np.isnan(block) & ~schema.has_missing))

    @cached_property
    def _numbers(self) -> Mask:
        return np.asarray(self.embedding.level == NUMBER)

    @cached_property
    def _range(self) -> F64x2:
        return self.embedding.apply(self.ranges)

    def to_state(self) -> State:
        return {
            "embedding": self.embedding.to_state(),
            "sample": self.sample.to_state(),
            "relations": self.relations.to_state(),
            "centres": self.centres,
            "median_distance": self.median_distance,
            "radius": self.radius,
            "open_ended": self.open_ended,
            "linear_reach": self.linear_reach,
            "target_range": self.target_range,
            **dict(zip(_BY_COLUMN, (self.ranges, self.sentinels, self.usual_ranges), strict=True)),
        }

    @classmethod
    def from_state(cls, state: State, schema: Schema, target: Target) -> Self:
        embedding = Embedding.from_state(state["embedding"], schema.n_levels)
        centres = array(state, "centres", np.float64, (None, len(embedding)))
        median, radius, reach = (
            float(state[name]) for name in ("median_distance", "radius", "linear_reach")
        )
        ranges, sentinels, usual = (
            array(state, name, np.float64, (2, schema.n_columns)) for name in _BY_COLUMN
        )
        n_targets = 0 if target.classifies else target.n_outputs
        y_range = array(state, "target_range", np.float64, (2, n_targets))
        valid = (
            0 < len(centres) <= MAX_CENTRES
            and np.isfinite(centres).all()
            and np.isfinite(y_range).all()
            and not (np.isinf(ranges).any() or (ranges[0] > ranges[1]).any())
            and reach > 0
            and 0 < median < np.inf > radius >= 0
        )
        require(valid, "its summary of the training rows is invalid")
        sample = RowSample.from_state(state["sample"], schema.n_levels, target.n_columns)
        return cls(
            schema, embedding, centres, median, radius, ranges, sentinels, usual, y_range, sample,
            array(state, "open_ended", np.int64, (None,)),
            Relations.from_state(state["relations"], schema), reach,
        )  # fmt: skip


def _inlier_ranges(schema: Schema, block: F64x2, columns: I64) -> tuple[F64x2, F64x2]:
    """Return the `ranges` and `sentinels`, from a sample of rows and each column's extremes."""
    ranges = np.array([schema.low, schema.high])
    sentinels = np.full_like(ranges, np.nan)
    numbers = columns[~schema.is_categorical[columns] & (ranges[0] < ranges[1])[columns]]
    sample, ends = block[:, numbers], ranges[:, numbers]
    unsampled = np.where([(sample == end).any(axis=0) for end in ends], np.nan, ends)
    by_column = np.sort(np.vstack([sample, unsampled]).T.copy())
    for j, column in zip(numbers.tolist(), by_column, strict=True):
        values = column[np.isfinite(column)]
        ranges[:, j] = low, high = inlier_range(values)
        for side, outliers in enumerate([values[values < low], values[values > high]]):
            if len(outliers) >= MIN_DISTINCT_ROWS:
                distinct, counts = np.unique(outliers, return_counts=True)
                if counts.max() >= MIN_DISTINCT_ROWS:
                    sentinels[side, j] = distinct[counts.argmax()]
    return ranges, sentinels


def _is_sentinel(block: F64x2, sentinels: F64x2) -> Maskx2:
    return np.asarray((block == sentinels[0]) | (block == sentinels[1]))


def _rescale_near_constants(embedding: Embedding, block: F64x2, ranges: F64x2) -> Embedding:
    """Scale a column that is nearly all one value by its range, of which a sample says little."""
    with np.errstate(over="ignore"):
        low, high = ranges[:, embedding.feature] / embedding.unit
        rare = ((embedding.apply(block) == 0).mean(axis=0) > 0.9) & (embedding.level == NUMBER)
        rare &= (low < high) & (high - low < 1e300)
        return replace(
            embedding,
            scale=np.where(rare, (high - low) / 2, embedding.scale),
            low=np.where(rare, low, embedding.low),
            high=np.where(rare, high, embedding.high),
        )


def _distinct(points: F64x2) -> F64x2:
    """Drop repeated points, found by a random projection. They would make the median distance 0."""
    keys = (points * stream(0).random(points.shape[1])).sum(axis=1)
    return points[np.sort(np.unique(keys, return_index=True)[1])]


def _cluster(points: F64x2) -> tuple[F64x2, F64]:
    """Take one step of k-means from the first points, which are in random order.

    A cluster of fewer than MIN_DISTINCT_ROWS would reveal its rows, so they join the nearest other
    clusters. Return the centres, and each point's leave-one-out distance to the nearest centre.
    """
    n_points = len(points)
    seeds = points[: max(min(n_points // MIN_DISTINCT_ROWS, int(2 * math.sqrt(n_points))), 1)]
    cluster = nearest(points, seeds)[0]
    min_size = min(MIN_DISTINCT_ROWS, n_points)
    while (sizes := np.bincount(cluster, minlength=len(seeds))).min() < min_size:
        smallest = sizes.argmin()
        seeds, orphans = np.delete(seeds, smallest, axis=0), cluster == smallest
        cluster -= cluster > smallest
        cluster[orphans] = nearest(points[orphans], seeds)[0]
    centres = np.add.reduceat(points[cluster.argsort(kind="stable")], sizes.cumsum() - sizes)
    centres /= sizes[:, None]
    to_own = np.linalg.norm(points - centres[cluster], axis=1)
    to_own *= (sizes / np.maximum(sizes - 1, 1))[cluster]
    return centres, np.minimum(to_own, np.sqrt(nearest(points, centres, cluster)[1]))
