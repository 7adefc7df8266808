"""`export_rules`: each path through a tree as one rule."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from weald.estimators.base import model_of
from weald.estimators.cart_base import CartEstimator
from weald.explain.conditions import Condition, Narrator
from weald.explain.outputs import predicting
from weald.runtime.arrays import F64


class Rule(NamedTuple):
    """A leaf, and one condition for each column on the way to it.

    Attributes:
        cover: the number of the tree's training rows that meet the conditions.
        confidence: for a class, (right + 1) / (cover + 2); of several outputs, the least.
        lift: the confidence over that class's share of all rows. Both are NaN in regression.
    """

    tree: int
    leaf: int
    conditions: tuple[str, ...]
    prediction: Any
    cover: int
    confidence: float
    lift: float


class Rules(str):
    """The rules as text, a line each. `rules` has them one by one, and `to_frame` as a table."""

    rules: tuple[Rule, ...]

    def __new__(cls, text: str, rules: tuple[Rule, ...] = ()) -> Self:
        self = super().__new__(cls, text)
        self.rules = rules
        return self

    def __repr__(self) -> str:
        return str(self)

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each rule."""
        import pandas as pd

        frame = pd.DataFrame(self.rules)
        return frame.assign(conditions=frame["conditions"].map(_conjoin))


def export_rules(
    model: Any,
    feature_names: Sequence[object] | None = None,
    *,
    class_names: Sequence[object] | None = None,
    decimals: int | None = None,
) -> Rules:
    """Return the rules of a fitted tree, or of each tree of a forest, the widest first.

    The other arguments are as in `export_text`.
    """
    model = predicting(model)
    narrator = Narrator(model_of(model), feature_names, class_names, decimals)
    if not isinstance(model, CartEstimator):
        raise TypeError("A booster's leaves are corrections, not predictions; use export_text.")
    trees, target, n_rows = narrator.trees, narrator.model.target, model._history.n_rows
    values, rules, lines = trees.node_values(), [], []
    for t, root in enumerate(trees.roots[:-1].tolist()):
        for node, path in sorted(_paths(narrator, root), key=lambda found: -n_rows[found[0]]):
            conditions, cover = tuple(map(narrator.say, path.values())), int(n_rows[node])
            prediction = (
                target.label(values[[node]])[0] if target.classifies else values[node].squeeze()[()]
            )
            confidence, lift = _trust(narrator, values[node], values[root], cover)
            rules.append(Rule(t, node - root, conditions, prediction, cover, confidence, lift))
            trust = f", confidence {confidence:.3f}, lift {lift:.2f}" * target.classifies
            outcome = narrator.outcome(values[node])
            lines.append(
                f"tree {t}: " * (len(trees) > 1)
                + f"if {_conjoin(conditions)} then {outcome}  [cover {cover}{trust}]"
            )
    return Rules("\n".join(lines) + "\n", tuple(rules))


def _paths(narrator: Narrator, root: int) -> Iterator[tuple[int, dict[int, Condition]]]:
    stack: list[tuple[int, dict[int, Condition]]] = [(root, {})]
    while stack:
        node, path = stack.pop()
        if narrator.trees.feature[node] < 0:
            yield node, path
            continue
        for right, new in reversed(list(enumerate(narrator.sides(node)))):
            merged = path[new.column] & new if new.column in path else new
            stack.append(
                (root + int(narrator.trees.left[node]) + right, path | {new.column: merged})
            )


def _trust(narrator: Narrator, shares: F64, overall: F64, cover: int) -> tuple[float, float]:
    if not narrator.classes:
        return np.nan, np.nan
    each = zip(*map(narrator.model.target.split_columns, (shares, overall)), strict=True)
    share, prior = min((here.max(), everywhere[here.argmax()]) for here, everywhere in each)
    confidence = float(share * cover + 1) / (cover + 2)
    return confidence, confidence / float(prior)


def _conjoin(conditions: Sequence[str]) -> str:
    bracketed = (
        f"({x})" if x.endswith(" or missing") and len(conditions) > 1 else x for x in conditions
    )
    return " and ".join(bracketed) or "true"
