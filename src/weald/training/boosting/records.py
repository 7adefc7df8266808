"""The array layouts that boosting's kernels share: the rows' scores and gradients, and a tree.

Throughout the package, g is a gradient, h a Hessian and n a number of rows; G and H are sums.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.runtime.arrays import F32, U32, Array, F32x2, F64x2, Layout, U8x2

RIGHT, LEFT, HEAVIER = 0, 1, 2
"""Where a split sends a bin. A bin that holds none of the node's rows goes to the heavier child."""

GRADIENT = np.dtype([("g", np.float32), ("h", np.float32)])  # Each times the row's weight.

NODE = np.dtype(
    [
        ("parent", np.int32),
        ("left", np.int32),  # 0 in a leaf. The right child is the node after the left.
        ("depth", np.int32),
        ("slot", np.int32),  # The index of the node's histogram, or -1 if it cannot split.
        ("key", np.int64),  # Seeds the node's random draws, and depends only on the path to it.
        ("start", np.int64),  # The node's rows on this worker are order[start:stop], ascending.
        ("stop", np.int64),
        ("g", np.float64),  # Sums over all workers' rows, quantized as in the histograms.
        ("h", np.float64),
        ("n", np.float64),
        ("low", np.float64),  # The bounds that monotonic constraints put on the value.
        ("high", np.float64),
        ("score", np.float64),  # The score of the unsplit node, which a split must beat.
        ("gain", np.float64),  # The gain of the best split, or 0 if there is none.
        ("feature", np.int32),
        ("cut", np.int16),  # The last bin that goes left.
        ("deferred", np.int16),  # If set, the node is not split for now.
        ("left_g", np.float64),  # The sums that the best split sends left.
        ("left_h", np.float64),
        ("left_n", np.float64),
        ("weight", np.float64),  # These three are set at full precision when the tree is grown.
        ("hessian", np.float64),
        ("value", np.float64),
        ("first_term", np.int32),  # An affine leaf's range of `Tree.terms`.
        ("n_terms", np.int32),
    ]
)

TERM = np.dtype(  # Adds slope * (clip(x, low, high) - centre) to a leaf, and 0 where x is missing.
    [("column", np.uint32), *((name, np.float32) for name in ("slope", "centre", "low", "high"))]
)

Gradients: TypeAlias = Annotated[Array, Layout(GRADIENT)]
Gradientsx2: TypeAlias = Annotated[Array, Layout(GRADIENT, 2)]
Nodes: TypeAlias = Annotated[Array, Layout(NODE)]
Terms: TypeAlias = Annotated[Array, Layout(TERM)]


class RowState(NamedTuple):
    """The running state of every row: the training rows first, then the validation rows."""

    targets: F32x2  # (n_outputs, n_rows); for softmax, one row of class codes.
    weights: F32
    scores: F64x2  # (n_outputs, n_rows): raw predictions, on the scale of `targets`.
    gradients: Gradientsx2  # (n_outputs, n_rows)


class Tree(NamedTuple):
    """A tree on binned features, with the rows that reach each node."""

    nodes: Nodes
    sides: U8x2  # (max_nodes, 256): LEFT, RIGHT or HEAVIER for each bin.
    terms: Terms
    order: U32  # Row numbers: the sampled rows leaf by leaf, then all the others.
    buffer: U32  # Scratch space for partitioning, as long as `order`.


class PackedTree(NamedTuple):
    """A compact copy of a finished `Tree`.

    Unless DART may drop the tree, `sides` keeps only the first bins: the bin of missing values,
    and as many as the widest categorical feature has.
    """

    nodes: bytes
    sides: bytes
    terms: bytes
