"""Pool the rare levels of a high-cardinality column, since each could identify one person.

Their rows take the code of an unseen level, so the model also learns what to predict for unseen
levels.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from weald.runtime.arrays import I64, Mask
from weald.runtime.communicator import Communicator
from weald.runtime.warning import warn
from weald.tables.names import quote_list
from weald.tables.ranges import find_global_ranges
from weald.tables.schema import Schema
from weald.tables.table import Table
from weald.tables.unseen import USUAL_UNSEEN_RATE

_MAX_FEW = 32  # Up to this many levels, or groups, count as few.
_MAX_RARE = 2  # A level with up to this many rows, or groups, is rare.
_MIN_NAMES, _NEARLY_UNIQUE = 16, 0.85  # Fewer distinct values may be a small design's.
_MIN_KEPT_FRACTION = 0.05
_MANY_SINGLETONS = 3


def pool_rare_levels(
    schema: Schema, table: Table, groups: I64 | None, exempt: Collection[int], comm: Communicator
) -> tuple[Schema, Table]:
    """Return the schema and the training table with rare levels pooled. Collective.

    A column in which nearly all levels are rare is dropped. Where `groups` are many, a level that
    only one or two groups have is rare too. The `exempt` columns keep all their levels.
    """
    if groups is not None and comm.max(groups.max(initial=0)) < _MAX_FEW:
        groups = None
    levels, orders = dict(schema.levels), dict(schema.orders)
    unseen_rate = schema.unseen_rate.copy()
    columns, all_rows = {}, Table(table.data)
    for j in (j for j in schema.levels if schema.n_levels[j] and j not in exempt):
        n_levels, column = len(levels[j]), table.column(j)
        known = column < n_levels
        codes = column[known].astype(np.intp)
        counts = comm.sum(np.bincount(codes, minlength=n_levels))
        n_rows, n_singletons = int(counts.sum()), int(np.count_nonzero(counts == 1))
        if n_levels <= _MAX_FEW and n_levels < max(_NEARLY_UNIQUE * n_rows, _MIN_NAMES):
            if n_singletons >= max(_MANY_SINGLETONS, USUAL_UNSEEN_RATE * n_rows):
                unseen_rate[j] = n_singletons / n_rows
            continue
        kept = counts > _MAX_RARE
        if groups is not None:
            kept &= _in_many_groups(codes, groups[known], n_levels, comm)
        if kept.all():
            continue
        kept &= counts[kept].sum() >= _MIN_KEPT_FRACTION * n_rows
        n_pooled, renumbered = int(counts[~kept].sum()), np.cumsum(kept) - 1.0
        unseen_code = np.count_nonzero(kept) or np.nan
        # A code of their own would reveal so few rows' targets, so they join the commonest level.
        pooled_code = unseen_code if n_pooled > _MAX_RARE else renumbered[(counts * kept).argmax()]
        new_codes = np.where(kept, renumbered, pooled_code)
        recoded = np.r_[new_codes, unseen_code, np.nan].astype(np.float32)
        columns[j] = recoded[np.nan_to_num(all_rows.column(j), nan=-1).astype(np.intp)]
        levels[j] = tuple(level for level, is_kept in zip(levels[j], kept, strict=True) if is_kept)
        if j in orders:
            orders[j] = tuple(int(renumbered[code]) for code in orders[j] if kept[code])
        # Leave-one-out estimate: without one of its rows, a level that was just kept is pooled.
        unseen_rate[j] = counts[~kept | (counts == _MAX_RARE + 1)].sum() / n_rows
    schema = replace(schema, levels=levels, orders=orders, unseen_rate=unseen_rate)
    if not columns:
        return schema, table
    if dropped := [schema.label(j) for j in columns if schema.is_dropped[j]]:
        warn(
            "left out",
            f"Left out {quote_list(dropped)}: nearly every row or group has a value of its own "
            "there, as in a column of names, which says nothing about a new row. Convert such a "
            "column if it holds numbers or times, or else drop it to silence this warning.",
        )
    table = table.with_columns(columns)
    return replace(schema, **find_global_ranges(table, comm)._asdict()), table


def _in_many_groups(codes: I64, groups: I64, n_levels: int, comm: Communicator) -> Mask:
    """Tell which levels occur in a third group, besides the first and the last that have them."""
    ends = np.full((2, n_levels), np.iinfo(np.int64).min + 1)
    np.maximum.at(ends[0], codes, -groups)
    np.maximum.at(ends[1], codes, groups)
    ends = comm.max(ends)
    between = (groups > -ends[0, codes]) & (groups < ends[1, codes])
    return np.asarray(comm.max(np.bincount(codes[between], minlength=n_levels) > 0))
