"""`SoftEnsemble`: any number of soft trees of one depth, as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from weald.runtime.arrays import F64, F64x2, F64x3, F64x4
from weald.runtime.state import State, array, require
from weald.tables.features.embedding import Embedding
from weald.tables.features.feature_map import FeatureMap
from weald.tables.targets.target import Target

MAX_DEPTH = 12


@dataclass(frozen=True, eq=False)
class SoftEnsemble:
    """The mean of T trees with L leaves, for d outputs or classes. docs/model-format.md has more.

    Gates and leaves are in breadth-first order, and linear in (1, the embedding's inputs). A gate
    sends a row right with the probability sigmoid(its depth's steepness * its value).
    """

    embedding: Embedding
    gates: F64x3  # (T, L - 1, 1 + n_inputs)
    steepness: F64x2  # (T, depth)
    leaves: F64x4  # (T, L, d, 1 + n_inputs), or (T, L, d, 1) if they are constant.
    sensitivity: F64  # Per column, the variance of the predictions that is due to it.

    # A regressor's output is centre + scale * its leaves'. For a classifier these have no d.
    centre: F64
    scale: F64
    factors: F64x4  # (T, L, d, d), lower triangular.
    variance_scale: F64  # (T,)

    hard: bool = False  # Whether gates route by sign. That is a way of asking, and is not saved.

    def __len__(self) -> int:
        return len(self.gates)

    @property
    def n_leaves(self) -> int:
        """The number of leaves in all trees."""
        return int(self.leaves.shape[0] * self.leaves.shape[1])

    @property
    def classifies(self) -> bool:
        return not len(self.centre)

    @property
    def is_affine(self) -> bool:
        return bool(self.leaves.shape[3] > 1)

    @cached_property
    def logits(self) -> F64x3:
        """The gates, each times its steepness."""
        per_gate = self.steepness.repeat(1 << np.arange(self.steepness.shape[1]), axis=1)
        logits: F64x3 = self.gates * per_gate[:, :, None]
        return logits

    @cached_property
    def covariances(self) -> F64x4:
        """Each leaf's, in units of the scale squared, (T, L, d, d)."""
        products = np.einsum("tlik,tljk->tlij", self.factors, self.factors)
        covariances: F64x4 = products * self.variance_scale[:, None, None, None]
        return covariances

    @cached_property
    def covariances_by_leaf(self) -> F64x3:
        """The same as (d, d, T L)."""
        return np.ascontiguousarray(np.moveaxis(np.concatenate(self.covariances), 0, -1))

    def take(self, trees: slice) -> Self:
        arrays = {
            name: getattr(self, name)[trees if name in _PER_TREE else ...] for name in _ARRAYS
        }
        return type(self)(self.embedding, **arrays)

    def to_state(self) -> State:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return {"embedding": self.embedding.to_state(), **arrays}

    @classmethod
    def from_state(cls, state: State, feature_map: FeatureMap, target: Target) -> Self:
        """Check every shape, since the predictor does not."""
        embedding = Embedding.from_state(state["embedding"], feature_map.feature_levels)
        n_trees, depth = array(state, "steepness", np.float64, (None, None)).shape
        require(n_trees and 0 < depth <= MAX_DEPTH, "its soft trees have no valid depth")
        n_leaves, d = 1 << depth, 0 if target.classifies else target.n_outputs
        shapes = {
            "gates": (n_trees, n_leaves - 1, 1 + len(embedding)),
            "steepness": (n_trees, depth),
            "leaves": (n_trees, n_leaves, target.n_columns, None),
            "sensitivity": feature_map.n_levels.shape,
            "centre": (d,),
            "scale": (d,),
            "factors": (n_trees, n_leaves, d, d),
            "variance_scale": (n_trees,),
        }
        arrays: State = {
            name: array(state, name, np.float64, shape) for name, shape in shapes.items()
        }
        for name, values in arrays.items():
            require(np.isfinite(values).all(), f"{name!r} is not finite")
        soft = cls(embedding, **arrays)
        require(soft.leaves.shape[3] in (1, 1 + len(embedding)), "a leaf has the wrong inputs")
        positive = soft.scale, soft.variance_scale, soft.steepness
        require(all((x > 0).all() for x in positive), "a scale or steepness is not positive")
        require((soft.sensitivity >= 0).all(), "a sensitivity is negative")
        return soft


_PER_TREE = ("gates", "steepness", "leaves", "factors", "variance_scale")
_ARRAYS = (*_PER_TREE, "sensitivity", "centre", "scale")
