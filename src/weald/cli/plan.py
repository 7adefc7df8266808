"""`weald plan`: write the first experiments of a campaign, with a record of what may vary."""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

import weald
from weald import files
from weald.cli import arguments as args
from weald.cli import design_options
from weald.cli.inputs import write_output
from weald.cli.messages import printable, tell
from weald.design.experiments.first_design import MAX_RUNS, read_factors
from weald.files.excel.writing import write_workbook
from weald.runtime.files import atomic_write
from weald.runtime.state import require
from weald.tables.formatting import count
from weald.tables.schema import Schema

PLAN_SHEET = "plan"
"""The title of a workbook's sheet of factors and constraints."""


@args.reads_tables
def plan(
    factor: args.Factor = None,
    constraint: args.Constraint = None,
    response: Annotated[
        list[str] | None, args.repeated("--response", "NAME", "An empty column for a result")
    ] = None,
    candidates: Annotated[
        Path | None, args.option("--candidates", "TABLE", "In place of factors, rows to pick from.")
    ] = None,
    n: Annotated[
        int, typer.Option("-n", metavar="N", min=1, max=MAX_RUNS, help="How many experiments.")
    ] = 12,
    output: args.TableOutput = None,
    *,
    options: files.ReadOptions,
) -> None:
    """They are spread evenly, and in random order. Fill in their results, and give the sheet to
    `weald suggest`. A workbook also keeps the factors and constraints for that.
    """
    args.check_output(output)
    if output is not None and output.is_file():
        raise ValueError(f"{output} exists, and may hold results: choose another name")
    require(bool(factor) != bool(candidates), "give --factor for each input, or else --candidates")
    if candidates is None:
        require(options == files.ReadOptions(), "the options for reading a file need --candidates")
        space = design_options.read_factors(factor or [])
        schema = read_factors(space)[0]
        request: dict[str, Any] = {"space": space}
    else:
        file = files.read_file(candidates, options)
        for note in file.notes:
            tell(note)
        schema, request = Schema.learn(file.frame)[0], {"candidates": file.frame}
    sums = [design_options.read_constraint(schema, text) for text in constraint or []]
    rows = weald.first_design(**request, n=n, constraints=sums, random_state=0)
    if candidates is not None:
        rows = file.copy_for(typed_format=files.stores_types(output)).loc[rows.index]
    for name in response or []:
        require(name not in rows, f"--response {name!r} is a column already")
        rows[name] = None
    if output is None or output.suffix.lower() != ".xlsx" or candidates is not None:
        write_output(rows, output, "experiment")
        if output is not None and factor:
            tell("only a workbook keeps the plan: give `weald suggest` the same factors too")
        return
    settings = [("factor", x) for x in factor or []] + [("constraint", x) for x in constraint or []]
    sheets = {"experiments": rows, PLAN_SHEET: pd.DataFrame(settings, columns=["option", "value"])}
    with atomic_write(output) as stream:
        write_workbook(sheets, stream)
    tell(f"wrote {count(n, 'experiment')} to {printable(output)}")
