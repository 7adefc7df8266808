"""A rule as a tree: the chain of splits that leads to one node of an ensemble.

Every other branch ends at once, in a leaf of value 0. So a model of rules is a `TreeEnsemble`.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from weald.models.hard.ensemble import PER_PART, TreeEnsemble
from weald.models.hard.predictor import Predictor
from weald.runtime.arrays import I64, Maskx2
from weald.tables.features.feature_map import Features

_MOST_CONDITIONS = 6
_MOST_CANDIDATES = 1500


def candidate_nodes(source: TreeEnsemble) -> I64:
    """Return the nodes below the splits of most gain, those of fewer conditions first."""
    nodes = np.concatenate([np.empty(0, np.int64), *source.levels[1 : _MOST_CONDITIONS + 1]])
    best = np.argsort(-source.gain[source.parent[nodes]].astype(np.float32), kind="stable")
    return np.asarray(nodes[np.sort(best[:_MOST_CANDIDATES])])


class Chains(NamedTuple):
    """A row meets rule t if it reaches the leaf `ends[t]`."""

    trees: TreeEnsemble
    ends: I64

    @classmethod
    def to(cls, source: TreeEnsemble, nodes: I64) -> "Chains":
        copied, left, sizes, ends = (list[int]() for _ in range(4))
        for node in nodes.tolist():
            path = [node]
            while (parent := source.parent.item(path[0])) >= 0:
                path.insert(0, parent)
            own, own_left, place = [path[0]], [0], 0
            for step in path[1:]:
                first = source.left.item(own[place]) + path[0]
                own_left[place], place = len(own), len(own) + step - first
                own, own_left = [*own, first, first + 1], [*own_left, 0, 0]
            ends.append(len(copied) + place)
            copied, left, sizes = copied + own, left + own_left, [*sizes, len(own)]
        trees = _copy(source, np.array(copied, np.int64), np.array(left, np.int32), sizes)
        return cls(trees.tidied(), np.array(ends, np.int64))

    def met(self, features: Features, n_threads: int) -> Maskx2:
        """Return whether each row meets each rule, (n_rows, n_rules)."""
        return np.asarray(Predictor(self.trees).reach(features, n_threads) == self.ends)


def _copy(source: TreeEnsemble, nodes: I64, left: Any, sizes: list[int]) -> TreeEnsemble:
    """Return trees of these nodes, with no values. Where `left` is 0, a node becomes a leaf."""
    splits = nodes[left > 0]
    cuts = {
        "level": _stretches(source.set_start, splits),
        "term": _stretches(source.term_start, splits),
    }
    parts = {
        name: getattr(source, name)[cuts.get(name.split("_")[0], nodes)]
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


def _stretches(starts: I64, items: I64) -> I64:
    """Return all the places from `starts[i]` to `starts[i + 1]`, for each of the items in turn."""
    sizes = starts[items + 1] - starts[items]
    return np.asarray(
        np.arange(sizes.sum()) + (starts[items] - sizes.cumsum() + sizes).repeat(sizes)
    )
