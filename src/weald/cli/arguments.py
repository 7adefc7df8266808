"""The command-line arguments and options that several commands use, and checks on them."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from weald.files import ReadOptions, check_writable

OUT_OF_REACH = 1
"""The status of a search that finds nothing to meet the request."""


def option(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning, show_default=False)


def repeated(flag: str, metavar: str, meaning: str) -> Any:
    return option(flag, metavar, f"{meaning}; repeatable.")


TablePath = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV, TSV, Parquet, Excel or JSON Lines file.")
]
ModelPath = Annotated[
    Path,
    typer.Argument(metavar="MODEL", help="A file from `weald fit`, LightGBM, XGBoost or CatBoost."),
]
_OUT_HELP = "A .csv, .tsv, .parquet, .xlsx or .jsonl file. By default, CSV on standard output."
TableOutput = Annotated[Path | None, typer.Option("-o", "--output", metavar="OUT", help=_OUT_HELP)]
_READING_FLAGS = {
    "encoding": (str, option("--encoding", "NAME", "A text file's encoding, such as cp1251.")),
    "separator": (str, option("--separator", "CHAR", "The column separator, or tab.")),
    "header_row": (int, option("--header-row", "N", "The line of the column names.")),
    "decimal": (str, option("--decimal", "MARK", "The decimal mark.")),
    "thousands": (str, option("--thousands", "MARK", "The thousands separator.")),
    "missing": (list[str], repeated("--missing", "WORD", "A word for a missing value")),
    "date_format": (str, option("--date-format", "FORMAT", "A date pattern, such as %d/%m/%Y.")),
    "sheet": (str, option("--sheet", "NAME", "The sheet of an Excel file.")),
}

Fix = Annotated[list[str] | None, repeated("--fix", "COLUMN=VALUE", "An input to hold")]
Bound = Annotated[
    list[str] | None,
    repeated("--bound", "COLUMN=LOW:HIGH", "An input's range; or LOW:HIGH:STEP, or A,B,C"),
]
Constraint = Annotated[
    list[str] | None, repeated("--constraint", "SUM", "Such as 'a + b = 1' or 'a - 2*b <= 0'")
]
Continuous = Annotated[
    list[str] | None,
    repeated("--continuous", "COLUMN", "An input that was whole in training, but need not be"),
]
MaxNovelty = Annotated[
    float | None, option("--max-novelty", "N", "How far from the training rows; inf is anywhere.")
]
NoRelations = Annotated[
    bool, typer.Option("--no-relations", help="Break the relations that all training rows obey.")
]
Factor = Annotated[
    list[str] | None,
    repeated("--factor", "NAME=LOW:HIGH", "An input and its range; or LOW:HIGH:STEP, or A,B,C"),
]
Probability = Annotated[
    float | None,
    option("--probability", "P", "How sure a range or a class must be; for a range, 0.9."),
]


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command so that Typer offers the file-reading flags in place of `options`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        flags = {name: given.pop(name) for name in _READING_FLAGS}
        flags["missing"] = flags["missing"] or ()
        command(options=ReadOptions(**flags), **given)

    parameters = dict(inspect.signature(command).parameters)
    options = parameters.pop("options")
    for name, (kind, flag) in _READING_FLAGS.items():
        annotation = Annotated[kind | None, flag]  # type: ignore[valid-type]
        parameters[name] = options.replace(name=name, default=None, annotation=annotation)
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    return run


def check_level(level: float | None, flag: str = "--interval") -> None:
    if level is not None and not 0 < level < 1:
        raise ValueError(f"{flag} takes a probability between 0 and 1, such as 0.9, not {level:g}")


def check_output(output: Path | None, *inputs: Path) -> None:
    """Raise now if a table cannot be written to `output`, or would overwrite an input."""
    check_writable(output)
    protect_inputs(output, *inputs)


def protect_inputs(output: Path | None, *inputs: Path) -> None:
    """Refuse to write over a file that the command reads."""
    for path in inputs:
        if output is not None and output.exists() and path.exists() and output.samefile(path):
            raise ValueError(f"-o {output} would overwrite the input {path}; choose another name")
