"""Which features a node may split on: column sampling and interaction constraints."""

from weald.runtime.arrays import Mask
from weald.runtime.compiling import helper
from weald.runtime.streams import uniform
from weald.training.boosting.state import Choices, Nodes


@helper
def restrict(allowed: Mask, nodes: Nodes, node: int, choices: Choices, seed: int) -> None:
    """Fill `allowed` with the features that the node's path permits, then draw from those."""
    sets = choices.interactions
    for k in range(len(allowed)):
        allowed[k] = False
    n_on_path, ancestor = 0, node
    while ancestor:
        ancestor = nodes[ancestor].parent
        n_on_path += not allowed[nodes[ancestor].feature]
        allowed[nodes[ancestor].feature] = True
    for s in range(len(sets) if n_on_path < choices.max_path_features else 0):
        holds_path, ancestor = True, node
        while ancestor:
            ancestor = nodes[ancestor].parent
            holds_path &= sets[s, nodes[ancestor].feature]
        for k in range(len(allowed) if holds_path else 0):
            allowed[k] |= sets[s, k] & choices.usable[k]
    thin_out(allowed, choices.share_per_split, choices.most_per_split, seed)


@helper
def thin_out(chosen: Mask, share: float, most: int, seed: int) -> None:
    """Keep a random `share` of the True entries, from one to `most`, by selection sampling."""
    n_left = 0
    for k in range(len(chosen)):
        n_left += chosen[k]
    n_wanted = min(max(int(share * n_left + 1e-9), 1), most)
    for k in range(len(chosen)):
        if chosen[k]:
            chosen[k] = uniform(seed, k) * n_left < n_wanted
            n_wanted -= chosen[k]
            n_left -= 1
