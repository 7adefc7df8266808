"""The main loop that grows a CART tree: evaluate each new node, then split the next in the queue.

It is compiled twice, so that plain trees pay nothing for linear leaves and oblique splits.
"""

from weald.runtime.compiling import inlined, outlined, variant
from weald.runtime.streams import derive_seed
from weald.training.cart.criteria.node_statistics import evaluate_node
from weald.training.cart.linear.leaf_fit import fit_linear_leaf
from weald.training.cart.linear.leaf_gains import chance_gain
from weald.training.cart.linear.state import Linear
from weald.training.cart.splitting.axis import find_split
from weald.training.cart.splitting.oblique import NodeContext, project_on_terms
from weald.training.cart.splitting.oblique_random import try_random_projections
from weald.training.cart.splitting.oblique_search import search_direction
from weald.training.cart.splitting.partition import mark_left, partition
from weald.training.cart.splitting.selection import choose_feature
from weald.training.cart.state import FORBIDDEN, TIE, Inputs, Params, Tree, Workspace
from weald.training.cart.tree.heap import pop, push

_STEPS_PER_CALL = 2**21  # Of rows times columns. Ctrl-C is heard between calls.
_LINEAR_STEPS = 256  # What a row costs besides, with linear leaves or oblique splits.


def _grow(
    inputs: Inputs, params: Params, tree: Tree, work: Workspace, seed: int, linear: Linear | None
) -> bool:
    """Grow the tree for a while, or until `tree.sides` is full. Return whether it is complete.

    The queue is ordered by gain for best-first growth. Otherwise the newest node comes first,
    since its rows are in the cache.
    """
    nodes, counters, targets, n_steps = tree.nodes, tree.counters[0], inputs.targets, 0
    while n_steps < _STEPS_PER_CALL and counters.n_sides + inputs.max_sides <= len(tree.sides):
        is_full = counters.n_nodes >= 2 * params.max_leaves - 1
        if counters.n_visited == counters.n_nodes:
            if is_full or not counters.n_queued:
                return True
            best = tree.queue[0]
            counters.n_queued = pop(tree.priorities, tree.queue, counters.n_queued)
            _split_node(best, inputs, tree, work, linear)
            continue
        i = counters.n_visited
        counters.n_visited += 1
        node, rows = nodes[i], tree.order[nodes[i].start : nodes[i].stop]
        node.left, node.gain, node.first_side = 0, FORBIDDEN, counters.n_sides
        n_runs = evaluate_node(i, tree, targets, params, work)
        if linear is not None:
            n_steps += (len(rows) + 16) * _LINEAR_STEPS
            if linear.leaves.enabled:
                fit_linear_leaf(node, i, tree.values, rows, targets.values, linear, work.samples)
        may_split = node.depth < params.max_depth and len(rows) >= params.min_samples_split
        if may_split and node.impurity > 0 and not is_full:
            only, own_seed = -1, derive_seed(seed, i)
            while True:
                n_rated = find_split(
                    node, n_runs, inputs, params, tree, work, own_seed, only, linear
                )
                only = choose_feature(n_rated, params, work) if n_rated else -1
                if only < 0:
                    break
            n_steps += (len(rows) + 16) * params.max_features
            if linear is not None:
                ctx = NodeContext(rows, n_runs, params, work, linear)
                _try_oblique(i, ctx, inputs, tree, derive_seed(seed, -1 - i))
                if node.gain < chance_gain(node, linear.leaves, len(tree.columns)):
                    node.gain = FORBIDDEN
        if node.gain >= 0 and node.gain + TIE * node.impurity >= params.min_gain:
            priority = node.gain if params.best_first else float(i)
            counters.n_queued = push(tree.priorities, tree.queue, counters.n_queued, priority, i)
            n_levels = inputs.features.n_levels[node.feature]
            counters.n_sides += n_levels + 2 if n_levels else 0
    return False


grow = variant(_grow, "grow", linear=None)
grow_linear = variant(_grow, "grow_linear", linear=Linear)


@outlined
def _try_oblique(i: int, ctx: NodeContext, inputs: Inputs, tree: Tree, seed: int) -> None:
    """Try to beat node i's axis-aligned split with an oblique one."""
    node, oblique = tree.nodes[i], ctx.linear.oblique
    if len(oblique.eligible) < 2 or node.gain >= node.impurity * (1 - TIE):
        return
    if oblique.is_random:
        try_random_projections(node, i, ctx, seed)
    elif node.gain >= 0:
        mark_left(ctx.work.row_buffer, node, inputs, tree, ctx.work)
        search_direction(node, i, ctx, ctx.work.row_buffer)


@inlined
def _split_node(i: int, inputs: Inputs, tree: Tree, work: Workspace, linear: Linear | None) -> None:
    """Give node i its two children, by the split that is recorded in it."""
    node, goes_left = tree.nodes[i], work.samples.rank
    if linear is not None and linear.oblique.n_terms[i]:
        rows = tree.order[node.start : node.stop]
        project_on_terms(linear, i, linear.oblique.n_terms[i], rows)
        for r in range(len(rows)):
            goes_left[r] = linear.oblique.by_row[0, r] <= node.threshold
    else:
        mark_left(goes_left, node, inputs, tree, work)
    partition(node, goes_left, inputs, tree, work.row_buffer)
    for k in range(len(work.samples.observed)):  # A child keeps these where it has only gaps.
        tree.values[node.left, k] = tree.values[node.left + 1, k] = tree.values[i, k]
    if linear is not None and linear.leaves.enabled:
        linear.leaves.parent[node.left] = linear.leaves.parent[node.left + 1] = i
