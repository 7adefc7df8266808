"""The kernel for moments of a normal variable after it is unwarped, rounded and clipped."""

import math
from typing import NamedTuple

import numpy as np

from weald.distributions.components import Components
from weald.distributions.normal import upper_tail
from weald.distributions.warp import Warp
from weald.runtime.arrays import F64, F64x2, F64x3, F64x4, Mask
from weald.runtime.compiling import helper, inlined, kernel
from weald.runtime.elementary import precise_exp
from weald.runtime.intrinsics import add_in_any_order
from weald.tables.targets.support import Support

_REACH = 8.0  # In deviations. What lies further out does not count.
_COARSE = 0.125  # Whole numbers that are this many deviations apart are summed one by one.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


class _Outputs(NamedTuple):
    """What the kernel needs of each output. Beyond its latent `edges` lie the atoms."""

    warp: Warp
    low: F64
    high: F64
    is_integer: Mask
    edges: F64x2  # (d, 2)
    knots: F64x2  # (d, 2), ascending: where the warp turns straight.
    scale: F64
    unit: F64


def partial_moments(
    block: Components,
    scale: F64,
    support: Support,
    warp: Warp,
    unit: F64,
    about: F64x3,
    ends: F64x3,
) -> F64x4:
    """Return three expectations for each component, (3, n, d, K), over part of its range.

    With e the observed value less `about` (n, d, K) in `unit`s, and t the latent value in
    deviations from its mean, they are of e, e² and e t, between the latent `ends` (n, d, 2).
    """
    half = support.is_integer / 2
    edges = warp.forward(np.array([support.low + half, support.high - half])).T.copy()
    knots = np.sort(warp.forward(warp.origin + warp.sign * [warp.near, warp.far]).T)
    outputs = _Outputs(warp, *support[:3], edges, np.ascontiguousarray(knots), scale, unit)
    found = np.zeros((3, *about.shape))
    _integrate(block, outputs, about, ends, _NODES, _WEIGHTS, found)
    return found


@kernel
def _integrate(
    block: Components,
    outputs: _Outputs,
    about: F64x3,
    ends: F64x3,
    nodes: F64,
    weights: F64,
    out: F64x4,
) -> None:
    """Add up each component from below: an atom, single whole numbers, the rest, and an atom."""
    n, d, n_components = about.shape
    for i in range(n):
        for j in range(d):
            for k in range(n_components):
                mean, centre, sums = block.means[i, j, k], about[i, j, k], out[:, i, j, k]
                deviation, unit = (
                    math.sqrt(block.covariances[i, j, j, k]) * outputs.scale[j],
                    outputs.unit[j],
                )
                start, stop = (ends[i, j, 0] - mean) / deviation, (ends[i, j, 1] - mean) / deviation
                t = min(max((outputs.edges[j, 0] - mean) / deviation, start), stop)
                end = max(min((outputs.edges[j, 1] - mean) / deviation, stop), t)
                _add_constant(sums, (outputs.low[j] - centre) / unit, start, t)
                _add_constant(sums, (outputs.high[j] - centre) / unit, end, stop)
                t, end = max(t, min(end, 0.0) - _REACH), min(end, max(t, 0.0) + _REACH)
                if outputs.is_integer[j] and t < end:
                    value = np.floor(_inverse(outputs.warp, j, mean + deviation * t) + 0.500001)
                    while t < end and _slope(outputs.warp, j, value) > _COARSE * deviation:
                        edge = (_forward(outputs.warp, j, value + 0.5) - mean) / deviation
                        edge = min(max(edge, t), end) if value + 1 > value else end
                        _add_constant(sums, (value - centre) / unit, t, edge)
                        t, value = edge, value + 1
                    sums[1] += _mass(t, end) / 12 / unit / unit  # Sheppard's correction.
                for piece in range(3):
                    last = end
                    if piece < 2 and outputs.warp.power[j] != 1:
                        last = min(end, (outputs.knots[j, piece] - mean) / deviation)
                    if t < last:
                        _add_smooth(
                            sums, outputs, j, mean, deviation, centre, t, last, nodes, weights
                        )
                        t = last


