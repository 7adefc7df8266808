"""Best-first growth on a cluster: splitting leaves in batches, to save network round trips.

Which leaf is best is known only once the last split's children have been searched. So the workers
split a batch of likely leaves at a time, and in the end prune the splits that one machine would
not have made. That gives the same tree in about as many round trips as it is deep.
"""

import heapq

import numpy as np

from weald.training.boosting.records import Nodes, Tree

OVERGROWTH = 2
"""A tree may have this many times its leaves before it is pruned."""

_BATCH_FRACTION = 0.1  # Of the leaves. A larger batch wastes histograms and saves few round trips.


def choose_batch(tree: Tree, n_nodes: int, max_leaves: int) -> int:
    """Defer all leaves but the next batch or, if no split remains to be made, prune the tree.

    Returns the number of nodes.
    """
    nodes = tree.nodes[:n_nodes]
    splits = _best_first(nodes, max_leaves)
    pending = np.flatnonzero(nodes["left"][splits] == 0)
    nodes["deferred"] = True
    if not len(pending):
        return _prune(tree, nodes, splits)
    # The first pending split is certain to be made, as are the splits before it.
    n_open = max_leaves - 1 - pending[0]
    n_spare = (len(tree.nodes) - n_nodes) // 2 - n_open
    size = 1 + min(max(int(_BATCH_FRACTION * max_leaves), 3), max(n_spare, 0))
    nodes["deferred"][np.take(splits, pending[:size])] = False
    return n_nodes


def _best_first(nodes: Nodes, max_leaves: int) -> list[int]:
    """Return the nodes that one machine would split, in order, among the nodes made so far."""
    gains, lefts, splits = nodes["gain"].tolist(), nodes["left"].tolist(), list[int]()
    queue = [(-gains[0], 0, 0)]  # Of equal gains, the node that one machine made first wins.
    while queue and len(splits) < max_leaves - 1 and queue[0][0] < 0:
        splits.append(node := heapq.heappop(queue)[2])
        for side in range(2 if lefts[node] else 0):
            child = lefts[node] + side
            heapq.heappush(queue, (-gains[child], 2 * len(splits) + side, child))
    return splits


def _prune(tree: Tree, nodes: Nodes, splits: list[int]) -> int:
    """Keep only these splits, renumber their children in that order, and count the nodes."""
    kept = np.append(0, nodes["left"][splits][:, None] + [0, 1])
    for node in nodes[np.setdiff1d(kept, splits)]:
        if node["left"]:
            tree.order[node["start"] : node["stop"]].sort()
    number, left = np.zeros((2, len(nodes)), np.int32)
    number[kept] = np.arange(len(kept))
    left[splits] = number[nodes["left"][splits]]
    nodes["left"], nodes["parent"] = left, number[nodes["parent"]]
    nodes[: len(kept)], tree.sides[: len(kept)] = nodes[kept], tree.sides[kept]
    return len(kept)
