"""Floats as sortable integer keys: rounded up to float32, and with 0 for a missing value.

Extra trees draw thresholds between keys. Unlike a rank, a key gives its value back without a
memory access. As the rounding is upward, a number is at most a key's value just if its own key is
at most that key.
"""

import numpy as np

from weald.runtime.arrays import F64, U32
from weald.runtime.compiling import inlined, kernel
from weald.runtime.intrinsics import bits_of_single, single_from_bits

_ZERO = 2**31  # The key of 0.0.
_INFINITY = 0x7F800000  # The bits of a float32's.
_MIN_STEPS = 1024


@inlined
def key_of(x: float) -> int:
    """Return the key of the least float32 that is at least x, or 0 for NaN."""
    nearest = np.float32(x)
    size = bits_of_single(nearest) & (_ZERO - 1)
    return _ZERO + (size if x > 0 else -size) + (nearest < x) if x == x else 0  # type: ignore[return-value]


@inlined
def value_of(key: int) -> float:
    return single_from_bits(np.uint32(key - _ZERO if key >= _ZERO else 2 * _ZERO - key)) * 1.0


@inlined
def are_far_apart(low: int, high: int) -> bool:
    """Return whether two keys are finite, with so many between that rounding cannot matter."""
    return (high - low >= _MIN_STEPS) & (low > _ZERO - _INFINITY) & (high < _ZERO + _INFINITY)


@kernel
def fill_keys(values: F64, keys: U32) -> bool:
    """Write each value's key, and return whether the rounding changed any value."""
    n_changed = 0
    for i in range(len(values)):
        keys[i] = key = key_of(values[i])
        n_changed += (value_of(key) != values[i]) & (key != 0)
    return n_changed > 0
