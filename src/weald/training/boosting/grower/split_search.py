"""The grower's SEARCH stage: finding the new leaves' best splits, in parallel over features."""

from weald.runtime.arrays import U8x2
from weald.runtime.compiling import helper
from weald.runtime.streams import derive_seed
from weald.training.boosting.grower.workspace import Workspace
from weald.training.boosting.splits.best_split import find_best_split, record_split
from weald.training.boosting.splits.context import SYMMETRIC, SplitContext
from weald.training.boosting.splits.feature_mask import fill_node_mask
from weald.training.boosting.splits.gains import unsplit_score
from weald.training.boosting.splits.histograms import add_histogram

_MIN_TASK_BINS = 1024  # A smaller task costs more to hand to a thread than it saves.


@helper
def plan(context: SplitContext, work: Workspace, seed: int) -> int:
    """List the leaves to search, and return the number of tasks.

    These are the new leaves that can split or, in a symmetric tree, all leaves that can.
    """
    nodes, params, mask, progress = context.nodes, context.params, context.mask, work.progress[0]
    symmetric = params.policy == SYMMETRIC
    if progress.level == 0 and nodes[0].slot == 0:
        last = context.features[0].n_bins - 1
        nodes[0].g, nodes[0].h = context.histograms[0, 0, last], context.histograms[0, 1, last]
    progress.n_searched = 0
    if symmetric and progress.level == params.max_depth:
        return 0
    for i in range(0 if symmetric else progress.first_new, progress.n_nodes):
        node = nodes[i]
        if not node.left and node.slot >= 0 and node.n >= 2 * params.min_rows:
            node.score = unsplit_score(node, context.units, params)
            if mask.restricted:
                draw = derive_seed(seed, -1 - (progress.level if symmetric else node.key))
                fill_node_mask(mask.by_node[node.slot], nodes, i, mask, draw)
            work.searched[progress.n_searched] = i
            progress.n_searched += 1
    n_bins = progress.n_searched * context.histograms.shape[2]
    n_tasks: int = min((n_bins + _MIN_TASK_BINS - 1) // _MIN_TASK_BINS, len(work.scratch))
    return min(n_tasks, len(context.features))


@helper
def run_task(t: int, thread: int, context: SplitContext, work: Workspace, seed: int) -> None:
    """Run task t: find each group of leaves' best split within the task's range of features.

    First each larger child's histogram is finished, by subtracting its sibling's from its parent's.
    """
    nodes, features, progress = context.nodes, context.features, work.progress[0]
    first, stop = t * len(features) // progress.n_tasks, (t + 1) * len(features) // progress.n_tasks
    start, end = features[first].first_bin, features[stop - 1].first_bin + features[stop - 1].n_bins
    for i in range(max(progress.first_new, 1), progress.n_nodes, 2):
        if nodes[i].slot >= 0:
            larger, smaller = nodes[nodes[i].parent].slot, max(nodes[i].slot, nodes[i + 1].slot)
            add_histogram(context.histograms[larger], -1.0, context.histograms[smaller], start, end)
    size = progress.n_searched if context.params.policy == SYMMETRIC else 1
    for i in range(0, progress.n_searched, size):
        group = work.searched[i : i + size]
        draw = derive_seed(seed, nodes[group[-1]].key)
        find_best_split(work.splits[t, i], context, group, first, stop, draw, work.scratch[thread])


@helper
def conclude(context: SplitContext, work: Workspace, sides: U8x2) -> None:
    """Record for each group of leaves the best of the tasks' splits. Ties go to the first."""
    progress = work.progress[0]
    size = max(progress.n_searched, 1) if context.params.policy == SYMMETRIC else 1
    for i in range(0, progress.n_searched, size):
        best = work.splits[0, i]
        for t in range(1, progress.n_tasks):
            if work.splits[t, i].gain > best.gain:
                best = work.splits[t, i]
        if best.gain > 0:
            record_split(best, context, work.searched[i : i + size], sides, work.scratch[0])
