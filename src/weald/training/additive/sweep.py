"""The kernel of cyclic boosting: one small step on each term's table in turn.

Along each axis of a table, the last cell is that of missing values. G and H are the sums of the
gradients and Hessians in a cell.
"""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2, I64x2, Mask, Maskx2, U16x2
from weald.runtime.compiling import helper, inlined, kernel
from weald.runtime.intrinsics import add_in_any_order
from weald.runtime.streams import derive_seed, uniform
from weald.training.boosting.records import Gradients

SCRATCH_ROWS = 7  # G, H and a step; three for a part of a pair; and the sum of a visit's steps.

_RIDGE_ROWS = 4.0  # The ridge penalty is the Hessian of so many typical rows, and 1 more.
_LEVEL_RIDGE = 3.0  # A level's penalty is so many times that.
_JUMP_COST, _BUMP_COST = 6.0, 5.0  # In parameters, for the choice of the place.
_BUMP_WIDTHS = 5  # 1, 2, 4, 8 or 16 cells.
_CUTS_TRIED = 2


class Grids(NamedTuple):
    """The terms' tables, laid end to end, and each row's cell in each of them."""

    cells: U16x2  # (n_terms, n_rows)
    start: I64  # Of each table, and at the end their total size.
    shape: I64x2  # (n_terms, 2). A curve's first axis has one cell.
    is_ordered: Maskx2  # Whether an axis is of numbers, and not of levels.
    direction: I64  # Of a curve's monotonic constraint.


class Pace(NamedTuple):
    """How far a step goes. `unit` turns it into a change of the scores, for `Loss.slope_factor`."""

    rate: float
    n_steps: int  # For each visit to a term. They share one pass over the rows.
    unit: float
    max_step: float
    total_weight: float  # Of the rows, of which a typical one has 1.


class _Noise(NamedTuple):
    variance: float  # The gain that one parameter has by chance.
    ridge: float


@kernel
def sweep(
    grids: Grids, terms: I64, tables: F64, scores: F64, gradients: Gradients, pace: Pace,
    seed: int, scratch: F64x2,
) -> None:  # fmt: skip
    """Improve the `terms` in turn, for one output, and keep the scores in step with the tables.

    The gradients follow the loss's quadratic expansion, so the loss is evaluated once per sweep.
    """
    squares = weight = 0.0
    for row in range(len(scores)):
        squares = add_in_any_order(squares, np.float64(gradients[row].g) ** 2)
        weight = add_in_any_order(weight, gradients[row].h)
    noise = _Noise(squares / max(weight, 1e-300), _RIDGE_ROWS * weight / pace.total_weight + 1.0)
    for t in terms:
        table, cells = tables[grids.start[t] : grids.start[t + 1]], grids.cells[t]
        G, H, moved = scratch[0, : len(table)], scratch[1, : len(table)], scratch[6, : len(table)]
        for cell in range(len(table)):
            G[cell] = H[cell] = moved[cell] = 0.0
        for row in range(len(scores)):
            G[cells[row]] += gradients[row].g
            H[cells[row]] += gradients[row].h
        for number in range(pace.n_steps):
            _step(
                grids, t, table, pace, noise, derive_seed(seed, t * pace.n_steps + number), scratch
            )
        for row in range(len(scores)):
            scores[row] += pace.unit * moved[cells[row]]
            gradients[row].g += gradients[row].h * moved[cells[row]]


@inlined
def _step(
    grids: Grids, t: int, table: F64, pace: Pace, noise: _Noise, seed: int, scratch: F64x2
) -> None:
    """Take one step on a term's table, and update its cells' gradients and their total move."""
    G, H, step = scratch[0, : len(table)], scratch[1, : len(table)], scratch[2, : len(table)]
    if grids.shape[t, 0] == 1:
        _fit_curve(G, H, grids.is_ordered[t, 1], noise, seed, step)
    else:
        _fit_surface(grids.shape[t], grids.is_ordered[t], noise, seed, scratch)
    for cell in range(len(table)):
        step[cell] = pace.rate * min(max(step[cell], -pace.max_step), pace.max_step)
    if grids.direction[t]:
        _keep_monotonic(table, pace.unit, grids.direction[t], noise.ridge, scratch)
    for cell in range(len(table)):
        table[cell] += pace.unit * step[cell]
        G[cell] += H[cell] * step[cell]
        scratch[6, cell] += step[cell]


