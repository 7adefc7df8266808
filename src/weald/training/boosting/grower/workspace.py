"""`GrowerState` and `Workspace`: the memory that the `grow` kernel reuses from tree to tree."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.runtime.arrays import F32, F64, I64, Array, F64x3, I64x2, I64x3, Layout
from weald.training.boosting.data.binning import BinnedColumns
from weald.training.boosting.data.bundling import PackedRows
from weald.training.boosting.records import Tree
from weald.training.boosting.splits.context import FeatureMask, FeatureTable, TreeParams

TASKS_PER_THREAD = 8
"""Many rows are cut into this many tasks a thread, so that a slow thread delays the others less."""

TASK = np.dtype(  # A range of one node's rows, for one thread to sum or to partition.
    [
        ("node", np.int64),
        ("start", np.int64),
        ("stop", np.int64),
        ("slot", np.int64),  # The histogram to fill; afterwards -1 if the task added to another.
        ("next", np.int64),  # The task with the same node's next rows, or -1.
        ("n_left", np.int64),
        ("left_start", np.int64),  # Where the rows go in `Tree.order` after a split.
        ("right_start", np.int64),
    ]
)

SPLIT_INFO = np.dtype(  # The best split that one task found. `missing` is LEFT or RIGHT.
    [("gain", np.float64), ("feature", np.int64), ("cut", np.int64), ("missing", np.int64)]
)

PROGRESS = np.dtype(
    [
        ("stage", np.int64),
        ("level", np.int64),  # The number of completed cycles of stages.
        ("n_nodes", np.int64),
        ("first_new", np.int64),  # Nodes from here on were made by the last splits.
        ("n_tasks", np.int64),
        ("n_row_tasks", np.int64),  # The tasks of the last HISTOGRAM or PARTITION stage,
        ("n_spare_slots", np.int64),  # and how many of them were not their node's first.
        ("n_searched", np.int64),  # The length of `Workspace.searched` in use.
    ]
)

Tasks: TypeAlias = Annotated[Array, Layout(TASK)]


class Workspace(NamedTuple):
    """The kernel's progress, its tasks, and each thread's scratch space."""

    progress: Annotated[Array, Layout(PROGRESS)]  # One record.
    tasks: Tasks
    searched: I64  # The leaves whose splits are being sought.
    splits: Annotated[Array, Layout(SPLIT_INFO, 2)]  # (n_threads, max_leaves)
    words: I64x2  # (n_threads, n_codes + BLOCK): packed histograms; see `splits.quantization`.
    scratch: F64x3  # (n_threads, 6, 256)
    leaf_sums: I64x3  # (n_threads, max_nodes, 3)


class GrowerState(NamedTuple):
    """The arguments of `grow` that stay the same from tree to tree."""

    columns: BinnedColumns
    rows: PackedRows
    features: FeatureTable
    weights: F32
    n_sampled: int  # The tree is grown on the rows `order[:n_sampled]`,
    n_all_sampled: int  # and on this many over all workers.
    pauses: int  # Has a bit for each stage after which `grow` returns early.
    params: TreeParams
    mask: FeatureMask
    noise: F64
    histograms: F64x3
    tree: Tree
    work: Workspace
