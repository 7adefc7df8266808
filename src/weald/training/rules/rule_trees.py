"""RuleFit's rules as trees: each is a copy of the path of splits to one node of an ensemble.

Every other branch ends at once, in a leaf of value 0. So a model of rules is a `TreeEnsemble`.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from weald.models.hard.ensemble import PER_PART, TreeEnsemble
from weald.models.hard.predictor import Predictor
from weald.runtime.arrays import I64, Maskx2
from weald.tables.features.feature_map import Features

_MAX_CONDITIONS = 6
_MAX_CANDIDATES = 1500


def candidate_nodes(source: TreeEnsemble) -> I64:
    """Return the nodes below the splits of most gain, those of fewer conditions first."""
    nodes = np.concatenate([np.empty(0, np.int64), *source.levels[1 : _MAX_CONDITIONS + 1]])
    best = np.argsort(-source.gain[source.parent[nodes]].astype(np.float32), kind="stable")
    return np.asarray(nodes[np.sort(best[:_MAX_CANDIDATES])])


class RuleTrees(NamedTuple):
    """One tree for each rule. A row satisfies rule t if it reaches the leaf `leaves[t]`."""

    trees: TreeEnsemble
    leaves: I64

    @classmethod
    def of(cls, source: TreeEnsemble, nodes: I64) -> Self:
        """Copy the path to each of these nodes, with the sibling of every node on it."""
        copied, left, sizes, leaves = (list[int]() for _ in range(4))
        for node in nodes.tolist():
            path = [node]
            while (parent := source.parent.item(path[0])) >= 0:
                path.insert(0, parent)
            own, own_left, index = [path[0]], [0], 0
            for step in path[1:]:
                first = source.left.item(own[index]) + path[0]
                own_left[index], index = len(own), len(own) + step - first
                own, own_left = [*own, first, first + 1], [*own_left, 0, 0]
            leaves.append(len(copied) + index)
            copied, left, sizes = copied + own, left + own_left, [*sizes, len(own)]
        trees = _copy(source, np.array(copied, np.int64), np.array(left, np.int32), sizes)
        return cls(trees.tidied(), np.array(leaves, np.int64))

    def indicators(self, features: Features, n_threads: int) -> Maskx2:
        """Return whether each row satisfies each rule, (n_rows, n_rules)."""
        return np.asarray(Predictor(self.trees).reach(features, n_threads) == self.leaves)


def _copy(source: TreeEnsemble, nodes: I64, left: Any, sizes: list[int]) -> TreeEnsemble:
    """Return trees of these nodes, with no values. Where `left` is 0, a node becomes a leaf."""
    splits = nodes[left > 0]
    kept = {"level": _ranges(source.set_start, splits), "term": _ranges(source.term_start, splits)}
    parts = {
        name: getattr(source, name)[kept.get(name.split("_")[0], nodes)]
        for name in PER_PART
        if not name.startswith("tree")
    }
    parts |= {
        "tree_size": np.array(sizes, np.int32),
        "tree_output": np.zeros(len(sizes), np.int32),
        "feature": np.where(left > 0, parts["feature"], np.int32(-1)),
        "left": left,
        "n_terms": parts["n_terms"] * (left > 0),
        "value": np.zeros((len(nodes), 1)),
    }
    return replace(source, baseline=np.zeros(1), averaged=False, **parts)


def _ranges(starts: I64, items: I64) -> I64:
    """Return all the indices from `starts[i]` to `starts[i + 1]`, for each of the items in turn."""
    sizes = starts[items + 1] - starts[items]
    offsets = starts[items] - sizes.cumsum() + sizes
    return np.asarray(np.arange(sizes.sum()) + offsets.repeat(sizes))