@helper
def _fit_curve(G: F64, H: F64, is_ordered: bool, noise: _Noise, seed: int, step: F64) -> float:
    """Write a step for each cell of one axis, and return its gain beyond chance.

    Levels each get their own. Numbers get a line either side of a random cell, and these add up to
    a smooth curve over many steps. Where that is clearly better they get one jump, or a bump in
    each short stretch that stands out. A step that gains little more than by chance is shortened,
    so that columns of noise stay nearly flat.
    """
    n, gain, n_parameters, ridge = len(G) - 1, 0.0, 0.0, noise.ridge
    for cell in range(n if is_ordered else 0, n + 1):
        r = ridge if is_ordered else ridge * _LEVEL_RIDGE
        step[cell] = -G[cell] / (H[cell] + r)
        gain -= step[cell] * G[cell]
        n_parameters += H[cell] / (H[cell] + r)
    if is_ordered:
        cut = int(uniform(seed, 0) * n)
        lines = _fit_line(G[:cut], H[:cut], ridge, step) + _fit_line(
            G[cut:n], H[cut:n], ridge, step[cut:]
        )
        cut, jump = _best_jump(G[:n], H[:n], ridge)
        jump -= _JUMP_COST * noise.variance
        least, width = _BUMP_COST * noise.variance, 1 << int(uniform(seed, 1) * _BUMP_WIDTHS)
        start = -int(uniform(seed, 2) * width)
        bumps = _fit_bumps(G[:n], H[:n], start, width, least, ridge, step[:0])
        if bumps > max(lines, jump):
            _fit_bumps(G[:n], H[:n], start, width, least, ridge, step)
        elif jump > lines:
            _fit_constant(G[:cut], H[:cut], ridge, step)
            _fit_constant(G[cut:n], H[cut:n], ridge, step[cut:])
        gain += max(lines, jump, bumps)
        n_parameters += min(n - 1, 3)
    chance = n_parameters * noise.variance
    trust = gain / (gain + 2 * chance + 1e-300)
    for cell in range(n + 1):
        step[cell] *= trust
    return gain - chance


@inlined
def _fit_constant(G: F64, H: F64, ridge: float, step: F64) -> None:
    value = -_total(G) / (_total(H) + ridge)
    for cell in range(len(G)):
        step[cell] = value


@helper
def _fit_line(G: F64, H: F64, ridge: float, step: F64) -> float:
    """Write the ridge regression on the cells' positions, and return its gain."""
    g, h, moment, spread, covariance = _total(G), _total(H), 0.0, 0.0, 0.0
    for cell in range(len(G)):
        moment = add_in_any_order(moment, cell * H[cell])
    centre = moment / max(h, 1e-300)
    for cell in range(len(G)):
        spread = add_in_any_order(spread, (cell - centre) ** 2 * H[cell])
        covariance = add_in_any_order(covariance, (cell - centre) * G[cell])
    level, slope = -g / (h + ridge), -covariance / (spread + ridge * max(len(G), 1) ** 2 / 4)
    for cell in range(len(G)):
        step[cell] = level + slope * (cell - centre)
    return -level * g - slope * covariance


@helper
def _fit_bumps(
    G: F64, H: F64, start: int, width: int, least: float, ridge: float, step: F64
) -> float:
    """Return what stretches of equal width gain beyond the `least` each. Write any `step`."""
    total = 0.0
    for first in range(start, len(G), width):
        g = h = 0.0
        for cell in range(max(first, 0), min(first + width, len(G))):
            g, h = g + G[cell], h + H[cell]
        value = -g / (h + ridge)
        total += max(-value * g - least, 0.0)
        for cell in range(max(first, 0), min(first + width, len(G), len(step))):
            step[cell] = value if -value * g > least else 0.0
    return total


