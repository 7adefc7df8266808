"""Resolve `monotonic_cst` and the like to the positions of a table's columns."""

from collections.abc import Collection
from typing import Any

import numpy as np

from weald.models.offset import Offset
from weald.runtime.arrays import I64, Maskx2
from weald.runtime.state import require
from weald.tables.schema import Schema
from weald.tables.targets.target import Target


def read_directions(
    monotonic_cst: Any, schema: Schema, target: Target, offset: Offset | None = None
) -> I64:
    """Return each column's monotonic direction: -1, 0 or 1."""
    directions = np.zeros(schema.n_columns, np.int64)
    for j, direction in constrained_columns(monotonic_cst, schema).items():
        require(
            schema.has_order(j),
            f"monotonic_cst is {direction!r} for column {schema.label(j)!r}, whose levels have no "
            "order. Give them one, as with pd.Categorical(column, levels, ordered=True).",
        )
        directions[j] = direction
    require(
        len(target.codes) <= 2 or not directions.any(),
        "monotonic_cst does not apply to more than two classes; leave it unset.",
    )
    require(
        offset is None or directions[offset.column] >= 0,
        "monotonic_cst is -1 for the exposure or offset, which always raises the prediction.",
    )
    return directions


def constrained_columns(monotonic_cst: Any, schema: Schema) -> dict[int, int]:
    """Return the directions that are not 0, by column position."""
    if monotonic_cst is None:
        return {}
    if isinstance(monotonic_cst, dict):
        given = {_position(schema, key, "monotonic_cst"): x for key, x in monotonic_cst.items()}
    else:
        given = dict(enumerate(monotonic_cst))
        require(
            len(given) == schema.n_columns,
            f"monotonic_cst has {len(given)} entries for {schema.n_columns} columns; use one each.",
        )
    for j, direction in given.items():
        require(
            np.ndim(direction) == 0 and direction in (-1, 0, 1),
            f"monotonic_cst is {direction!r} for column {schema.label(j)!r}; use -1, 0 or 1.",
        )
    return {j: direction for j, direction in given.items() if direction}


def read_interactions(interaction_cst: Any, schema: Schema) -> tuple[Maskx2 | None, int | None]:
    """Return the column sets that a path must stay within, and the most columns on one path.

    The sets are the rows of a mask, (n_sets, n_columns). None is no limit.
    """
    if interaction_cst is None or isinstance(interaction_cst, str):
        return None, {None: None, "no_interactions": 1, "pairwise": 2}[interaction_cst]
    sets = np.zeros((len(interaction_cst) + 1, schema.n_columns), bool)
    for mask, columns in zip(sets, interaction_cst, strict=False):
        require(
            isinstance(columns, Collection) and not isinstance(columns, str),
            f"interaction_cst must be a list of lists of columns, but holds {columns!r}.",
        )
        mask[[_position(schema, column, "interaction_cst") for column in columns]] = True
    sets[-1] = ~sets.any(axis=0)
    return sets, None


def read_pairs(
    interactions: Any, schema: Schema, directions: I64, offset: Offset | None
) -> int | list[tuple[int, int]]:
    """Return an additive model's most pairs, or else the columns of each pair."""
    if not isinstance(interactions, Collection):
        return int(interactions)
    pairs = set()
    for pair in interactions:
        is_pair = isinstance(pair, Collection) and not isinstance(pair, str) and len(pair) == 2
        columns = {_position(schema, x, "interactions") for x in pair} if is_pair else set()
        require(len(columns) == 2, f"interactions must list pairs of columns, but holds {pair!r}.")
        require(
            not any(directions[j] or (offset and offset.column == j) for j in columns),
            f"interactions holds {pair!r}, but a monotonic column, an exposure or an offset can be "
            "in no pair.",
        )
        pairs.add((min(columns), max(columns)))
    return sorted(pairs)


def _position(schema: Schema, column: object, parameter: str) -> int:
    try:
        return schema.position(column)
    except ValueError as error:
        raise ValueError(f"In {parameter}: {error}") from None
