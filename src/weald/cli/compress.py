"""`weald compress`: save a forest or a booster with fewer leaves."""

from pathlib import Path
from typing import Annotated

import typer

import weald
from weald import files
from weald.cli import arguments as args
from weald.cli.inputs import load_any, read_examples
from weald.cli.messages import printable, tell
from weald.explain.outputs import explained_model
from weald.runtime.files import check_destination
from weald.tables.bad_rows import numbering_rows
from weald.tables.names import quote_list


@args.reads_tables
def compress(
    model: args.ModelPath,
    table: args.TablePath,
    target: Annotated[
        list[str] | None, args.repeated("--target", "COLUMN", "The rows' target, to learn from too")
    ] = None,
    max_leaves: Annotated[
        int, typer.Option("--max-leaves", metavar="N", min=2, help="The most leaves in all trees.")
    ] = 2000,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="OUT", help="By default, MODEL's name with -small."),
    ] = None,
    *,
    options: files.ReadOptions,
) -> None:
    """TABLE has the rows that the model was fitted on, or others like them."""
    check_destination(output := output or Path(f"{model.stem}-small.weald"))
    args.protect_inputs(output, model, table)
    estimator = load_any(model)
    fitted = explained_model(estimator)
    if target and (names := fitted.target.names) and set(target) != set(map(str, names)):
        raise ValueError(f"--target: the model predicts {quote_list(names)}")
    file, X, y = read_examples(fitted, table, options, target or [])
    try:
        with numbering_rows(file.lines):
            small = weald.compress(estimator, X, y, max_leaves, random_state=0)
    except TypeError as error:
        raise ValueError(str(error)) from error
    weald.save(small, output)
    tell(f"saved a model of {small.n_leaves_:,} leaves to {printable(output)}")
