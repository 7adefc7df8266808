"""Draw one tree of a model, hard or soft: check the arguments of `plot.tree`, and title it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from weald.estimators.parameters.domains import NONE, integers, one_of
from weald.estimators.scoring import observe_truth
from weald.explain.outputs import choose_target, class_labels, explained_model
from weald.explain.predictions import sample_rows
from weald.models.blend import Blend
from weald.models.hard.member import HardTrees
from weald.models.model import Model, has_member
from weald.models.soft.member import SoftTrees
from weald.plot import style
from weald.plot.trees.cards import Card, Rows
from weald.plot.trees.hard import HardTree
from weald.plot.trees.rendering import render
from weald.plot.trees.soft import SoftTree
from weald.runtime.state import require
from weald.tables.bad_rows import refuse_rows
from weald.tables.formatting import count
from weald.tables.reading.columns import error_context
from weald.tables.table import Table
from weald.tables.targets.censoring import censored_rows
from weald.tables.unseen import read_new_rows
from weald.training.auto.learners import Boosting

MAX_LEAVES = 128
"""The most leaves in one picture, which is then about 4 metres wide."""

_VIEWS: dict[str, type[HardTree | SoftTree]] = {HardTrees.kind: HardTree, SoftTrees.kind: SoftTree}
_MAX_UNCUT_LEAVES, _DEFAULT_LEAVES, _DEFAULT_DEPTH = 16, 8, 4
_MAX_SOFT_ROWS = 5000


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
    """Draw one tree of a model, hard or soft. Each split shows its rows and where it cuts them.

    Parameters
    ----------
    model : any of weald's fitted estimators
    X, y : the rows to show, optional
        They need not be the training rows. Without y, the model's predictions are shown instead.
        Rows that lack the output are left out, and a censored y is refused.
    row : a row whose path to highlight: its position in X, or a table of one row
    index : the position of the tree in an ensemble
    member : for Auto, the name of one of its `members_`; by default the booster
    max_depth : the number of levels of splits to draw
        By default all levels if the tree has up to 16 leaves, and otherwise three or four. The
        heading says where a tree was cut.
    output : the target to show, if there are several
    """
    whole_model = explained_model(model)
    fitted, k = _member(whole_model, member), choose_target(whole_model.target, output)
    if (kind := _VIEWS.get(fitted.member.kind)) is None:
        raise ValueError(
            f"A member of the kind {fitted.member.kind!r} has no trees to draw. weald.distill "
            "turns any model into one tree."
        )
    n_trees = kind.count_trees(fitted)
    integers(-n_trees, n_trees - 1).check(index=index)
    (NONE | integers(0)).check(max_depth=max_depth)
    t, rows = int(index) % n_trees, _read_rows(whole_model, kind is HardTree, X, y, row, k)
    view = kind(fitted, t, k, rows)
    depth = _choose_depth(view.widths, max_depth)
    root, noun = view.cards(depth), view.noun
    title = f"{noun.capitalize()} {t} of {n_trees:,}," if n_trees > 1 else f"A {noun}"
    full_depth = len(view.widths) - 1
    remarks = [f"Cut at depth {depth} of {full_depth}."] * (depth < full_depth) + [*view.remarks]
    if rows.table is not None and y is None:
        remarks.append("Rows show the model's predictions.")
    if rows.table is not None and not fitted.target.classifies:
        remarks.append("Dots are rows, with the target upward; red lines are means.")
    heading = [f"{title} for {view.subject}", " ".join(remarks)]
    return render(root, heading, rows.y, _palette(fitted, k, root, rows), ax)


def _member(model: Model, name: str | None) -> Model[Any]:
    """Return a blend's member of this name, by default its booster, or else the model itself."""
    if not has_member(model, Blend):
        require(name is None, "member is for Auto. Choose a tree of an ensemble with index.")
        return model
    members = model.member.members
    (NONE | one_of(*members)).check(member=name)
    return members[name or Boosting.name]


def _read_rows(model: Model, is_hard: bool, X: Any, y: Any, row: Any, k: int) -> Rows:
    """Return the rows to draw and the row to highlight.

    A soft tree does not store its nodes' weights, so without X it shows its synthetic background.
    """
    require(X is not None or y is None, "X is required when y is given.")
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
    shown_rows = sample_rows(table.n_rows, table.n_rows if is_hard else _MAX_SOFT_ROWS)
    sample = table.take(shown_rows)
    if y is not None:
        truth, bounds = observe_truth(target, y, table.n_rows)
        if bounds is not None:
            remedy = "A tree's charts need exact values. Leave y out, to show the predictions."
            refuse_rows(censored_rows(bounds[:, [k]]), "y is censored", remedy)
        targets = truth.reshape(table.n_rows, -1)[shown_rows, k]
        require(len(known := np.flatnonzero(~np.isnan(targets))), "y has no value of this output.")
        sample, targets = sample.take(known), targets[known]
    elif target.classifies:
        targets = target.split_columns(model.predict(sample, None))[k].argmax(axis=1)
    else:
        targets = model.predict(sample, None)[:, k]
    return Rows(sample, targets, highlighted)


def _as_table(row: Any) -> Any:
    """Turn a pandas row, a dict or a vector into a table of one row."""

    if isinstance(row, pd.Series | dict):
        return pd.DataFrame([dict(row)])
    return [row] if isinstance(row, list | tuple | np.ndarray) and np.ndim(row) == 1 else row


def _choose_depth(widths: list[int], max_depth: int | None) -> int:
    """Return the depth to draw, given the number of leaves at each. Refuse too wide a picture."""
    if max_depth is None and widths[-1] > _MAX_UNCUT_LEAVES:
        return min(sum(x <= _DEFAULT_LEAVES for x in widths) - 1, _DEFAULT_DEPTH)
    depth = len(widths) - 1 if max_depth is None else min(int(max_depth), len(widths) - 1)
    require(
        widths[depth] <= MAX_LEAVES,
        f"At max_depth={max_depth} the picture has {widths[depth]:,} leaves, and the limit is "
        f"{MAX_LEAVES}. Use max_depth={sum(x <= MAX_LEAVES for x in widths) - 1} or less.",
    )
    return depth


def _palette(model: Model, k: int, root: Card, rows: Rows) -> style.Palette | None:
    """Return a classifier's colours. Of many classes, those that dominate a leaf get one each."""
    if not model.target.classifies or (rows.table is None and root.prediction is None):
        return None
    names = class_labels(model.target, k)
    sizes = np.zeros(len(names))
    for card in (x for x, _ in root.walk() if not x.children):
        counts = np.bincount(rows.y[card.rows] + 1, card.weights, len(names) + 1)[1:]
        proba = counts / (counts.sum() or 1) if card.prediction is None else card.prediction
        sizes = np.maximum(sizes, proba + (proba == proba.max()) * bool(proba.any()))
    return style.palette(names, sizes, "classes")
