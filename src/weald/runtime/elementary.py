"""Scalar `exp`, `log` and rounding for kernels, written so that loops over them vectorise.

The C library's versions are calls, which stop a loop from vectorising, and their last bit differs
between platforms. These are polynomials, good to float32 precision or better.
"""

import math

from weald.runtime.compiling import inlined
from weald.runtime.intrinsics import bits_of, from_bits, multiply_add

_LOG_2 = math.log(2)
_LOG_2_HEAD = 0.693147180369123816490  # Its low bits are zero, so that its multiples are exact.
_LOG_2_REST = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2**52  # Adding this rounds a float to an integer, which lands in its low bits.
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@inlined
def nearest_integer(x: float) -> int:
    """Round a float of magnitude below 2**51, with instructions that every vector unit has."""
    return bits_of(x + _ROUNDER) - bits_of(_ROUNDER)


@inlined
def as_float(whole: int) -> float:
    """Convert an integer below 2**51 to a float. Before AVX-512, a cast does not vectorise."""
    return from_bits(whole + bits_of(_ROUNDER)) - _ROUNDER


@inlined
def exp(x: float) -> float:
    """Return e**x for x clipped to ±700, as 2**k times a Taylor series in the remainder."""
    x = min(max(x, -700.0), 700.0)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LOG_2
    tail = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * tail)))
    return from_bits(bits_of(series) + (bits_of(rounded) << 52))


@inlined
def cubic(x: float, square: float, a: float, b: float, c: float, d: float) -> float:
    """Return a + b x + c x² + d x³, in two halves that can run in parallel."""
    return multiply_add(square, multiply_add(d, x, c), multiply_add(b, x, a))


@inlined
def precise_exp(x: float) -> float:
    """Return e**x to float64 precision. Terms are summed in groups that can run in parallel."""
    x = min(max(x, -700.0), 700.0)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    k = rounded - _ROUNDER
    r = multiply_add(k, -_LOG_2_REST, multiply_add(k, -_LOG_2_HEAD, x))
    r2 = r * r
    r4 = r2 * r2
    low = cubic(r, r2, 1 / 2, 1 / 6, 1 / 24, 1 / 120)
    middle = cubic(r, r2, 1 / 720, 1 / 5040, 1 / 40320, 1 / 362880)
    high = multiply_add(r2, 1 / 479001600, multiply_add(r, 1 / 39916800, 1 / 3628800))
    series = 1 + multiply_add(r2, multiply_add(r4, multiply_add(r4, high, middle), low), r)
    return from_bits(bits_of(series) + (bits_of(rounded) << 52))


@inlined
def log(x: float) -> float:
    """Return the logarithm of a positive x = 2**k m, by the series of 2 atanh((m-1) / (m+1))."""
    k = (bits_of(x) - _ROOT_HALF_BITS) >> 52
    m = from_bits(bits_of(x) - (k << 52))
    s = (m - 1) / (m + 1)
    z = s * s
    return k * _LOG_2 + s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9)))))
