"""What the grower's kernel reads and writes while one tree grows."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.runtime.arrays import F64, I64, U8, U32, Array, F64x2, I64x2, Layout, U32x2
from weald.training.cart.data.ranking import Ranks

SQUARED, ENTROPY, POISSON, ABSOLUTE = range(4)
"""Criteria. Gini impurity is the squared error of the classes' indicators."""

RIGHT, LEFT, HEAVIER = 0, 1, 2
"""Where a split sends a level or a missing value. What its rows lack goes to the heavier child."""

FORBIDDEN = -1.0
"""The gain of a cut that breaks a rule. A gain of 0 is allowed, as the next split may gain."""

NODE = np.dtype(
    [
        ("weight", np.float64),
        ("impurity", np.float64),  # Times the weight, and summed over the outputs.
        ("gain", np.float64),  # Of its best split.
        ("threshold", np.float64),
        ("low", np.float64),  # Monotone constraints bound its value,
        ("high", np.float64),
        ("middle", np.float64),  # and under a constrained split this divides its children's.
        ("first_side", np.int64),  # Where a category's `sides` are, by rank.
        ("start", np.uint32),  # Its rows are order[start:stop], ascending.
        ("stop", np.uint32),
        ("below", np.uint32),  # The ranks on either side of the threshold.
        ("above", np.uint32),
        ("rounded", np.uint16),  # Whether those are keys.
        ("missing", np.uint16),
        ("left", np.int32),  # 0 in a leaf. The right child is the next node.
        ("feature", np.int32),
        ("depth", np.int32),
    ]
)

PROGRESS = np.dtype([(name, np.int64) for name in ("n_nodes", "n_seen", "n_waiting", "n_sides")])

Nodes: TypeAlias = Annotated[Array, Layout(NODE)]
Progress: TypeAlias = Annotated[Array, Layout(PROGRESS)]


class Candidates(NamedTuple):
    """Column j is split by way of the features `first[j]` to `stop[j]`."""

    first: I64
    stop: I64
    n_levels: I64  # Per feature; 0 for numbers.
    direction: I64  # Per feature, of a monotone constraint.


class Targets(NamedTuple):
    """What a leaf averages: the rows of `values` or, if that is empty, the classes' indicators."""

    values: F64x2  # (n_columns, n_rows)
    ranks: U32x2  # Of the values, if leaves take their medians.
    class_stop: I64  # The rows are sorted by class. Values count as one class.


class Ground(NamedTuple):
    """The training rows, which all trees share."""

    ranks: Ranks
    candidates: Candidates
    targets: Targets
    most_sides: int  # That one split can need.


class Rules(NamedTuple):
    criterion: int
    weighted: bool  # False if every sampled row has weight 1.
    random_cuts: bool
    max_bins: int
    max_features: int
    max_depth: int
    max_leaves: int
    best_first: bool
    min_rows_to_split: int
    min_rows: int
    min_weight: float
    min_gain: float


class Sample(NamedTuple):
    """A node's rows, gathered. Those of one class form a run, which is all that its sums need.

    Run i is the rows `run_start[i]` to `run_start[i + 1]`.
    """

    rank: U32  # In the feature at hand.
    weight: F64
    n_rows: F64
    amounts: F64x2  # (n_columns, n_rows): weight * (value - centre); for classes, `weight` itself.
    run_start: I64


class Summary(NamedTuple):
    """The rest of what is known about the node at hand."""

    run_class: I64
    run_weight: F64
    run_amounts: F64x2  # (n_columns, n_runs)
    centre: F64
    places: U32x2  # For medians: each row's place among the node's values,
    place_value: F64x2  # and each place's value less the centre.


class Scan(NamedTuple):
    """Rows are put in ordered cells, and cut c sends the cells up to c left."""

    cell: U32
    gains: F64
    weight: F64  # These three are sums over the cells on the left.
    n_rows: F64
    amount: F64
    left_value: F64  # These two only under a monotone constraint.
    right_value: F64


class Levels(NamedTuple):
    """The ranks of a category that occur in a node, and for each rank the rest."""

    present: I64
    cell: I64
    weight: F64
    mean: F64


class Workspace(NamedTuple):
    sample: Sample
    condensed: Sample  # Of a sparse feature: its entries, and one row for the rest of each run.
    summary: Summary
    scan: Scan
    levels: Levels
    keys: I64x2  # The rest is scratch space.
    sums: F64x2
    spare: U32
    stop: I64  # A `StopSignal`'s flag. Once it is set, every search for a split is cut short.


class Tree(NamedTuple):
    nodes: Nodes
    values: F64x2  # (max_nodes, leaf width)
    sides: U8
    order: U32  # The sampled rows, leaf by leaf.
    weights: F64  # Of every row, times the number of times that it was drawn.
    columns: U32  # Those that it may use, in any order.
    priorities: F64  # A heap of the leaves that wait to be split,
    waiting: I64  # and their numbers.
    progress: Progress  # One record.
