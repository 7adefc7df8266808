"""Processor instructions that Numba lacks, for kernels: prefetch, atomics and bit casts.

Each body says in Python what the instruction does. `codegen/intrinsics.py` has what is compiled.
"""

import time
from typing import Any

import numpy as np

from weald.runtime.arrays import I64, Array


def prefetch(array: Array, index: int) -> None:
    """Start loading the flattened array's element into the cache. Any index is safe."""


def skip(vector: Array, n: int) -> Array:
    """Return `vector[n:]` for n from 0 to its length, without a slice's tests of its ends."""
    return vector[n:]


def count_below(array: Array, index: int, x: float) -> int:
    """Count the 16 elements from an index on that are below x, in a few instructions."""
    return int((array[index : index + 16] < x).sum())


def atomic_load(array: I64, index: int) -> int:
    return int(array[index])


def atomic_add(array: I64, index: int, term: int) -> int:
    """Add to an element, and return what it was."""
    return atomic_swap(array, index, array[index] + term)


def atomic_swap(array: I64, index: int, value: int) -> int:
    """Replace an element, and return what it was."""
    before, array[index] = int(array[index]), value
    return before


def add_in_any_order(total: float, term: float) -> float:
    """Add two floats with reassociation allowed, so a sum vectorises without full fast math."""
    return total + term


def min_in_any_order(least: float, x: float) -> float:
    """Return the lesser of two floats that are not NaN, so that a minimum vectorises."""
    return min(least, x)


def multiply_add(a: float, b: float, c: float) -> float:
    """Return a b + c, in one instruction and with one rounding where the processor can."""
    return a * b + c


def lowest_bit(word: Any) -> Any:
    """Return the position of the lowest bit that is set in a word, which must not be 0."""
    return (int(word) & -int(word)).bit_length() - 1


def bits_of(x: float) -> int:
    """Return a float's bits. They sort as non-negative floats do, and their max vectorises."""
    return int(np.float64(x).view(np.int64))


def from_bits(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


def bits_of_single(x: Any) -> int:
    return int(np.float32(x).view(np.uint32))


def single_from_bits(bits: Any) -> float:
    return float(np.uint32(bits).view(np.float32))


def yield_core() -> None:
    """Let another thread use this core."""
    time.sleep(0)
