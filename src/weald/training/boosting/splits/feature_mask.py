"""Which features a node may split on: column sampling and interaction constraints."""

from weald.runtime.arrays import Mask
from weald.runtime.compiling import helper
from weald.runtime.streams import uniform
from weald.training.boosting.records import Nodes
from weald.training.boosting.splits.context import FeatureMask


@helper
def fill_node_mask(allowed: Mask, nodes: Nodes, node: int, mask: FeatureMask, seed: int) -> None:
    """Set `allowed` (n_features,) to the features that a node may split on.

    These are a random sample of the features on the node's path, and of those in any interaction
    set that holds the whole path.
    """
    sets = mask.interaction_sets
    for k in range(len(allowed)):
        allowed[k] = False
    n_on_path, ancestor = 0, node
    while ancestor:
        ancestor = nodes[ancestor].parent
        n_on_path += not allowed[nodes[ancestor].feature]
        allowed[nodes[ancestor].feature] = True
    for s in range(len(sets) if n_on_path < mask.max_path_features else 0):
        holds_path, ancestor = True, node
        while ancestor:
            ancestor = nodes[ancestor].parent
            holds_path &= sets[s, nodes[ancestor].feature]
        for k in range(len(allowed) if holds_path else 0):
            allowed[k] |= sets[s, k] & mask.by_tree[k]
    sample_features(allowed, mask.fraction_per_split, mask.max_per_split, seed)


@helper
def sample_features(chosen: Mask, fraction: float, most: int, seed: int) -> None:
    """Keep a random `fraction` of the True entries, from one to `most`, by selection sampling."""
    n_left = 0
    for k in range(len(chosen)):
        n_left += chosen[k]
    n_wanted = min(max(int(fraction * n_left + 1e-9), 1), most)
    for k in range(len(chosen)):
        if chosen[k]:
            chosen[k] = uniform(seed, k) * n_left < n_wanted
            n_wanted -= chosen[k]
            n_left -= 1
