"""Add rows to the table in a user's file, and keep all else that the file holds."""

import io
import os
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
    path: Path,
    read: Callable[[Path], TableFile],
    rows: pd.DataFrame,
    output: Path,
    decimal: str | None,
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
    if file.origin.sheet is None:
        content = _with_lines(path, file, rows, decimal)
    else:
        last = int(file.lines[filled.index[-1]])
        content = with_rows(
            path,
            file.origin.sheet,
            last,
            rows.rename(columns=file.origin.columns).astype(object).to_dict("records"),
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


def _with_lines(path: Path, file: TableFile, rows: pd.DataFrame, decimal: str | None) -> bytes:
    """Return a text file with lines after its table's, in its own encoding and notation."""
    origin, encoding = file.origin, file.origin.encoding.replace("ascii", "utf-8")
    old = io.StringIO(path.read_bytes().decode(encoding), newline="").readlines()
    ending, last = old[0][len(old[0].rstrip("\r\n")) :], int(file.lines[-1])
    last += sum(str(x).count("\n") for x in file.original.iloc[-1])
    cells = file.original.set_axis(file.frame.columns, axis="columns").astype(str)
    numbers = cells[list(file.frame.select_dtypes("number"))].stack()
    has_points = numbers.str.contains(r"\.\d+%?$").any()
    has_commas = numbers.str.contains(r",\d+%?$").any() or origin.separator == ";"
    decimal = decimal or ("," if has_commas and not has_points else ".")
    for name in rows.select_dtypes("number"):
        if cells[name].str.endswith("%").any():
            rows = rows.assign(
                **{name: [f"{100 * x:.12g}%".replace(".", decimal) for x in rows[name]]}
            )
    rows = rows.rename(columns=origin.columns)
    rows = rows.reindex(columns=range(1, max(origin.width, *rows.columns) + 1))
    lines = format_rows(rows, sep=origin.separator, decimal=decimal, lineterminator=ending)
    gap = ending * (not old[last - 1].endswith(("\r", "\n")))
    return "".join([*old[:last], gap, lines, *old[last:]]).encode(encoding)


def _are_equal(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    def match(x: pd.Series, y: pd.Series) -> bool:
        if x.dtype.kind in "iuf":
            return np.allclose(x.astype(float), y.astype(float), 1e-12, 0, equal_nan=True)
        return list(map(str, x.dropna())) == list(map(str, y.dropna()))

    return len(first) == len(second) and all(match(first[x], second[x]) for x in first)
