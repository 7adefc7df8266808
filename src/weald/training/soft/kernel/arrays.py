"""The arrays that the soft-tree training kernel works on: parameters, objective and scratch.

A tree has L = 2**depth leaves and d outputs or classes. Nodes are numbered from 1, so that the
children of node i are 2i and 2i + 1 and leaf l is node L + l. Input 0 is the constant 1.
A tile is WIDTH rows side by side, and a chunk is the tiles whose gradients are summed at once.
"""

import math
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F32, Array, F32x2, F32x3, F32x4
from weald.runtime.lanes import WIDTH, aligned_lanes

_TILES = 8


class TreeShape(NamedTuple):
    """The dimensions of one soft tree. `n_inputs` counts the constant."""

    depth: int
    n_inputs: int
    n_outputs: int
    affine: bool
    classifies: bool

    @property
    def n_leaves(self) -> int:
        return 1 << self.depth

    @property
    def n_terms(self) -> int:
        """The number of inputs that a leaf reads."""
        return self.n_inputs if self.affine else 1

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shapes of a tree's gates, leaves, factors and log scales."""
        n, d = self.n_leaves, 0 if self.classifies else self.n_outputs
        gates, leaves = (n, self.n_inputs), (n * self.n_outputs, self.n_terms)
        return [gates, leaves, (n, d, d), (self.depth + 1,)]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))


class Parameters(NamedTuple):
    """A number for each parameter of a tree, such as its value or gradient, as views of `flat`."""

    flat: F32x2
    gates: F32x2  # Row 0 is unused.
    leaves: F32x2  # A row for each output of each leaf.
    factors: F32x3  # The leaves' Cholesky factors, with the diagonal before its softplus.
    log_scales: F32  # The logs of a factor on each depth's steepness, and of the variance scale.
    by_leaf: F32x2  # `leaves`, with one row for each leaf.

    @classmethod
    def zeros(cls, shape: TreeShape) -> "Parameters":
        flat = aligned_lanes(math.ceil(shape.size / WIDTH))
        pieces = np.split(flat.ravel(), np.cumsum([math.prod(size) for size in shape.shapes]))
        gates, leaves, factors, log_scales = map(np.reshape, pieces, shape.shapes)
        return cls(flat, gates, leaves, factors, log_scales, leaves.reshape(shape.n_leaves, -1))


class Objective(NamedTuple):
    """The constants of the loss: the floor on the leaves' deviations, and the Jacobian term.

    A row holds its inputs, its weight, its targets or its class, and then, for Jacobian matching,
    the known slopes (d, n_inputs) in standard units, with NaN for the unknown.

    If it `has_intervals`, the targets are one end of each output's interval, and then the steps to
    the other ends: 0 for an exact value, and NaN for a gap. The probability of an interval that is
    narrower than 1 is divided by its width, so that it tends to the density.
    """

    min_deviation: float
    jacobian_weight: float = 0.0
    mixing: F32x2 = np.empty((0, 0), np.float32)  # Symmetric: whitened slopes to standard ones.
    has_intervals: bool = False


class Workspace(NamedTuple):
    """The kernel's scratch space. The first five arrays have an entry for each tile of a chunk."""

    tiles: F32x3
    gates: F32x3  # A gate's projection, then its probability, then the loss's derivative by it.
    leaves: F32x3  # Likewise a leaf's output, then its error, then the derivative.
    paths: F32x3  # Each leaf's path probability. Empty without a Jacobian loss.
    slope_grads: F32x3  # The loss's derivatives by the mixed slopes.
    nodes: F32x2  # On the way down log probabilities, and on the way up posterior weights.
    slopes: F32x3  # Two buffers for one output's slopes.
    path_grads: F32x2  # The Jacobian loss's derivatives by the path probabilities.
    factor_sums: F32x4  # The derivatives by `factors`, not yet summed over the lanes.
    steepness: F32
    factors: F32x3  # As they are used, with the reciprocal on the diagonal.
    log_determinants: F32

    @classmethod
    def of(cls, shape: TreeShape, row_size: int, has_jacobian: bool) -> "Workspace":
        n, d, factors = shape.n_leaves, shape.n_outputs, shape.shapes[2]
        n_paths, n_slopes = (n, shape.n_inputs) if has_jacobian else (0, 0)
        by_tile = [(_TILES, size) for size in (row_size, n, n * d, n_paths, d * n_slopes)]
        in_lanes = [*by_tile, (2 * n,), (2, n_slopes), (n_paths,), factors]
        arrays = [aligned_lanes(*size) for size in in_lanes]
        arrays += [np.zeros(size, np.float32) for size in (shape.depth, factors, n)]
        return cls(*arrays)


def raw_factors(factors: Array) -> Array:
    """Undo the softplus on the diagonals of Cholesky factors."""
    raw, diagonal = factors.copy(), np.arange(factors.shape[-1])
    widths = np.maximum(factors[..., diagonal, diagonal], 1e-6)
    raw[..., diagonal, diagonal] = widths + np.log(-np.expm1(-widths))
    return raw