@helper
def _add_constant(sums: F64, e: float, start: float, stop: float) -> None:
    if start < stop:
        mass = _mass(start, stop)
        if mass > 0:
            sums[0] += e * mass
            sums[1] += e * mass * e
            sums[2] += e * (upper_tail(start)[1] - upper_tail(stop)[1])


@helper
def _add_smooth(
    sums: F64,
    outputs: _Outputs,
    j: int,
    mean: float,
    deviation: float,
    centre: float,
    start: float,
    stop: float,
    nodes: F64,
    weights: F64,
) -> None:
    """Add a part of the range on which the warp is one smooth piece, by Gauss-Legendre."""
    middle, half, warp = (start + stop) / 2, (stop - start) / 2, outputs.warp
    base = _inverse(warp, j, mean + deviation * middle)
    distance = warp.sign[j] * (base - warp.origin[j])
    is_curved = warp.power[j] != 1 and warp.near[j] < distance < warp.far[j]
    step, offset = (
        deviation / _slope(warp, j, base) / outputs.unit[j],
        (base - centre) / outputs.unit[j],
    )
    if not is_curved and start == -_REACH and stop == _REACH:
        sums[0] += offset
        sums[1] += offset * offset + step * step
        sums[2] += step
        return
    # The value is offset + step (u + bend u²) for a square root or a line, at u from the middle.
    rate, is_log = warp.sign[j] * deviation, is_curved and warp.power[j] == 0
    bend = rate / 4 / math.sqrt(distance) if is_curved else 0.0
    first, second, cross = 0.0, 0.0, 0.0
    for node in range(len(nodes)):
        u = half * nodes[node]
        t, curve = middle + u, (precise_exp(min(rate * u, 700.0)) - 1) / rate
        e = offset + step * (curve if is_log else u + bend * u * u)
        weighted = weights[node] * precise_exp(-t * t / 2) * e
        first, second = add_in_any_order(first, weighted), add_in_any_order(second, weighted * e)
        cross = add_in_any_order(cross, weighted * t)
    factor = half / math.sqrt(2 * math.pi)
    sums[0] += factor * first
    sums[1] += factor * second
    sums[2] += factor * cross


@helper
def _mass(start: float, stop: float) -> float:
    """Return P(start < Z < stop), as the difference of the smaller tails."""
    if start > 0:
        return upper_tail(start)[0] - upper_tail(stop)[0]
    return upper_tail(-stop)[0] - upper_tail(-start)[0]


@inlined
def _curve(warp: Warp, j: int, distance: float) -> float:
    return math.log(distance) if warp.power[j] == 0 else 2 * math.sqrt(distance)


@helper
def _slope(warp: Warp, j: int, y: float) -> float:
    """Like `Warp.slope`, for one value of output j. So are the next two."""
    inside = min(max(warp.sign[j] * (y - warp.origin[j]), warp.near[j]), warp.far[j])
    return 1.0 if warp.power[j] == 1 else 1 / (inside if warp.power[j] == 0 else math.sqrt(inside))


@helper
def _forward(warp: Warp, j: int, y: float) -> float:
    if warp.power[j] == 1:
        return y
    distance = warp.sign[j] * (y - warp.origin[j])
    inside = min(max(distance, warp.near[j]), warp.far[j])
    return float(
        warp.sign[j] * (_curve(warp, j, inside) + (distance - inside) * _slope(warp, j, y))
    )


@helper
def _inverse(warp: Warp, j: int, latent: float) -> float:
    if warp.power[j] == 1:
        return latent
    z = warp.sign[j] * latent
    inside = min(max(z, _curve(warp, j, warp.near[j])), _curve(warp, j, warp.far[j]))
    distance = math.exp(inside) if warp.power[j] == 0 else inside * inside / 4
    distance += (z - inside) * (distance if warp.power[j] == 0 else inside / 2)
    return float(warp.origin[j] + warp.sign[j] * distance)
