"""Building gradient histograms, the loop where a boosting fit spends most of its time.

A histogram (3, n_bins) holds g, h and the row count as whole numbers. Within each feature they
are cumulative sums, so that a bin holds what a cut after it would send left. Subtracting a child
from its parent keeps that form, and the search for a split is then a plain vector loop.
"""

import numpy as np

from weald.runtime.arrays import I64, U8, U32, F64x2
from weald.runtime.compiling import helper, inlined
from weald.runtime.elementary import as_float, nearest_integer
from weald.runtime.intrinsics import bits_of_single, prefetch, single_from_bits, skip
from weald.training.boosting.data.bundling import CODES_PER_BYTE, PackedRows
from weald.training.boosting.records import Gradients
from weald.training.boosting.splits.context import FeatureTable
from weald.training.boosting.splits.quantization import BLOCK, COUNT_BITS, Quantization

_PREFETCH_ROWS = 64
_BATCH_ROWS = 256  # Their gradients are packed together, while those of the next are fetched.
_BYTES_PER_PASS = 48  # Of each row. More bytes' words would evict each other from the cache.
_SPARE_ROWS = 1023  # A word of up to so many rows has room for the next block.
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
    size = BLOCK if len(order) <= BLOCK else BLOCK - _SPARE_ROWS
    for start in range(0, max(len(order), 1), size):
        row_words = words[rows.n_codes :][: min(size, len(order) - start)]
        for digit in range(units.n_digits):
            total = _add_rows(words, order[start:], row_words, rows, gradients, units, digit)
            for k in range(len(features)):
                feature = features[k]
                own = words[feature.first_code :][: feature.n_bins]
                if feature.zero_bin >= 0:  # The rows leave that bin out.
                    own[feature.zero_bin] += total - _sum(own, -1)
                elif start and units.n_digits == 1:
                    if start + size < len(order) and _have_room(own):
                        continue
                    if _sum(own, BLOCK) > BLOCK:
                        _flush_many_rows(histogram, feature.first_bin, own, units)
                        continue
                _flush(histogram, feature.first_bin, keep, own, units, digit)
            keep = 1.0


@inlined
def _pack_words(
    words: I64, rows: U32, gradients: Gradients, units: Quantization, digit: int
) -> None:
    """Set each word to one digit of a row's quantized g and h, packed with its count.

    The gradients' bits are gathered first, so that the arithmetic vectorises.
    """
    for i in range(len(words)):
        pair = gradients[rows[i]]
        words[i] = bits_of_single(pair.g) | bits_of_single(pair.h) << 32
    g_bits, h_bits = units.gradient_bits, units.hessian_bits
    leading = digit == units.n_digits - 1
    g_mask, h_mask = (-1, -1) if leading else ((1 << g_bits) - 1, (1 << h_bits) - 1)
    for i in range(len(words)):
        g = nearest_integer(single_from_bits(words[i]) * (1 / units.gradient_unit))
        h = nearest_integer(single_from_bits(words[i] >> 32) * (1 / units.hessian_unit))
        g, h = g >> (digit * g_bits) & g_mask, h >> (digit * h_bits) & h_mask
        words[i] = (g << (2 * COUNT_BITS + h_bits)) + (h << COUNT_BITS) + leading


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

    This loop waits for memory. So `block` runs on past `row_words`, into the rows to prefetch.
    """
    packed, width, last = rows.packed, rows.packed.shape[1], np.uint64(len(block) - 1)
    for first in range(0, max(width, 1), _BYTES_PER_PASS):
        own, n_bytes = skip(words, first * CODES_PER_BYTE), min(width - first, _BYTES_PER_PASS)
        for start in range(0, len(row_words), _BATCH_ROWS):
            stop = min(start + _BATCH_ROWS, len(row_words))
            if not first:
                _pack_words(row_words[start:stop], block[start:], gradients, units, digit)
            for i in range(np.uint64(start), np.uint64(stop)):
                upcoming = block[min(i + np.uint64(_PREFETCH_ROWS), last)] * width + first
                prefetch(packed, upcoming)
                prefetch(packed, upcoming + n_bytes - 1)
                prefetch(gradients, block[min(i + np.uint64(_BATCH_ROWS), last)])
                _add_row(own, skip(packed[block[i]], first), n_bytes, row_words[i])
    if len(rows.listed):
        for i in range(len(row_words)):
            prefetch(rows.listed, rows.list_start[block[min(i + _PREFETCH_ROWS, len(block) - 1)]])
            word = row_words[i]
            for entry in range(rows.list_start[block[i]], rows.list_start[block[i] + 1]):
                words[rows.listed[np.uint64(entry)]] += word
    return _sum(row_words, -1)


@inlined
def _add_row(words: I64, row: U8, n_bytes: int, word: int) -> None:
    """Add `word` to the words of a row's first bytes, under 64, in loops of constant lengths."""
    _add_bytes(words, row, n_bytes, 32, word)
    _add_bytes(words, row, n_bytes, 16, word)
    _add_bytes(words, row, n_bytes, 8, word)
    _add_bytes(words, row, n_bytes, 4, word)
    _add_bytes(words, row, n_bytes, 2, word)
    _add_bytes(words, row, n_bytes, 1, word)


