"""Divide TreeSHAP for an ensemble into tasks: path-dependent, or against a background."""

from collections.abc import Callable
from functools import partial

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.treeshap.edge_list import ExplainedTrees
from weald.models.hard.treeshap.interventional import interventional_shap
from weald.models.hard.treeshap.path_dependent import path_dependent_shap
from weald.models.member import Contributions
from weald.runtime.arrays import Array, F64x2
from weald.runtime.threads import blocks
from weald.tables.features.feature_map import FeatureMap, Features

_PATH_DEPENDENT_ROWS, _PATH_DEPENDENT_EDGES = 256, 2**15
_INTERVENTIONAL_ROWS, _INTERVENTIONAL_EDGES = 4096, 2**11


def tree_contributions(
    trees: TreeEnsemble,
    feature_map: FeatureMap,
    sums: slice,
    background: Features | None,
    interactions: bool,
) -> Contributions:
    """Return the tasks that explain these sums. See `Member.contributions`.

    A feature of several columns is a player of its own, whose value they share.
    """
    explained = ExplainedTrees(trees, feature_map.players, sums)
    shape = len(explained.columns), explained.n_outputs

    def read(block: F64x2) -> F64x2:
        return np.ascontiguousarray(block[:, explained.features].T)

    if background is None:
        block_rows, (edge_lists, base) = (
            _PATH_DEPENDENT_ROWS,
            explained.edge_lists(_PATH_DEPENDENT_EDGES),
        )
        parts = [path_dependent_shap(edges, *shape, interactions) for edges in edge_lists]
    else:
        block_rows, (edge_lists, base) = (
            _INTERVENTIONAL_ROWS,
            explained.edge_lists(_INTERVENTIONAL_EDGES),
        )
        others = [read(background.block(x)) for x in blocks(background.n_rows, block_rows)]
        parts = [
            interventional_shap(edges, block, *shape) for edges in edge_lists for block in others
        ]
    columns, shares = feature_map.shares_of(explained.columns)
    if shares is not None:
        parts = [partial(_shared, part, shares) for part in parts]
    return Contributions(columns, read, parts, explained.scale, base, block_rows)


def _shared(part: Callable[[Array], Array], shares: F64x2, block: F64x2) -> Array:
    """Return a part's values by column. Among interactions, the diagonal has whole SHAP values."""
    if (values := part(block)).ndim == 3:
        return np.asarray(np.einsum("rpk,pc->rck", values, shares))
    wholes = np.einsum("rppk,pc->rck", values, shares)
    values = values * (1 - np.eye(len(shares)))[:, :, None]
    values = np.einsum("rcqk,qd->rcdk", np.einsum("rpqk,pc->rcqk", values, shares), shares)
    np.einsum("rcck->rck", values)[:] = wholes
    return np.asarray(values)
