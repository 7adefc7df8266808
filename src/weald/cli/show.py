"""`weald show`: print a model that a person can read, or write its rules as a table."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import weald
from weald.cli import arguments as args
from weald.cli.inputs import load_any, write_output
from weald.cli.messages import printable, report, tell
from weald.explain.outputs import explained_model, prediction_names
from weald.explain.text.formulas import default_cells
from weald.runtime.state import require
from weald.tables.names import quote_list


def show(
    model: args.ModelPath,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="OUT", help="Write the rules as a table instead."),
    ] = None,
    formula: Annotated[
        bool, typer.Option("--formula", help="Print MARS as a spreadsheet's formula.")
    ] = False,
    cells: Annotated[
        list[str] | None, args.repeated("--cell", "COLUMN=CELL", "Where the formula reads an input")
    ] = None,
) -> None:
    """For an additive model, each range or level of each term is a rule with a weight."""
    args.check_output(output, model)
    require(not (formula and output), "--formula prints one line for each target: leave out -o")
    require(formula or not cells, "--cell applies to the formula; add --formula")
    estimator = load_any(model)
    target = explained_model(estimator).target
    try:
        if output is not None:
            rules = weald.export_rules(estimator).to_frame()
            write_output(_spread_out(rules, prediction_names(target)), output, "rule")
            return
        if formula:
            lines = _formulas(estimator, cells or [])
        else:
            lines = weald.export_text(estimator).splitlines()
    except TypeError as error:
        raise ValueError(str(error)) from error
    report(*map(printable, lines))


def _formulas(estimator: Any, cells: list[str]) -> list[str]:
    """Return each target's formula, and say which cells they read."""
    model = explained_model(estimator)
    schema, outputs = model.schema, prediction_names(model.target)
    by_column = {} if cells else default_cells(model)
    for name, equals, cell in (text.rpartition("=") for text in cells):
        require(
            equals and name in schema.labels,
            f"--cell takes COLUMN=CELL, with one of {quote_list(schema.labels)}",
        )
        by_column[schema.labels.index(name)] = cell
    named = {(schema.names or range(schema.n_columns))[j]: x for j, x in by_column.items()}
    formulas = [weald.export_formula(estimator, named, output=x) for x in outputs]
    used = (
        f"{schema.label(j)!r} from {x}" for j, x in by_column.items() if model.used_columns()[j]
    )
    reads = ", ".join(used) or "no cell"
    tell(f"a line for each of {quote_list(outputs)}, which reads {reads} (--cell)")
    return formulas


def _spread_out(rules: pd.DataFrame, outputs: list[object]) -> pd.DataFrame:
    """Give a weight or a prediction of several outputs a column for each."""
    name = "weight" if "weight" in rules else "prediction"
    if np.ndim(rules[name].iloc[0]):
        values = np.stack(list(rules.pop(name))).T
        rules = rules.assign(
            **{f"{name}_{x}": own for x, own in zip(outputs, values, strict=False)}
        )
    return rules
