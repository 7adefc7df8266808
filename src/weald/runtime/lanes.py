"""SIMD vectors for kernels: arithmetic on WIDTH floats ("lanes") as one value.

`lanes(array)` views a float array whose last axis is WIDTH long as an array of such values.
They take `+ - * /` with each other and with numbers. LLVM maps them to whatever vector registers
the machine has, so a formula needs no inner loop and cannot fail to vectorise. `splat`, `exp` and
`log` are for float32 only. `codegen/lanes.py` has the instructions.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from weald.runtime.arrays import Array, aligned_zeros
from weald.runtime.helpers import inlined

WIDTH = 32

Lanes: TypeAlias = Any

ROUNDER = 1.5 * 2**23  # Adding this rounds a float32 to an integer.
_LOG_2, _ROOT_2 = math.log(2), math.sqrt(2)


def aligned_lanes(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Return zeros of `(*shape, WIDTH)`, starting on a cache line."""
    return aligned_zeros(*shape, WIDTH, dtype=dtype)


def lanes(array: Array) -> Any:
    """View an array's last axis as one value."""


def splat(number: float) -> Lanes:
    """Return the number in every lane."""


def lane_sum(x: Lanes) -> Any:
    """Return the sum of the lanes, always added in the same order."""


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the larger value in each lane, or `b` where either is NaN."""


def if_positive(condition: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """Return `then` in the lanes where the condition is positive, else (or for NaN) `otherwise`."""


def exponent(x: Lanes) -> Lanes:
    """Return floor(log2(x)) for a positive x."""


def ldexp(x: Lanes, k: Lanes) -> Lanes:
    """Return x * 2**k for a whole k, if the result is a normal float32."""


@inlined
def exp(x: Lanes) -> Lanes:
    """Return e**x for x <= 0, but at least e**-30, lest products become slow subnormals."""
    x = maximum(-30.0, x)
    k = (x * (1 / _LOG_2) + ROUNDER) - ROUNDER
    r = x - k * _LOG_2
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return ldexp(series, k)


@inlined
def log(x: Lanes) -> Lanes:
    """Return the logarithm of a positive x = 2**k m, by the series of 2 atanh((m-1) / (m+1))."""
    k = exponent(x * _ROOT_2)
    m = ldexp(x, -k)
    s = (m - 1) / (m + 1)
    z = s * s
    return k * _LOG_2 + s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7))))
