"""Gradients as integers, so that sums are exact and their order cannot matter.

A histogram update is one 64-bit addition, of a word that holds a gradient, a Hessian and a count:

    | gradient: g + 13 bits, signed | Hessian: h + 12 bits | count: 12 bits |      g + h = 27

The 12 spare bits of each field take the sum of BLOCK rows, after which the words are emptied
into wide cells. Where one digit of g bits is too coarse, because of a far outlier or very uneven
weights, each value is written with several digits and the rows are summed once per digit.
"""

import math
from typing import TypeAlias

import numpy as np

from weald.runtime.compiling import kernel
from weald.runtime.intrinsics import bits_of, from_bits
from weald.tables.sharding.shard import Shard
from weald.training.boosting.state import Gradients, Resolution

COUNT_BITS = 12
BLOCK = 2**COUNT_BITS - 1
_VALUE_BITS = 27
_EXACT_BITS = 51  # Wide cells are float64, which adds whole numbers exactly up to 2**53.
_LEAST_BITS = 6  # What a typical row's gradient must keep.

_Measures: TypeAlias = tuple[float, float, float, int, int]
"""The largest |g|, the highest and lowest h, and of non-zero g the exponents' sum and number."""


def choose_resolution(
    gradients: Gradients, shard: Shard, weight_bits: float, bounded: bool
) -> Resolution:
    """Choose units for one tree's gradients, together with any peers.

    `weight_bits` is log2 of the heaviest row's weight over a light row's. A loss that is not
    `bounded` can have outliers as well.
    """
    largest, highest, lowest, exponents, n_nonzero = shard.comm.allreduce(
        _measure(gradients), _join
    )
    typical_exponent = exponents / n_nonzero - 1023 if n_nonzero else 0.0
    if not math.isfinite(largest + highest):
        raise FloatingPointError(
            "The fit diverged: its gradients are no longer finite. Lower learning_rate."
        )
    largest, highest = largest or 1.0, highest or 1.0
    hessian_bits = 0 if highest == lowest else _VALUE_BITS // 2
    gradient_bits = _VALUE_BITS - hessian_bits
    outlier_bits = 0.0 if bounded else math.log2(largest) - typical_exponent
    row_bits = shard.n_rows.bit_length()
    room = _EXACT_BITS - row_bits
    wanted = min(_LEAST_BITS + max(weight_bits, outlier_bits), room)
    n_digits = math.ceil(wanted / gradient_bits)
    return Resolution(
        gradient_unit=math.ldexp(largest, -min(n_digits * gradient_bits, room)),
        hessian_unit=math.ldexp(highest, -min(n_digits * hessian_bits, room)),
        gradient_bits=gradient_bits,
        hessian_bits=hessian_bits,
        n_digits=n_digits,
        leaf_gradient_unit=math.ldexp(largest, row_bits - 62),
        leaf_hessian_unit=math.ldexp(highest, row_bits - 62),
    )


def _join(parts: list[_Measures]) -> _Measures:
    if len(parts) == 1:
        return parts[0]
    largest, highest, lowest, exponents, n_nonzero = zip(*parts, strict=True)
    return np.max(largest), np.max(highest), min(lowest), sum(exponents), sum(n_nonzero)


@kernel
def _measure(gradients: Gradients) -> _Measures:
    largest, highest, lowest, exponents, n_nonzero = 0, 0, bits_of(math.inf), 0, 0
    for row in range(len(gradients)):
        g, h = bits_of(abs(gradients[row].g * 1.0)), bits_of(abs(gradients[row].h * 1.0))
        largest, highest, lowest = max(largest, g), max(highest, h), min(lowest, h)
        exponents += g >> 52
        n_nonzero += g != 0
    return from_bits(largest), from_bits(highest), from_bits(lowest), exponents, n_nonzero
