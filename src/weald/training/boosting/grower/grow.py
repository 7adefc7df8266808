"""Growing one tree in one kernel call, on any number of threads.

A tree grows in a cycle of stages. Each is a list of independent tasks, which the threads share:

    SUM      histograms of stretches of the new leaves' rows
    MERGE    adds up the stretches of each leaf
    SEARCH   subtracts to get the siblings' histograms, and proposes splits
    CHOOSE   has no tasks; the leader then picks the leaves to split
    DIVIDE   sorts stretches of the split nodes' rows into left and right
    GATHER   puts them in place, and the cycle starts again
    WEIGH    at the end, sums each leaf's rows at full precision

Between stages the leader alone decides what comes next. It sees rows only through integer sums,
so the tree does not depend on how the tasks were cut or who ran them. `grow` can pause after any
stage, for a caller that has its peers' sums to add after MERGE and WEIGH.
"""

from typing import NamedTuple

from weald.runtime.arrays import F32, I64, F64x3
from weald.runtime.compiling import helper, kernel
from weald.runtime.task_queue import ALL_FINISHED, CLOSED, claim, finish, post
from weald.training.boosting.data.binning import Columns
from weald.training.boosting.data.bundling import Rows
from weald.training.boosting.grower.frontier import plant, split_leaves
from weald.training.boosting.grower.leaf_values import complete, weigh_share
from weald.training.boosting.grower.partition import divide, gather
from weald.training.boosting.grower.scheduling import place_children, plan_rows
from weald.training.boosting.grower.split_search import conclude_search, plan_search, search_share
from weald.training.boosting.splits.histograms import add_histogram, sum_rows
from weald.training.boosting.state import (
    CHOOSE,
    DIVIDE,
    DONE,
    GATHER,
    MERGE,
    SEARCH,
    START,
    SUM,
    WEIGH,
    Choices,
    FeatureTable,
    Gradients,
    Resolution,
    Rules,
    Search,
    Tree,
    Workspace,
)


class Plot(NamedTuple):
    """Everything that stays the same from tree to tree."""

    columns: Columns
    rows: Rows
    features: FeatureTable
    weights: F32
    weight_unit: float
    n_sampled: int  # The tree is grown on the rows `order[:n_sampled]`,
    n_all_sampled: int  # which with the peers' are so many.
    rules: Rules
    choices: Choices
    histograms: F64x3
    tree: Tree
    work: Workspace


@kernel
def grow(
    plot: Plot,
    gradients: Gradients,
    resolution: Resolution,
    seed: int,
    board: I64,
    worker: int,
    pauses: int,
) -> int:
    """Run on to the end, or through a stage whose bit is set in `pauses`. Count the nodes.

    Worker 0 leads. The others take tasks until the board is closed.
    """
    tree, work, histograms, progress = plot.tree, plot.work, plot.histograms, plot.work.progress[0]
    search = Search(tree.nodes, histograms, plot.features, plot.choices, resolution, plot.rules)
    last_level, last_node, last_slot = -1, 0, 0  # Of this worker's last SUM.
    stops = 1 << DONE  # A pause that is being resumed is not among them.
    while True:
        t = claim(board, worker, len(work.words))
        stage = progress.stage
        if t == CLOSED or (t == ALL_FINISHED and stops >> stage & 1):
            return int(progress.n_nodes)
        if t == ALL_FINISHED:
            stops |= pauses
            progress.stage, progress.n_tasks = _advance(
                search, tree, work, (plot.n_sampled, plot.n_all_sampled), plot.weight_unit, seed
            )
            post(board, progress.n_tasks)
            continue
        task = work.tasks[t]
        order, spare = tree.order[task.start : task.stop], tree.spare[task.start : task.stop]
        if stage == SUM:
            spared = task.slot >= plot.rules.max_leaves
            continued = spared and last_level == progress.level and last_node == task.node
            if continued:  # One histogram fewer to merge.
                task.slot = -1
            else:
                last_level, last_node, last_slot = progress.level, task.node, task.slot
            sum_rows(
                histograms[last_slot], 1.0 * continued, order, gradients, plot.rows, plot.features,
                resolution, work.words[worker],
            )  # fmt: skip
        elif stage == MERGE:
            start = t * histograms.shape[2] // progress.n_tasks
            stop = (t + 1) * histograms.shape[2] // progress.n_tasks
            for i in range(progress.n_row_tasks - progress.n_spare_slots, progress.n_row_tasks):
                whole, part = tree.nodes[work.tasks[i].node].slot, work.tasks[i].slot
                if part >= 0:
                    add_histogram(histograms[whole], 1.0, histograms[part], start, stop)
        elif stage == SEARCH:
            search_share(t, worker, search, work, seed)
        elif stage == DIVIDE:
            feature, sides = tree.nodes[task.node].feature, tree.sides[task.node]
            task.n_left = divide(spare, order, plot.columns, feature, sides)
        elif stage == GATHER:
            gather(tree.order, task.left_start, task.right_start, spare, task.n_left)
        else:
            weigh_share(t, work, tree, gradients, plot.weights, plot.weight_unit, resolution)
        finish(board)


@helper
def _advance(
    search: Search,
    tree: Tree,
    work: Workspace,
    n_sampled: tuple[int, int],
    weight_unit: float,
    seed: int,
) -> tuple[int, int]:
    """Conclude the stage that has just run. Return the next, and its number of tasks."""
    nodes, rules, progress = tree.nodes, search.rules, work.progress[0]
    stage, n_threads = progress.stage, len(work.words)
    if stage == START:
        plant(nodes[0], progress, n_sampled[0], n_sampled[1], len(search.features), rules)
    elif stage == SUM:
        return MERGE, n_threads if progress.n_spare_slots else 0
    elif stage == MERGE:
        return SEARCH, plan_search(search, work, seed)
    elif stage == SEARCH:
        conclude_search(search, work, tree.sides)
        return CHOOSE, 0
    elif stage == CHOOSE:
        split_leaves(nodes, progress, search.features, search.resolution, rules)
        if progress.n_nodes == progress.first_new:
            return WEIGH, n_threads
    elif stage == DIVIDE:
        return GATHER, place_children(work.tasks, nodes, progress)
    elif stage == WEIGH:
        complete(tree, progress.n_nodes, work.leaf_sums, weight_unit, search.resolution, rules)
        return DONE, 0
    following = DIVIDE if stage == CHOOSE else SUM
    return following, plan_rows(work.tasks, nodes, progress, following, n_threads, rules)
