"""The arguments that several commands share, and checks on them."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning, show_default=False)


TablePath = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV, TSV, Parquet or Excel file.")
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `weald fit`.")]
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "-o",
        "--output",
        metavar="OUT",
        help="A .csv, .tsv, .parquet or .xlsx file. By default, CSV on standard output.",
    ),
]
Encoding = Annotated[
    str | None, _option("--encoding", "NAME", "A text file's encoding, such as cp1251.")
]
Separator = Annotated[str | None, _option("--separator", "CHAR", "The column separator, or tab.")]
HeaderRow = Annotated[int | None, _option("--header-row", "N", "The line of the column names.")]
Decimal = Annotated[str | None, _option("--decimal", "MARK", "The decimal mark.")]
Thousands = Annotated[str | None, _option("--thousands", "MARK", "The thousands separator.")]
Missing = Annotated[
    list[str] | None, _option("--missing", "WORD", "A word for a missing value; repeatable.")
]
DateFormat = Annotated[
    str | None, _option("--date-format", "FORMAT", "The pattern of dates, such as %d/%m/%Y.")
]
Sheet = Annotated[str | None, _option("--sheet", "NAME", "The sheet of an Excel file.")]


def check_level(level: float | None) -> None:
    if level is not None and not 0 < level < 1:
        raise ValueError(
            f"--interval takes a probability between 0 and 1, such as 0.9, not {level:g}"
        )


def protect_inputs(output: Path | None, *inputs: Path) -> None:
    """Refuse to write over a file that the command reads."""
    for path in inputs:
        if output is not None and output.exists() and output.samefile(path):
            raise ValueError(f"-o {output} would overwrite the input {path}; choose another name")
