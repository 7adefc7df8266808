"""The arrays and records that the CART kernels read and write while one tree grows.

The terms that all the kernels use:
    rank: a value's position among its feature's sorted distinct values. A missing value has 0.
    key: a value rounded to float32, as an integer that sorts alike. See `data.float_keys`.
    bin: a group of a node's rows that no candidate split separates. The bins are ordered.
    cut: a candidate split. Cut c sends the bins up to c left.
    run: a node's consecutive rows of one class. A regressor's node is one run.
    gap: an output that a row lacks. The row has weight 0 in that output, and the others more, so
        that an output counts as much in a split however often it is missing.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.runtime.arrays import F64, I64, U8, U32, Array, F64x2, I64x2, Layout, Mask, U32x2

SQUARED, ENTROPY, POISSON, ABSOLUTE = range(4)
"""The criteria. Gini impurity is the squared error of the classes' indicators."""

RIGHT, LEFT, HEAVIER = 0, 1, 2
"""Where a split sends a level or a missing value. One that the node never saw goes to HEAVIER."""

MISSING_RANK = 0

FORBIDDEN = -1.0
"""The gain of a cut that breaks a constraint. A gain of 0 is allowed: the next split may gain."""

TIE = 1e-12
"""Gains that differ by less than this fraction of the impurity are equal, and the first one wins.

Else rounding would decide, and a tree would depend on the target's unit or the table's storage.
"""

NODE = np.dtype(
    [
        ("weight", np.float64),
        ("impurity", np.float64),  # Times the weight, and summed over the outputs.
        ("gain", np.float64),  # Of the node's best split.
        ("threshold", np.float64),
        ("lower_bound", np.float64),  # On the node's value, from monotonic constraints.
        ("upper_bound", np.float64),
        ("middle_value", np.float64),  # Separates the children's values in a constrained split.
        ("left_weight", np.float64),  # Of the best split, where a gain ratio needs it.
        ("first_side", np.int64),  # Where a categorical split's entries start in `Tree.sides`.
        ("start", np.uint32),  # The node's rows are order[start:stop], ascending.
        ("stop", np.uint32),
        ("rank_below", np.uint32),  # The ranks on either side of the threshold.
        ("rank_above", np.uint32),
        ("uses_keys", np.uint16),  # Whether those two are keys instead.
        ("missing", np.uint16),  # RIGHT, LEFT or HEAVIER.
        ("left", np.int32),  # 0 in a leaf. The right child is the next node.
        ("feature", np.int32),
        ("depth", np.int32),
    ]
)

COUNTERS = np.dtype([(name, np.int64) for name in ("n_nodes", "n_visited", "n_queued", "n_sides")])

Nodes: TypeAlias = Annotated[Array, Layout(NODE)]
Counters: TypeAlias = Annotated[Array, Layout(COUNTERS)]


class Ranks(NamedTuple):
    """The features as ranks. Rank r of feature k stands for `values[first_value[k] + r]`.

    A level's rank is its code + 1. A dense table's ranks are in `dense` (n_features, n_rows).
    Where thresholds are drawn at random, a numeric feature has `keys` as well. `by_row` is the
    transpose, of the keys where there are any.

    In a sparse table those three are empty. Feature k then has the rank `zero[k]`, but for the
    entries `entry_start[k]` to `entry_start[k + 1]`, which are sorted by row.
    """

    first_value: I64
    values: F64
    has_keys: Mask
    is_lossy: Mask  # Whether rounding to keys changed any value.
    dense: U32x2 = np.empty((0, 0), np.uint32)
    keys: U32x2 = np.empty((0, 0), np.uint32)
    by_row: U32x2 = np.empty((0, 0), np.uint32)
    zero: I64 = np.empty(0, np.int64)
    entry_start: I64 = np.empty(0, np.int64)
    entry_row: U32 = np.empty(0, np.uint32)
    entry_rank: U32 = np.empty(0, np.uint32)


