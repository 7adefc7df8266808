"""Jacobian matching: the loss on the leaves' slope, ‖sum of pi_l A_l - J‖², for a tile of rows."""

from weald.runtime.arrays import F32x2
from weald.runtime.compiling import helper
from weald.runtime.lanes import Lanes, exp, if_positive, lanes, spread
from weald.training.soft.kernel.arrays import Objective, Parameters, Workspace
from weald.training.soft.kernel.matmul import project


@helper
def keep_paths(t: int, work: Workspace) -> None:
    paths, nodes = lanes(work.paths[t]), lanes(work.nodes)
    for leaf in range(len(paths)):
        paths[leaf] = exp(nodes[len(paths) + leaf])


@helper
def match_slopes(
    tree: Parameters, objective: Objective, known: F32x2, t: int, work: Workspace
) -> None:
    """Leave the loss's derivatives by the slopes in `work.misses`, and take those by the
    log path probabilities from the leaves' posterior weights, which stand for minus just that."""
    paths, nodes, costs = lanes(work.paths[t]), lanes(work.nodes), lanes(work.costs)
    wanted, slope, miss = lanes(known), lanes(work.slopes[0]), lanes(work.slopes[1])
    p = len(slope)
    weight: Lanes = lanes(work.tiles[t])[p] * objective.jacobian_weight
    for first in range(0, len(wanted), p):
        for j in range(p):
            slope[j] = spread(0.0)
            for leaf in range(len(paths)):
                slope[j] += tree.by_leaf[leaf, first + j] * paths[leaf]
        project(objective.mixing, work.slopes[0], work.slopes[1])
        for j in range(p):
            gap = if_positive(abs(wanted[first + j]) + 1, miss[j] - wanted[first + j], 0.0)
            miss[j] = 2 * weight * gap
        project(objective.mixing, work.slopes[1], work.misses[t][first:])
    project(tree.by_leaf, work.misses[t], work.costs)
    for leaf in range(len(paths)):
        nodes[len(paths) + leaf] -= paths[leaf] * costs[leaf]
