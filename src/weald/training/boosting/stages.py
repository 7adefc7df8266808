"""Growing one tree in one kernel call, on any number of threads.

A tree grows in a cycle of stages. Each is a list of independent tasks, which the threads share:

    SUM      histograms of stretches of the new leaves' rows
    MERGE    adds up the stretches of each leaf
    SEARCH   subtracts to get the siblings' histograms, and proposes splits
    DIVIDE   sorts stretches of the split nodes' rows into left and right
    GATHER   puts them in place, and the cycle starts again
    WEIGH    at the end, sums each leaf's rows at full precision

Between stages the leader alone decides what comes next. It sees rows only through integer sums,
so the tree does not depend on how the tasks were cut or who ran them. `grow` can stop after any
stage, for a caller that has sums from elsewhere to add after MERGE and WEIGH.
"""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F32, I64, Record
from weald.runtime.board import ALL_FINISHED, DISMISSED, claim, finish, post
from weald.runtime.compiling import helper, kernel
from weald.runtime.streams import fork
from weald.tables.binning import Columns
from weald.tables.bundling import Rows
from weald.training.boosting.frontier import complete, plant, split_leaves
from weald.training.boosting.histograms import add_histogram, sum_rows
from weald.training.boosting.partition import ROW_BLOCK, divide, first_at_least, gather
from weald.training.boosting.resolution import Resolution
from weald.training.boosting.restrictions import restrict
from weald.training.boosting.splitting import adopt, propose
from weald.training.boosting.state import (
    SYMMETRIC,
    Choices,
    FeatureTable,
    Gradients,
    Nodes,
    Rules,
    Tasks,
    Tree,
    Workspace,
)

START, SUM, MERGE, SEARCH, DIVIDE, GATHER, WEIGH, DONE = range(8)

_LEAST_ROWS = 2048  # A task with fewer rows, or bins, costs more to share than it saves.
_LEAST_BINS = 1024


class Plot(NamedTuple):
    """Everything that stays the same from tree to tree."""

    columns: Columns
    rows: Rows
    features: FeatureTable
    weights: F32
    weight_unit: float
    rules: Rules
    choices: Choices
    tree: Tree
    work: Workspace


