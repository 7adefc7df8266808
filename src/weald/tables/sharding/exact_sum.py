"""Sums over rows that are the same in any order, and so wherever the rows are."""

import math

import numpy as np

from weald.runtime.arrays import Array, F64x2
from weald.tables.sharding.shard import Shard

ALL_DIGITS = 100


class ExactSum:
    """A value for each row, cut into digits so short that float64 adds them exactly.

    Even among a billion rows, two digits keep all but 1e-13 of the largest value. Peers make
    summands, and ask for their sums, together.
    """

    def __init__(self, values: Array, shard: Shard, n_digits: int = 2) -> None:
        self.comm, self.digits = shard.comm, list[Array]()
        rest, spare_bits = values.astype(np.float64), 53 - shard.n_rows.bit_length()
        for _ in range(n_digits):
            largest = self.comm.max(max(rest.max(initial=0), -rest.min(initial=0)))
            if self.digits and not largest:
                break
            unit = math.ldexp(1, max(math.frexp(largest)[1] - spare_bits, -1074))
            digit = rest / unit
            np.rint(digit, out=digit)
            digit *= unit
            rest -= digit
            self.digits.append(digit)

    def total(self) -> float:
        return float(self.comm.sum(np.array([digit.sum() for digit in self.digits])).sum())

    def bincount(self, cells: Array, n_cells: int) -> F64x2:
        """Return each digit's sums, (n_digits, n_cells). Adding cells up keeps them exact."""
        own = np.array([np.bincount(cells, digit, n_cells) for digit in self.digits])
        return np.asarray(self.comm.sum(own))
