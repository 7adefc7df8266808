"""Updating the scores of all rows, sampled or not, with a finished tree's predictions."""

from weald.runtime.arrays import F64, U32, F32x2, I64x2, Record
from weald.runtime.compiling import helper, kernel
from weald.runtime.intrinsics import prefetch
from weald.training.boosting.data.binning import BinnedColumns
from weald.training.boosting.grower.partition import ROW_BLOCK, gather_rows, lower_bound, split_rows
from weald.training.boosting.records import Terms, Tree


@kernel
def add_tree(
    scores: F64,
    tree: Tree,
    n_nodes: int,
    rate: float,
    columns: BinnedColumns,
    values: F32x2,
    spans: I64x2,
    first: int,
    stop: int,
) -> None:
    """Add `rate` times the tree to `scores[first:stop]`.

    `values` is `AffineFeatures.values`, or empty. `spans` is scratch space, (n_nodes, 2).

    The sampled rows already lie leaf by leaf. The others are now partitioned by the same splits, a
    block at a time. That keeps each block's rows together, so threads can take different blocks.
    """
    order, n_sampled = tree.order, tree.nodes[0].stop
    for low in range(first, stop, ROW_BLOCK):
        high = min(low + ROW_BLOCK, stop)
        spans[0, 0] = lower_bound(order, n_sampled, len(order), low)
        spans[0, 1] = lower_bound(order, spans[0, 0], len(order), high)
        for i in range(n_nodes):
            node, start, end = tree.nodes[i], spans[i, 0], spans[i, 1]
            if node.left:
                buffer, rows = tree.buffer[start:end], order[start:end]
                middle = start + split_rows(buffer, rows, columns, node.feature, tree.sides[i])
                gather_rows(order, start, middle, buffer, middle - start)
                spans[node.left, 0], spans[node.left, 1] = start, middle
                spans[node.left + 1, 0], spans[node.left + 1, 1] = middle, end
                continue
            for sampled in range(2):
                if sampled:
                    start = lower_bound(order, node.start, node.stop, low)
                    end = lower_bound(order, start, node.stop, high)
                _add_leaf(scores, order[start:end], node, tree.terms, values, rate)


@helper
def _add_leaf(
    scores: F64, rows: U32, leaf: Record, terms: Terms, values: F32x2, rate: float
) -> None:
    """Add `rate` times a leaf's value and affine terms to the scores of these rows."""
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
