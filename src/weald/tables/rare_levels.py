"""Forgetting the rare levels of a many-levelled column, each of which could name one person.

Their rows take the code of a new level, from which a model learns what to say about those.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from weald.runtime.arrays import I64, Mask
from weald.runtime.communicator import Communicator
from weald.runtime.warning import warn
from weald.tables.names import quote_list
from weald.tables.ranges import find_ranges, join_ranges
from weald.tables.schema import Schema
from weald.tables.table import Table, replace_columns
from weald.tables.unseen import USUAL_SHARE

_MOST_FEW = 32  # Levels, or groups.
_MOST_RARE = 2  # Rows, or groups.
_FEWEST_NAMES, _NEARLY_UNIQUE = 16, 0.85  # Fewer distinct values may be a small design's.
_LEAST_KEPT_SHARE = 0.05
_MANY_SINGLETONS = 3


def pool_rare_levels(
    schema: Schema, table: Table, groups: I64 | None, exempt: Collection[int], comm: Communicator
) -> tuple[Schema, Table]:
    """Return, together, the schema and the training table without their rare levels.

    A column in which nearly all are rare is left out. Where `groups` are many, a level that only
    one or two of them have is rare too. The `exempt` columns keep all their levels.
    """
    if groups is not None and comm.max(groups.max(initial=0)) < _MOST_FEW:
        groups = None
    levels, orders, unseen_rate = (
        dict(schema.levels),
        dict(schema.orders),
        schema.unseen_rate.copy(),
    )
    columns, whole = {}, Table(table.data)
    for j in (j for j in schema.levels if schema.n_levels[j] and j not in exempt):
        n_levels, column = len(levels[j]), table.column(j)
        known = column < n_levels
        codes = column[known].astype(np.intp)
        counts = comm.sum(np.bincount(codes, minlength=n_levels))
        n_rows, n_singletons = int(counts.sum()), int(np.count_nonzero(counts == 1))
        if n_levels <= _MOST_FEW and n_levels < max(_NEARLY_UNIQUE * n_rows, _FEWEST_NAMES):
            if n_singletons >= max(_MANY_SINGLETONS, USUAL_SHARE * n_rows):
                unseen_rate[j] = n_singletons / n_rows
            continue
        kept = counts > _MOST_RARE
        if groups is not None:
            kept &= _in_many_groups(codes, groups[known], n_levels, comm)
        if kept.all():
            continue
        kept &= counts[kept].sum() >= _LEAST_KEPT_SHARE * n_rows
        n_pooled, renumbered = int(counts[~kept].sum()), np.cumsum(kept) - 1.0
        other = np.count_nonzero(kept) or np.nan
        # So few rows would be told by the statistic of their own code, but not by the commonest.
        hidden = other if n_pooled > _MOST_RARE else renumbered[(counts * kept).argmax()]
        recoded = np.r_[np.where(kept, renumbered, hidden), other, np.nan].astype(np.float32)
        columns[j] = recoded[np.nan_to_num(whole.column(j), nan=-1).astype(np.intp)]
        levels[j] = tuple(level for level, is_kept in zip(levels[j], kept, strict=True) if is_kept)
        if j in orders:
            orders[j] = tuple(int(renumbered[code]) for code in orders[j] if kept[code])
        # Had it been left out, a row of a level that was only just kept would have been pooled.
        unseen_rate[j] = counts[~kept | (counts == _MOST_RARE + 1)].sum() / n_rows
    schema = replace(schema, levels=levels, orders=orders, unseen_rate=unseen_rate)
    if not columns:
        return schema, table
    if left_out := [schema.label(j) for j in columns if not levels[j]]:
        warn(
            "left out",
            f"Left out {quote_list(left_out)}: nearly every row or group has a value of its own there, "
            "as in a column of names, which says nothing about a new row. Convert any that holds "
            "numbers or times, and drop any other to silence this.",
        )
    table = Table(replace_columns(table.data, columns).data, table.rows)
    return replace(schema, **comm.allreduce(find_ranges(table), join_ranges)._asdict()), table


def _in_many_groups(codes: I64, groups: I64, n_levels: int, comm: Communicator) -> Mask:
    """Tell which levels occur in a third group, besides the first and the last that have them."""
    ends = np.full((2, n_levels), np.iinfo(np.int64).min + 1)
    np.maximum.at(ends[0], codes, -groups)
    np.maximum.at(ends[1], codes, groups)
    ends = comm.max(ends)
    between = (groups > -ends[0, codes]) & (groups < ends[1, codes])
    return np.asarray(comm.max(np.bincount(codes[between], minlength=n_levels) > 0))
