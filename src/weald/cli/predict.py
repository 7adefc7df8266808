"""`weald predict`."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import weald
from weald import files
from weald.cli import arguments as args
from weald.cli.inputs import read_inputs
from weald.cli.messages import printable, tell
from weald.explain.wording import count
from weald.runtime.arrays import Array
from weald.tables.frames import add_columns
from weald.tables.targets import Target


@args.reads_tables
def predict(
    model: args.ModelPath,
    table: args.TablePath,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="LEVEL",
            help="Add bounds that hold a number with this probability, such as 0.9.",
        ),
    ] = None,
    output: args.TableOutput = None,
    *,
    options: files.ReadOptions,
) -> None:
    """The rows keep their order and their cells. Columns are matched by name."""
    files.check_writable(output)
    args.protect_inputs(output, table, model)
    estimator = weald.load(model)
    fitted = (estimator if hasattr(estimator, "model_") else estimator.estimator_).model_
    args.check_level(interval)
    if interval is not None and fitted.target.classifies:
        raise ValueError(
            f"--interval is for numbers, and {model} predicts a class with its probability"
        )
    boosted = type(estimator).__name__ == "GradientBoostingRegressor"
    if interval is not None and boosted and fitted.noise is None:
        raise ValueError(
            f"--interval needs errors on held-out rows, and {model} held none out: "
            "fit it again with --set early_stopping=true"
        )
    file, X = read_inputs(fitted.schema, table, options)
    rows = file.copy_for(typed_format=files.stores_types(output))
    add_columns(rows, _answer(estimator, fitted.target, X, interval))
    files.write_table(rows, output)
    if output is not None:
        tell(f"wrote {count(len(rows), 'row')} to {printable(output)}")


def _answer(
    estimator: Any, target: Target, X: pd.DataFrame, level: float | None
) -> Iterator[tuple[str, Array]]:
    names = target.labels
    if not target.classifies:
        found = {"predicted": estimator.predict(X)}
        if level is not None and hasattr(estimator, "predict_interval"):
            found["lower"], found["upper"] = estimator.predict_interval(X, level)
        elif level is not None:
            found["lower"], found["upper"] = estimator.predict_dist(X).interval(level)
        for k, name in enumerate(names):
            for kind, values in found.items():
                yield f"{kind}_{name}", values.reshape(len(X), target.n_outputs)[:, k]
        return
    answer = estimator.predict_proba(X)
    for name, head, shares in zip(
        names, target.outputs, answer if target.subtargets else [answer], strict=True
    ):
        yield f"predicted_{name}", head.decode(shares)
        for label, column in zip(np.asarray(head.classes), shares.T, strict=True):
            yield f"probability_{f'{name}_' * bool(target.subtargets)}{label}", column
