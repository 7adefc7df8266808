"""RuleFit's rules as trees: each is a copy of the path of splits to one node of an ensemble.

Every other branch ends at once, in a leaf of value 0. So a model of rules is a `TreeEnsemble`.
"""

from typing import NamedTuple, Self

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.predictor import Predictor
from weald.models.hard.subtrees import copy_nodes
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
        trees = copy_nodes(
            source, np.array(copied, np.int64), np.array(left, np.int32), np.array(sizes)
        )
        return cls(trees.tidied(), np.array(leaves, np.int64))

    def indicators(self, features: Features, n_threads: int) -> Maskx2:
        """Return whether each row satisfies each rule, (n_rows, n_rules)."""
        return np.asarray(Predictor(self.trees).reach(features, n_threads) == self.leaves)
