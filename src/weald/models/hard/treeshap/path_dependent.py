"""TreeSHAP by quadrature, where an unknown column sends a row down both sides by their cover.

Let each player be known with the probability t. A Shapley value is the integral over t in [0, 1] of
the mean answer's derivative by that player's probability. With d players on a path that is a
polynomial, which ceil(d / 2) Gauss-Legendre points integrate exactly.

Take a split whose left side has the share p of the cover. On the way there, let z be the product of
its player's shares, and u = t + (1 - t) z. A row's surprise e is 1 - p if it goes left, -p if
right, and 0 if it has already failed one of that player's conditions. Then

    the chance of going left = p + e t / u
    the player's gain = e * integral of (chance of getting here) * (left - right) * z / u**2

where left and right are the mean answers below. Chances are multiplied going down, and means are
mixed coming up. All of them lie in [0, 1] or between leaves, so depth costs no precision.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import roots_legendre

from weald.models.hard.treeshap.edge_list import NUMBER, TERM, EdgeList, depth_of, level_passes
from weald.runtime.arrays import F64, U32, Array, F64x2, F64x3, F64x4, Record, U8x2
from weald.runtime.compiling import inlined, kernel
from weald.runtime.lanes import WIDTH, Lanes, aligned_lanes, if_positive, lanes

_NOTHING, _CONSTANT, _VARYING = range(3)
_doubles = functools.partial(aligned_lanes, dtype=np.float64)


class _Stack(NamedTuple):
    """What each level of the path holds, with last axes of the rule's points and of WIDTH rows."""

    edge: U32
    passed: F64x2  # 1 where the row meets all of the edge's player's conditions so far.
    surprise: F64x2
    inverse: F64x2  # 1 / u
    chance: F64x3  # Of getting below the edge, times the rule's weight.
    place: U32  # Where the mean below the edge goes: twice the level, plus 1 on the right.
    means: F64x4  # By place and output.
    form: U8x2  # Of each mean. Most of a forest's classes have NOTHING in a small subtree.
    latest: U32  # By slot, the level of its last edge.
    terms: F64x2  # By point, a gain's integrand; kept for pairs.


class _Found(NamedTuple):
    """With a `stride`, player i's place beside j is i * stride + j. Of a pair's two places only
    one is filled, with twice its value."""

    values: F64x3  # (n_places, n_outputs, WIDTH)
    stride: int


