"""Building gradient histograms, the loop where a boosting fit spends most of its time.

A histogram (3, n_bins) holds g, h and the row count as whole numbers. Within each feature they
are cumulative sums, so that a bin holds what a cut after it would send left. Subtracting a child
from its parent keeps that form, and the search for a split is then a plain vector loop.
"""

import numpy as np

from weald.runtime.arrays import I64, U32, F64x2, Record
from weald.runtime.compiling import helper, inlined
from weald.runtime.elementary import as_float, nearest_integer
from weald.runtime.intrinsics import four_bytes, prefetch
from weald.training.boosting.data.bundling import CODES_PER_BYTE, PackedRows
from weald.training.boosting.records import Gradients
from weald.training.boosting.splits.context import FeatureTable
from weald.training.boosting.splits.quantization import BLOCK, COUNT_BITS, Quantization

_PREFETCH_ROWS = 16
_BYTES_PER_PASS = 32  # Of each row. More bytes' words would evict each other from the cache.
_STRIDE = np.uint64(CODES_PER_BYTE)


@helper
def build_histogram(
    histogram: F64x2,
    keep: float,
    order: U32,
    gradients: Gradients,
    rows: PackedRows,
    features: FeatureTable,
    units: Quantization,
    words: I64,
) -> None:
    """Set `histogram` to `keep` (0 or 1) times itself, plus the sums over the rows in `order`.

    `words` is (n_codes + BLOCK,): an accumulator for each code, zero on entry and on return, and
    then scratch space for the packed gradients of a block of rows.
    """
    for start in range(0, max(len(order), 1), BLOCK):
        row_words = words[rows.n_codes :][: min(BLOCK, len(order) - start)]
        for digit in range(units.n_digits):
            total = _add_rows(words, order[start:], row_words, rows, gradients, units, digit)
            _flush_words(histogram, keep, words, total, features, units, digit)
            keep = 1.0


@inlined
def _pack_word(gradient: Record, units: Quantization, digit: int) -> int:
    """Return one digit of a row's quantized g and h, packed with its count into one word."""
    g_bits, h_bits = units.gradient_bits, units.hessian_bits
    leading = digit == units.n_digits - 1
    g_mask, h_mask = (-1, -1) if leading else ((1 << g_bits) - 1, (1 << h_bits) - 1)
    g = nearest_integer(gradient.g * (1 / units.gradient_unit)) >> (digit * g_bits) & g_mask
    h = nearest_integer(gradient.h * (1 / units.hessian_unit)) >> (digit * h_bits) & h_mask
    return (g << (2 * COUNT_BITS + h_bits)) + (h << COUNT_BITS) + leading


@helper
def _add_rows(
    words: I64,
    block: U32,
    row_words: I64,
    rows: PackedRows,
    gradients: Gradients,
    units: Quantization,
    digit: int,
) -> int:
    """Add each row's word to the words of its codes, and return the sum of the rows' words.

    This loop waits for the cache. So the rows' words are packed on the way, and `block` runs on
    past `row_words`, into the rows that are to be prefetched.
    """
    packed, width, total = rows.packed, rows.packed.shape[1], 0
    for first in range(0, max(width, 1), _BYTES_PER_PASS):
        stop = min(first + _BYTES_PER_PASS, width)
        for i in range(len(row_words)):
            upcoming = block[np.uint32(min(i + _PREFETCH_ROWS, len(block) - 1))]
            prefetch(packed, upcoming * width + first)
            prefetch(packed, upcoming * width + stop - 1)
            if not first:
                prefetch(gradients, upcoming)
                row_words[i] = _pack_word(gradients[block[i]], units, digit)
                total += row_words[i]
            row, word = packed[block[i]], row_words[i]
            for quad in range(first >> 2, stop >> 2):
                four = four_bytes(row, 4 * quad)
                for k in range(4):
                    words[np.uint64(4 * quad + k) * _STRIDE + np.uint8(four >> 8 * k)] += word
            for last in range(np.uint64(stop & ~3), np.uint64(stop)):
                words[last * _STRIDE + row[last]] += word
    if len(rows.listed):
        for i in range(len(row_words)):
            prefetch(rows.listed, rows.list_start[block[min(i + _PREFETCH_ROWS, len(block) - 1)]])
            word = row_words[i]
            for entry in range(rows.list_start[block[i]], rows.list_start[block[i] + 1]):
                words[rows.listed[np.uint64(entry)]] += word
    return total


@helper
def _flush_words(
    histogram: F64x2,
    keep: float,
    words: I64,
    total: int,
    features: FeatureTable,
    units: Quantization,
    digit: int,
) -> None:
    """Unpack the words' cumulative sums onto `keep` times the histogram, and zero the words.

    A feature's zero bin, which the rows leave out, gets `total` less the feature's other bins.
    """
    g_shift = 2 * COUNT_BITS + units.hessian_bits
    h_mask = (1 << (COUNT_BITS + units.hessian_bits)) - 1
    g_place = float(1 << (digit * units.gradient_bits))
    h_place = float(1 << (digit * units.hessian_bits))
    for k in range(len(features)):
        feature = features[k]
        first, n_bins = np.uint64(feature.first_bin), np.uint64(feature.n_bins)
        own = words[feature.first_code :]
        if feature.zero_bin >= 0:
            rest = total
            for b in range(n_bins):
                rest -= own[b]
            own[feature.zero_bin] += rest
        running = 0
        for b in range(n_bins):
            running += own[b]
            own[b] = running
        for b in range(n_bins):
            word, cell = own[b], first + b
            own[b] = 0
            g, h = as_float(word >> g_shift), as_float(word >> COUNT_BITS & h_mask)
            histogram[0, cell] = keep * histogram[0, cell] + g * g_place
            histogram[1, cell] = keep * histogram[1, cell] + h * h_place
            histogram[2, cell] = keep * histogram[2, cell] + as_float(word & BLOCK)


@helper
def add_histogram(total: F64x2, sign: float, part: F64x2, start: int, stop: int) -> None:
    """Add `sign` times `part` to `total`, in bins `start` to `stop`."""
    for quantity in range(3):
        for cell in range(np.uint64(start), np.uint64(stop)):
            total[quantity, cell] += sign * part[quantity, cell]
