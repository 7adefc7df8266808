"""Path-dependent TreeSHAP, where an unknown column sends a row down both sides by their cover.

The integrals are taken by quadrature. Let each player be known with the probability t. A Shapley
value is the integral over t in [0, 1] of the mean prediction's derivative by that player's
probability. With d players on a path that is a polynomial, which ceil(d / 2) Gauss-Legendre points
integrate exactly.

Take a split whose left side has the fraction p of the cover. On the way there, let z be the product
of its player's fractions, and u = t + (1 - t) z. A row's deviation e is 1 - p if it goes left, -p
if right, and 0 if it has already failed one of that player's conditions. Then

    the probability of going left = p + e t / u
    the player's gain = e * integral of (probability of reaching here) * (left - right) * z / u**2

where left and right are the mean predictions below. Probabilities are multiplied going down, and
means are mixed coming up. All lie in [0, 1] or between leaves, so depth costs no precision.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import roots_legendre

from weald.models.hard.treeshap.edge_list import NUMBER, TERM, EdgeList, level_passes
from weald.runtime.arrays import F64, U32, Array, F64x2, F64x3, F64x4, Record, U8x2
from weald.runtime.compiling import inlined, kernel
from weald.runtime.lanes import WIDTH, Lanes, aligned_lanes, if_positive, lanes

_ZERO, _CONSTANT, _VARYING = range(3)
_doubles = functools.partial(aligned_lanes, dtype=np.float64)


class _Stack(NamedTuple):
    """The state at each level of the current path. Last axes: quadrature points, WIDTH rows."""

    edge: U32
    passed: F64x2  # 1 where the row meets all of the edge's player's conditions so far.
    deviation: F64x2
    inverse: F64x2  # 1 / u
    reach: F64x3  # The probability of getting below the edge, times the rule's weight.
    place: U32  # Where the mean below the edge goes: twice the level, plus 1 on the right.
    means: F64x4  # By place and output.
    form: U8x2  # Of each mean. Most of a forest's classes are _ZERO in a small subtree.
    latest: U32  # By slot, the level of its last edge.
    terms: F64x2  # By point, a gain's integrand; kept for pairs.


class _Result(NamedTuple):
    """The values of one group of rows.

    For interactions `stride` is the number of players, and else 0. Player i's place beside j is i *
    stride + j. Of a pair's two places only one is filled, with twice its value.
    """

    values: F64x3  # (n_places, n_outputs, WIDTH)
    stride: int


def path_dependent_shap(
    trees: EdgeList, n_players: int, n_outputs: int, pairs: bool
) -> Callable[[F64x2], Array]:
    """Return a function that computes the SHAP values of some rows for these trees.

    The function takes the used features, (n_features, n_rows), and returns (n_rows, n_players,
    n_outputs). With `pairs` there are two axes of players, and each player's whole value is on the
    diagonal.
    """
    counts = (trees.n_slots + 1) // 2
    n_points, n_levels = int(counts.max(initial=0)), trees.count_levels()
    rules, width = np.zeros((n_points + 1, 2, n_points)), trees.leaves.value.shape[1]
    for n in set(counts.tolist()) - {0}:
        rules[n, :, :n] = _rule(n)
    shape = (n_players,) * (1 + pairs)

    def integrate(features: F64x2) -> Array:
        n_rows, n_groups = features.shape[1], -(-features.shape[1] // WIDTH)
        padded = np.zeros((len(features), n_groups * WIDTH))
        padded[:, :n_rows] = features
        grouped = padded.reshape(-1, n_groups, WIDTH).swapaxes(0, 1).copy()
        edge, place, latest = np.zeros((3, n_levels), np.uint32)
        stack = _Stack(
            edge, _doubles(n_levels), _doubles(n_levels), np.empty((n_levels, n_points)),
            _doubles(n_levels, n_points), place, _doubles(2 * n_levels, width, n_points),
            np.zeros((2 * n_levels, width), np.uint8), latest, _doubles(n_points),
        )  # fmt: skip
        out = _doubles(n_groups, n_players * (n_players if pairs else 1), n_outputs)
        _integrate(trees, rules, grouped, stack, out, n_players * pairs)
        values = np.moveaxis(out, 3, 1).reshape(n_groups * WIDTH, *shape, n_outputs)[:n_rows]
        return (values + values.swapaxes(1, 2)) / 2 if pairs else values

    return integrate


@functools.cache
def _rule(n_points: int) -> tuple[F64, F64]:
    """Return the Gauss-Legendre points and weights on [0, 1]."""
    points, weights = roots_legendre(n_points)
    return (1 + points) / 2, weights / 2


@kernel
def _integrate(
    trees: EdgeList, rules: F64x3, features: F64x3, stack: _Stack, out: F64x4, stride: int
) -> None:
    """Add the SHAP values of each group of WIDTH rows to `out` (n_groups, *_Result.values.shape).

    `features` is (n_groups, n_features, WIDTH). `rules[n]` holds n points and their weights.
    """
    for row in range(WIDTH):
        stack.passed[0, row] = 1.0
    for group in range(len(features)):
        for tree in range(len(trees.outputs)):
            n = (trees.n_slots[tree] + 1) // 2
            for q in range(n):
                lanes(stack.reach)[0, q] = lanes(stack.passed)[0] * rules[n, 1, q]
            _walk(trees, tree, rules[n, 0][:n], features[group], stack, _Result(out[group], stride))


@inlined
def _walk(
    trees: EdgeList, tree: int, points: F64, features: F64x2, stack: _Stack, out: _Result
) -> None:
    """Visit one tree's edges depth first, and close each split once both its sides are done."""
    edges, first, one = trees.edges, np.uint64(trees.outputs[tree]), np.uint64(1)
    for i in range(np.uint64(trees.starts[tree]), np.uint64(trees.starts[tree + 1])):
        edge, next_level = edges[i], np.uint64(edges[i + one].level)
        level = np.uint64(edge.level)
        has_child = bool(next_level > level)
        if edge.kind == TERM:
            _invert(edge, points, stack)
            _add_term(trees, edge, points, lanes(features)[edge.feature], stack, out, first)
        else:
            stack.edge[level], stack.place[level] = i, 2 * edge.level + edge.right
            stack.latest[edge.slot] = level
            _descend(trees, edge, points, features, stack, has_child)
            if edge.terminal:
                _set_leaf(trees, edge, len(points), stack, has_child)
        level -= np.uint64(edge.kind == TERM)
        while level >= next_level:
            closed = edges[stack.edge[level]]
            stack.latest[closed.slot] = closed.previous
            if closed.right:
                _mix(trees, closed, points, stack, out, first)
            level -= one


