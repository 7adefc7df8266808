"""Copying chosen nodes of an ensemble into new trees, as RuleFit and compression do."""

from dataclasses import replace

import numpy as np

from weald.models.hard.ensemble import PER_PART, TreeEnsemble
from weald.runtime.arrays import I32, I64, Array, Mask


def copy_nodes(source: TreeEnsemble, nodes: I64, left: I32, sizes: Array) -> TreeEnsemble:
    """Return trees of these nodes, with no values. Where `left` is 0, a node becomes a leaf."""
    splits = nodes[left > 0]
    kept = {"level": _ranges(source.set_start, splits), "term": _ranges(source.term_start, splits)}
    parts = {
        name: getattr(source, name)[kept.get(name.split("_")[0], nodes)]
        for name in PER_PART
        if not name.startswith("tree")
    }
    parts |= {
        "tree_size": sizes.astype(np.int32),
        "tree_output": np.zeros(len(sizes), np.int32),
        "feature": np.where(left > 0, parts["feature"], np.int32(-1)),
        "left": left,
        "n_terms": parts["n_terms"] * (left > 0),
        "value": np.zeros((len(nodes), 1)),
    }
    return replace(source, baseline=np.zeros(1), averaged=False, **parts)


def keep_splits(source: TreeEnsemble, is_split: Mask) -> tuple[TreeEnsemble, I64]:
    """Return the trees that have any of these splits, with no values, and their nodes' numbers.

    A split's parent must be among them too.
    """
    nodes = np.flatnonzero(np.where(source.parent < 0, is_split, is_split[source.parent]))
    roots = source.root_of_node[nodes]
    left = (nodes.searchsorted(roots + source.left[nodes]) - nodes.searchsorted(roots)) * is_split[
        nodes
    ]
    trees = copy_nodes(
        source, nodes, left.astype(np.int32), np.unique(roots, return_counts=True)[1]
    )
    of_splits = {x: getattr(trees, x) * (left > 0) for x in ("gain", "missing_left")}
    return replace(trees, threshold=np.where(left > 0, trees.threshold, 0.0), **of_splits), nodes


def _ranges(starts: I64, items: I64) -> I64:
    """Return all the indices from `starts[i]` to `starts[i + 1]`, for each of the items in turn."""
    sizes = starts[items + 1] - starts[items]
    offsets = starts[items] - sizes.cumsum() + sizes
    return np.asarray(np.arange(sizes.sum()) + offsets.repeat(sizes))
