"""Numbers rounded up to float32, as unsigned keys that sort as they do. Missing is 0.

Unlike a rank, a key gives its value back without a visit to memory. As the rounding is upward, a
number is at most a key's value just if its own key is at most that key.
"""

import numpy as np

from weald.runtime.arrays import F64, U32
from weald.runtime.compiling import inlined, kernel
from weald.runtime.intrinsics import bits_of_single, single_from_bits

_ZERO = 2**31
_INFINITY = 0x7F800000
_LEAST_STEPS = 1024


@inlined
def key_of(x: float) -> int:
    nearest = np.float32(x)
    size = bits_of_single(nearest) & (_ZERO - 1)
    return _ZERO + (size if x > 0 else -size) + (nearest < x) if x == x else 0  # type: ignore[return-value]


@inlined
def value_of(key: int) -> float:
    return single_from_bits(np.uint32(key - _ZERO if key >= _ZERO else 2 * _ZERO - key)) * 1.0


@inlined
def are_far_apart(low: int, high: int) -> bool:
    """Whether two keys are finite, with so many between them that rounding cannot matter."""
    return (high - low >= _LEAST_STEPS) & (low > _ZERO - _INFINITY) & (high < _ZERO + _INFINITY)


@kernel
def round_up(values: F64, keys: U32) -> bool:
    """Fill in the keys, and return whether they lost anything."""
    n_changed = 0
    for i in range(len(values)):
        keys[i] = key = key_of(values[i])
        n_changed += (value_of(key) != values[i]) & (key != 0)
    return n_changed > 0