@inlined
def _invert(edge: Record, points: F64, stack: _Stack) -> None:
    """Store 1 / u at each point, for the edge's level."""
    z, inverse = edge.zero_fraction, stack.inverse[edge.level]
    for q in range(np.uint64(len(points))):
        inverse[q] = 1 / (z + (1 - z) * points[q]) if edge.previous else 1.0


@inlined
def _descend(
    trees: EdgeList, edge: Record, points: F64, features: F64x2, stack: _Stack, has_child: bool
) -> None:
    """Store which rows pass an edge, their deviations, and the probability of getting below it.

    A right edge comes after its left sibling, and takes the rows that the sibling did not.
    """
    level, passed, p = edge.level, lanes(stack.passed), edge.ratio
    before = passed[edge.previous]
    if edge.right:
        now = before - passed[level]
    elif edge.kind == NUMBER:
        x = lanes(features)[edge.feature]
        known = if_positive(x - edge.threshold, 0.0, before)
        now = if_positive(abs(x) + 1, known, before * np.float64(edge.missing_passes))
    else:
        for row in range(WIDTH):
            x_row = features[edge.feature, row]
            stack.passed[level, row] = level_passes(edge, trees.level_left, x_row)
        now = passed[level] * before
    if not edge.right:
        _invert(edge, points, stack)
    passed[level] = now
    lanes(stack.deviation)[level] = e = now - before * p
    above, reach = lanes(stack.reach)[np.uint32(level - 1)], lanes(stack.reach)[level]
    for q in range(np.uint64(len(points) if has_child else 0)):
        reach[q] = above[q] * (p + e * (points[q] * stack.inverse[level, q]))


@inlined
def _set_leaf(trees: EdgeList, edge: Record, n_points: int, stack: _Stack, has_terms: bool) -> None:
    """Store a leaf's value as the mean below its edge: at every point if terms will be added."""
    place, ones = stack.place[edge.level], lanes(stack.passed)[0]
    for k in range(np.uint64(trees.leaves.value.shape[1])):
        value = trees.leaves.value[edge.target, k]
        stack.form[place, k] = _VARYING if has_terms else _CONSTANT * (value != 0)
        for q in range(np.uint64(n_points if has_terms else value != 0)):
            lanes(stack.means)[place, k, q] = ones * value


