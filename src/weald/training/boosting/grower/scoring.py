"""Adding a finished tree to the scores of all rows, sampled or not."""

from weald.runtime.arrays import F64, U32, F32x2, I64x2, Record
from weald.runtime.compiling import helper, kernel
from weald.runtime.intrinsics import prefetch
from weald.training.boosting.data.binning import Columns
from weald.training.boosting.grower.partition import ROW_BLOCK, divide, first_at_least, gather
from weald.training.boosting.state import Terms, Tree


@kernel
def add_tree(
    scores: F64,
    tree: Tree,
    n_nodes: int,
    rate: float,
    columns: Columns,
    values: F32x2,
    spans: I64x2,
    first: int,
    stop: int,
) -> None:
    """Add `rate` times the tree to `scores[first:stop]`. `spans` is scratch, (n_nodes, 2).

    The sampled rows already lie leaf by leaf. The others are now divided by the same splits, a
    block at a time. That keeps each block's rows together, so threads can take different blocks.
    """
    order, n_sampled = tree.order, tree.nodes[0].stop
    for low in range(first, stop, ROW_BLOCK):
        high = min(low + ROW_BLOCK, stop)
        spans[0, 0] = first_at_least(order, n_sampled, len(order), low)
        spans[0, 1] = first_at_least(order, spans[0, 0], len(order), high)
        for i in range(n_nodes):
            node, start, end = tree.nodes[i], spans[i, 0], spans[i, 1]
            if node.left:
                spare = tree.spare[start:end]
                middle = start + divide(
                    spare, order[start:end], columns, node.feature, tree.sides[i]
                )
                gather(order, start, middle, spare, middle - start)
                spans[node.left, 0], spans[node.left, 1] = start, middle
                spans[node.left + 1, 0], spans[node.left + 1, 1] = middle, end
                continue
            for sampled in range(2):
                if sampled:
                    start = first_at_least(order, node.start, node.stop, low)
                    end = first_at_least(order, start, node.stop, high)
                _add_leaf(scores, order[start:end], node, tree.terms, values, rate)


@helper
def _add_leaf(
    scores: F64, rows: U32, leaf: Record, terms: Terms, values: F32x2, rate: float
) -> None:
    step = rate * leaf.value
    for r in range(len(rows)):
        prefetch(scores, rows[r] + ROW_BLOCK)
        scores[rows[r]] += step
    for j in range(leaf.first_term, leaf.first_term + leaf.n_terms):
        term = terms[j]
        column, slope, centre = term.column, rate * term.slope, term.centre
        low, high = term.low, term.high
        for r in range(len(rows)):
            x = values[rows[r], column]
            scores[rows[r]] += slope * (min(max(x, low), high) - centre) if x == x else 0.0
