"""Cutting nodes' rows into tasks for the threads, and joining the results of partitioning."""

from weald.runtime.arrays import Record
from weald.runtime.compiling import helper
from weald.training.boosting.grower.stages import PARTITION
from weald.training.boosting.grower.workspace import TASKS_PER_THREAD, Tasks
from weald.training.boosting.records import Nodes
from weald.training.boosting.splits.context import TreeParams
from weald.training.boosting.splits.quantization import BLOCK

_MIN_TASK_ROWS = 2048  # A smaller task costs more to hand to a thread than it saves.


@helper
def plan_row_tasks(
    tasks: Tasks, nodes: Nodes, progress: Record, stage: int, n_threads: int, params: TreeParams
) -> int:
    """Fill in the tasks of a PARTITION or HISTOGRAM stage, and return their number.

    PARTITION takes the rows of the nodes just split, and HISTOGRAM those of their smaller children.
    A node's first task sums into the node's own histogram, and any other into a spare slot.
    """
    n_nodes, n_rows = 0, 0
    for i in range(progress.first_new, progress.n_nodes, 2):
        smaller = i + (i > 0 and nodes[i].n > nodes[i + 1].n)
        if stage == PARTITION or nodes[smaller].slot >= 0:
            tasks[n_nodes].node = chosen = nodes[i].parent if stage == PARTITION else smaller
            n_rows += nodes[chosen].stop - nodes[chosen].start
            n_nodes += 1
    per_thread = min(n_rows // (n_threads * BLOCK) + 1, TASKS_PER_THREAD if n_threads > 1 else 1)
    size, n_tasks = max(n_rows // (n_threads * per_thread) + 1, _MIN_TASK_ROWS), n_nodes
    for i in range(n_nodes):
        task, node = tasks[i], nodes[tasks[i].node]
        n_parts = max((node.stop - node.start + size - 1) // size, 1)
        task.start, task.slot = node.start, node.slot
        for part in range(1, n_parts):
            cut = node.start + part * (node.stop - node.start) // n_parts
            task.stop, task.next = cut, n_tasks
            task = tasks[n_tasks]
            task.node, task.start = tasks[i].node, cut
            task.slot = params.max_leaves + n_tasks - n_nodes
            n_tasks += 1
        task.stop, task.next = node.stop, -1
    progress.n_row_tasks, progress.n_spare_slots = n_tasks, n_tasks - n_nodes
    return n_tasks


@helper
def place_children(tasks: Tasks, nodes: Nodes, progress: Record) -> int:
    """Set where each partitioned range's rows go, and so which rows each child has.

    Returns the number of tasks of the GATHER stage.
    """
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