@helper
def _best_jump(G: F64, H: F64, ridge: float) -> tuple[int, float]:
    """Return the first cell after the best cut into two constants, and their gain."""
    g, h, left_g, left_h, best, best_gain = _total(G), _total(H), 0.0, 0.0, 0, 0.0
    for cut in range(1, len(G)):
        left_g, left_h = left_g + G[cut - 1], left_h + H[cut - 1]
        gain = left_g**2 / (left_h + ridge) + (g - left_g) ** 2 / (max(h - left_h, 0.0) + ridge)
        if gain > best_gain:
            best, best_gain = cut, gain
    return best, best_gain


@helper
def _fit_surface(shape: I64, is_ordered: Mask, noise: _Noise, seed: int, scratch: F64x2) -> None:
    """Write a pair's step: a curve along one axis, drawn at random, for each part of the other.

    A part is a level, the missing values, or one side of the best of a few random cuts.
    """
    axis = derive_seed(seed, 0) & 1
    n, cut, best_gain = shape[1 - axis] - 1, 0, -np.inf
    for trial in range(_CUTS_TRIED if is_ordered[1 - axis] else 0):
        tried = 1 + int(uniform(seed, 1 + trial) * (n - 1))
        gain = _fit_part(0, tried, axis, shape, is_ordered[axis], noise, seed, scratch)
        gain += _fit_part(tried, n, axis, shape, is_ordered[axis], noise, seed, scratch)
        if gain > best_gain:
            cut, best_gain = tried, gain
    first = 0
    for stop in range(1, n + 2):
        if stop == cut or stop >= n or not is_ordered[1 - axis]:
            _fit_part(first, stop, axis, shape, is_ordered[axis], noise, seed, scratch)
            first = stop


@helper
def _fit_part(
    first: int, stop: int, axis: int, shape: I64, is_ordered: bool, noise: _Noise, seed: int,
    scratch: F64x2,
) -> float:  # fmt: skip
    """Fit one curve along `axis` to the cells from `first` to `stop` of the other axis."""
    n = shape[axis]
    along, across = (1, shape[1]) if axis else (shape[1], 1)
    G, H, step = scratch[3, :n], scratch[4, :n], scratch[5, :n]
    for i in range(n):
        G[i] = H[i] = 0.0
    for j in range(first, stop):
        for i in range(n):
            G[i] += scratch[0, i * along + j * across]
            H[i] += scratch[1, i * along + j * across]
    gain = _fit_curve(G, H, is_ordered, noise, derive_seed(seed, -1), step)
    for j in range(first, stop):
        for i in range(n):
            scratch[2, i * along + j * across] = step[i]
    return gain


@helper
def _keep_monotonic(table: F64, unit: float, direction: int, ridge: float, scratch: F64x2) -> None:
    """Change a curve's step so that the table stays monotonic, by pooling adjacent violators."""
    H, step, means, weights, stops = scratch[1], scratch[2], scratch[3], scratch[4], scratch[5]
    if not unit:
        return
    n_blocks = 0
    for cell in range(len(table) - 1):
        mean, weight = direction * (table[cell] / unit + step[cell]), H[cell] + 1e-6 * ridge
        while n_blocks and means[n_blocks - 1] > mean:
            n_blocks -= 1
            weight += weights[n_blocks]
            mean += (means[n_blocks] - mean) * weights[n_blocks] / weight
        means[n_blocks], weights[n_blocks], stops[n_blocks] = mean, weight, cell + 1
        n_blocks += 1
    block = 0
    for cell in range(len(table) - 1):
        block += cell == stops[block]
        step[cell] = direction * means[block] - table[cell] / unit


@inlined
def _total(values: F64) -> float:
    total = 0.0
    for i in range(len(values)):
        total = add_in_any_order(total, values[i])
    return total
