"""The SEARCH stage: which leaves need a split, each thread's part, and the final choice."""

from weald.runtime.arrays import U8x2
from weald.runtime.compiling import helper
from weald.runtime.streams import derive_seed
from weald.training.boosting.splits.best_split import adopt, propose
from weald.training.boosting.splits.feature_mask import restrict
from weald.training.boosting.splits.gains import score_to_beat
from weald.training.boosting.splits.histograms import add_histogram
from weald.training.boosting.state import SYMMETRIC, Search, Workspace

_LEAST_BINS = 1024  # A task with fewer costs more to share than it saves.


@helper
def plan_search(search: Search, work: Workspace, seed: int) -> int:
    """List the new leaves that can split, or in a symmetric tree all. Return how many tasks."""
    nodes, rules, choices, progress = search.nodes, search.rules, search.choices, work.progress[0]
    symmetric = rules.policy == SYMMETRIC
    if progress.level == 0 and nodes[0].slot == 0:
        last = search.features[0].n_bins - 1
        nodes[0].g, nodes[0].h = search.histograms[0, 0, last], search.histograms[0, 1, last]
    progress.n_searched = 0
    if symmetric and progress.level == rules.max_depth:
        return 0
    for i in range(0 if symmetric else progress.first_new, progress.n_nodes):
        node = nodes[i]
        if not node.left and node.slot >= 0 and node.n >= 2 * rules.min_rows:
            node.bar = score_to_beat(node, search.resolution, rules)
            if choices.restricted:
                draw = derive_seed(seed, -1 - (progress.level if symmetric else node.key))
                restrict(choices.allowed[node.slot], nodes, i, choices, draw)
            work.searched[progress.n_searched] = i
            progress.n_searched += 1
    n_bins = progress.n_searched * search.histograms.shape[2]
    n_tasks: int = min((n_bins + _LEAST_BINS - 1) // _LEAST_BINS, len(work.scratch))
    return min(n_tasks, len(search.features))


@helper
def search_share(t: int, worker: int, search: Search, work: Workspace, seed: int) -> None:
    """For task t's share of the features: finish the larger children's histograms, and propose."""
    nodes, features, progress = search.nodes, search.features, work.progress[0]
    first, stop = t * len(features) // progress.n_tasks, (t + 1) * len(features) // progress.n_tasks
    start, end = features[first].first_bin, features[stop - 1].first_bin + features[stop - 1].n_bins
    for i in range(max(progress.first_new, 1), progress.n_nodes, 2):
        if nodes[i].slot >= 0:
            larger, smaller = nodes[nodes[i].parent].slot, max(nodes[i].slot, nodes[i + 1].slot)
            add_histogram(search.histograms[larger], -1.0, search.histograms[smaller], start, end)
    size = progress.n_searched if search.rules.policy == SYMMETRIC else 1
    for i in range(0, progress.n_searched, size):
        group = work.searched[i : i + size]
        draw = derive_seed(seed, nodes[group[-1]].key)
        propose(work.proposals[t, i], search, group, first, stop, draw, work.scratch[worker])


@helper
def conclude_search(search: Search, work: Workspace, sides: U8x2) -> None:
    """Give each group the best of the tasks' proposals; of equals, the lowest feature's."""
    progress = work.progress[0]
    size = max(progress.n_searched, 1) if search.rules.policy == SYMMETRIC else 1
    for i in range(0, progress.n_searched, size):
        best = work.proposals[0, i]
        for t in range(1, progress.n_tasks):
            if work.proposals[t, i].gain > best.gain:
                best = work.proposals[t, i]
        if best.gain > 0:
            adopt(best, search, work.searched[i : i + size], sides, work.scratch[0])
