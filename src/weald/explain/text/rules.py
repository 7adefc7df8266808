"""`export_rules`: each path through a tree as one rule."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from weald.estimators.base.cart import CartEstimator
from weald.estimators.rulefit import RuleFit
from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.outputs import explained_model
from weald.explain.text.conditions import Narrator, conjoin
from weald.explain.text.rulefit import WeightedRule, lay_out, list_terms
from weald.runtime.arrays import F64


class Rule(NamedTuple):
    """A leaf, and one condition for each column on the way to it.

    Attributes:
        prediction: of an affine leaf, that at the mean of its rows.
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

    rules: tuple[Rule | WeightedRule, ...]

    def __new__(cls, text: str, rules: tuple[Rule | WeightedRule, ...] = ()) -> Self:
        self = super().__new__(cls, text)
        self.rules = rules
        return self

    def __repr__(self) -> str:
        return str(self)

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each rule."""
        import pandas as pd

        frame = pd.DataFrame(self.rules)
        return frame.assign(conditions=frame["conditions"].map(conjoin))


def export_rules(
    model: Any,
    feature_names: Sequence[object] | None = None,
    *,
    class_names: Sequence[object] | None = None,
    decimals: int | None = None,
    show_limits: bool = False,
) -> Rules:
    """Return the rules of a fitted tree, or of each tree of a forest, the widest first.

    Of RuleFit, return the table of its rules and linear terms. The other arguments are as in
    `export_text`.
    """
    model = unwrap_predictor(model)
    narrator = Narrator(explained_model(model), feature_names, class_names, decimals, show_limits)
    if isinstance(model, RuleFit):
        terms = list_terms(model, narrator)
        return Rules(lay_out(terms, narrator), tuple(terms))
    if not isinstance(model, CartEstimator):
        raise TypeError("A booster's leaves are corrections, not predictions; use export_text.")
    trees, target, n_rows = narrator.trees, narrator.model.target, model._history.n_rows
    values, rules, lines = trees.node_values(), [], []
    for t, root in enumerate(trees.roots[:-1].tolist()):
        for node, conditions in sorted(narrator.paths(root), key=lambda found: -n_rows[found[0]]):
            cover = int(n_rows[node])
            prediction = (
                target.decode(values[[node]])[0]
                if target.classifies
                else values[node].squeeze()[()]
            )
            confidence, lift = _trust(narrator, values[node], values[root], cover)
            rules.append(Rule(t, node - root, conditions, prediction, cover, confidence, lift))
            trust = f", confidence {confidence:.3f}, lift {lift:.2f}" * target.classifies
            outcome = narrator.outcome(node)
            lines.append(
                f"tree {t}: " * (len(trees) > 1)
                + f"if {conjoin(conditions)} then {outcome}  [cover {cover}{trust}]"
            )
    return Rules("\n".join(lines) + "\n", tuple(rules))


def _trust(narrator: Narrator, shares: F64, overall: F64, cover: int) -> tuple[float, float]:
    if not narrator.classes:
        return np.nan, np.nan
    each = zip(*map(narrator.model.target.split_columns, (shares, overall)), strict=True)
    share, prior = min((here.max(), everywhere[here.argmax()]) for here, everywhere in each)
    confidence = float(share * cover + 1) / (cover + 2)
    return confidence, confidence / float(prior)
