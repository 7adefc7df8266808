"""Plot the course of training: `plot.learning_curve` and `plot.pruning_path`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from weald.estimators.base.booster import BoostingEstimator
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.base.soft import SoftEstimator
from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.learning_curve import losses_by_size
from weald.plot import style
from weald.runtime.arrays import Array
from weald.runtime.state import require
from weald.runtime.streams import RandomState


def learning_curve(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    groups: Any = None,
    output: Any = None,
    random_state: RandomState = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a booster's or a soft model's loss during its fit, by round or by epoch.

    With X and y, draw the loss against the number of training rows instead, which shows whether
    more rows would help. That fits copies of any estimator to five growing subsets of the rows, and
    scores them on a held-out fifth. Rows with the same label in `groups` are held out together.
    For a censored y the curves are of concordance, which is better when higher.
    """
    if X is not None:
        sizes, train, held, name = losses_by_size(model, X, y, groups, output, random_state)
        ax = style.prepare(ax)
        entries = _curves(ax, sizes, train, held, "o")
        ax.set_xlim(left=0)
        style.label(ax, "training rows", name)
    else:
        others = y, groups, output, random_state
        require(all(x is None for x in others), "y, groups, output and random_state require X.")
        fitted = unwrap_predictor(model)
        require(
            isinstance(fitted, BoostingEstimator | SoftEstimator),
            f"A {type(fitted).__name__} keeps no losses by round. Give X and y, to draw them by "
            "the number of training rows.",
        )
        is_soft, best = isinstance(fitted, SoftEstimator), None
        if is_soft:
            train, held = fitted.loss_curve_, fitted.validation_loss_curve_
        else:
            train, held, best, _ = fitted.learning_curve_
        ax = style.prepare(ax)
        entries = _curves(ax, np.arange(1, len(train) + 1), train, held, "o" * (len(train) < 3))
        if best is not None and len(entries) > 1:
            entries.append((f"best round, {best:,}", ax.axvline(best, color=style.GREY, ls=":")))
        style.label(
            ax, *(("epoch", "negative log-likelihood") if is_soft else ("round", _watched(fitted)))
        )
    style.number_ticks(ax.xaxis, integer=True)
    style.legend(ax, entries, loc="best")
    return ax


def pruning_path(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw a single tree's training impurity against `ccp_alpha`, and mark the tree's own alpha.

    Give the tree and the rows to grow it on, or what its `cost_complexity_pruning_path` returns.
    """
    path, alpha = model, 0.0
    if isinstance(model, SingleTree):
        require(X is not None and y is not None, "With a tree, give X and y to grow it on.")
        path = model.cost_complexity_pruning_path(X, y)
        alpha = getattr(model, "ccp_alpha_", 0.0 if model.ccp_alpha == "cv" else model.ccp_alpha)
    elif not hasattr(model, "ccp_alphas"):
        raise TypeError(
            f"A pruning path is of a single tree, not of a {type(model).__name__}. Pass a "
            "DecisionTree or an ExtraTree, such as a forest's estimator_."
        )
    else:
        require(X is None and y is None, "Give X and y with a tree, not with its path.")
    ax, alphas = style.prepare(ax), np.asarray(path.ccp_alphas)
    positive = alphas[alphas > 1e-9 * alphas.max()]
    low, high = (positive[0] / 3, positive[-1] * 3) if len(positive) else (0.1, 1.0)
    x, impurities = np.r_[alphas.clip(low), high], np.r_[path.impurities, path.impurities[-1]]
    ax.plot(x, impurities, drawstyle="steps-post", color=style.BLUE, lw=1.8)
    ax.set_xscale("log")
    ax.tick_params(which="minor", color=style.GREY, labelbottom=False)
    if alpha:
        line = ax.axvline(alpha, color=style.RED, ls=":")
        style.legend(ax, [(f"this tree's, {style.amount(alpha, 3)}", line)], loc="upper left")
    style.label(ax, "ccp_alpha", "impurity of the leaves on the training rows")
    return ax


def _watched(booster: Any) -> str:
    """Name what a booster's learning curve shows."""
    if hasattr(booster, "top_k"):
        return f"NDCG at {booster.top_k}"
    metric = booster.eval_metric or "loss"
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "eval_metric")


def _curves(ax: Axes, x: Array, train: Array, held: Array, marker: str) -> list[tuple[str, Line2D]]:
    """Draw the training and the held-out losses, where known, and return their legend entries."""
    curves = ("training rows", train, style.BLUE, "--"), ("held-out rows", held, style.RED, "-")
    return [
        (name, ax.plot(x, losses, color=colour, ls=dashes, lw=1.8, marker=marker)[0])
        for name, losses, colour, dashes in curves
        if not np.isnan(losses).all()
    ]
