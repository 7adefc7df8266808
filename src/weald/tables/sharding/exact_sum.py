"""Sum values over rows exactly, so that the result does not depend on order or on workers."""

import math

import numpy as np

from weald.runtime.arrays import Array, F64x2
from weald.tables.sharding.shard import Shard

ALL_DIGITS = 100


class ExactSum:
    """One value per row, split into "digits": parts so short that float64 adds them exactly.

    Even among a billion rows, two digits keep all but 1e-13 of the largest value. The constructor
    and both methods are collective: every worker must call them.
    """

    def __init__(self, values: Array, shard: Shard, n_digits: int = 2) -> None:
        self.comm, self.digits = shard.comm, list[Array]()
        remainder, spare_bits = values.astype(np.float64), 53 - shard.n_rows.bit_length()
        for _ in range(n_digits):
            largest = self.comm.max(max(remainder.max(initial=0), -remainder.min(initial=0)))
            if self.digits and not largest:
                break
            unit = math.ldexp(1, max(math.frexp(largest)[1] - spare_bits, -1074))
            digit = remainder / unit
            np.rint(digit, out=digit)
            digit *= unit
            remainder -= digit
            self.digits.append(digit)

    def total(self) -> float:
        """Return the sum over the rows of all workers."""
        return float(self.comm.sum(np.array([digit.sum() for digit in self.digits])).sum())

    def bincount(self, bins: Array, n_bins: int) -> F64x2:
        """Return each digit's sum in each bin, (n_digits, n_bins). Sums of bins stay exact."""
        local = np.array([np.bincount(bins, digit, n_bins) for digit in self.digits])
        return np.asarray(self.comm.sum(local))
