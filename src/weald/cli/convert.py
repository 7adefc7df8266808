"""`weald convert`: save another library's model as weald's, with intervals from held-out rows."""

from pathlib import Path
from typing import Annotated

import typer

import weald
from weald import files
from weald.cli import arguments as args
from weald.cli.inputs import load_any, read_examples
from weald.cli.messages import printable, tell
from weald.runtime.files import check_destination
from weald.runtime.state import require
from weald.tables.bad_rows import numbering_rows


@args.reads_tables
def convert(
    model: args.ModelPath,
    table: Annotated[
        Path | None,
        args.option("--table", "TABLE", "Rows like training's, for novelty and design."),
    ] = None,
    target: Annotated[
        list[str] | None, args.repeated("--target", "COLUMN", "Their target, if they were held out")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="OUT", help="By default, MODEL's name with .weald."),
    ] = None,
    *,
    options: files.ReadOptions,
) -> None:
    """With targets that the model never saw, it gains intervals or calibrated probabilities."""
    check_destination(output := output or Path(f"{model.stem}.weald"))
    args.protect_inputs(output, model, *[table] if table else [])
    require(table or not (target or options != files.ReadOptions()), "these options need --table")
    estimator = load_any(model)
    require(hasattr(estimator, "source_"), f"{model} is one of weald's models already")
    if table is not None:
        file, X, y = read_examples(estimator.model_, table, options, target or [])
        with numbering_rows(file.lines):
            estimator = weald.convert(model, X, y)
    weald.save(estimator, output)
    tell(f"saved the model to {printable(output)}")
