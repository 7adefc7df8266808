"""Quantizing gradients to integers, so that histogram sums are exact in any order.

A histogram update is one 64-bit addition, of a word that holds a gradient, a Hessian and a count:

    | gradient: g + 13 bits, signed | Hessian: h + 12 bits | count: 12 bits |      g + h = 27

The 12 spare bits of each field take the sum of BLOCK rows, by when a word must be flushed
into float64 cells. Where one digit of g bits is too coarse, because of a far outlier or very uneven
weights, each value is written with several digits and the rows are summed once per digit.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from weald.runtime.compiling import kernel
from weald.runtime.intrinsics import bits_of, from_bits
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.records import Gradients

COUNT_BITS = 12
BLOCK = 2**COUNT_BITS - 1
_VALUE_BITS = 27
_EXACT_BITS = 51  # Histogram cells are float64, which adds whole numbers exactly up to 2**53.
_MIN_BITS = 6  # The precision that a typical row's gradient must keep.

_Statistics: TypeAlias = tuple[float, float, float, int, int]
"""The largest |g| and h, the least h, and the sum and count of the exponents of the non-zero g."""


class Quantization(NamedTuple):
    """How one tree's gradients and Hessians become integers: as whole multiples of these units."""

    gradient_unit: float  # In histograms.
    hessian_unit: float
    gradient_bits: int  # In each digit.
    hessian_bits: int
    n_digits: int
    leaf_gradient_unit: float  # Finer units, for the sums that set the leaves' values.
    leaf_hessian_unit: float
    weight_unit: float


def choose_quantization(gradients: Gradients, data: Dataset, bounded: bool) -> Quantization:
    """Choose the units for one tree's gradients. Every worker must call this.

    Very uneven weights call for more digits. So do outliers, which `bounded` gradients cannot have.
    """
    local = _gradient_statistics(gradients)
    max_g, max_h, min_h, exponents, n_nonzero = data.shard.comm.allreduce(local, _merge)
    typical_exponent = exponents / n_nonzero - 1023 if n_nonzero else 0.0
    if not math.isfinite(max_g + max_h):
        raise FloatingPointError(
            "The fit diverged: its gradients are no longer finite. Lower learning_rate."
        )
    max_g, max_h = max_g or 1.0, max_h or 1.0
    hessian_bits = 0 if max_h == min_h else _VALUE_BITS // 2
    gradient_bits = _VALUE_BITS - hessian_bits
    outlier_bits = 0.0 if bounded else math.log2(max_g) - typical_exponent
    row_bits = data.shard.n_rows.bit_length()
    max_bits = _EXACT_BITS - row_bits
    wanted = min(_MIN_BITS + max(data.weight_bits, outlier_bits), max_bits)
    n_digits = math.ceil(wanted / gradient_bits)
    return Quantization(
        gradient_unit=math.ldexp(max_g, -min(n_digits * gradient_bits, max_bits)),
        hessian_unit=math.ldexp(max_h, -min(n_digits * hessian_bits, max_bits)),
        gradient_bits=gradient_bits,
        hessian_bits=hessian_bits,
        n_digits=n_digits,
        leaf_gradient_unit=math.ldexp(max_g, row_bits - 62),
        leaf_hessian_unit=math.ldexp(max_h, row_bits - 62),
        weight_unit=math.ldexp(data.max_weight, row_bits - 62),
    )


def _merge(parts: list[_Statistics]) -> _Statistics:
    """Combine the statistics of all workers."""
    if len(parts) == 1:
        return parts[0]
    max_g, max_h, min_h, exponents, n_nonzero = zip(*parts, strict=True)
    return np.max(max_g), np.max(max_h), min(min_h), sum(exponents), sum(n_nonzero)


@kernel
def _gradient_statistics(gradients: Gradients) -> _Statistics:
    """Scan the gradients once. Floats are compared by their bits, so that NaN is the largest."""
    max_g, max_h, min_h, exponents, n_nonzero = 0, 0, bits_of(math.inf), 0, 0
    for row in range(len(gradients)):
        g, h = bits_of(abs(gradients[row].g * 1.0)), bits_of(abs(gradients[row].h * 1.0))
        max_g, max_h, min_h = max(max_g, g), max(max_h, h), min(min_h, h)
        exponents += g >> 52
        n_nonzero += g != 0
    return from_bits(max_g), from_bits(max_h), from_bits(min_h), exponents, n_nonzero
