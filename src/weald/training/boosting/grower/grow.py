"""The kernel that grows one boosted tree in a single call, on any number of threads.

The tree grows in the cycle that `stages` lists. Between stages the leading thread alone decides
what comes next. It sees rows only through integer sums, so the tree does not depend on how the
tasks were cut or on which thread ran them. `grow` can pause after any stage, so that a cluster's
workers can add up their sums after MERGE and LEAF_SUMS.
"""

from weald.runtime.arrays import I64
from weald.runtime.compiling import helper, kernel
from weald.runtime.task_queue import ALL_FINISHED, CLOSED, claim, finish, post
from weald.training.boosting.grower import split_search, stages
from weald.training.boosting.grower.frontier import init_root, split_leaves
from weald.training.boosting.grower.leaf_values import set_node_values, sum_leaves
from weald.training.boosting.grower.partition import gather_rows, split_rows
from weald.training.boosting.grower.scheduling import place_children, plan_row_tasks
from weald.training.boosting.grower.workspace import GrowerState, Workspace
from weald.training.boosting.records import Gradients, Tree
from weald.training.boosting.splits.context import SplitContext
from weald.training.boosting.splits.histograms import add_histogram, build_histogram
from weald.training.boosting.splits.quantization import Quantization


@kernel
def grow(
    state: GrowerState, gradients: Gradients, units: Quantization, seed: int, queue: I64, rank: int
) -> int:
    """Grow from the stage in `state.work.progress` to the end or a pause. Return the node count.

    Every thread calls this. The thread of `rank` 0 leads, and the others take tasks until the queue
    is closed.
    """
    tree, work, histograms, params = state.tree, state.work, state.histograms, state.params
    features, mask, progress = state.features, state.mask, work.progress[0]
    context = SplitContext(tree.nodes, histograms, features, mask, state.noise, units, params)
    n_sampled = state.n_sampled, state.n_all_sampled
    last_level, last_node, last_slot = -1, 0, 0  # Of this thread's last HISTOGRAM task.
    stops = 1 << stages.DONE  # Pauses are added later, so as to pass the one being resumed.
    while True:
        t = claim(queue, rank, len(work.words))
        stage = progress.stage
        if t == CLOSED or (t == ALL_FINISHED and stops >> stage & 1):
            return int(progress.n_nodes)
        if t == ALL_FINISHED:
            stops |= state.pauses
            progress.stage, progress.n_tasks = _advance(context, tree, work, n_sampled, seed)
            post(queue, progress.n_tasks)
            continue
        task = work.tasks[t]
        order, buffer = tree.order[task.start : task.stop], tree.buffer[task.start : task.stop]
        if stage == stages.HISTOGRAM:
            is_spare = task.slot >= params.max_leaves
            continued = is_spare and last_level == progress.level and last_node == task.node
            if continued:  # One histogram fewer to merge.
                task.slot = -1
            else:
                last_level, last_node, last_slot = progress.level, task.node, task.slot
            build_histogram(
                histograms[last_slot], 1.0 * continued, order, gradients, state.rows, features,
                units, work.words[rank],
            )  # fmt: skip
        elif stage == stages.MERGE:
            start = t * histograms.shape[2] // progress.n_tasks
            stop = (t + 1) * histograms.shape[2] // progress.n_tasks
            for i in range(progress.n_row_tasks - progress.n_spare_slots, progress.n_row_tasks):
                whole, part = tree.nodes[work.tasks[i].node].slot, work.tasks[i].slot
                if part >= 0:
                    add_histogram(histograms[whole], 1.0, histograms[part], start, stop)
        elif stage == stages.SEARCH:
            split_search.run_task(t, rank, context, work, seed)
        elif stage == stages.PARTITION:
            feature, sides = tree.nodes[task.node].feature, tree.sides[task.node]
            task.n_left = split_rows(buffer, order, state.columns, feature, sides)
        elif stage == stages.GATHER:
            gather_rows(tree.order, task.left_start, task.right_start, buffer, task.n_left)
        else:
            sum_leaves(t, work, tree, gradients, state.weights, units)
        finish(queue)


@helper
def _advance(
    context: SplitContext, tree: Tree, work: Workspace, n_sampled: tuple[int, int], seed: int
) -> tuple[int, int]:
    """Conclude the stage that has just run. Return the next stage and its number of tasks."""
    nodes, params, progress = tree.nodes, context.params, work.progress[0]
    stage, n_threads = progress.stage, len(work.words)
    if stage == stages.START:
        init_root(nodes[0], progress, n_sampled[0], n_sampled[1], len(context.features), params)
    elif stage == stages.HISTOGRAM:
        return stages.MERGE, n_threads if progress.n_spare_slots else 0
    elif stage == stages.MERGE:
        return stages.SEARCH, split_search.plan(context, work, seed)
    elif stage == stages.SEARCH:
        split_search.conclude(context, work, tree.sides)
        return stages.CHOOSE, 0
    elif stage == stages.CHOOSE:
        split_leaves(nodes, progress, context.features, context.units, params)
        if progress.n_nodes == progress.first_new:
            return stages.LEAF_SUMS, n_threads
    elif stage == stages.PARTITION:
        return stages.GATHER, place_children(work.tasks, nodes, progress)
    elif stage == stages.LEAF_SUMS:
        set_node_values(tree, progress.n_nodes, work.leaf_sums, context.units, params)
        return stages.DONE, 0
    following = stages.PARTITION if stage == stages.CHOOSE else stages.HISTOGRAM
    return following, plan_row_tasks(work.tasks, nodes, progress, following, n_threads, params)
