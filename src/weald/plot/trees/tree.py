"""`plot.tree`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from weald.estimators.parameters.domains import NONE, integers, one_of
from weald.estimators.scoring import read_truth
from weald.explain.formatting import cell, count
from weald.explain.outputs import choose_target, explained_model
from weald.explain.predictions import some_rows
from weald.models.blend import Blend
from weald.models.hard.member import HardTrees
from weald.models.model import Model, has_member
from weald.models.soft.member import SoftTrees
from weald.plot import style
from weald.plot.trees.cards import Card, Rows
from weald.plot.trees.hard import HardTree
from weald.plot.trees.rendering import paint
from weald.plot.trees.soft import SoftTree
from weald.runtime.arrays import I64
from weald.runtime.state import require
from weald.tables.reading.columns import error_context
from weald.tables.table import Table
from weald.tables.unseen import read_new_rows

MAX_ENDS = 128
"""The most leaves in one picture, which is then about 4 metres wide."""

_SKETCHES: dict[str, type[HardTree | SoftTree]] = {
    HardTrees.kind: HardTree,
    SoftTrees.kind: SoftTree,
}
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
    require(
        fitted.member.kind in _SKETCHES,
        f"A member of the kind {fitted.member.kind!r} has no trees.",
    )
    kind = _SKETCHES[fitted.member.kind]
    n_trees = kind.count_trees(fitted)
    integers(-n_trees, n_trees - 1).check(index=index)
    (NONE | integers(0)).check(max_depth=max_depth)
    t, rows = int(index) % n_trees, _read_rows(whole_model, kind is HardTree, X, y, row, k)
    sketch = kind(fitted, t, k, rows)
    depth = _choose_depth(sketch.widths, max_depth)
    root, noun = sketch.cards(depth), sketch.noun
    title = f"{noun.capitalize()} {t} of {n_trees:,}," if n_trees > 1 else f"A {noun}"
    remarks = [f"Cut at depth {depth} of {len(sketch.widths) - 1}."] * (
        depth < len(sketch.widths) - 1
    )
    remarks += [*sketch.remarks, *_remarks_on_rows(fitted, rows, y is None)]
    heading = [f"{title} for {sketch.subject}", " ".join(remarks)]
    return paint(root, heading, rows.y, _palette(fitted, k, root, rows), ax)


def _member(model: Model, name: str | None) -> Model[Any]:
    """Return a blend's member of this name, by default its first, or else the model itself."""
    if not has_member(model, Blend):
        require(name is None, "member is for Auto. Choose a tree of an ensemble with index.")
        return model
    members = model.member.members
    (NONE | one_of(*members)).check(member=name)
    return members[name or next(iter(members))]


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
    answers = model.predict(table, None)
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


def _remarks_on_rows(model: Model, rows: Rows, lacks_y: bool) -> list[str]:
    remarks = []
    if rows.table is not None and lacks_y:
        remarks.append("Rows show the model's predictions.")
    if rows.table is not None and not model.target.classifies:
        remarks.append("Dots are rows, with the target upward; red lines are means.")
    return remarks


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
