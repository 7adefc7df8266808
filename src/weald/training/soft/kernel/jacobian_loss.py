"""The gradient of the Jacobian loss, which fits affine leaves to a user's known derivatives.

The loss of a row is ‖sum of pi_l A_l - J‖², for path probabilities pi, leaf slopes A and known
derivatives J.
"""

from weald.runtime.arrays import F32x2
from weald.runtime.compiling import helper
from weald.runtime.lanes import Lanes, exp, if_positive, lanes, splat
from weald.training.soft.kernel.arrays import Objective, Parameters, Workspace
from weald.training.soft.kernel.matmul import project


@helper
def store_paths(t: int, work: Workspace) -> None:
    """Store the path probabilities of tile t, before the leaves' densities overwrite their logs."""
    paths, nodes = lanes(work.paths[t]), lanes(work.nodes)
    for leaf in range(len(paths)):
        paths[leaf] = exp(nodes[len(paths) + leaf])


@helper
def backward_jacobian(
    tree: Parameters, objective: Objective, known: F32x2, t: int, work: Workspace
) -> None:
    """Backpropagate the Jacobian loss of tile t, whose `known` is (d * n_inputs, WIDTH).

    The derivatives by the slopes go to `work.slope_grads`. The derivatives by the log path
    probabilities are subtracted from the leaves' posterior weights, which stand for minus the
    likelihood's derivatives by the same.
    """
    paths, nodes, path_grads = lanes(work.paths[t]), lanes(work.nodes), lanes(work.path_grads)
    target, slope, mixed = lanes(known), lanes(work.slopes[0]), lanes(work.slopes[1])
    p = len(slope)
    weight: Lanes = lanes(work.tiles[t])[p] * objective.jacobian_weight
    for first in range(0, len(target), p):
        for j in range(p):
            slope[j] = splat(0.0)
            for leaf in range(len(paths)):
                slope[j] += tree.by_leaf[leaf, first + j] * paths[leaf]
        project(objective.mixing, work.slopes[0], work.slopes[1])
        for j in range(p):
            residual = if_positive(abs(target[first + j]) + 1, mixed[j] - target[first + j], 0.0)
            mixed[j] = 2 * weight * residual
        project(objective.mixing, work.slopes[1], work.slope_grads[t][first:])
    project(tree.by_leaf, work.slope_grads[t], work.path_grads)
    for leaf in range(len(paths)):
        nodes[len(paths) + leaf] -= paths[leaf] * path_grads[leaf]