@inlined
def _mix(
    trees: EdgeList, edge: Record, points: F64, stack: _Stack, out: _Result, first: Any
) -> None:
    """Mix the means of a split's two finished sides, and add its gain. `edge` is the right side."""
    level, parent, p, z = edge.level, np.uint32(edge.level - 1), edge.ratio, edge.zero_fraction
    means, reach, e = lanes(stack.means), lanes(stack.reach)[parent], lanes(stack.deviation)[level]
    here, sibling, above = stack.place[level], np.uint32(2 * level), stack.place[parent]
    for k in range(np.uint64(stack.form.shape[1])):
        right, left = stack.form[here, k], stack.form[sibling, k]
        stack.form[above, k] = _VARYING if left or right else _ZERO
        if not (left or right):
            continue
        # Place 1 is never written, and so holds zeros. A constant is read from its first point.
        rights = means[here if right else np.uint32(1), k]
        lefts = means[sibling if left else np.uint32(1), k]
        right_step, left_step = np.uint64(right == _VARYING), np.uint64(left == _VARYING)
        gain, mixed = 0 * e, means[above, k]
        for q in range(np.uint64(len(points))):
            inverse, start = stack.inverse[level, q], lefts[q * left_step]
            step = rights[q * right_step] - start
            mixed[q] = start + step * (p + e * (points[q] * inverse))
            term = reach[q] * step
            gain += term * (z * inverse * inverse)
            if out.stride:
                lanes(stack.terms)[q] = term * (z * inverse * inverse)
        _add_gain(trees, edge, points, e, gain, stack, out, first + k)


@inlined
def _add_term(
    trees: EdgeList, edge: Record, points: F64, x: Lanes, stack: _Stack, out: _Result, first: Any
) -> None:
    """Add an affine leaf's term to the leaf's mean, and the term's gain to its player.

    A term is like a split with p = 0, whose sides differ by the term's value, or by 0 if x is
    missing.
    """
    term, parent, z = trees.leaves.terms[edge.target], np.uint32(edge.level - 1), edge.zero_fraction
    inside = if_positive(x - term.high, term.high, if_positive(term.low - x, term.low, x))
    value = if_positive(abs(x) + 1, term.slope * (inside - term.centre), 0.0)
    step, reach = value * lanes(stack.passed)[edge.previous], lanes(stack.reach)[parent]
    gain, means = 0 * step, lanes(stack.means)[stack.place[parent], term.output]
    for q in range(np.uint64(len(points))):
        inverse = stack.inverse[edge.level, q]
        means[q] += step * (points[q] * inverse)
        gain += reach[q] * (z * inverse * inverse)
        if out.stride:
            lanes(stack.terms)[q] = reach[q] * (z * inverse * inverse)
    _add_gain(trees, edge, points, step, gain, stack, out, first + term.output)


@inlined
def _add_gain(
    trees: EdgeList,
    edge: Record,
    points: F64,
    factor: Lanes,
    gain: Lanes,
    stack: _Stack,
    out: _Result,
    output: Any,
) -> None:
    """Add `factor * gain` to the edge's player and, for interactions, to its pairs on the path.

    For a pair, the integrand is multiplied by the derivative of the log probability of reaching
    here by the other player's probability: (1 - z) / u, or -1 / (1 - t) if the row failed that
    player's conditions.
    """
    values, terms = lanes(out.values), lanes(stack.terms)
    values[np.uint64(edge.player * (out.stride + 1)), output] += factor * gain
    if not out.stride:
        return
    if_failed = 0 * gain
    for q in range(np.uint64(len(points))):
        if_failed += terms[q] * (1 / (points[q] - 1))
    for slot in range(np.uint64(edge.n_slots)):
        if slot != edge.slot:
            other, if_passed = trees.edges[stack.edge[stack.latest[slot]]], 0 * gain
            z = other.zero_fraction * other.ratio
            for q in range(np.uint64(len(points))):
                if_passed += terms[q] * ((1 - z) / (z + (1 - z) * points[q]))
            both = if_positive(lanes(stack.passed)[other.level], if_passed, if_failed)
            values[np.uint64(edge.player * out.stride + other.player), output] += factor * both
