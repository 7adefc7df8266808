"""`plot.tree`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from weald.estimators.parameters.kinds import NONE, one_of, whole
from weald.estimators.scoring import read_truth
from weald.explain.outcomes import some_rows
from weald.explain.outputs import choose_target, explained_model, output_names
from weald.explain.wording import cell, count, shown
from weald.models.model import Model
from weald.plot import style
from weald.plot.drawing.cards import Card, Rows
from weald.plot.drawing.hard import HardTree
from weald.plot.drawing.painting import paint
from weald.plot.drawing.soft import SoftTree
from weald.runtime.arrays import I64
from weald.runtime.state import require
from weald.tables.reading.columns import error_context
from weald.tables.table import Table
from weald.tables.unseen import read_new_rows

MAX_ENDS = 128
"""The most leaves in one picture, which is then about 4 metres wide."""

_WHOLE_TREE, _USUAL_ENDS, _USUAL_DEPTH = 16, 8, 4
_MOST_SOFT_ROWS = 5000


def tree(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    row: Any = None,
    index: int = 0,
    member: str | None = None,
    max_depth: int | None = None,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree, hard or soft. Each split shows its rows and where it cuts them.

    Parameters
    ----------
    model : any of weald's fitted estimators
    X, y : the rows to show, optional
        They need not be those of training. Without y, the model's own predictions stand in.
    row : a row whose path to highlight: its position in X, or a table of one row
    index : which tree of an ensemble
    member : for Auto, which of its `members_`; by default the booster
    max_depth : the levels of splits to draw
        By default all for up to 16 leaves, and else three or four. The heading says so.
    output : which of several targets
    """
    whole_model = explained_model(model)
    fitted, k = _member(whole_model, member), choose_target(whole_model.target, output)
    n_trees = len(fitted.trees if fitted.is_hard else fitted.soft)
    whole(-n_trees, n_trees - 1).check(index=index)
    (NONE | whole(0)).check(max_depth=max_depth)
    t, rows = int(index) % n_trees, _read_rows(whole_model, fitted.is_hard, X, y, row, k)
    sketch = (HardTree if fitted.is_hard else SoftTree)(fitted, t, k, rows)
    depth = _choose_depth(sketch.widths, max_depth)
    root = sketch.cards(depth)
    heading = [
        _title(fitted, t, n_trees, k),
        _remarks(fitted, rows, y is None, depth, len(sketch.widths) - 1),
    ]
    return paint(root, heading, rows.y, _palette(fitted, k, root, rows), ax)


def _member(model: Model, name: str | None) -> Model:
    if not model.parts:
        require(name is None, "member is for Auto. Choose a tree of an ensemble with index.")
        return model
    names = [
        "soft_forest" if not x.is_hard else "extra_trees" if x.trees.averaged else "boosting"
        for x in model.parts
    ]
    (NONE | one_of(*names)).check(member=name)
    return model.parts[names.index(name) if name else 0]


def _read_rows(model: Model, is_hard: bool, X: Any, y: Any, row: Any, k: int) -> Rows:
    """A soft tree has no covers, so without X it shows its model's synthetic background."""
    require(X is not None or y is None, "y goes with X.")
    table, target = None if X is None else model.schema.read(X), model.target
    require(table is None or table.n_rows, "X has no rows.")
    if isinstance(row, int | np.integer):
        n_rows = 0 if table is None else table.n_rows
        require(-n_rows <= row < n_rows, f"row {row} is not among X's {count(n_rows, 'row')}.")
        highlighted = table and table.take(np.array([row % n_rows]))
    else:
        with error_context("row"):
            highlighted = None if row is None else read_new_rows(model.schema, _as_table(row))
        require(highlighted is None or highlighted.n_rows == 1, "row must be one row.")
    if table is None and not is_hard and model.summary is not None:
        table = Table(model.summary.sample.background)
    if table is None:
        return Rows(None, np.empty(0, np.intp), highlighted)
    shown_rows = some_rows(table.n_rows, table.n_rows if is_hard else _MOST_SOFT_ROWS)
    truth = None if y is None else read_truth(target, y, table.n_rows)[shown_rows]
    table = table.take(shown_rows)
    if truth is not None:
        return Rows(table, truth.reshape(len(truth), -1)[:, k], highlighted)
    answers = model.answer(table, None)
    return Rows(
        table,
        target.split_columns(answers)[k].argmax(axis=1) if target.classifies else answers[:, k],
        highlighted,
    )


def _as_table(row: Any) -> Any:
    """Take a pandas row, a dict or a vector for a table of one row."""
    import pandas as pd

    if isinstance(row, pd.Series | dict):
        return pd.DataFrame([dict(row)])
    return [row] if isinstance(row, list | tuple | np.ndarray) and np.ndim(row) == 1 else row


def _choose_depth(widths: list[int], max_depth: int | None) -> int:
    if max_depth is None and widths[-1] > _WHOLE_TREE:
        return min(sum(x <= _USUAL_ENDS for x in widths) - 1, _USUAL_DEPTH)
    depth = len(widths) - 1 if max_depth is None else min(int(max_depth), len(widths) - 1)
    require(
        widths[depth] <= MAX_ENDS,
        f"At max_depth={max_depth} the picture has {widths[depth]:,} leaves, and the limit is "
        f"{MAX_ENDS}. Use max_depth={sum(x <= MAX_ENDS for x in widths) - 1} or less.",
    )
    return depth


def _title(model: Model, t: int, n_trees: int, k: int) -> str:
    kind, name = "tree" if model.is_hard else "soft tree", shown(model.target.labels[k])
    if model.is_hard and not model.trees.averaged and model.trees.value.shape[1] == 1:
        level, output = divmod(int(model.trees.tree_output[t]), len(output_names(model)))
        name = "the score of " * model.target.classifies + cell(output_names(model)[output])
        name = name if model.levels is None else f"quantile {model.levels[level]:g} of {name}"
    return (
        f"{kind.capitalize()} {t} of {n_trees:,}, for {name}"
        if n_trees > 1
        else f"A {kind} for {name}"
    )


def _remarks(model: Model, rows: Rows, lacks_y: bool, depth: int, full_depth: int) -> str:
    remarks = [f"Cut at depth {depth} of {full_depth}."] * (depth < full_depth)
    if not model.is_hard:
        remarks.append("A gate sums its standardised inputs; the two largest terms are named.")
    if rows.table is not None and lacks_y:
        remarks.append("Rows show the model's predictions.")
    if rows.table is not None and not model.target.classifies:
        remarks.append("Dots are rows, with the target upward; red lines are means.")
    return " ".join(remarks)


def _palette(
    model: Model, k: int, root: Card, rows: Rows
) -> tuple[I64, list[tuple[str, str]]] | None:
    """Of many classes, those that stand out at the tree's ends get a colour."""
    if not model.target.classifies or (rows.table is None and root.outcome is None):
        return None
    names = list(map(cell, np.asarray(model.target.outputs[k].classes)))
    sizes = np.zeros(len(names))
    for card in (x for x, _ in root.walk() if not x.children):
        counts = np.bincount(rows.y[card.rows] + 1, card.weights, len(names) + 1)[1:]
        shares = counts / (counts.sum() or 1) if card.outcome is None else card.outcome
        sizes = np.maximum(sizes, shares + (shares == shares.max()) * bool(shares.any()))
    return style.palette(names, sizes, "classes")
