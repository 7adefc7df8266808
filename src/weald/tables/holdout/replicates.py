"""Detect replicates, rows that repeat the same inputs by design, so that splits keep them together.

A model that is judged on a replicate of a training row looks better than it is, so replicates
count as a group. Rows that repeat by chance do not: new rows will repeat them just as often.
"""

import math
import re

import numpy as np
import scipy

from weald.runtime.arrays import I64, Array, F64x2, Mask
from weald.runtime.streams import stream
from weald.tables.hashing import hash_table
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema
from weald.tables.sharding.shard import Shard
from weald.tables.table import Table
from weald.tables.weights import number_hashes

# With a smaller fraction of repeated rows, a 90% interval covers at least 85% of the others.
_MIN_REPEATED_FRACTION = 0.3
_MIN_DISTINCT = 5
_MANY_VALUES = 20  # A column with so many fractional values is taken to be continuous.
_MANY_REPEATS = 10  # With so many of each row on average, a sample has seen all that there are.
_EXPECTED_COLLISIONS = 4  # If a column has none in place of so many, it is an id.
_MAX_DISTINCT = 20_000  # The decision looks at this many distinct rows at most.
_MAX_VALUES = 2**22
# By its values, a column that counts replicates 1, 2, 3 cannot be told from a factor of the design.
_COUNTER = re.compile(
    r"(?i)(rep|repl|replicate|repeat|repetition|trial)[\W_]*(no|nr|num|number|id)?\W*"
)


def find_replicates(schema: Schema, table: Table, shard: Shard) -> I64 | None:
    """Return a group for each row if the table has replicates, and otherwise None."""
    size = min(shard.n_rows, 16 * math.isqrt(shard.n_rows))
    sample = np.sort(stream(0).choice(shard.n_rows, size, replace=False))
    is_id = _find_id_columns(schema, table, shard, sample) | (schema.n_levels > 0.9 * shard.n_rows)
    is_id |= [bool(_COUNTER.fullmatch(str(name))) for name in schema.names or [""]]
    columns = np.flatnonzero(~is_id & (schema.low < schema.high) | schema.has_missing)
    if not len(columns) or not _has_repeats(table, columns, shard, sample):
        return None
    hashes = hash_table(table, columns)
    positions, counts = _count_repeats(hashes, shard)
    n_repeated = counts[counts > 1].sum()
    if len(counts) < _MIN_DISTINCT or n_repeated < _MIN_REPEATED_FRACTION * counts.sum():
        return None
    examined = positions[: max(_MAX_VALUES // table.n_columns, _MANY_VALUES)]
    distinct = shard.gather(examined, lambda rows: table.take(rows).block()[:, columns])
    if _repeat_by_chance(distinct, counts, shard.n_rows, schema.take(columns)):
        return None
    return number_hashes(hashes, shard.comm)


def _repeat_by_chance(distinct: F64x2, counts: I64, n_rows: int, schema: Schema) -> bool:
    """Tell whether independent draws could explain the `counts` of a sample of distinct rows."""
    n_distinct, is_exhausted = n_rows / counts.mean(), counts.mean() >= _MANY_REPEATS
    by_column = [np.unique(column, return_counts=True)[1] for column in distinct.T]
    is_discrete = schema.is_integer & (schema.kinds != Kind.DATETIME)
    # The chance that two rows agree in every column, if the columns were independent.
    chance = math.prod(map(_collision_rate, by_column, is_discrete))
    if _are_underdispersed(counts):
        # This is a designed experiment, which is harmless if no new combination is left to try.
        is_complete_grid = n_distinct * chance > 0.95
        is_one_per_level = bool((schema.n_levels >= n_distinct).any())
        return is_complete_grid or (is_exhausted and is_one_per_level)
    # Columns depend on one another, so only half of their information is counted.
    pairs_per_row = (counts * (counts - 1)).sum() / counts.sum()
    return bool(is_exhausted or pairs_per_row <= 3 * n_rows * math.sqrt(chance))


def _collision_rate(counts: I64, is_discrete: bool) -> float:
    """Return the chance that two draws agree, from how often each of a column's values occurs.

    A discrete column will draw the same values again. A continuous one may never do so.
    """
    n = int(counts.sum())
    if is_discrete or len(counts) < _MANY_VALUES:
        return float((counts**2).sum() / n**2)
    return float((counts * (counts - 1)).sum() / (n * (n - 1)))


def _are_underdispersed(counts: I64) -> bool:
    """Tell whether counts vary less than a zero-truncated Poisson, as independent draws cannot."""
    mean = counts.mean()
    rate = mean + scipy.special.lambertw(-mean * math.exp(-mean)).real
    dispersion = len(counts) * counts.var() / (mean * (1 + rate - mean))
    return bool(scipy.special.chdtr(len(counts) - 1, dispersion) < 0.01)


def _find_id_columns(schema: Schema, table: Table, shard: Shard, sample: I64) -> Mask:
    """Mark the integer columns whose values all differ, in a range where draws would collide."""
    widest = math.comb(len(sample), 2) / _EXPECTED_COLLISIONS
    is_id: Mask = schema.is_integer & (schema.high >= schema.low + (shard.n_rows - 1))
    is_id &= schema.high < schema.low + widest
    for j in np.flatnonzero(is_id).tolist():
        values = shard.gather(sample, table.column(j).__getitem__)
        is_id[j] = len(np.unique(values)) == len(sample)
    return is_id


def _has_repeats(table: Table, columns: I64, shard: Shard, sample: I64) -> bool:
    """Tell whether a sample has repeated rows, which spares most tables a pass over all rows.

    With enough replicates to matter, the sample would hold over 30 pairs of them.
    """
    hashes = shard.gather(sample, lambda rows: hash_table(table.take(rows), columns))
    return len(np.unique(hashes)) < len(sample)


def _count_repeats(hashes: Array, shard: Shard) -> tuple[I64, I64]:
    """Return the first position and the count of each distinct row, in order of their hashes.

    Of a large table only those with the least hashes count, which is a random sample.
    """
    local = _merge_counts([(hashes, shard.positions(), np.ones(len(hashes), np.int64))])
    return shard.comm.allreduce(local, _merge_counts)[1:]


def _merge_counts(parts: list[tuple[Array, I64, I64]]) -> tuple[Array, I64, I64]:
    """Merge several (hashes, first positions, counts), and keep those with the least hashes."""
    hashes, positions, counts = map(np.concatenate, zip(*parts, strict=True))
    distinct, inverse = np.unique(hashes, return_inverse=True)
    first = np.full(len(distinct), positions.max(initial=0))
    np.minimum.at(first, inverse, positions)
    totals = np.bincount(inverse, counts, len(distinct)).astype(np.int64)
    return distinct[:_MAX_DISTINCT], first[:_MAX_DISTINCT], totals[:_MAX_DISTINCT]