def path_dependent_shap(
    tour: EdgeList, n_players: int, n_outputs: int, pairs: bool
) -> Callable[[F64x2], Array]:
    """Return the function from the used features of some rows, (n_features, n_rows), to their
    values, (n_rows, n_players, n_outputs). With `pairs` there are two axes of players, and each
    one's whole value is on the diagonal."""
    counts = (tour.n_slots + 1) // 2
    n_points, n_levels = int(counts.max(initial=0)), depth_of(tour) + 1
    rules, width = np.zeros((n_points + 1, 2, n_points)), tour.leaves.value.shape[1]
    for n in set(counts.tolist()) - {0}:
        rules[n, :, :n] = _rule(n)
    shape = (n_players,) * (1 + pairs)

    def integrate(features: F64x2) -> Array:
        n_rows, n_groups = features.shape[1], -(-features.shape[1] // WIDTH)
        padded = np.pad(features, [(0, 0), (0, -n_rows % WIDTH)]).reshape(-1, n_groups, WIDTH)
        edge, place, latest = np.zeros((3, n_levels), np.uint32)
        stack = _Stack(
            edge, _doubles(n_levels), _doubles(n_levels), np.empty((n_levels, n_points)),
            _doubles(n_levels, n_points), place, _doubles(2 * n_levels, width, n_points),
            np.zeros((2 * n_levels, width), np.uint8), latest, _doubles(n_points),
        )  # fmt: skip
        found = _doubles(n_groups, n_players * (n_players if pairs else 1), n_outputs)
        _integrate(tour, rules, padded.swapaxes(0, 1).copy(), stack, found, n_players * pairs)
        values = np.moveaxis(found, 3, 1).reshape(n_groups * WIDTH, *shape, n_outputs)[:n_rows]
        return (values + values.swapaxes(1, 2)) / 2 if pairs else values

    return integrate


@functools.cache
def _rule(n_points: int) -> tuple[F64, F64]:
    points, weights = roots_legendre(n_points)
    return (1 + points) / 2, weights / 2


@kernel
def _integrate(
    tour: EdgeList, rules: F64x3, features: F64x3, stack: _Stack, found: F64x4, stride: int
) -> None:
    """Add to `found` for each group of rows. `rules[n]` holds n points and their weights."""
    for row in range(WIDTH):
        stack.passed[0, row] = 1.0
    for group in range(len(features)):
        for tree in range(len(tour.outputs)):
            n = (tour.n_slots[tree] + 1) // 2
            for q in range(n):
                lanes(stack.chance)[0, q] = lanes(stack.passed)[0] * rules[n, 1, q]
            _walk(tour, tree, rules[n, 0][:n], features[group], stack, _Found(found[group], stride))


@inlined
def _walk(
    tour: EdgeList, tree: int, points: F64, features: F64x2, stack: _Stack, found: _Found
) -> None:
    edges, first, one = tour.edges, np.uint64(tour.outputs[tree]), np.uint64(1)
    for i in range(np.uint64(tour.starts[tree]), np.uint64(tour.starts[tree + 1])):
        edge, next_level = edges[i], np.uint64(edges[i + one].level)
        level = np.uint64(edge.level)
        goes_on = bool(next_level > level)
        if edge.kind == TERM:
            _invert(edge, points, stack)
            _add_term(tour, edge, points, lanes(features)[edge.feature], stack, found, first)
        else:
            stack.edge[level], stack.place[level] = i, 2 * edge.level + edge.right
            stack.latest[edge.slot] = level
            _descend(tour, edge, points, features, stack, goes_on)
            if edge.pays:
                _set_leaf(tour, edge, len(points), stack, goes_on)
        level -= np.uint64(edge.kind == TERM)
        while level >= next_level:
            done = edges[stack.edge[level]]
            stack.latest[done.slot] = done.earlier
            if done.right:
                _mix(tour, done, points, stack, found, first)
            level -= one


@inlined
def _invert(edge: Record, points: F64, stack: _Stack) -> None:
    z, inverse = edge.share, stack.inverse[edge.level]
    for q in range(np.uint64(len(points))):
        inverse[q] = 1 / (z + (1 - z) * points[q]) if edge.earlier else 1.0


@inlined
def _descend(
    tour: EdgeList, edge: Record, points: F64, features: F64x2, stack: _Stack, goes_on: bool
) -> None:
    """A right edge follows its left one, and takes the rows that it did not."""
    level, passed, p = edge.level, lanes(stack.passed), edge.ratio
    before = passed[edge.earlier]
    if edge.right:
        now = before - passed[level]
    elif edge.kind == NUMBER:
        x = lanes(features)[edge.feature]
        known = if_positive(x - edge.threshold, 0.0, before)
        now = if_positive(abs(x) + 1, known, before * np.float64(edge.missing_passes))
    else:
        for row in range(WIDTH):
            x_row = features[edge.feature, row]
            stack.passed[level, row] = level_passes(edge, tour.level_left, x_row)
        now = passed[level] * before
    if not edge.right:
        _invert(edge, points, stack)
    passed[level] = now
    lanes(stack.surprise)[level] = e = now - before * p
    above, chance = lanes(stack.chance)[np.uint32(level - 1)], lanes(stack.chance)[level]
    for q in range(np.uint64(len(points) if goes_on else 0)):
        chance[q] = above[q] * (p + e * (points[q] * stack.inverse[level, q]))


@inlined
def _set_leaf(tour: EdgeList, edge: Record, n_points: int, stack: _Stack, has_terms: bool) -> None:
    """A leaf that terms will be added to needs a value at each point."""
    place, ones = stack.place[edge.level], lanes(stack.passed)[0]
    for k in range(np.uint64(tour.leaves.value.shape[1])):
        value = tour.leaves.value[edge.target, k]
        stack.form[place, k] = _VARYING if has_terms else _CONSTANT * (value != 0)
        for q in range(np.uint64(n_points if has_terms else value != 0)):
            lanes(stack.means)[place, k, q] = ones * value


@inlined
def _mix(
    tour: EdgeList, edge: Record, points: F64, stack: _Stack, found: _Found, first: Any
) -> None:
    """Pay the player of a split whose sides are both done. `edge` is the right one."""
    level, parent, p, z = edge.level, np.uint32(edge.level - 1), edge.ratio, edge.share
    means, chance, e = lanes(stack.means), lanes(stack.chance)[parent], lanes(stack.surprise)[level]
    here, sibling, above = stack.place[level], np.uint32(2 * level), stack.place[parent]
    for k in range(np.uint64(stack.form.shape[1])):
        right, left = stack.form[here, k], stack.form[sibling, k]
        stack.form[above, k] = _VARYING if left or right else _NOTHING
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
            term = chance[q] * step
            gain += term * (z * inverse * inverse)
            if found.stride:
                lanes(stack.terms)[q] = term * (z * inverse * inverse)
        _pay(tour, edge, points, e, gain, stack, found, first + k)


@inlined
def _add_term(
    tour: EdgeList, edge: Record, points: F64, x: Lanes, stack: _Stack, found: _Found, first: Any
) -> None:
    """A term is like a split with p = 0, whose sides differ by its value. That is 0 if missing."""
    term, parent, z = tour.leaves.terms[edge.target], np.uint32(edge.level - 1), edge.share
    inside = if_positive(x - term.high, term.high, if_positive(term.low - x, term.low, x))
    value = if_positive(abs(x) + 1, term.slope * (inside - term.centre), 0.0)
    step, chance = value * lanes(stack.passed)[edge.earlier], lanes(stack.chance)[parent]
    gain, means = 0 * step, lanes(stack.means)[stack.place[parent], term.output]
    for q in range(np.uint64(len(points))):
        inverse = stack.inverse[edge.level, q]
        means[q] += step * (points[q] * inverse)
        gain += chance[q] * (z * inverse * inverse)
        if found.stride:
            lanes(stack.terms)[q] = chance[q] * (z * inverse * inverse)
    _pay(tour, edge, points, step, gain, stack, found, first + term.output)


@inlined
def _pay(
    tour: EdgeList,
    edge: Record,
    points: F64,
    factor: Lanes,
    gain: Lanes,
    stack: _Stack,
    found: _Found,
    output: Any,
) -> None:
    """Add a player's gain. For a pair, the integrand takes the derivative of the log chance of
    getting here by the other's probability: (1 - z) / u, or -1 / (1 - t) if the row failed it."""
    values, terms = lanes(found.values), lanes(stack.terms)
    values[np.uint64(edge.player * (found.stride + 1)), output] += factor * gain
    if not found.stride:
        return
    if_failed = 0 * gain
    for q in range(np.uint64(len(points))):
        if_failed += terms[q] * (1 / (points[q] - 1))
    for slot in range(np.uint64(edge.n_slots)):
        if slot != edge.slot:
            other, if_passed = tour.edges[stack.edge[stack.latest[slot]]], 0 * gain
            z = other.share * other.ratio
            for q in range(np.uint64(len(points))):
                if_passed += terms[q] * ((1 - z) / (z + (1 - z) * points[q]))
            both = if_positive(lanes(stack.passed)[other.level], if_passed, if_failed)
            values[np.uint64(edge.player * found.stride + other.player), output] += factor * both
