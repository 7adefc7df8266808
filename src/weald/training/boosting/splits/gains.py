"""The formulas of second-order boosting: a leaf's value, and a split's gain."""

from typing import NamedTuple

from weald.runtime.arrays import Record
from weald.runtime.compiling import inlined
from weald.training.boosting.splits.context import TreeParams
from weald.training.boosting.splits.quantization import Quantization


class Parent(NamedTuple):
    """The fields of a node that `split_gain` reads, copied so that they stay in registers."""

    g: float
    h: float
    n: float
    low: float
    high: float
    score: float
    g_unit: float
    h_unit: float


@inlined
def soft_threshold(g: float, l1: float) -> float:
    """Return T(G) = sign(G) max(|G| - alpha, 0), which applies the L1 penalty."""
    return g - min(max(g, -l1), l1)


@inlined
def leaf_value(g: float, h: float, params: TreeParams) -> float:
    """Return the penalised Newton step, -T(G) / (H + lambda)."""
    return -soft_threshold(g, params.l1) / (h + params.l2) if h + params.l2 > 0 else 0.0


@inlined
def _score(t: float, d: float, value: float) -> float:
    """Return twice the fall in loss from a leaf of this value, for t = T(G) and d = H + lambda.

    That is t² / d if no monotonic bound clips the value.
    """
    return -(2 * t + d * value) * value


@inlined
def unsplit_score(node: Record, units: Quantization, params: TreeParams) -> float:
    """Return the node's own score, with a margin that keeps rounding error from being a gain."""
    g, h = node.g * units.gradient_unit, node.h * units.hessian_unit
    value = min(max(leaf_value(g, h, params), node.low), node.high)
    return _score(soft_threshold(g, params.l1), h + params.l2, value) * (1 + 1e-12)


@inlined
def as_parent(node: Record, units: Quantization) -> Parent:
    g_unit, h_unit = units.gradient_unit, units.hessian_unit
    return Parent(node.g, node.h, node.n, node.low, node.high, node.score, g_unit, h_unit)


@inlined
def split_gain(
    g: float, h: float, n: float, parent: Parent, direction: int, params: TreeParams, monotone: bool
) -> float:
    """Return the gain of sending the sums g, h and n left, or 0 if a constraint forbids it."""
    t_left = soft_threshold(g * parent.g_unit, params.l1)
    t_right = soft_threshold((parent.g - g) * parent.g_unit, params.l1)
    h_left, h_right = h * parent.h_unit, (parent.h - h) * parent.h_unit
    d_left, d_right = h_left + params.l2, h_right + params.l2
    valid = (min(n, parent.n - n) >= params.min_rows) & (min(h_left, h_right) >= params.min_hessian)
    if monotone:
        left = min(max(-t_left / d_left, parent.low), parent.high)
        right = min(max(-t_right / d_right, parent.low), parent.high)
        score = _score(t_left, d_left, left) + _score(t_right, d_right, right)
        valid &= (right - left) * direction >= 0
    else:
        score = (t_left * t_left * d_right + t_right * t_right * d_left) / (d_left * d_right)
    gain = score - parent.score
    return gain if valid & (gain > params.min_gain) else 0.0