class FeatureInfo(NamedTuple):
    """How each column may be split: column j by way of the features `first[j]` to `stop[j]`."""

    first: I64
    stop: I64
    n_levels: I64  # Per feature; 0 for a numeric one.
    monotonic_cst: I64  # Per feature: -1, 0 or 1.


class Targets(NamedTuple):
    """What a leaf averages: the rows of `values` or, if that is empty, the classes' indicators."""

    values: F64x2  # (n_outputs, n_rows), with NaN in a gap.
    ranks: U32x2  # Of the values, if leaves take their medians.
    class_stop: I64  # The rows are sorted by class. Values count as one class.


class Inputs(NamedTuple):
    """The training rows, which all trees read and none changes."""

    ranks: Ranks
    features: FeatureInfo
    targets: Targets
    max_sides: int  # The most entries of `Tree.sides` that one split can need.


class Params(NamedTuple):
    """One tree's hyperparameters, as counts of rows and in the kernel's units."""

    criterion: int
    weighted: bool  # False if every sampled row has weight 1.
    random_cuts: bool
    max_bins: int  # 0 for an exact search.
    max_features: int
    max_depth: int
    max_leaves: int
    best_first: bool
    min_samples_split: int
    min_samples_leaf: int
    min_weight_leaf: float
    min_gain: float
    by_ratio: bool  # With the next, how a split's feature is chosen, if not by its gain.
    by_test: bool


class Samples(NamedTuple):
    """The current node's rows, gathered into contiguous arrays.

    Run i is the rows `run_start[i]` to `run_start[i + 1]`. A class's sums need only its run.
    """

    rank: U32  # In the current feature.
    weight: F64
    n_rows: F64  # How many rows each stands for: 1, but for the merged zeros of a sparse feature.
    weighted_y: F64x2  # (n_outputs, n_rows): weight * (y - centre); for classes, `weight` itself.
    observed: F64x2  # (n_outputs, n_rows): the weights in each output. Empty if there are no gaps.
    run_start: I64


class NodeStats(NamedTuple):
    """The current node's sums by run, and what its targets are measured from."""

    run_class: I64
    run_weight: F64
    run_sum: F64x2  # (n_outputs, n_runs), of `Samples.weighted_y`.
    output_factor: F64  # All rows' weight, over that of those that have the output.
    observed_weight: F64  # The sums of `Samples.observed`.
    centre: F64
    y_rank: U32x2  # For medians: each row's rank among the node's targets,
    y_sorted: F64x2  # and each such rank's target less the centre.


class Histogram(NamedTuple):
    """The bin of each of the current node's rows, and for each cut its gain and cumulative sums."""

    bins: U32
    gains: F64
    left_weight: F64
    left_count: F64
    left_sum: F64
    left_value: F64  # These two are set only under a monotonic constraint.
    right_value: F64


class LevelStats(NamedTuple):
    """The ranks of a category that are `present` in the node, and the other fields by rank."""

    present: I64
    bins: I64
    weight: F64
    mean: F64


class Workspace(NamedTuple):
    """One thread's working memory, reused for every node."""

    samples: Samples
    compressed: Samples  # Of a sparse feature: its entries, and one row for each run's zeros.
    stats: NodeStats
    hist: Histogram
    levels: LevelStats
    scratch: I64x2
    median_sums: F64x2
    row_buffer: U32
    ratings: F64x2  # See `splitting.selection`.
    critical_z: F64  # For each number of tests, the z that is significant among so many.
    stop: I64  # A `StopSignal`'s flag. Once it is set, every search for a split is cut short.


class Tree(NamedTuple):
    """A growing tree: its nodes, its rows, and the queue of the leaves that are yet to be split."""

    nodes: Nodes
    values: F64x2  # (max_nodes, leaf width)
    sides: U8  # For each categorical split, RIGHT, LEFT or HEAVIER by rank.
    order: U32  # The sampled rows, leaf by leaf.
    weights: F64  # Of every row, times the number of times that it was drawn.
    columns: U32  # Those that the tree may use, in any order.
    priorities: F64  # A heap, with the leaves' numbers in `queue`.
    queue: I64
    counters: Counters  # One record.
