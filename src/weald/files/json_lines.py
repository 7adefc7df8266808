"""Read and write JSON Lines: an object on each line, with a key for each column."""

import json
import math
from collections.abc import Iterable
from typing import Any, BinaryIO

import pandas as pd

from weald.files.excel.reading import with_common_dtype
from weald.files.origin import Origin
from weald.runtime.state import require
from weald.tables.reading.parsing.cells import normalise


def read_json_lines(lines: Iterable[bytes]) -> tuple[pd.DataFrame, Origin]:
    """Return the table, indexed by line. A key that a line lacks is missing there.

    A list or an object within a row stays JSON text, and so does an integer of over 63 bits.
    """
    rows = {}
    for number, line in (x for x in enumerate(lines, 1) if x[1].strip()):
        try:
            row = json.loads(line, object_pairs_hook=_without_repeats)
            require(isinstance(row, dict), "it is no object")
        except (ValueError, RecursionError) as error:
            remedy = 'write one object on each line, such as {"age": 42}'
            raise ValueError(
                f"cannot read line {number} ({getattr(error, 'msg', error)}): {remedy}"
            ) from None
        rows[number] = {normalise(key): value for key, value in row.items()}
    objects = pd.DataFrame(list(rows.values()), pd.Index(rows, name="line"), dtype=object)
    table = pd.DataFrame(
        {name: list(map(_flat, x)) for name, x in objects.items()}, objects.index, dtype=object
    )
    return table.where(table.notna(), None).apply(with_common_dtype), Origin({}, objects=objects)


def write_json_lines(frame: pd.DataFrame, stream: BinaryIO) -> None:
    """Write numbers with all their digits, times in ISO 8601, and what is missing as null."""
    cells = frame.astype(object).where(frame.notna(), None)
    for row in cells.itertuples(index=False, name=None):
        values = (str(x) if isinstance(x, float) and math.isinf(x) else x for x in row)
        line = json.dumps(
            dict(zip(frame.columns, values, strict=True)), ensure_ascii=False, default=_text
        )
        stream.write(f"{line}\n".encode(errors="backslashreplace"))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    require(len(found := dict(pairs)) == len(pairs), "it has a key twice")
    return found


def _flat(value: Any) -> Any:
    is_text = isinstance(value, list | dict) or (isinstance(value, int) and abs(value) >= 2**63)
    return json.dumps(value, ensure_ascii=False) if is_text else value


def _text(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)
