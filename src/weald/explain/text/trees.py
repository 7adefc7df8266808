"""`export_text`: trees as indented text."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from weald.estimators.parameters.domains import BOOLEAN, NONE, integers
from weald.estimators.rulefit import RuleFit
from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.outputs import explained_model
from weald.explain.text.conditions import Narrator
from weald.explain.text.rulefit import lay_out, list_terms

_SPACING = 3


def export_text(
    model: Any,
    feature_names: Sequence[object] | None = None,
    *,
    class_names: Sequence[object] | None = None,
    max_depth: int | None = None,
    spacing: int = _SPACING,
    decimals: int | None = None,
    show_weights: bool = False,
    show_limits: bool = False,
) -> str:
    """Return a fitted tree, or each tree of an ensemble, as text. Of RuleFit, return its table.

    Parameters
    ----------
    feature_names, class_names : lists, optional
        In place of the names that the model was fitted with.
    max_depth : the most splits to show on a path; None is all
    spacing : the width of each level of indentation
    decimals : None prints a column's thresholds exactly, so that the text takes the branch that
        `predict` does, and other numbers to six digits
    show_weights : add each leaf's training weight, by class for a classifier
    show_limits : add to each term of an equation the range that its column is clipped to
    """
    (NONE | integers(0)).check(max_depth=max_depth)
    integers(1).check(spacing=spacing)
    BOOLEAN.check(show_weights=show_weights)
    narrator = Narrator(explained_model(model), feature_names, class_names, decimals, show_limits)
    if isinstance(rules := unwrap_predictor(model), RuleFit):
        if (max_depth, spacing, show_weights) != (None, _SPACING, False):
            message = "max_depth, spacing and show_weights have no effect on RuleFit's table."
            warnings.warn(message, stacklevel=2)
        return lay_out(list_terms(rules, narrator), narrator)
    lines = []
    for t in range(len(narrator.trees)):
        if len(narrator.trees) > 1:
            lines.append(f"tree {t}")
        for depth, words in _walk(narrator, t, max_depth, show_weights):
            lines.append(f"|{' ' * spacing}" * depth + f"|{'-' * spacing} {words}")
    if not narrator.trees.averaged:
        lines.insert(0, f"baseline: {', '.join(map(narrator.amount, narrator.trees.baseline))}")
    return "\n".join(lines) + "\n"


def _walk(
    narrator: Narrator, t: int, max_depth: int | None, show_weights: bool
) -> Iterator[tuple[int, str]]:
    trees = narrator.trees
    root = int(trees.roots[t])
    stack = [(root, 0, "")]
    while stack:
        node, depth, condition = stack.pop()
        if condition:
            yield depth - 1, condition
        if trees.feature[node] < 0:
            yield depth, _weights(narrator, node) * show_weights + _leaf(narrator, t, node)
        elif depth == max_depth:
            yield depth, "..."
        else:
            child, (left, right) = root + trees.left[node], map(narrator.say, narrator.sides(node))
            stack += [(child + 1, depth + 1, right), (child, depth + 1, left)]


def _leaf(narrator: Narrator, t: int, node: int) -> str:
    trees = narrator.trees
    if trees.averaged:
        return f"{'class' if narrator.classes else 'value'}: {narrator.outcome(node)}"
    d, levels = narrator.model.target.n_outputs, narrator.model.output.levels
    whose = f" to output {trees.tree_output[t]}" if len(trees.baseline) > 1 else ""
    if levels is not None:
        level, output = divmod(trees.tree_output[t], d)
        whose = f" to quantile {levels[level]:g}" + f" of output {output}" * (d > 1)
    return f"adds{whose}: {narrator.equation(node, 0)}"


def _weights(narrator: Narrator, node: int) -> str:
    trees = narrator.trees
    shares = trees.value[node] if trees.averaged and narrator.classes else [1.0]
    return (
        f"weights: [{', '.join(narrator.amount(share * trees.cover[node]) for share in shares)}] "
    )
