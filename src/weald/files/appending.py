"""Add rows to the table in a user's file, and keep all else that the file holds."""

import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from weald.files.excel.appending import with_rows
from weald.files.reading import TableFile
from weald.files.writing import format_rows, stores_types, write_table
from weald.runtime.files import atomic_write


def append_rows(
    path: Path, read: Callable[[Path], TableFile], rows: pd.DataFrame, output: Path
) -> None:
    """Write the file to `output`, with rows that have some of its columns.

    `read` must find the old rows and the new in the result, or nothing is written. An output of
    another format gets the table alone.
    """
    file, names = read(path), list(rows)
    if output.exists() and not os.access(output, os.W_OK):
        raise PermissionError(f"{output} is read-only")
    if output.suffix.lower() != path.suffix.lower() or not all(map(file.origin.columns.get, names)):
        old = file.copy_for(typed_format=stores_types(output))
        new = rows.rename(columns=dict(zip(file.frame, old, strict=True)))
        write_table(pd.concat([old, new], ignore_index=True), output)
        return
    filled = file.frame[names].dropna(how="all")
    by_place = rows.rename(columns=file.origin.columns)
    if file.origin.sheet is None:
        content = _with_lines(path, file, by_place)
    else:
        last = int(file.lines[filled.index[-1]])
        content = with_rows(
            path, file.origin.sheet, last, by_place.astype(object).to_dict("records")
        )
    with tempfile.TemporaryDirectory() as folder:
        (trial := Path(folder, path.name)).write_bytes(content)
        try:
            is_sound = _are_equal(
                read(trial).frame[names].dropna(how="all"), pd.concat([filled, rows])
            )
        except ValueError:
            is_sound = False
    if not is_sound:
        raise ValueError(
            f"{path} is unchanged, as rows added to it would be misread: clear what lies under its "
            "table, or add the rows by hand"
        )
    with atomic_write(output) as stream:
        stream.write(content)


def _with_lines(path: Path, file: TableFile, rows: pd.DataFrame) -> bytes:
    """Return a text file with further lines, in its own encoding, line ends and decimal mark."""
    origin, encoding = file.origin, file.origin.encoding.replace("ascii", "utf-8")
    text = path.read_bytes().decode(encoding)
    ending = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
    numbers = file.original.loc[:, [x.kind == "f" for x in file.frame.dtypes]].astype(str)
    has_commas = any(x.str.contains(r",\d+$").any() for _, x in numbers.items())
    lines = format_rows(
        rows.reindex(columns=range(1, max(origin.width, *rows.columns) + 1)),
        sep=origin.separator,
        decimal="," if has_commas else ".",
        lineterminator=ending,
    )
    return (text + ending * (not text.endswith(ending)) + lines).encode(encoding)


def _are_equal(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    def match(x: pd.Series, y: pd.Series) -> bool:
        if x.dtype.kind in "iuf":
            return np.allclose(x.astype(float), y.astype(float), 1e-12, 0, equal_nan=True)
        return list(map(str, x.dropna())) == list(map(str, y.dropna()))

    return len(first) == len(second) and all(match(first[x], second[x]) for x in first)
