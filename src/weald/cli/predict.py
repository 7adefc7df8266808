"""`weald predict`: add a saved model's predictions, intervals or probabilities to a table."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd

from weald import files
from weald.cli import arguments as args
from weald.cli.inputs import as_whole, load_any, read_inputs, wants_json, write_output
from weald.cli.messages import tell
from weald.tables.bad_rows import numbering_rows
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
    above: Annotated[
        list[float] | None,
        args.repeated("--above", "VALUE", "Add the probability of exceeding, or surviving, this"),
    ] = None,
    output: args.TableOutput = None,
    *,
    options: files.ReadOptions,
) -> None:
    """The rows keep their order and their cells. Columns are matched by name."""
    args.check_output(output, table, model)
    estimator = load_any(model)
    fitted = (estimator if hasattr(estimator, "model_") else estimator.estimator_).model_
    args.check_level(interval)
    flag = "--above" if above else None if interval is None else "--interval"
    if flag and fitted.target.classifies:
        raise ValueError(f"{flag} is for numbers, and {model} predicts a class: leave it out")
    if flag and type(estimator).__name__ == "GradientBoostingRegressor" and fitted.noise is None:
        raise ValueError(
            f"{flag} needs errors on held-out rows, and {model} held none out: "
            "fit it again with --set early_stopping=true"
        )
    if flag and hasattr(estimator, "source_") and fitted.noise is None:
        raise ValueError(
            f"{flag} needs errors on held-out rows: first run `weald convert {model} --table ...`"
        )
    if above and not hasattr(estimator, "model_"):
        raise ValueError(f"--above needs a distribution, and {model} gives only intervals")
    if not all(map(math.isfinite, above or [])):
        raise ValueError("--above takes a finite number, such as 365")
    file, X = read_inputs(fitted.schema, table, options)
    rows = file.copy_for(typed_format=files.stores_types(output), as_json=wants_json(table, output))
    with numbering_rows(file.lines):
        add_columns(rows, _prediction_columns(estimator, fitted.target, X, interval, above or []))
    write_output(rows, output, as_json=wants_json(table, output))
    if fitted.target.is_censored:
        tell(_explain_censored(fitted.target, interval is not None))


def _explain_censored(target: Target, has_interval: bool) -> str:
    """Say what the columns of a model of censored values mean."""
    name = target.labels[0] if target.n_outputs == 1 else "TARGET"
    centre = "geometric mean, which is near its median" if target.on_log_scale else "mean"
    return (
        "the model predicts the true value, or the time to the event, even beyond a limit or the "
        f"end of follow-up: predicted_{name} is its {centre}"
        + f", and lower_{name} and upper_{name} bound it" * has_interval
        + "; --above VALUE gives the probability of exceeding VALUE, or of surviving that long"
    )


def _prediction_columns(
    estimator: Any, target: Target, X: pd.DataFrame, level: float | None, thresholds: list[float]
) -> Iterator[tuple[str, Any]]:
    """Yield the name and the values of each column to add."""
    names = target.labels
    if not target.classifies:
        yield from _number_columns(estimator, target, X, level, thresholds)
        return
    by_output = estimator.predict_proba(X) if target.subtargets else [estimator.predict_proba(X)]
    for name, output, probabilities in zip(names, target.outputs, by_output, strict=True):
        has_threshold = hasattr(estimator, "threshold")
        yield (
            f"predicted_{name}",
            estimator.predict(X) if has_threshold else output.decode(probabilities),
        )
        for label, column in zip(np.asarray(output.classes), probabilities.T, strict=True):
            yield f"probability_{f'{name}_' * bool(target.subtargets)}{label}", column


def _number_columns(
    estimator: Any, target: Target, X: pd.DataFrame, level: float | None, thresholds: list[float]
) -> Iterator[tuple[str, Any]]:
    """Yield each target's prediction, its interval, and its chance to exceed each threshold."""
    predicted, ends, chances = estimator.predict(X), {}, {}
    if level is not None and hasattr(estimator, "predict_interval"):
        ends["lower"], ends["upper"] = estimator.predict_interval(X, level)
    elif level is not None:
        ends["lower"], ends["upper"] = estimator.predict_dist(X).interval(level)
    if thresholds:
        distribution = estimator.predict_dist(X)
        chances = {f"{x:.15g}": distribution.sf(x) for x in thresholds}
    shape = len(X), target.n_outputs
    for k, name in enumerate(target.labels):
        yield f"predicted_{name}", predicted.reshape(shape)[:, k]
        for side, values in ends.items():
            yield f"{side}_{name}", as_whole(values.reshape(shape)[:, k], target, k)
        for threshold, values in chances.items():
            yield f"probability_{name}_above_{threshold}", values.reshape(shape)[:, k]