@inlined
def _add_bytes(words: I64, row: U8, n_bytes: int, bit: int, word: int) -> None:
    """Add to the bytes that this bit of their number stands for."""
    if n_bytes & bit:
        first = n_bytes & -2 * bit
        own, codes = skip(words, first * CODES_PER_BYTE), skip(row, first)
        for k in range(np.uint64(bit)):
            own[k * _STRIDE + codes[k]] += word


@inlined
def _sum(words: I64, mask: int) -> int:
    total = 0
    for b in range(len(words)):
        total += words[b] & mask
    return total


@inlined
def _have_room(words: I64) -> bool:
    """Tell whether a flush can wait for another block. With even bins, it can for a hundred."""
    bits = 0
    for b in range(len(words)):
        bits |= words[b]
    return bool(bits & BLOCK <= _SPARE_ROWS)


@inlined
def _unpack(word: int, units: Quantization) -> tuple[float, float, float]:
    h_bits = COUNT_BITS + units.hessian_bits
    g, h = word >> (COUNT_BITS + h_bits), word >> COUNT_BITS & (1 << h_bits) - 1
    return as_float(g), as_float(h), as_float(word & BLOCK)


@inlined
def _flush(
    histogram: F64x2, first: int, keep: float, words: I64, units: Quantization, digit: int
) -> None:
    """Add the words' cumulative sums to `keep` times the bins from `first` on, and zero them."""
    g_place = float(1 << (digit * units.gradient_bits))
    h_place = float(1 << (digit * units.hessian_bits))
    running = 0
    for b in range(len(words)):
        running += words[b]
        words[b] = running
    for b in range(len(words)):
        (g, h, n), cell = _unpack(words[b], units), np.uint64(first + b)
        words[b] = 0
        histogram[0, cell] = keep * histogram[0, cell] + g * g_place
        histogram[1, cell] = keep * histogram[1, cell] + h * h_place
        histogram[2, cell] = keep * histogram[2, cell] + n


@inlined
def _flush_many_rows(histogram: F64x2, first: int, words: I64, units: Quantization) -> None:
    """Do as `_flush` does, more slowly, for words whose sum would overflow one word."""
    total_g = total_h = total_n = 0.0
    for b in range(len(words)):
        (g, h, n), cell = _unpack(words[b], units), np.uint64(first + b)
        total_g, total_h, total_n, words[b] = total_g + g, total_h + h, total_n + n, 0
        histogram[0, cell] += total_g
        histogram[1, cell] += total_h
        histogram[2, cell] += total_n


@helper
def add_histogram(total: F64x2, sign: float, part: F64x2, start: int, stop: int) -> None:
    """Add `sign` times `part` to `total`, in bins `start` to `stop`."""
    for quantity in range(3):
        for cell in range(np.uint64(start), np.uint64(stop)):
            total[quantity, cell] += sign * part[quantity, cell]
