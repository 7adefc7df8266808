"""What the grower's kernels read and write while one tree grows."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.runtime.arrays import (
    F64,
    I64,
    U32,
    Array,
    F64x3,
    I64x2,
    I64x3,
    Layout,
    Mask,
    Maskx2,
    U8x2,
)

START, SUM, MERGE, SEARCH, CHOOSE, DIVIDE, GATHER, WEIGH, DONE = range(9)
BEST_FIRST, DEPTHWISE, SYMMETRIC = 0, 1, 2

RIGHT, LEFT, HEAVIER = 0, 1, 2
"""Where a split sends a bin. One that none of its rows are in goes to the heavier child."""

GAINS, KEYS, RANKED = 3, 4, 5
"""The rows of a thread's scratch space, after three that hold one feature's histogram."""

VECTOR = 8
"""Loops over a feature's bins run on to a multiple of this, so histograms have as many spare."""

JITTER_OFFSETS = 4096

TASKS_PER_THREAD = 8
"""Many rows are cut this finely, so that a slow thread holds the others up less."""

GRADIENT = np.dtype([("g", np.float32), ("h", np.float32)])  # Each times the row's weight.

NODE = np.dtype(
    [
        ("parent", np.int32),
        ("left", np.int32),  # 0 in a leaf. The right child is the next node.
        ("depth", np.int32),
        ("slot", np.int32),  # Its histogram, or -1 if it cannot split.
        ("key", np.int64),  # Of its random streams. It depends only on the way to the node.
        ("start", np.int64),  # Its rows here are order[start:stop], ascending.
        ("stop", np.int64),
        ("g", np.float64),  # Sums over all peers' rows, in the units of the histograms.
        ("h", np.float64),
        ("n", np.float64),
        ("low", np.float64),  # Monotone constraints bound its value.
        ("high", np.float64),
        ("bar", np.float64),  # The score that a split must beat.
        ("gain", np.float64),  # Of its best split; 0 if it has none.
        ("feature", np.int32),
        ("cut", np.int16),  # The last bin on the left.
        ("deferred", np.int16),  # If set, it is not split for now.
        ("left_g", np.float64),
        ("left_h", np.float64),
        ("left_n", np.float64),
        ("weight", np.float64),  # These three are set when the tree is complete.
        ("curvature", np.float64),
        ("value", np.float64),
        ("first_term", np.int32),  # An affine leaf's terms.
        ("n_terms", np.int32),
    ]
)

TERM = np.dtype(  # slope * (clip(x, low, high) - centre), and 0 where x is missing.
    [
        ("column", np.uint32),
        ("slope", np.float32),
        ("centre", np.float32),
        ("low", np.float32),
        ("high", np.float32),
    ]
)

TASK = np.dtype(
    [
        ("node", np.int64),
        ("start", np.int64),
        ("stop", np.int64),
        ("slot", np.int64),  # The histogram to fill; afterwards -1 if it added to another.
        ("next", np.int64),  # The task with the same node's next rows, or -1.
        ("n_left", np.int64),
        ("left_start", np.int64),  # Where its rows go after a split.
        ("right_start", np.int64),
    ]
)

PROPOSAL = np.dtype(
    [("gain", np.float64), ("feature", np.int64), ("cut", np.int64), ("missing", np.int64)]
)

FEATURE = np.dtype(
    [
        ("first_bin", np.int64),
        ("n_bins", np.int64),
        ("first_code", np.int64),
        ("zero_bin", np.int64),  # -1 unless the rows leave it out.
        ("categorical", np.int64),
        ("direction", np.int64),  # Of a monotone constraint.
    ]
)

PROGRESS = np.dtype(
    [
        ("stage", np.int64),
        ("level", np.int64),
        ("n_nodes", np.int64),
        ("first_new", np.int64),  # Nodes from here on were made by the last splits.
        ("n_tasks", np.int64),
        ("n_row_tasks", np.int64),  # Of the last SUM or DIVIDE.
        ("n_spare_slots", np.int64),  # How many of those were not their node's first.
        ("n_searched", np.int64),
    ]
)

Gradients: TypeAlias = Annotated[Array, Layout(GRADIENT)]
Gradientsx2: TypeAlias = Annotated[Array, Layout(GRADIENT, 2)]
Nodes: TypeAlias = Annotated[Array, Layout(NODE)]
Terms: TypeAlias = Annotated[Array, Layout(TERM)]
Tasks: TypeAlias = Annotated[Array, Layout(TASK)]
Proposals: TypeAlias = Annotated[Array, Layout(PROPOSAL, 2)]
FeatureTable: TypeAlias = Annotated[Array, Layout(FEATURE)]
Progress: TypeAlias = Annotated[Array, Layout(PROGRESS)]


class Resolution(NamedTuple):
    """How one tree's gradients and Hessians become integers."""

    gradient_unit: float
    hessian_unit: float
    gradient_bits: int
    hessian_bits: int
    n_digits: int
    leaf_gradient_unit: float
    leaf_hessian_unit: float


class Rules(NamedTuple):
    """What a split must satisfy, and how it is scored."""

    l1: float
    l2: float
    min_gain: float
    min_hessian: float
    min_rows: int
    max_leaves: int
    max_depth: int
    policy: int
    monotone: bool


class Choices(NamedTuple):
    """Which splits a node may choose from."""

    usable: Mask  # The features of this tree.
    allowed: Maskx2  # (max_leaves, n_features): those of the leaf in each slot.
    interactions: Maskx2  # (n_sets, n_features): a path's features lie within one set.
    max_path_features: int
    share_per_split: float  # Each split looks at this share of them,
    most_per_split: int  # but at no more than so many.
    restricted: bool  # False if `allowed` is always all True.
    jitter: F64  # Random factors for gains; all 1 without split noise.


class Tree(NamedTuple):
    """A tree on binned rows."""

    nodes: Nodes
    sides: U8x2  # (max_nodes, 256): LEFT, RIGHT or HEAVIER for each bin.
    terms: Terms
    order: U32  # Row numbers: the sampled rows leaf by leaf, then all the others.
    spare: U32  # As long as `order`.


class Search(NamedTuple):
    """All that choosing a split takes. No rows are among it."""

    nodes: Nodes
    histograms: F64x3  # (n_slots, 3, n_bins + VECTOR)
    features: FeatureTable
    choices: Choices
    resolution: Resolution
    rules: Rules


class Workspace(NamedTuple):
    """Memory that is reused from tree to tree."""

    progress: Progress  # One record.
    tasks: Tasks
    searched: I64  # The leaves whose splits are being sought.
    proposals: Proposals  # (n_threads, max_leaves)
    words: I64x2  # (n_threads, n_codes + BLOCK)
    scratch: F64x3  # (n_threads, 6, 256)
    leaf_sums: I64x3  # (n_threads, max_nodes, 3)
