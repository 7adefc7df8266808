"""Each loss's formula, compiled: from a target and a score to the loss, gradient and Hessian."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from weald.runtime.arrays import F64x2
from weald.runtime.compiling import Kernel, inlined, kernel
from weald.runtime.elementary import exp, log
from weald.runtime.intrinsics import add_in_any_order
from weald.training.boosting.records import RowState

Derivatives: TypeAlias = tuple[float, float, float]
LossKernel: TypeAlias = Kernel[[RowState, int, int, int, float, float], float]


def _loss_kernel(formula: Callable[[float, float, float, float], Derivatives]) -> LossKernel:
    """Make a kernel of a formula of (y, score, a, b), where a and b are the loss's parameters.

    The kernel fills in output k's gradients for rows `start` to `stop`, and returns their weighted
    loss. The formula is inlined, so that the loop vectorises.
    """
    inlined(formula)

    def evaluate(state: RowState, k: int, start: int, stop: int, a: float, b: float) -> float:
        targets, scores, gradients = state.targets[k], state.scores[k], state.gradients[k]
        total = 0.0
        for row in range(np.uint32(start), np.uint32(stop)):
            loss, g, h = formula(targets[row] * 1.0, scores[row], a, b)
            weight = state.weights[row]
            gradients[row].g, gradients[row].h = g * weight, h * weight
            total = add_in_any_order(total, loss * weight)
        return total

    evaluate.__name__ = formula.__name__
    return kernel(evaluate)


@_loss_kernel
def squared(y: float, score: float, a: float, b: float) -> Derivatives:
    """Return the squared error, and the derivatives of half of it."""
    return (score - y) * (score - y), score - y, 1.0


@_loss_kernel
def pinball(y: float, score: float, above: float, below: float) -> Derivatives:
    """Return the pinball loss: `above` per unit of error if y is above the score, else `below`."""
    g = below * (score > y) - above * (score < y)
    return g * (score - y), g, 1.0


@_loss_kernel
def huber(y: float, score: float, delta: float, fixed_delta: float) -> Derivatives:
    """Return Huber's loss at `fixed_delta`, and its gradient at `delta`.

    `delta` shrinks as the fit improves, so only a loss at a fixed delta can compare rounds.
    """
    error = abs(score - y)
    quadratic = min(error, fixed_delta)
    return quadratic * (error - quadratic / 2), min(max(score - y, -delta), delta), 1.0


@_loss_kernel
def tweedie(y: float, score: float, power: float, b: float) -> Derivatives:
    """Return the deviance of the mean e**score, and the derivatives of half of it."""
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


@_loss_kernel
def logistic(y: float, score: float, a: float, b: float) -> Derivatives:
    """Return the binary log loss of the log-odds `score`. Using -|score| avoids overflow."""
    odds = exp(-abs(score))
    likelier = 1 / (1 + odds)
    g = 1 - y - odds * likelier if score > 0 else odds * likelier - y
    return max(score, 0.0) - y * score + log(1 + odds), g, odds * likelier * likelier


@kernel
def softmax(state: RowState, start: int, stop: int, scratch: F64x2) -> float:
    """Fill in all classes' gradients for rows `start` to `stop`, and return their weighted loss.

    `scratch` is (2, stop - start). Each pass takes one class at a time, so that it vectorises.
    """
    classes, weights = state.targets[0, start:stop], state.weights[start:stop]
    top, mass = scratch[0], scratch[1]
    for i in range(len(top)):
        top[i], mass[i] = -np.inf, 0.0
    for k in range(len(state.scores)):
        scores = state.scores[k, start:stop]
        for i in range(len(top)):
            top[i] = max(top[i], scores[i])
    for k in range(len(state.scores)):
        scores, gradients = state.scores[k, start:stop], state.gradients[k, start:stop]
        for i in range(len(top)):
            gradients[i].g = gradients[i].h = exp(max(scores[i] - top[i], -60.0))
            mass[i] += gradients[i].g
    total = 0.0
    for i in range(len(top)):
        true_score = state.scores[np.uint32(classes[i]), np.uint64(start + i)]
        total = add_in_any_order(total, weights[i] * (top[i] - true_score + log(mass[i])))
        mass[i] = 1 / mass[i]
    for k in range(len(state.scores)):
        gradients = state.gradients[k, start:stop]
        for i in range(len(top)):
            p = gradients[i].g * mass[i]
            gradients[i].g = weights[i] * (p - (classes[i] == k))
            gradients[i].h = weights[i] * p * (1 - p)
    return total
