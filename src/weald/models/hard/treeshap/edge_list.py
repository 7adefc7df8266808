"""Trees flattened to a list of edges in depth-first order, which both TreeSHAP kernels read.

The players are the user's columns, so a target statistic counts as its category. A term of an
affine leaf is one more edge below that leaf: every row passes it, but none of the cover does, since
a term is 0 on average until its column is known.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.leaves import PackedLeaves
from weald.runtime.arrays import F64, I32, I64, Array, F64x2, I64x2, Layout, Mask, Record
from weald.runtime.compiling import inlined, kernel

NUMBER, CATEGORY, TERM = range(3)

_EDGE = [
    ("threshold", np.float64),  # For a category, where its set starts.
    ("ratio", np.float64),  # The fraction of the parent's cover that comes this way.
    ("zero_fraction", np.float64),  # The product of the ratios above on the same player.
    ("target", np.uint32),  # The node that the edge leads to, or its term.
    ("feature", np.uint32),  # Its position among the used features.
    ("player", np.uint32),
    ("level", np.uint32),  # 1 below a root.
    ("previous", np.uint32),  # The level of the last edge above on the same player, or 0.
    ("slot", np.uint32),  # The player's place among the distinct ones on the path.
    ("n_slots", np.uint32),
    ("kind", np.uint8),
    ("right", np.bool_),
    ("missing_passes", np.bool_),
    ("terminal", np.bool_),  # Whether the edge leads to a leaf or a term.
]
_Edges: TypeAlias = Annotated[Array, Layout(_EDGE)]


class EdgeList(NamedTuple):
    """The edges of some trees. A sentinel edge, which `starts` does not count, ends the list."""

    edges: _Edges
    starts: I64  # Of each tree's edges, and at the end their total.
    n_slots: I64  # The most distinct players on any path of each tree.
    outputs: I64  # The first output that each tree adds to.
    leaves: PackedLeaves
    level_left: Mask

    def count_levels(self) -> int:
        """Count the levels of the deepest path, with the root's."""
        return int(self.edges["level"].max()) + 1


class _Nodes(NamedTuple):
    """The arrays of a `TreeEnsemble` that `_lay_out` reads, and two maps of its features."""

    feature: I32
    threshold: F64
    left: I32
    missing_left: Mask
    cover: F64
    set_start: I64
    position: I64  # Of each feature among the used features.
    player: I64  # Of each feature.


