"""A soft tree's negative log-likelihood on a batch of rows, and its gradient by backpropagation."""

from weald.runtime import elementary
from weald.runtime.arrays import U32, F32x2, F32x4
from weald.runtime.compiling import helper
from weald.runtime.intrinsics import add_in_any_order, prefetch
from weald.runtime.lanes import WIDTH, exp, if_positive, lane_sum, lanes, log, maximum, splat
from weald.training.soft.kernel import leaves
from weald.training.soft.kernel.arrays import Objective, Parameters, Workspace
from weald.training.soft.kernel.intervals import backward_intervals, forward_intervals
from weald.training.soft.kernel.jacobian_loss import backward_jacobian, store_paths
from weald.training.soft.kernel.matmul import add_products, project


@helper
def batch_loss(
    tree: Parameters,
    gamma: float,
    objective: Objective,
    rows: F32x2,
    batch: U32,
    gradient: Parameters,
    wants_gradient: bool,
    work: Workspace,
    moments: F32x4 | None,
) -> float:
    """Return the weighted sum of the negative log-likelihoods of `rows[batch]`.

    With `wants_gradient`, set `gradient` to the gradient of that sum plus the Jacobian loss.
    """
    sums = lanes(gradient.flat)
    for i in range(len(sums)):
        sums[i] = splat(0.0)
    for depth in range(len(work.steepness)):
        work.steepness[depth] = gamma * elementary.exp(float(tree.log_scales[depth]))
    leaves.prepare_factors(tree, objective.min_deviation, work)
    loss, chunk_size = 0.0, len(work.tiles) * WIDTH
    for start in range(0, len(batch), chunk_size):
        n_tiles = (min(chunk_size, len(batch) - start) + WIDTH - 1) // WIDTH
        for t in range(n_tiles):
            _gather(rows, batch[start + t * WIDTH :], tree.gates.shape[1], work.tiles[t])
            loss += _forward(tree, t, work, moments)
            if wants_gradient:
                if moments is not None:
                    backward_intervals(moments, work)
                _backward(tree, objective, t, work)
        if wants_gradient:
            add_products(gradient.gates, work.gates, work.tiles, n_tiles)
            add_products(gradient.leaves, work.leaves, work.tiles, n_tiles)
            if work.slope_grads.size:
                add_products(gradient.by_leaf, work.paths, work.slope_grads, n_tiles)
    leaves.finish_factors(tree, gradient, work)
    _finish_steepness(tree, gradient)
    return loss


@helper
def _gather(rows: F32x2, batch: U32, n_inputs: int, tile: F32x2) -> None:
    """Transpose the batch's first WIDTH rows into a tile. Spare lanes repeat a row at weight 0."""
    for lane in range(WIDTH):
        row = batch[min(lane, len(batch) - 1)]
        prefetch(rows, batch[min(lane + WIDTH, len(batch) - 1)] * rows.shape[1])
        for j in range(rows.shape[1]):
            tile[j, lane] = rows[row, j]
        if lane >= len(batch):
            tile[n_inputs, lane] = 0


@helper
def _forward(tree: Parameters, t: int, work: Workspace, moments: F32x4 | None) -> float:
    """Return a tile's loss. Leave in each leaf's node its posterior, times the row's weight."""
    tile, nodes, (n_leaves, n_inputs) = work.tiles[t], lanes(work.nodes), tree.gates.shape
    project(tree.gates, tile, work.gates[t])
    project(tree.leaves, tile, work.leaves[t])
    _route(work.gates[t], work)
    store_paths(t, work)
    if moments is not None:
        forward_intervals(work.leaves[t], tile[n_inputs + 1 :], moments, work)
    elif tree.factors.size:
        leaves.forward_gaussians(work.leaves[t], tile[n_inputs + 1 :], work)
    else:
        leaves.forward_classes(work.leaves[t], tile[n_inputs + 1 :], work)
    weight, top, mass = lanes(tile)[n_inputs], nodes[n_leaves], splat(0.0)
    for leaf in range(n_leaves, 2 * n_leaves):
        top = maximum(top, nodes[leaf])
    for leaf in range(n_leaves, 2 * n_leaves):
        nodes[leaf] = exp(nodes[leaf] - top)
        mass += nodes[leaf]
    scale = weight / mass
    for leaf in range(n_leaves, 2 * n_leaves):
        nodes[leaf] *= scale
    return -float(lane_sum(weight * (top + log(mass))))


@helper
def _route(projections: F32x2, work: Workspace) -> None:
    """Fill the nodes with log path probabilities. Turn each projection into s = P(right)."""
    gates, nodes = lanes(projections), lanes(work.nodes)
    gates[0] = nodes[1] = splat(0.0)
    for depth in range(len(work.steepness)):
        for i in range(1 << depth, 2 << depth):
            logit = gates[i] * work.steepness[depth]
            odds = exp(-abs(logit))  # Of the less likely side.
            likelier = nodes[i] - log(1 + odds)
            nodes[2 * i] = likelier - maximum(logit, 0.0)
            nodes[2 * i + 1] = likelier - maximum(-logit, 0.0)
            gates[i] = if_positive(logit, 1.0, odds) / (1 + odds)


@helper
def _backward(tree: Parameters, objective: Objective, t: int, work: Workspace) -> None:
    """Turn tile t's gates and leaves into the loss's derivatives by their linear outputs.

    With R the posterior weight under a node, the derivative by the node's logit is s R - R_right.
    """
    gates, nodes = lanes(work.gates[t]), lanes(work.nodes)
    if tree.factors.size:
        leaves.backward_gaussians(work.leaves[t], work)
    else:
        leaves.backward_classes(work.leaves[t], work)
    if work.slope_grads.size:
        backward_jacobian(tree, objective, work.tiles[t][-work.slope_grads.shape[1] :], t, work)
    for depth in range(len(work.steepness) - 1, -1, -1):
        for i in range(1 << depth, 2 << depth):
            nodes[i] = nodes[2 * i] + nodes[2 * i + 1]
            gates[i] = (gates[i] * nodes[i] - nodes[2 * i + 1]) * work.steepness[depth]


@helper
def _finish_steepness(tree: Parameters, gradient: Parameters) -> None:
    """Set the derivative by each depth's log steepness.

    The steepness scales the weights of the depth's gates, so its derivative follows from theirs.
    """
    for depth in range(len(tree.log_scales) - 1):
        grad = 0.0
        for i in range(1 << depth, 2 << depth):
            for j in range(tree.gates.shape[1]):
                grad = add_in_any_order(grad, tree.gates[i, j] * gradient.gates[i, j])
        gradient.log_scales[depth] = grad
