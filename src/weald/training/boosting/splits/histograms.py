"""Summing gradients by bin.

A histogram (3, n_bins) holds g, h and the row count as whole numbers. Within each feature they
are running sums, so that a bin holds what a cut after it would send left. Subtracting a child from
its parent keeps that form, and the search for a split is then a plain vector loop.
"""

import numpy as np

from weald.runtime.arrays import I64, U32, F64x2, Record
from weald.runtime.compiling import helper, inlined
from weald.runtime.elementary import as_float, nearest_integer
from weald.runtime.intrinsics import four_bytes, prefetch
from weald.training.boosting.data.bundling import CODES_PER_BYTE, Rows
from weald.training.boosting.splits.quantization import BLOCK, COUNT_BITS
from weald.training.boosting.state import FeatureTable, Gradients, Resolution

_AHEAD = 16
_BYTES_PER_PASS = 32  # Of each row. The words of more would crowd each other out of the cache.
_STRIDE = np.uint64(CODES_PER_BYTE)


@helper
def sum_rows(
    histogram: F64x2,
    keep: float,
    order: U32,
    gradients: Gradients,
    rows: Rows,
    features: FeatureTable,
    resolution: Resolution,
    words: I64,
) -> None:
    """Add the sums over the rows in `order` to `keep` times `histogram`.

    `words` has a zeroed word for each code, and is left so; then one for each row of a block.
    """
    for start in range(0, max(len(order), 1), BLOCK):
        row_words = words[rows.n_codes :][: min(BLOCK, len(order) - start)]
        for digit in range(resolution.n_digits):
            total = _add_rows(words, order[start:], row_words, rows, gradients, resolution, digit)
            _empty_into(histogram, keep, words, total, features, resolution, digit)
            keep = 1.0


@inlined
def _quantise(gradient: Record, resolution: Resolution, digit: int) -> int:
    """Return one digit of a row, as a word."""
    g_bits, h_bits = resolution.gradient_bits, resolution.hessian_bits
    leading = digit == resolution.n_digits - 1
    g_mask, h_mask = (-1, -1) if leading else ((1 << g_bits) - 1, (1 << h_bits) - 1)
    g = nearest_integer(gradient.g * (1 / resolution.gradient_unit)) >> (digit * g_bits) & g_mask
    h = nearest_integer(gradient.h * (1 / resolution.hessian_unit)) >> (digit * h_bits) & h_mask
    return (g << (2 * COUNT_BITS + h_bits)) + (h << COUNT_BITS) + leading


@helper
def _add_rows(
    words: I64,
    block: U32,
    row_words: I64,
    rows: Rows,
    gradients: Gradients,
    resolution: Resolution,
    digit: int,
) -> int:
    """Add each row's word to the words of its codes, and return the sum of the rows' words.

    A fit spends most of its time here, waiting for the cache. So the words are made on the way,
    and `block` runs on past `row_words`, into the rows that are wanted next.
    """
    packed, width, total = rows.packed, rows.packed.shape[1], 0
    for first in range(0, max(width, 1), _BYTES_PER_PASS):
        stop = min(first + _BYTES_PER_PASS, width)
        for i in range(len(row_words)):
            upcoming = block[np.uint32(min(i + _AHEAD, len(block) - 1))]
            prefetch(packed, upcoming * width + first)
            prefetch(packed, upcoming * width + stop - 1)
            if not first:
                prefetch(gradients, upcoming)
                row_words[i] = _quantise(gradients[block[i]], resolution, digit)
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
            prefetch(rows.listed, rows.list_start[block[min(i + _AHEAD, len(block) - 1)]])
            word = row_words[i]
            for entry in range(rows.list_start[block[i]], rows.list_start[block[i] + 1]):
                words[rows.listed[np.uint64(entry)]] += word
    return total


@helper
def _empty_into(
    histogram: F64x2,
    keep: float,
    words: I64,
    total: int,
    features: FeatureTable,
    resolution: Resolution,
    digit: int,
) -> None:
    """Unpack the words' running sums onto `keep` times the histogram, and zero the words."""
    g_shift = 2 * COUNT_BITS + resolution.hessian_bits
    h_mask = (1 << (COUNT_BITS + resolution.hessian_bits)) - 1
    g_place = float(1 << (digit * resolution.gradient_bits))
    h_place = float(1 << (digit * resolution.hessian_bits))
    for k in range(len(features)):
        feature = features[k]
        first, n_bins = np.uint64(feature.first_bin), np.uint64(feature.n_bins)
        mine = words[feature.first_code :]
        if feature.zero_bin >= 0:
            rest = total
            for b in range(n_bins):
                rest -= mine[b]
            mine[feature.zero_bin] += rest
        running = 0
        for b in range(n_bins):
            running += mine[b]
            mine[b] = running
        for b in range(n_bins):
            word, cell = mine[b], first + b
            mine[b] = 0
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
