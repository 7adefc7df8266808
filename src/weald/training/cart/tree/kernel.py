"""The kernel that grows a tree: evaluate each new node, then split the next one that waits.

It has two variants, so that plain trees pay nothing for affine leaves and oblique splits.
"""

from weald.runtime.compiling import inlined, outlined, variant
from weald.runtime.streams import derive_seed
from weald.training.cart.criteria.node_statistics import summarise
from weald.training.cart.linear.leaf_fit import fit_plane
from weald.training.cart.linear.leaf_gains import chance_gain
from weald.training.cart.linear.state import Linear
from weald.training.cart.splitting.axis import TIE, find_split
from weald.training.cart.splitting.oblique import Site, sum_terms, try_projections
from weald.training.cart.splitting.oblique_search import improve
from weald.training.cart.splitting.partition import divide, mark_left
from weald.training.cart.state import FORBIDDEN, Ground, Rules, Tree, Workspace
from weald.training.cart.tree.heap import pop, push

_STEPS_PER_CALL = 2**21  # Of rows times columns. Ctrl-C is heard between calls.
_LINEAR_STEPS = 256  # What a row costs besides, if there are planes or hyperplanes.


def _grow(
    ground: Ground, rules: Rules, tree: Tree, work: Workspace, seed: int, linear: Linear | None
) -> bool:
    """Go on for a while, or until `tree.sides` is full. Return whether the tree is complete."""
    nodes, progress, n_steps = tree.nodes, tree.progress[0], 0
    while n_steps < _STEPS_PER_CALL and progress.n_sides + ground.most_sides <= len(tree.sides):
        is_full = progress.n_nodes >= 2 * rules.max_leaves - 1
        if progress.n_seen == progress.n_nodes:
            if is_full or not progress.n_waiting:
                return True
            best = tree.waiting[0]
            progress.n_waiting = pop(tree.priorities, tree.waiting, progress.n_waiting)
            _split(best, ground, tree, work, linear)
            continue
        i = progress.n_seen
        progress.n_seen += 1
        node, rows = nodes[i], tree.order[nodes[i].start : nodes[i].stop]
        node.left, node.gain, node.first_side = 0, FORBIDDEN, progress.n_sides
        n_runs = summarise(node, tree.values[i], rows, tree.weights, ground.targets, rules, work)
        if linear is not None:
            n_steps += (len(rows) + 16) * _LINEAR_STEPS
            if linear.planes.is_wanted:
                fit_plane(
                    node, i, tree.values, rows, ground.targets.values, linear.numbers,
                    linear.planes, work.sample, work.sums[0],
                )  # fmt: skip
        roomy = node.depth < rules.max_depth and len(rows) >= rules.min_rows_to_split
        if roomy and node.impurity > 0 and not is_full:
            find_split(node, n_runs, ground, rules, tree, work, derive_seed(seed, i), linear)
            if linear is not None:
                _tilt(
                    i,
                    Site(rows, n_runs, rules, work, linear),
                    ground,
                    tree,
                    derive_seed(seed, -1 - i),
                )
            n_steps += (len(rows) + 16) * rules.max_features
            if linear is not None and node.gain < chance_gain(
                node, linear.planes, len(tree.columns)
            ):
                node.gain = FORBIDDEN
        if node.gain >= 0 and node.gain + TIE * node.impurity >= rules.min_gain:
            priority = node.gain if rules.best_first else float(i)  # The newest is in the cache.
            progress.n_waiting = push(
                tree.priorities, tree.waiting, progress.n_waiting, priority, i
            )
            n_levels = ground.candidates.n_levels[node.feature]
            progress.n_sides += n_levels + 2 if n_levels else 0
    return False


grow = variant(_grow, "grow", linear=None)
grow_linear = variant(_grow, "grow_linear", linear=Linear)


@outlined
def _tilt(i: int, site: Site, ground: Ground, tree: Tree, seed: int) -> None:
    """Try to beat node i's axis split with an oblique one."""
    node, own = tree.nodes[i], site.linear.hyperplanes
    if len(own.eligible) < 2 or node.gain >= node.impurity * (1 - TIE):
        return
    if own.are_drawn:
        try_projections(node, i, site, seed)
    elif node.gain >= 0:
        mark_left(site.work.spare, node, ground, tree, site.work)
        improve(node, i, site, site.work.spare)


@inlined
def _split(i: int, ground: Ground, tree: Tree, work: Workspace, linear: Linear | None) -> None:
    node, goes_left = tree.nodes[i], work.sample.rank
    if linear is not None and linear.hyperplanes.n_terms[i]:
        rows = tree.order[node.start : node.stop]
        sum_terms(linear, i, linear.hyperplanes.n_terms[i], rows)
        for r in range(len(rows)):
            goes_left[r] = linear.hyperplanes.by_row[0, r] <= node.threshold
    else:
        mark_left(goes_left, node, ground, tree, work)
    divide(node, goes_left, ground, tree, work.spare)
    if linear is not None and linear.planes.is_wanted:
        linear.planes.parent[node.left] = linear.planes.parent[node.left + 1] = i