class ExplainedTrees:
    """The trees of an ensemble that add to the `outputs` being explained.

    `features` and `columns` are the ones that the trees may use. `scale` times the trees' sum is
    the model's raw prediction.
    """

    def __init__(self, trees: TreeEnsemble, column_of_feature: I64, outputs: slice):
        self.features, self._trees, self._outputs = trees.used_features, trees, outputs
        self.columns = np.unique(column_of_feature[self.features])
        self.scale = 1 / len(trees) if trees.averaged else 1.0
        self.n_outputs = outputs.stop - outputs.start
        self._leaves, first = PackedLeaves.of(trees), trees.tree_output
        if trees.value.shape[1] > 1:
            self._leaves = self._leaves._replace(value=trees.value[:, outputs].copy())
            first = first + outputs.start
        self._first_output = first.astype(np.int64) - outputs.start
        self._kept = np.flatnonzero((outputs.start <= first) & (first < outputs.stop))
        self._nodes = _Nodes(
            trees.feature, trees.threshold, trees.left, trees.missing_left, trees.cover,
            trees.set_start, np.searchsorted(self.features, np.arange(len(column_of_feature))),
            np.searchsorted(self.columns, column_of_feature),
        )  # fmt: skip

    def edge_lists(self, n_edges: int) -> tuple[list[EdgeList], F64]:
        """Return lists of about `n_edges` edges each, and the cover-weighted mean prediction."""
        trees, kept = self._trees, self._kept
        sizes = (trees.tree_size - 1 + np.diff(trees.term_start[trees.roots]))[kept]
        ends = np.flatnonzero(np.diff((sizes.cumsum() - sizes) // n_edges)) + 1
        edge_lists, expected = [], trees.baseline[self._outputs].copy()
        for some, size in zip(np.split(kept, ends), np.split(sizes, ends), strict=True):
            edges, starts = np.empty(size.sum() + 1, _EDGE), np.append(0, size.cumsum())
            edges[-1]["level"], outputs = 1, self._first_output[some]
            out = EdgeList(edges, starts, 0 * size, outputs, self._leaves, trees.level_left)
            room = int(size.max(initial=0)) + 2
            scratch = np.empty((3, room), np.int64), np.empty((2, room))
            _lay_out(out, self._nodes, some, expected, *scratch, np.zeros_like(self.columns))
            edge_lists.append(out)
        return edge_lists, self.scale * expected


@inlined
def level_passes(edge: Record, level_left: Mask, x: float) -> bool:
    """Tell whether a category's code x, which may be missing, follows a categorical edge."""
    if x != x:
        return bool(edge.missing_passes)
    return bool(level_left[np.uint64(edge.threshold + x)] != edge.right)


@kernel
def _lay_out(
    out: EdgeList, nodes: _Nodes, trees: I64, mean: F64, stack: I64x2, floats: F64x2, latest: I64
) -> None:
    """Fill `out` with the edges of `trees`, and add their cover-weighted leaves to `mean`.

    `stack` (3, n) and `floats` (2, n) are scratch space for a path of up to n levels. `latest`
    holds for each player the level of its last edge on the path, and starts and ends as 0.
    """
    edges, leaves = out.edges, out.leaves
    path, reached, n_taken, cover, z = stack[0], stack[1], stack[2], floats[0], floats[1]
    for t in range(len(trees)):
        root, i, level = leaves.roots[trees[t]], out.starts[t], 0
        reached[0], n_taken[0], cover[0], z[0] = root, 0, 1.0, 1.0
        while level >= 0:
            node, branch = reached[level], n_taken[level]
            if not branch and node >= 0 and nodes.feature[node] < 0:
                for k in range(leaves.value.shape[1]):
                    mean[out.outputs[t] + k] += cover[level] * leaves.value[node, k]
            if branch == _count_edges(nodes, leaves, node):
                if level:
                    latest[edges[path[level]].player] = edges[path[level]].previous
                level -= 1
                continue
            edge, n_taken[level] = edges[i], branch + 1
            _describe(edge, nodes, leaves, root, node, branch)
            n_slots, previous = edges[path[level]].n_slots if level else 0, latest[edge.player]
            edge.slot = edges[path[previous]].slot if previous else n_slots
            edge.n_slots, edge.previous = n_slots + (previous == 0), previous
            level += 1
            edge.level = latest[edge.player] = level
            edge.zero_fraction, z[level] = z[previous], z[previous] * edge.ratio
            path[level], n_taken[level], cover[level] = i, 0, cover[level - 1] * edge.ratio
            reached[level] = -1 if edge.kind == TERM else np.int64(edge.target)
            out.n_slots[t], i = max(out.n_slots[t], edge.n_slots), i + 1


@inlined
def _count_edges(nodes: _Nodes, leaves: PackedLeaves, node: int) -> int:
    """Count the edges directly below a node. A term stands as node -1, and has none."""
    if node < 0:
        return 0
    return 2 if nodes.feature[node] >= 0 else leaves.term_start[node + 1] - leaves.term_start[node]


@inlined
def _describe(
    edge: Record, nodes: _Nodes, leaves: PackedLeaves, root: int, node: int, branch: int
) -> None:
    """Set the fields that do not depend on the path, for a node's `branch`-th edge."""
    feature = np.int64(nodes.feature[node])
    if feature < 0:
        edge.kind, edge.ratio, edge.terminal = TERM, 0.0, True
        edge.target = leaves.term_start[node] + branch
        feature = np.int64(leaves.terms[edge.target].feature)
    else:
        left, is_set = root + nodes.left[node], nodes.set_start[node + 1] > nodes.set_start[node]
        total = nodes.cover[left] + nodes.cover[left + 1]
        edge.kind = CATEGORY if is_set else NUMBER
        edge.target, edge.right = left + branch, branch == 1
        edge.threshold = nodes.set_start[node] if is_set else nodes.threshold[node]
        edge.ratio = nodes.cover[left + branch] / total if total > 0 else 0.5
        edge.missing_passes = nodes.missing_left[node] != edge.right
        edge.terminal = nodes.feature[left + branch] < 0
    edge.feature, edge.player = nodes.position[feature], nodes.player[feature]
