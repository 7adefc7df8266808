"""The kernel for moments of a normal variable after it is unwarped, rounded and clipped."""

import math
from typing import NamedTuple

import numpy as np

from weald.distributions.components import Components
from weald.distributions.integrals import one_output
from weald.distributions.normal import upper_tail
from weald.distributions.warp import Warp
from weald.runtime.arrays import F64, F64x2, F64x3, F64x4, Mask
from weald.runtime.compiling import helper, inlined, kernel
from weald.runtime.elementary import precise_exp
from weald.runtime.intrinsics import add_in_any_order
from weald.tables.targets.support import Support

_REACH = 8.0  # In deviations. What lies further out does not count.
_COARSE = 0.125  # Whole numbers that are this many deviations apart are summed one by one.
_SHORT = 0.05  # Over fewer deviations than this, a line's closed form would cancel.
_MAX_Z = 38.0  # This far out, `upper_tail` gives 0.
_RULE = np.array(np.polynomial.legendre.leggauss(32))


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


class _Normal(NamedTuple):
    """A latent component of output j, and the value that its moments are taken about."""

    j: int
    mean: float
    deviation: float
    centre: float
    unit: float


def partial_moments(
    block: Components,
    scale: F64,
    support: Support,
    warp: Warp,
    unit: F64,
    about: F64x3,
    ends: F64x3,
) -> F64x4:
    """Return five expectations for each component, (5, n, d, K), over part of its range.

    Let e be the observed value less `about` (n, d, K) in `unit`s, and t the latent value in
    deviations from its mean. They are of e, e², and e times the Hermite polynomials t, t² - 1 and
    t³ - 3t, between the latent `ends` (n, d, 2).
    """
    half = support.is_integer / 2
    edges = warp.forward(np.array([support.low + half, support.high - half])).T.copy()
    knots = np.sort(warp.forward(warp.origin + warp.sign * [warp.near, warp.far]).T).copy()
    outputs = _Outputs(warp, *support[:3], edges, knots, scale, unit)
    found = np.empty((5, *about.shape))
    _integrate(block, outputs, about.copy(), ends.copy(), _RULE, found)
    return found


@kernel
def _integrate(
    block: Components, outputs: _Outputs, about: F64x3, ends: F64x3, rule: F64x2, out: F64x4
) -> None:
    n, d, n_components = about.shape
    for i in range(n):
        for j in range(d):
            first, last, scale = ends[i, j, 0], ends[i, j, 1], outputs.scale[j]
            is_clipped = outputs.warp.power[j] == 1 and not outputs.is_integer[j]
            is_clipped &= first == -math.inf and last == math.inf
            if is_clipped:
                _set_clipped(block, outputs, about, i, j, out)
            for k in range(n_components):
                mean, deviation = (
                    block.means[i, j, k],
                    math.sqrt(block.covariances[i, j, j, k]) * scale,
                )
                if not is_clipped or outputs.high[j] - outputs.low[j] < 2 * _SHORT * deviation:
                    normal = _Normal(j, mean, deviation, about[i, j, k], outputs.unit[j])
                    start, stop = (first - mean) / deviation, (last - mean) / deviation
                    for m in range(len(out)):
                        out[m, i, j, k] = 0.0
                    _add_component(out[:, i, j, k], outputs, normal, start, stop, rule)


@helper
def _set_clipped(
    block: Components, outputs: _Outputs, about: F64x3, i: int, j: int, out: F64x4
) -> None:
    """Set the moments of row i's output j, which is only clipped, in a loop that vectorises.

    By Stein's identity, those with Hermite polynomials depend only on the slope between the bounds.
    """
    (_, means, variances), centres = one_output(block, i, j), about[i, j]
    low, high, scale, unit = outputs.low[j], outputs.high[j], outputs.scale[j], outputs.unit[j]
    first, second, by_t = out[0, i, j], out[1, i, j], out[2, i, j]
    by_t2, by_t3 = out[3, i, j], out[4, i, j]
    for k in range(len(means)):
        deviation, centre = math.sqrt(variances[k]) * scale, centres[k]
        a = min(max((low - means[k]) / deviation, -_MAX_Z), _MAX_Z)
        b = min(max((high - means[k]) / deviation, -_MAX_Z), _MAX_Z)
        (tail_a, at_a), (tail_b, at_b) = upper_tail(abs(a)), upper_tail(abs(b))
        below, above = 1 - tail_a if a > 0 else tail_a, tail_b if b > 0 else 1 - tail_b
        h0 = tail_a - above if a > 0 else (1 - tail_b if b > 0 else tail_b) - below
        h1, h2 = at_a - at_b, a * at_a - b * at_b
        at_low = (low - centre) / unit if below > 0 else 0.0
        at_high = (high - centre) / unit if above > 0 else 0.0
        offset, step = (means[k] - centre) / unit, deviation / unit
        line, cross = offset * h0 + step * h1, offset * h1 + step * (h2 + h0)
        first[k] = line + at_low * below + at_high * above
        second[k] = offset * line + step * cross + at_low**2 * below + at_high**2 * above
        by_t[k], by_t2[k], by_t3[k] = step * h0, step * h1, step * h2


