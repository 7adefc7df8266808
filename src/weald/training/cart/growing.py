"""The kernel that grows a tree: evaluate each new node, then split the next one that waits."""

import numpy as np

from weald.runtime.arrays import Record
from weald.runtime.compiling import inlined, kernel
from weald.runtime.streams import fork
from weald.training.cart.gathering import gather
from weald.training.cart.heap import pop, push
from weald.training.cart.splitting import TIE, find_split
from weald.training.cart.state import FORBIDDEN, LEFT, Ground, Rules, Tree, Workspace
from weald.training.cart.summarising import summarise

_STEPS_PER_CALL = 2**21  # Of rows times columns. Ctrl-C is heard between calls.


@kernel
def grow(ground: Ground, rules: Rules, tree: Tree, work: Workspace, seed: int) -> bool:
    """Go on for a while, or until `tree.sides` is full. Return whether the tree is complete."""
    nodes, progress, n_steps = tree.nodes, tree.progress[0], 0
    while n_steps < _STEPS_PER_CALL and progress.n_sides + ground.most_sides <= len(tree.sides):
        is_full = progress.n_nodes >= 2 * rules.max_leaves - 1
        if progress.n_seen == progress.n_nodes:
            if is_full or not progress.n_waiting:
                return True
            best = tree.waiting[0]
            progress.n_waiting = pop(tree.priorities, tree.waiting, progress.n_waiting)
            _split(nodes[best], ground, tree, work)
            continue
        i = progress.n_seen
        progress.n_seen += 1
        node, rows = nodes[i], tree.order[nodes[i].start : nodes[i].stop]
        node.left, node.gain, node.first_side = 0, FORBIDDEN, progress.n_sides
        n_runs = summarise(node, tree.values[i], rows, tree.weights, ground.targets, rules, work)
        roomy = node.depth < rules.max_depth and len(rows) >= rules.min_rows_to_split
        if roomy and node.impurity > 0 and not is_full:
            find_split(node, n_runs, ground, rules, tree, work, fork(seed, i))
            n_steps += (len(rows) + 16) * rules.max_features
        if node.gain >= 0 and node.gain + TIE * node.impurity >= rules.min_gain:
            priority = node.gain if rules.best_first else float(i)  # The newest is in the cache.
            progress.n_waiting = push(
                tree.priorities, tree.waiting, progress.n_waiting, priority, i
            )
            n_levels = ground.candidates.n_levels[node.feature]
            progress.n_sides += n_levels + 2 if n_levels else 0
    return False


@inlined
def _split(node: Record, ground: Ground, tree: Tree, work: Workspace) -> None:
    """Give the node its children, and divide its rows between them, keeping their order."""
    rows, rank, spare = tree.order[node.start : node.stop], work.sample.rank, work.spare
    gather(rank, ground.ranks, node.feature, rows, node.rounded != 0, work.keys)
    if ground.candidates.n_levels[node.feature]:
        sides = tree.sides[node.first_side :]
        for i in range(len(rows)):
            rank[i] = sides[rank[i]]
    else:
        below, missing_left = node.below, node.missing == LEFT
        for i in range(len(rows)):
            rank[i] = rank[i] <= below if rank[i] else missing_left
    n_left = np.uint64(0)
    for i in range(np.uint64(len(rows))):  # Both places are written, and only one advances.
        rows[n_left] = spare[i - n_left] = rows[i]
        n_left += rank[i]
    for i in range(np.uint64(len(rows)) - n_left):
        rows[n_left + i] = spare[i]

    progress, direction = tree.progress[0], ground.candidates.direction[node.feature]
    node.left, progress.n_nodes = progress.n_nodes, progress.n_nodes + 2
    left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
    left.start, right.stop = node.start, node.stop
    left.stop = right.start = node.start + n_left
    left.depth = right.depth = node.depth + 1
    left.low = node.middle if direction < 0 else node.low
    left.high = node.middle if direction > 0 else node.high
    right.low = node.middle if direction > 0 else node.low
    right.high = node.middle if direction < 0 else node.high
