"""`Dataset`: the training rows of a tree or a forest, encoded and ranked once for all its trees."""

import math
from functools import partial

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.noise.leaves import LeafNoise
from weald.runtime.arrays import F64, I64, F64x2, Maskx2
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.targets.target import Target
from weald.training.cart import state
from weald.training.cart.data.ranking import rank_features, rank_values
from weald.training.cart.settings import LEVELS_STREAM, Task, TreeSettings
from weald.training.features.feature_map import learn_features, time_transforms
from weald.training.numeric_columns import numeric_columns

_CRITERIA = {
    **dict.fromkeys(["squared_error", "friedman_mse", "gini"], state.SQUARED),
    **dict.fromkeys(["entropy", "log_loss", "gain_ratio"], state.ENTROPY),
    "poisson": state.POISSON,
    "absolute_error": state.ABSOLUTE,
}


class Dataset:
    """The examples of one fit, with the arrays that the kernel reads of them in `inputs`.

    The kernel sees the rows sorted by class: its row i is row `order[i]` of the examples. Its
    targets are in `units` and its weights in `weight_unit`, so that no square overflows.
    `earlier` is the model that a warm start adds to. A tree whose sample has only gaps in an output
    predicts `root_values` for it, which are the means of all the rows.
    """

    def __init__(
        self,
        task: Task,
        settings: TreeSettings,
        examples: Examples,
        earlier: Model[HardTrees] | None,
    ) -> None:
        self.task, self.settings, self.examples = task, settings, examples
        self.criterion, target, y = _CRITERIA[settings.criterion], task.target, examples.y
        self.monotonic_cst = np.zeros(task.schema.n_columns, np.int64) + task.monotonic_cst
        if self.criterion == state.POISSON:
            examples.refuse_rows(
                np.fmin.reduce(y, axis=1) < 0,
                "y is negative",
                "The Poisson criterion needs y >= 0.",
            )
        weights = np.ones(len(y)) if examples.weights is None else examples.weights
        self.weight_unit = float(examples.shard.comm.max(weights.max(initial=0)))
        self.weights: F64 = np.maximum(weights / self.weight_unit, 1e-100)
        self.known = require_every_output(target, examples)
        self.has_gaps = bool(examples.shard.comm.max(not self.known.all()))
        self.scale = np.ones(1) if target.classifies else _robust_scales(self._samples())
        if earlier is not None and isinstance(earlier.noise, LeafNoise):
            self.scale = earlier.noise.scale
        unit = float(self.scale.max())
        self.units = np.where(settings.scale_outputs & (self.scale < unit / 4), self.scale, unit)
        per_output = {state.SQUARED: unit * unit, state.ENTROPY: 1 / math.log(2)}
        self.impurity_unit = per_output.get(self.criterion, unit) / target.n_outputs

        # Once rare levels are pooled, those left may be few but small, and subsets would overfit.
        max_set_levels = np.where(task.schema.is_pooled, 0, task.max_set_levels)
        encode = partial(
            learn_features, examples, task.schema.n_levels, max_set_levels,
            self._level_targets, self.weights, stream(task.seed, LEVELS_STREAM),
            None if earlier is None else earlier.feature_map,
            task.schema.ranks(self.monotonic_cst != 0), time_transforms(task.schema),
        )  # fmt: skip
        # A tree can learn the very values of the target statistics that it was trained on, and
        # new rows will not have those. So held-out rows get `fresh_features`, from other folds.
        (self.feature_map, features), (_, self.fresh_features) = encode(), encode()
        self.order = np.argsort(y, kind="stable") if y.ndim == 1 else np.arange(len(y))
        features = features.take(self.order) if y.ndim == 1 else features
        n_levels, with_keys = self.feature_map.feature_levels, settings.splitter == "random"
        ranks = rank_features(features, n_levels, with_keys, task.n_threads)
        info = self._feature_info()
        self.inputs = state.Inputs(ranks, info, self._targets(), int(info.n_levels.max()) + 2)
        self.width = target.n_columns
        self.root_values, self.output_factors = self._means_and_factors()
        self.features = features if settings.is_affine else None
        self.to_rotate = features if settings.is_rotated else None
        is_linear = settings.is_affine or settings.is_oblique or settings.is_rotated
        self.numeric = numeric_columns(features.table, task.schema.n_levels) if is_linear else None

    def as_gain(self, impurity: float) -> float:
        """Convert an impurity in the user's units, such as `ccp_alpha`, to those of the gains."""
        return impurity / max(self.impurity_unit, 1e-300)

    def as_columns(self, rows: slice | I64) -> F64x2:
        """Return what leaves average for some of the examples: y, or its classes' indicators."""
        return self.task.target.as_columns(self.examples.y[rows])

    def _samples(self) -> list[F64]:
        """Return a sample of the known values of each of a regressor's outputs. Collective."""
        shard, by_output = self.examples.shard, zip(self.examples.y.T, self.known.T, strict=True)
        return [shard.where(known).sample(y[known]) for y, known in by_output]

    def _means_and_factors(self) -> tuple[F64, F64]:
        """Return `root_values` and `NodeStats.output_factor`, which only gaps need. Collective."""
        if not self.has_gaps:
            return np.zeros(1), np.empty(0)
        values, comm = self.inputs.targets.values, self.examples.shard.comm
        total, known, whole = (
            comm.sum(np.nansum(x * self.weights, axis=1))
            for x in (values, ~np.isnan(values), np.ones((1, 1)))
        )
        return total / known, whole / known

    def _level_targets(self) -> F64x2:
        """Return the targets whose means by level are the target statistics, (k, n_rows)."""
        columns = self.as_columns(slice(None))
        if not self.task.target.classifies:
            medians = list(map(np.median, self._samples()))
            columns = (columns - medians) / self.scale
        elif columns.shape[1] == 2:
            columns = columns[:, 1:]
        return columns.T

    def candidates(self, columns: I64) -> I64:
        """Return a tree's columns, and their additional features that can break no constraint."""
        allowed = np.isin(np.arange(self.task.schema.n_columns), columns) & (
            self.monotonic_cst == 0
        )
        own = columns[~np.isin(columns, self.feature_map.replaced)]
        return np.append(own, self.feature_map.additional(allowed))

    def _feature_info(self) -> state.FeatureInfo:
        """Map each column to itself or, if it has target statistics, to those features."""
        source, n_columns = self.feature_map.encoded, self.task.schema.n_columns
        first = np.arange(len(self.feature_map.feature_levels))
        stop = first + 1
        first[source] = n_columns + np.searchsorted(source, source)
        stop[source] = n_columns + np.searchsorted(source, source, side="right")
        n_levels = self.feature_map.feature_levels.copy()
        n_levels[source] = 0
        directions = self.monotonic_cst[self.feature_map.column_of_feature]
        return state.FeatureInfo(first, stop, n_levels, directions)

    def _targets(self) -> state.Targets:
        y, ranks = self.examples.y, np.empty((0, 0), np.uint32)
        if y.ndim == 1:
            return state.Targets(np.empty((0, 0)), ranks, np.bincount(y).cumsum())
        values = np.ascontiguousarray((self.as_columns(slice(None)) / self.units).T)
        if self.criterion == state.ABSOLUTE:  # The gaps share the last rank.
            ranks = np.array([rank_values(np.where(np.isnan(x), np.inf, x))[0] for x in values])
        return state.Targets(values, ranks, np.array([len(y)]))


def require_every_output(target: Target, rows: Examples) -> Maskx2:
    """Refuse an output that no row has. Return which outputs each row has. Collective."""
    known = target.known(rows.y)
    for name, is_any in zip(target.labels, rows.shard.comm.max(known.any(axis=0)), strict=True):
        require(is_any, f"y ({name!r}) is missing in every row. Add rows that have it.")
    return known


def _robust_scales(samples: list[F64]) -> F64:
    """Return a power of two near each output's median absolute deviation, not counting zeros.

    Neither an outlier nor a very common value can sway it.
    """
    scales = []
    for column in samples:
        centre = np.median(column)
        away = np.abs(column[column != centre] - centre)
        scales.append(max(np.median(away), away.max() * 1e-50) if len(away) else abs(centre) or 1)
    return np.ldexp(0.5, np.frexp(scales)[1])