@helper
def _add_component(
    sums: F64, outputs: _Outputs, normal: _Normal, start: float, stop: float, rule: F64x2
) -> None:
    """Add the atoms, any single whole numbers next to them, and the smooth pieces in between."""
    (j, mean, deviation, centre, unit), warp = normal, outputs.warp
    t = min(max((outputs.edges[j, 0] - mean) / deviation, start), stop)
    end = max(min((outputs.edges[j, 1] - mean) / deviation, stop), t)
    _add_line(sums, (outputs.low[j] - centre) / unit, 0.0, start, t)
    _add_line(sums, (outputs.high[j] - centre) / unit, 0.0, end, stop)
    peak = 2 * warp.sign[j] * deviation if warp.power[j] == 0 else 0.0  # Of e² times the density.
    below, above = _reach(min(end, 0.0)), _reach(max(t, 0.0))
    t, end = max(t, min(peak, 0.0) - below, -_MAX_Z), min(end, max(peak, 0.0) + above, _MAX_Z)
    if outputs.is_integer[j]:
        t = _add_whole_numbers(sums, warp, normal, t, end, 1.0)
        end = _add_whole_numbers(sums, warp, normal, end, t, -1.0)
        if t < end:
            _add_rounding(sums, warp, normal, t, 1.0)
            _add_rounding(sums, warp, normal, end, -1.0)
    for piece in range(3):
        last = end
        if piece < 2 and warp.power[j] != 1:
            last = min(end, (outputs.knots[j, piece] - mean) / deviation)
        if t < last:
            _add_smooth(sums, warp, normal, t, last, piece == 1 and warp.power[j] != 1, rule)
            t = last


@helper
def _add_line(sums: F64, offset: float, step: float, start: float, stop: float) -> None:
    """Add a part of the range on which e is `offset` + `step` t."""
    a, b, side = max(start, -_MAX_Z), min(stop, _MAX_Z), 1.0 if start > 0 else -1.0
    if a < b:
        (tail_a, at_a), (tail_b, at_b) = upper_tail(side * a), upper_tail(side * b)
        # The integral of each Hermite polynomial times the density.
        h0, h1, h2 = side * (tail_a - tail_b), at_a - at_b, a * at_a - b * at_b
        h3 = a * a * at_a - b * b * at_b - h1
        h4 = a * a * a * at_a - b * b * b * at_b - 3 * h2
        first, cross = offset * h0 + step * h1, offset * h1 + step * (h2 + h0)
        sums[0] += first
        sums[1] += offset * first + step * cross
        sums[2] += cross
        sums[3] += offset * h2 + step * (h3 + 2 * h1)
        sums[4] += offset * h3 + step * (h4 + 3 * h2)


@helper
def _add_whole_numbers(
    sums: F64, warp: Warp, normal: _Normal, t: float, end: float, way: float
) -> float:
    """Add whole numbers one by one from t toward `end`, while they are far apart. Return the new t.

    `way` is 1 to go up, and -1 to go down.
    """
    j, mean, deviation, centre, unit = normal
    if way * t >= way * end:
        return t
    value = way * np.floor(way * _inverse(warp, j, mean + deviation * t))
    while way * t < way * end and _slope(warp, j, value) > _COARSE * deviation:
        edge = (_forward(warp, j, value + way / 2) - mean) / deviation
        edge = way * min(max(way * edge, way * t), way * end) if abs(value) < 2.0**52 else end
        _add_line(sums, (value - centre) / unit, 0.0, min(t, edge), max(t, edge))
        t, value = edge, value + way
    return t


@helper
def _add_rounding(sums: F64, warp: Warp, normal: _Normal, t: float, way: float) -> None:
    """Add, or with a `way` of -1 take away, what rounding changes from t upward.

    That is Sheppard's correction, and the first term of the Euler-Maclaurin formula.
    """
    j, mean, deviation, centre, unit = normal
    y, (tail, density) = _inverse(warp, j, mean + deviation * t), upper_tail(t)
    shift = way * density * _slope(warp, j, y) / deviation / 12 / unit
    sums[0] += shift
    sums[1] += way * tail / 12 / unit / unit + 2 * shift * (y - centre) / unit
    sums[2] += shift * t


@helper
def _add_smooth(
    sums: F64, warp: Warp, normal: _Normal, start: float, stop: float, is_curved: bool, rule: F64x2
) -> None:
    """Add a part of the range on which the warp is one smooth piece, by Gauss-Legendre."""
    j, mean, deviation, centre, unit = normal
    middle, half = (start + stop) / 2, (stop - start) / 2
    if not is_curved and half > _SHORT:
        middle = min(max(start, 0.0), stop)
        base = _inverse(warp, j, mean + deviation * middle)
        step = deviation / _slope(warp, j, base) / unit
        _add_line(sums, (base - centre) / unit - step * middle, step, start, stop)
        return
    base = _inverse(warp, j, mean + deviation * middle)
    slope, rate = _slope(warp, j, base), warp.sign[j] * deviation
    offset, step = (base - centre) / unit, deviation / slope / unit
    # The value is offset + step (u + bend u²) for a square root or a line, at u from the middle.
    is_log, bend = is_curved and warp.power[j] == 0, rate * slope / 4 if is_curved else 0.0
    first = second = by_t = by_t2 = by_t3 = 0.0
    for node in range(rule.shape[1]):
        u = half * rule[0, node]
        t, curve = middle + u, (precise_exp(rate * u) - 1) / rate
        e = offset + step * (curve if is_log else u + bend * u * u)
        term = rule[1, node] * precise_exp(-t * t / 2) * e
        first, second = add_in_any_order(first, term), add_in_any_order(second, term * e)
        by_t, by_t2 = add_in_any_order(by_t, term * t), add_in_any_order(by_t2, term * t * t)
        by_t3 = add_in_any_order(by_t3, term * t * t * t)
    for m, total in enumerate((first, second, by_t, by_t2 - first, by_t3 - 3 * by_t)):
        sums[m] += total * half / math.sqrt(2 * math.pi)


@inlined
def _reach(t: float) -> float:
    """Return how many deviations out the density is negligible beside that at t."""
    return math.sqrt(t * t + _REACH * _REACH)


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