@kernel
def grow(
    plot: Plot,
    gradients: Gradients,
    resolution: Resolution,
    n_rows: int,
    seed: int,
    board: I64,
    worker: int,
    n_stages: int,
) -> int:
    """Run up to `n_stages` stages on the rows `order[:n_rows]`, and return the number of nodes.

    Worker 0 leads. The others take tasks until the board is closed.
    """
    columns, rows, features, weights, weight_unit, rules, choices, tree, work = plot
    nodes, tasks, histograms, progress = tree.nodes, work.tasks, work.histograms, work.progress[0]
    n_threads, n_bins = len(work.words), histograms.shape[2]
    while True:
        t = claim(board, worker == 0)
        if t == DISMISSED:
            break
        stage = progress.stage
        if t == ALL_FINISHED:
            if n_stages == 0 or stage == DONE:
                break
            n_stages -= 1
            if stage == START:
                splittable = len(features) > 0 and n_rows >= 2 * rules.min_rows
                plant(nodes[0], n_rows, splittable)
                progress.level, progress.first_new, progress.n_nodes = 0, 0, 1
            elif stage == SEARCH:
                _adopt_best(work, tree, features, choices, resolution, rules)
                split_leaves(nodes, progress, features, resolution, rules)
            elif stage == WEIGH:
                complete(tree, progress.n_nodes, work.leaf_sums, weight_unit, resolution, rules)

            if stage in (START, GATHER):
                stage, n_tasks = SUM, _plan_rows(tasks, nodes, progress, SUM, n_threads, rules)
            elif stage == SUM:
                stage, n_tasks = MERGE, n_threads if progress.n_spare_slots else 0
            elif stage == MERGE:
                _list_searched(work, nodes, features, choices, rules, seed)
                n_shares = min(progress.n_searched * n_bins // _LEAST_BINS + 1, n_threads)
                stage, n_tasks = SEARCH, n_shares if progress.n_searched else 0
            elif stage == SEARCH and progress.n_nodes > progress.first_new:
                stage = DIVIDE
                n_tasks = _plan_rows(tasks, nodes, progress, stage, n_threads, rules)
            elif stage == SEARCH:
                stage, n_tasks = WEIGH, n_threads
            elif stage == DIVIDE:
                stage, n_tasks = GATHER, _place_children(tasks, nodes, progress)
            else:
                stage, n_tasks = DONE, 0
            progress.stage, progress.n_tasks = stage, n_tasks
            post(board, n_tasks)
            continue

        task, n_tasks = tasks[t], progress.n_tasks
        order, spare = tree.order[task.start : task.stop], tree.spare[task.start : task.stop]
        if stage == SUM:
            words = work.words[worker]
            sum_rows(histograms[task.slot], order, gradients, rows, features, resolution, words)
        elif stage == MERGE:
            start, stop = t * n_bins // n_tasks, (t + 1) * n_bins // n_tasks
            for i in range(progress.n_row_tasks):
                slot, part = nodes[tasks[i].node].slot, tasks[i].slot
                if part != slot:
                    add_histogram(histograms[slot], 1.0, histograms[part], start, stop)
        elif stage == SEARCH:
            _search(t, work, worker, nodes, features, choices, resolution, rules, seed)
        elif stage == DIVIDE:
            feature, sides = nodes[task.node].feature, tree.sides[task.node]
            task.n_left = divide(spare, order, columns, feature, sides)
        elif stage == GATHER:
            gather(tree.order, task.left_start, task.right_start, spare, task.n_left)
        else:
            _weigh(t, work, tree, gradients, weights, weight_unit, resolution)
        finish(board)
    return int(progress.n_nodes)


@helper
def _plan_rows(
    tasks: Tasks, nodes: Nodes, progress: Record, stage: int, n_threads: int, rules: Rules
) -> int:
    """Cut into tasks the rows of the nodes just split (DIVIDE) or of their smaller children (SUM).

    A node's first task sums into the node's own histogram, and any others into spare ones.
    """
    n_nodes, n_rows = 0, 0
    for i in range(progress.first_new, progress.n_nodes, 2):
        smaller = i + (i > 0 and nodes[i].n > nodes[i + 1].n)
        if stage == DIVIDE or nodes[smaller].slot >= 0:
            tasks[n_nodes].node = chosen = nodes[i].parent if stage == DIVIDE else smaller
            n_rows += nodes[chosen].stop - nodes[chosen].start
            n_nodes += 1
    size, n_tasks = max(n_rows // n_threads + 1, _LEAST_ROWS), n_nodes
    for i in range(n_nodes):
        task, node = tasks[i], nodes[tasks[i].node]
        n_parts = max((node.stop - node.start + size - 1) // size, 1)
        task.start, task.slot = node.start, node.slot
        for part in range(1, n_parts):
            cut = node.start + part * (node.stop - node.start) // n_parts
            task.stop, task.next = cut, n_tasks
            task = tasks[n_tasks]
            task.node, task.start = tasks[i].node, cut
            task.slot = rules.max_leaves + n_tasks - n_nodes
            n_tasks += 1
        task.stop, task.next = node.stop, -1
    progress.n_row_tasks, progress.n_spare_slots = n_tasks, n_tasks - n_nodes
    return n_tasks


@helper
def _place_children(tasks: Tasks, nodes: Nodes, progress: Record) -> int:
    """Work out where each divided stretch's rows go, and so which rows each child has."""
    for first in range(progress.n_row_tasks - progress.n_spare_slots):
        parent = nodes[tasks[first].node]
        left, right = nodes[parent.left], nodes[parent.left + 1]
        place, t = parent.start, first
        while t >= 0:
            tasks[t].left_start = place
            place, t = place + tasks[t].n_left, tasks[t].next
        left.start, left.stop, right.start, right.stop = parent.start, place, place, parent.stop
        t = first
        while t >= 0:
            task = tasks[t]
            task.right_start = place
            place, t = place + task.stop - task.start - task.n_left, task.next
    return int(progress.n_row_tasks)


@helper
def _list_searched(
    work: Workspace, nodes: Nodes, features: FeatureTable, choices: Choices, rules: Rules, seed: int
) -> None:
    """List the leaves that need a split: the new ones, or in a symmetric tree all."""
    progress, symmetric = work.progress[0], rules.policy == SYMMETRIC
    if progress.level == 0 and nodes[0].slot == 0:
        last = features[0].n_bins - 1
        nodes[0].g, nodes[0].h = work.histograms[0, 0, last], work.histograms[0, 1, last]
    progress.n_searched = 0
    for i in range(0 if symmetric else progress.first_new, progress.n_nodes):
        node = nodes[i]
        if node.left or node.slot < 0 or node.n < 2 * rules.min_rows:
            continue
        if symmetric and progress.level == rules.max_depth:
            continue
        if choices.restricted:
            draw = fork(seed, -1 - (progress.level if symmetric else i))
            restrict(choices.allowed[progress.n_searched], nodes, i, choices, draw)
        work.searched[progress.n_searched] = i
        progress.n_searched += 1


@helper
def _search(
    t: int,
    work: Workspace,
    worker: int,
    nodes: Nodes,
    features: FeatureTable,
    choices: Choices,
    resolution: Resolution,
    rules: Rules,
    seed: int,
) -> None:
    """Propose a split for each group of searched leaves, from task t's share of the features."""
    progress, histograms, scratch = work.progress[0], work.histograms, work.scratch[worker]
    first, stop = t * len(features) // progress.n_tasks, (t + 1) * len(features) // progress.n_tasks
    for i in range(max(progress.first_new, 1), progress.n_nodes if stop > first else 0, 2):
        if nodes[i].slot >= 0:
            larger, smaller = nodes[nodes[i].parent].slot, max(nodes[i].slot, nodes[i + 1].slot)
            end = features[stop - 1].first_bin + features[stop - 1].n_bins
            add_histogram(
                histograms[larger], -1.0, histograms[smaller], features[first].first_bin, end
            )
    size = progress.n_searched if rules.policy == SYMMETRIC else 1
    for i in range(0, progress.n_searched, size):
        proposal, group = work.proposals[t, i], work.searched[i : i + size]
        proposal.merit, draw = 0.0, fork(seed, group[-1])
        for k in range(first, stop):
            propose(
                proposal, k, group, i, nodes, histograms, features[k], choices, resolution, rules,
                draw, scratch,
            )  # fmt: skip


@helper
def _adopt_best(
    work: Workspace,
    tree: Tree,
    features: FeatureTable,
    choices: Choices,
    resolution: Resolution,
    rules: Rules,
) -> None:
    """Give each group the best of the tasks' proposals; of equals, the lowest feature's."""
    progress = work.progress[0]
    size = max(progress.n_searched, 1) if rules.policy == SYMMETRIC else 1
    for i in range(0, progress.n_searched, size):
        best = work.proposals[0, i]
        for t in range(1, progress.n_tasks):
            if work.proposals[t, i].merit > best.merit:
                best = work.proposals[t, i]
        if best.merit > 0:
            adopt(
                best, work.searched[i : i + size], i, tree.nodes, tree.sides, work.histograms,
                features, choices, resolution, rules, work.scratch[0],
            )  # fmt: skip


@helper
def _weigh(
    t: int,
    work: Workspace,
    tree: Tree,
    gradients: Gradients,
    weights: F32,
    weight_unit: float,
    resolution: Resolution,
) -> None:
    """Sum g, h and weight by leaf over task t's share of the rows, a cache's worth at a time."""
    progress, sums, order = work.progress[0], work.leaf_sums[t], tree.order
    g_scale, h_scale = 1 / resolution.leaf_gradient_unit, 1 / resolution.leaf_hessian_unit
    weight_scale = 1 / weight_unit
    first, stop = t * len(weights) // progress.n_tasks, (t + 1) * len(weights) // progress.n_tasks
    for i in range(progress.n_nodes):
        sums[i, 0] = sums[i, 1] = sums[i, 2] = 0
    for low in range(first, stop, ROW_BLOCK):
        high = min(low + ROW_BLOCK, stop)
        for i in range(progress.n_nodes):
            node = tree.nodes[i]
            if not node.left:
                begin = first_at_least(order, node.start, node.stop, low)
                end = first_at_least(order, begin, node.stop, high)
                g, h, weight = 0, 0, 0
                for place in range(np.uint64(begin), np.uint64(end)):
                    row = order[place]
                    g += int(gradients[row].g * g_scale)
                    h += int(gradients[row].h * h_scale)
                    weight += int(weights[row] * weight_scale)
                sums[i, 0] += g
                sums[i, 1] += h
                sums[i, 2] += weight
