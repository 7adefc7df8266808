"""`weald show`: print a model that a person can read, or write its rules as a table."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import weald
from weald.cli import arguments as args
from weald.cli.inputs import load_any, write_output
from weald.cli.messages import printable, report
from weald.explain.outputs import explained_model, prediction_names
from weald.runtime.state import require


def show(
    model: args.ModelPath,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="OUT", help="Write the rules as a table instead."),
    ] = None,
    formula: Annotated[
        bool, typer.Option("--formula", help="Print MARS as a spreadsheet's formula for row 2.")
    ] = False,
) -> None:
    """For an additive model, each range or level of each term is a rule with a weight."""
    args.check_output(output, model)
    require(not (formula and output), "--formula prints one line for each target: leave out -o")
    estimator = load_any(model)
    target = explained_model(estimator).target
    try:
        if output is not None:
            rules = weald.export_rules(estimator).to_frame()
            write_output(_spread_out(rules, prediction_names(target)), output, "rule")
            return
        if formula:
            lines = [weald.export_formula(estimator, output=x) for x in prediction_names(target)]
        else:
            lines = weald.export_text(estimator).splitlines()
    except TypeError as error:
        raise ValueError(str(error)) from error
    report(*map(printable, lines))


def _spread_out(rules: pd.DataFrame, outputs: list[object]) -> pd.DataFrame:
    """Give a weight or a prediction of several outputs a column for each."""
    name = "weight" if "weight" in rules else "prediction"
    if np.ndim(rules[name].iloc[0]):
        values = np.stack(list(rules.pop(name))).T
        rules = rules.assign(
            **{f"{name}_{x}": own for x, own in zip(outputs, values, strict=False)}
        )
    return rules
