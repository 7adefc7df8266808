"""Export a tree, or each tree of an ensemble, as indented text: `export_text`."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from weald.estimators.additive import AdditiveEstimator
from weald.estimators.parameters.domains import BOOLEAN, NONE, integers
from weald.estimators.rulefit import RuleFit
from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.outputs import explained_model
from weald.explain.text.conditions import TreeFormatter
from weald.explain.text.equations import format_equations
from weald.explain.text.formatter import Formatter
from weald.explain.text.weighted_rules import format_terms, list_terms
from weald.models.model import has_member
from weald.models.splines import Splines
from weald.runtime.state import require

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
    """Return a fitted tree, or each tree of an ensemble, as text.

    For RuleFit or an additive model, return its table of weights, and for MARS its equation.

    Parameters
    ----------
    model : a fitted weald model, but not a soft one or Auto
    feature_names, class_names : lists, optional
        Names to use in place of those that the model was fitted with.
    max_depth : the most splits to show on a path; None shows all
    spacing : the width of each level of indentation
    decimals : the number of decimals to print
        None prints a column's thresholds exactly, so that the text takes the same branch as
        `predict`, and other numbers to six digits.
    show_weights : whether to add each leaf's training weight, by class for a classifier
    show_limits : whether to show, in each term of an equation, the range its column is clipped to
    """
    (NONE | integers(0)).check(max_depth=max_depth)
    integers(1).check(spacing=spacing)
    BOOLEAN.check(show_weights=show_weights)
    fitted = explained_model(model)
    is_plain = (max_depth, spacing, show_weights) == (None, _SPACING, False)
    if has_member(fitted, Splines):
        require(
            is_plain and class_names is None,
            "An equation takes only feature_names, decimals and show_limits.",
        )
        return format_equations(
            fitted.member, Formatter(fitted, feature_names, decimals, show_limits)
        )
    formatter = TreeFormatter(fitted, feature_names, class_names, decimals, show_limits)
    if isinstance(unwrap_predictor(model), RuleFit | AdditiveEstimator):
        if not is_plain:
            message = "max_depth, spacing and show_weights have no effect on a table of rules."
            warnings.warn(message, stacklevel=2)
        return format_terms(list_terms(formatter), formatter) + formatter.trend()
    lines = []
    for t in range(len(formatter.trees)):
        if len(formatter.trees) > 1:
            lines.append(f"tree {t}")
        for depth, text in _walk(formatter, t, max_depth, show_weights):
            lines.append(f"|{' ' * spacing}" * depth + f"|{'-' * spacing} {text}")
    if not formatter.trees.averaged:
        lines.insert(0, f"baseline: {', '.join(map(formatter.amount, formatter.trees.baseline))}")
    if (offset := fitted.output.offset) is not None:
        name = formatter.names[offset.column]
        lines.insert(1, f"offset: log({name})" if offset.is_exposure else f"offset: {name}")
    return "\n".join(lines) + "\n" + formatter.trend()


def _walk(
    formatter: TreeFormatter, t: int, max_depth: int | None, show_weights: bool
) -> Iterator[tuple[int, str]]:
    """Yield the depth and the text of each line of tree t."""
    trees = formatter.trees
    root = int(trees.roots[t])
    stack = [(root, 0, "")]
    while stack:
        node, depth, condition = stack.pop()
        if condition:
            yield depth - 1, condition
        if trees.feature[node] < 0:
            yield depth, _weights(formatter, node) * show_weights + _leaf(formatter, t, node)
        elif depth == max_depth:
            yield depth, "..."
        else:
            child = root + trees.left[node]
            left, right = map(formatter.condition, formatter.sides(node))
            stack += [(child + 1, depth + 1, right), (child, depth + 1, left)]


def _leaf(formatter: TreeFormatter, t: int, node: int) -> str:
    """Return what a leaf of tree t predicts or, in a booster, what it adds."""
    trees = formatter.trees
    if trees.averaged:
        return f"{'class' if formatter.classes else 'value'}: {formatter.prediction(node)}"
    if trees.value.shape[1] > 1:
        return (
            f"adds: {', '.join(formatter.equation(node, k) for k in range(trees.value.shape[1]))}"
        )
    d, levels = formatter.model.target.n_outputs, formatter.model.output.levels
    whose = f" to output {trees.tree_output[t]}" if len(trees.baseline) > 1 else ""
    if levels is not None:
        level, output = divmod(trees.tree_output[t], d)
        whose = f" to quantile {levels[level]:g}" + f" of output {output}" * (d > 1)
    return f"adds{whose}: {formatter.equation(node, 0)}"


def _weights(formatter: TreeFormatter, node: int) -> str:
    trees = formatter.trees
    fractions = trees.value[node] if trees.averaged and formatter.classes else [1.0]
    weights = (formatter.amount(x * trees.cover[node]) for x in fractions)
    return f"weights: [{', '.join(weights)}] "
