"""`weald predict`: add a saved model's predictions, intervals or probabilities to a table."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd

import weald
from weald import files
from weald.cli import arguments as args
from weald.cli.inputs import read_inputs, write_output
from weald.runtime.arrays import Array
from weald.tables.frames import add_columns
from weald.tables.targets.target import Target


@args.reads_tables
def predict(
    model: args.ModelPath,
    table: args.TablePath,
    interval: Annotated[
        float | None,
        args.option("--interval", "LEVEL", "Add a prediction interval of this level, such as 0.9."),
    ] = None,
    output: args.TableOutput = None,
    *,
    options: files.ReadOptions,
) -> None:
    """The rows keep their order and their cells. Columns are matched by name."""
    args.check_output(output, table, model)
    estimator = weald.load(model)
    fitted = (estimator if hasattr(estimator, "model_") else estimator.estimator_).model_
    args.check_level(interval)
    if interval is not None and fitted.target.classifies:
        raise ValueError(f"--interval is for numbers, and {model} predicts a class: leave it out")
    boosted = type(estimator).__name__ == "GradientBoostingRegressor"
    if interval is not None and boosted and fitted.noise is None:
        raise ValueError(
            f"--interval needs errors on held-out rows, and {model} held none out: "
            "fit it again with --set early_stopping=true"
        )
    file, X = read_inputs(fitted.schema, table, options)
    rows = file.copy_for(typed_format=files.stores_types(output))
    add_columns(rows, _prediction_columns(estimator, fitted.target, X, interval))
    write_output(rows, output)


def _prediction_columns(
    estimator: Any, target: Target, X: pd.DataFrame, level: float | None
) -> Iterator[tuple[str, Array]]:
    """Yield the name and the values of each column to add."""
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
    by_output = estimator.predict_proba(X) if target.subtargets else [estimator.predict_proba(X)]
    for name, output, probabilities in zip(names, target.outputs, by_output, strict=True):
        yield f"predicted_{name}", output.decode(probabilities)
        for label, column in zip(np.asarray(output.classes), probabilities.T, strict=True):
            yield f"probability_{f'{name}_' * bool(target.subtargets)}{label}", column
