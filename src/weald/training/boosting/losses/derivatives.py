"""Each loss as a formula: from a target and a score to the loss, its gradient and its Hessian."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from weald.runtime.arrays import F32, F32x2, F64x2
from weald.runtime.compiling import inlined, kernel
from weald.runtime.elementary import exp, log
from weald.runtime.intrinsics import add_in_any_order
from weald.training.boosting.state import Gradientsx2


class Ledger(NamedTuple):
    """The running state of every row: the training rows first, then the validation rows."""

    targets: F32x2  # (n_outputs, n_rows); for softmax, one row of class codes.
    weights: F32
    scores: F64x2  # (n_outputs, n_rows)
    gradients: Gradientsx2  # (n_outputs, n_rows)


Derivatives: TypeAlias = tuple[float, float, float]
Evaluation: TypeAlias = Callable[[Ledger, int, int, int, float, float], float]


def _over_rows(formula: Callable[[float, float, float, float], Derivatives]) -> Evaluation:
    """Make a kernel of a formula of (y, score, a, b), where a and b are the loss's parameters.

    The kernel fills in output k's gradients for some rows, and returns their weighted loss.
    """
    inlined(formula)

    def evaluate(ledger: Ledger, k: int, start: int, stop: int, a: float, b: float) -> float:
        targets, scores, pairs = ledger.targets[k], ledger.scores[k], ledger.gradients[k]
        total = 0.0
        for row in range(np.uint32(start), np.uint32(stop)):
            loss, g, h = formula(targets[row] * 1.0, scores[row], a, b)
            weight = ledger.weights[row]
            pairs[row].g, pairs[row].h = g * weight, h * weight
            total = add_in_any_order(total, loss * weight)
        return total

    evaluate.__name__ = formula.__name__
    return kernel(evaluate)


@_over_rows
def squared(y: float, score: float, a: float, b: float) -> Derivatives:
    """The derivatives are those of half the squared error."""
    return (score - y) * (score - y), score - y, 1.0


@_over_rows
def pinball(y: float, score: float, above: float, below: float) -> Derivatives:
    """The cost per unit of error is `above` where y is above the score, and else `below`."""
    g = below * (score > y) - above * (score < y)
    return g * (score - y), g, 1.0


@_over_rows
def huber(y: float, score: float, delta: float, fixed_delta: float) -> Derivatives:
    """`delta` shrinks as the fit improves, so only a loss at `fixed_delta` compares rounds."""
    error = abs(score - y)
    quadratic = min(error, fixed_delta)
    return quadratic * (error - quadratic / 2), min(max(score - y, -delta), delta), 1.0


@_over_rows
def tweedie(y: float, score: float, power: float, b: float) -> Derivatives:
    """The deviance of a mean e**score, and the derivatives of half of it."""
    log_y = log(max(y, 1e-300))
    observed, expected = y * exp((1 - power) * score), exp((2 - power) * score)
    if power == 1:
        half = y * (log_y - score) - y + expected
    elif power == 2:
        half = score - log_y + observed - 1
    else:
        saturated = exp((2 - power) * log_y) * (y > 0) / ((1 - power) * (2 - power))
        half = saturated - observed / (1 - power) + expected / (2 - power)
    return 2 * half, expected - observed, (2 - power) * expected + (power - 1) * observed


@_over_rows
def logistic(y: float, score: float, a: float, b: float) -> Derivatives:
    odds = exp(-abs(score))
    likelier = 1 / (1 + odds)
    g = 1 - y - odds * likelier if score > 0 else odds * likelier - y
    return max(score, 0.0) - y * score + log(1 + odds), g, odds * likelier * likelier


@kernel
def softmax(ledger: Ledger, start: int, stop: int, scratch: F64x2) -> float:
    """Like the others, for all classes at once. `scratch` is (2, stop - start)."""
    classes, weights = ledger.targets[0, start:stop], ledger.weights[start:stop]
    top, mass = scratch[0], scratch[1]
    for i in range(len(top)):
        top[i], mass[i] = -np.inf, 0.0
    for k in range(len(ledger.scores)):
        scores = ledger.scores[k, start:stop]
        for i in range(len(top)):
            top[i] = max(top[i], scores[i])
    for k in range(len(ledger.scores)):
        scores, pairs = ledger.scores[k, start:stop], ledger.gradients[k, start:stop]
        for i in range(len(top)):
            pairs[i].g = pairs[i].h = exp(max(scores[i] - top[i], -60.0))
            mass[i] += pairs[i].g
    total = 0.0
    for i in range(len(top)):
        right = ledger.scores[np.uint32(classes[i]), np.uint64(start + i)]
        total = add_in_any_order(total, weights[i] * (top[i] - right + log(mass[i])))
        mass[i] = 1 / mass[i]
    for k in range(len(ledger.scores)):
        pairs = ledger.gradients[k, start:stop]
        for i in range(len(top)):
            p = pairs[i].g * mass[i]
            pairs[i].g = weights[i] * (p - (classes[i] == k))
            pairs[i].h = weights[i] * p * (1 - p)
    return total
