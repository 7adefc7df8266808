"""`Search`: branch and bound over the cuts of each ordering, down to the last two levels."""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64x2, Mask
from weald.runtime.lanes import aligned_lanes
from weald.runtime.threads import StopSignal, parallel_map
from weald.training.optimal.problem import MEAN, Problem, Split
from weald.training.optimal.scans import BY_CHANNEL
from weald.training.optimal.two_levels import Workspace, find_root, find_root_by_counts, tighten


class Node(NamedTuple):
    """A tree and its cost. A split without children has the best stump or leaf on each side."""

    cost: float
    split: Split | None = None
    children: "tuple[Node, ...]" = ()


class Solution(NamedTuple):
    """The best tree that was found, and a cost that no tree can be below."""

    tree: Node
    lower: float


class Search:
    """Improves `best` until it is proven, or until `stop` is set."""

    def __init__(self, problem: Problem, start: Node, n_threads: int) -> None:
        self.problem, self.n_threads, self.stop = problem, n_threads, StopSignal()
        self.best = Solution(start, min(start.cost, 2 * problem.rows.penalty))
        self.everything, rows = np.ones(len(problem.y), bool), problem.rows
        self.n_channels = int(rows.channel.max()) + rows.value.shape[1]
        self.counts = rows.scoring != MEAN and (rows.weight == 1).all() and len(rows.weight) < 2**22

    def run(self, depth: int) -> None:
        """Solve the tree's lowest subtrees first, so that a search that is cut short gains too."""
        for height in range(min(2, depth), depth + 1):
            found = self._improve(self.best.tree, self.everything, depth - height, height)
            self.best = Solution(found.tree, max(found.lower, self.best.lower))

    def _improve(self, node: Node, member: Mask, above: int, height: int) -> Solution:
        """Solve each subtree that starts so many levels below the node, or at an earlier leaf."""
        if not above or node.split is None:
            tree, lower = self._solve(member, height, node, self.n_threads)
            return Solution(self._complete(tree, member), 0.0 if above else lower)
        sides = zip(node.children, self.problem.divide(member, node.split), strict=True)
        left, right = (self._improve(*side, above - 1, height).tree for side in sides)
        return Solution(Node(left.cost + right.cost, node.split, (left, right)), 0.0)

    def _solve(self, member: Mask, depth: int, best: Node, n_threads: int) -> Solution:
        """Return the best tree of these rows, which is `best` unless another costs less."""
        problem, rows = self.problem, self.problem.rows
        least = 2 * rows.penalty
        if best.cost <= least + rows.tie or self.stop.is_set():
            return Solution(best, min(best.cost, least))
        if depth <= 2:
            best = self._two_levels(member, depth, best, self.stop)
            return Solution(best, min(best.cost, least) if self.stop.is_set() else best.cost)

        def solve_side(side: Mask) -> Solution:
            return self._solve(side, depth - 1, Node(problem.leaf_cost(side)), 1)

        bounds = {o: self._first_bounds(member, o) for o in range(len(rows.order))}
        while True:
            cuts = {o: _next_cut(x, best.cost - rows.tie) for o, x in bounds.items()}
            bounds = {o: x for o, x in bounds.items() if cuts[o]}
            if not bounds or self.stop.is_set():
                return Solution(
                    best, min([best.cost, *(x[:2, 1:-1].sum(0).min() for x in bounds.values())])
                )
            splits = [problem.split_at(o, int(x[3, cuts[o]])) for o, x in bounds.items()]
            sides = [side for split in splits for side in problem.divide(member, split)]
            found = parallel_map(solve_side, sides, n_threads)
            for (o, own), split, left, right in zip(
                bounds.items(), splits, found[::2], found[1::2], strict=True
            ):
                own[:2, cuts[o]] = np.maximum(own[:2, cuts[o]], [left.lower, right.lower])
                tighten(own)
                if (cost := left.tree.cost + right.tree.cost) < best.cost - rows.tie:
                    best = Node(cost, split, (left.tree, right.tree))

    def _first_bounds(self, member: Mask, o: int) -> F64x2:
        """Return the bounds of an ordering's cuts, as `tighten` takes them, before any is tried."""
        rows = self.problem.rows
        is_in = member[rows.order[o]]
        keys, most_loss = rows.keys[o, is_in], rows.most_loss[rows.order[o, is_in]].cumsum()
        ends = np.flatnonzero(np.diff(keys, append=-1))
        bounds = np.full((4, len(ends) + 1), rows.penalty)
        bounds[2, 0], bounds[2:, 1:] = 0.0, (most_loss[ends], keys[ends])
        return bounds

    def _two_levels(self, member: Mask, depth: int, best: Node, stop: StopSignal) -> Node:
        rows = self.problem.rows
        work = Workspace.of(rows, int(np.count_nonzero(member)), self.n_channels)
        find, dtype = (find_root_by_counts, np.float32) if self.counts else (find_root, np.float64)
        buffer = aligned_lanes(BY_CHANNEL + 4 * self.n_channels, dtype=dtype)
        cost = find(rows, member, depth, best.cost, work, buffer, stop.flag)
        if work.root[0] < 0:
            return best
        split = self.problem.split_at(*work.root.tolist())
        sides = self.problem.divide(member, split) if depth == 1 else ()
        return Node(cost, split, tuple(Node(self.problem.leaf_cost(side)) for side in sides))

    def _complete(self, node: Node, member: Mask) -> Node:
        """Find the last level's splits, of which the kernel gave only the cost."""
        if node.split is None:
            return node
        sides, children = self.problem.divide(member, node.split), node.children
        if not children:
            leaves = (Node(self.problem.leaf_cost(side)) for side in sides)
            children = tuple(
                self._two_levels(x, 1, leaf, StopSignal())
                for x, leaf in zip(sides, leaves, strict=True)
            )
        return node._replace(children=tuple(map(self._complete, children, sides)))


def _next_cut(bounds: F64x2, best: float) -> int:
    """Return the middle of the longest run of cuts that could beat `best`, or 0 if none could."""
    is_open = bounds[0, 1:-1] + bounds[1, 1:-1] < best
    ends = np.flatnonzero(np.diff(is_open, prepend=False, append=False)).reshape(-1, 2)
    return int(ends[np.diff(ends).argmax()].sum() + 1) // 2 if len(ends) else 0
