"""The formulas of second-order boosting: a node's value, and a split's gain."""

from typing import NamedTuple

from weald.runtime.arrays import Record
from weald.runtime.compiling import inlined
from weald.training.boosting.state import Resolution, Rules


class Parent(NamedTuple):
    """A node about to be split, held in registers. `bar` is the score that a split must beat."""

    g: float
    h: float
    n: float
    low: float
    high: float
    bar: float
    g_unit: float
    h_unit: float


@inlined
def shrink(g: float, l1: float) -> float:
    """T(G) = sign(G) max(|G| - alpha, 0)."""
    return g - min(max(g, -l1), l1)


@inlined
def best_value(g: float, h: float, rules: Rules) -> float:
    return -shrink(g, rules.l1) / (h + rules.l2) if h + rules.l2 > 0 else 0.0


@inlined
def _score(t: float, d: float, value: float) -> float:
    """Twice the fall in loss from `value`; T(G)² / (H + lambda) if no bound holds it back."""
    return -(2 * t + d * value) * value


@inlined
def score_to_beat(node: Record, resolution: Resolution, rules: Rules) -> float:
    """Return the node's own score, with a margin that keeps rounding error from being a gain."""
    g, h = node.g * resolution.gradient_unit, node.h * resolution.hessian_unit
    value = min(max(best_value(g, h, rules), node.low), node.high)
    return _score(shrink(g, rules.l1), h + rules.l2, value) * (1 + 1e-12)


@inlined
def as_parent(node: Record, resolution: Resolution) -> Parent:
    g_unit, h_unit = resolution.gradient_unit, resolution.hessian_unit
    return Parent(node.g, node.h, node.n, node.low, node.high, node.bar, g_unit, h_unit)


@inlined
def split_gain(
    g: float, h: float, n: float, parent: Parent, direction: int, rules: Rules, monotone: bool
) -> float:
    """Return the gain of sending the sums g, h and n left, or 0 if that breaks a rule."""
    t_left = shrink(g * parent.g_unit, rules.l1)
    t_right = shrink((parent.g - g) * parent.g_unit, rules.l1)
    h_left, h_right = h * parent.h_unit, (parent.h - h) * parent.h_unit
    d_left, d_right = h_left + rules.l2, h_right + rules.l2
    valid = (min(n, parent.n - n) >= rules.min_rows) & (min(h_left, h_right) >= rules.min_hessian)
    if monotone:
        left = min(max(-t_left / d_left, parent.low), parent.high)
        right = min(max(-t_right / d_right, parent.low), parent.high)
        score = _score(t_left, d_left, left) + _score(t_right, d_right, right)
        valid &= (right - left) * direction >= 0
    else:
        score = (t_left * t_left * d_right + t_right * t_right * d_left) / (d_left * d_right)
    gain = score - parent.bar
    return gain if valid & (gain > rules.min_gain) else 0.0
