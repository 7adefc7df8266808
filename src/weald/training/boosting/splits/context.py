"""`SplitContext`: the histograms, features, masks and parameters that split finding reads."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.runtime.arrays import F64, Array, F64x3, Layout, Mask, Maskx2
from weald.training.boosting.records import Nodes
from weald.training.boosting.splits.quantization import Quantization

BEST_FIRST, DEPTHWISE, SYMMETRIC = 0, 1, 2

GAINS, KEYS, RANKED = 3, 4, 5
"""The rows of a thread's scratch space, after three that hold one feature's histogram."""

FEATURE = np.dtype(
    [
        ("first_bin", np.int64),  # Where the feature's bins start in a histogram,
        ("n_bins", np.int64),
        ("first_code", np.int64),  # and among the codes of `PackedRows`.
        ("zero_bin", np.int64),  # The bin that `PackedRows` leaves out, or -1.
        ("categorical", np.int64),
        ("direction", np.int64),  # The monotonic constraint: -1, 0 or 1.
    ]
)

FeatureTable: TypeAlias = Annotated[Array, Layout(FEATURE)]


class TreeParams(NamedTuple):
    """The penalties that score a split, and the limits that a split and the tree must respect."""

    l1: float
    l2: float
    min_gain: float
    min_hessian: float
    min_rows: int
    max_leaves: int
    max_depth: int
    policy: int  # BEST_FIRST, DEPTHWISE or SYMMETRIC.
    monotone: bool  # Whether any feature has a monotonic constraint.


class FeatureMask(NamedTuple):
    """Which features each node may split on."""

    by_tree: Mask  # The features sampled for this tree.
    by_node: Maskx2  # (max_leaves, n_features): the features of the leaf in each histogram slot.
    interaction_sets: Maskx2  # (n_sets, n_features): a path's features lie within one set.
    max_path_features: int
    fraction_per_split: float  # Each split samples this fraction of the permitted features,
    max_per_split: int  # but no more than this many.
    restricted: bool  # False if `by_node` is always all True.


class SplitContext(NamedTuple):
    """Everything that split finding reads. It sees the rows only through their histograms."""

    nodes: Nodes
    histograms: F64x3  # (n_slots, 3, n_bins + VECTOR)
    features: FeatureTable
    mask: FeatureMask
    noise: F64  # Random factors for the gains; all 1 without `split_noise`.
    units: Quantization
    params: TreeParams
