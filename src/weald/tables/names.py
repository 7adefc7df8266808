"""Normalise, look up, match and store the names of columns and outputs."""

import difflib
import math
import numbers
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from weald.runtime.state import require

Names: TypeAlias = tuple[Hashable, ...]
"""Distinct names: text, numbers, None, or tuples of these."""


def read_names(labels: Iterable[object]) -> Names:
    """Return a table's labels as names that a model file can hold. A duplicate is an error."""
    names = tuple(map(_to_name, labels))
    if len(set(names)) < len(names):
        repeated = quote_list([name for name, count in Counter(names).items() if count > 1])
        raise ValueError(f"Column names must be unique, but these are duplicated: {repeated}.")
    return names


def find_position(names: Names | None, count: int, wanted: object) -> int:
    """Find one of `count` columns by name or, failing that, by position."""
    name = _to_name(wanted)
    if names is not None and name in names:
        return names.index(name)
    if type(name) is int:
        require(0 <= name < count, f"There is no column {name}: positions are 0 to {count - 1}.")
        return name
    if names is None:
        raise ValueError(f"There is no column {name!r}: the columns have no names; use a position.")
    close = difflib.get_close_matches(str(name), [str(known) for known in names], n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {quote_list(names)}."
    raise ValueError(f"There is no column {name!r}. {hint}")


def find_positions(names: Names | None, count: int, wanted: Any) -> list[int]:
    """Find one column or several. A tuple means one column if that is a column's name."""
    is_name = isinstance(wanted, str) or (isinstance(wanted, tuple) and wanted in (names or ()))
    is_one = is_name or not isinstance(wanted, Iterable)
    return [find_position(names, count, each) for each in ([wanted] if is_one else wanted)]


def match_names(
    wanted: Names | None, given: Names | None, what: str, optional: Names = ()
) -> Sequence[int] | None:
    """Return where each wanted name is among those given, or None if columns go by position.

    They go by position when one side has no names, or has only pandas' default numbering and
    has no name in common with the other. An `optional` name that is not given is at -1.
    """
    if wanted is None or given is None or wanted == given:
        return None
    positions = {name: j for j, name in enumerate(given)}
    as_text = {str(x).replace(" ", "_"): j for x, j in positions.items()}  # As LightGBM keeps them.
    positions = {x: as_text[x] for x in wanted if x in as_text} | positions
    if positions.keys().isdisjoint(wanted) and (is_numbering(wanted) or is_numbering(given)):
        return None
    absent = [name for name in wanted if name not in positions and name not in optional]
    if not absent:
        return [positions.get(name, -1) for name in wanted]
    raise ValueError(f"{what} lacks columns that the model was fitted on: {quote_list(absent)}.")


def names_to_state(names: Names | None) -> Any:
    """Return names as JSON values."""
    if names is None:
        return None
    return [names_to_state(name) if isinstance(name, tuple) else name for name in names]


def names_from_state(state: Any, count: int) -> Names | None:
    """Undo `names_to_state`."""
    if state is None:
        return None
    require(isinstance(state, list) and len(state) == count, f"there are not {count} names")
    return read_names(state)


def quote_list(items: Sequence[object], limit: int = 8) -> str:
    """Quote the first few items, for a message."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(repr, items[:limit])) + rest


def _to_name(label: object) -> Hashable:
    if label is None or type(label) is str:
        return label
    if isinstance(label, tuple | list):
        return tuple(map(_to_name, label))
    if isinstance(label, bool | np.bool_):
        return bool(label)
    if isinstance(label, numbers.Integral):
        return int(label)
    return float(label) if isinstance(label, float) and math.isfinite(label) else str(label)


def is_numbering(names: Names) -> bool:
    """Tell whether these are the numbers that pandas gives to columns with no names."""
    return names == tuple(range(len(names)))
