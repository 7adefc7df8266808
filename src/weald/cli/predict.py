"""`weald predict`."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import weald
from weald.cli import arguments as args
from weald.cli import files
from weald.cli.messages import count, printable, tell
from weald.runtime.arrays import Array
from weald.tables.names import listed
from weald.tables.scalars import Kind
from weald.tables.schema import Schema

_FILE_KINDS: dict[int, files.Kind] = {
    Kind.NUMBER: "number",
    Kind.DATETIME: "datetime",
    Kind.DURATION: "duration",
}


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
    encoding: args.Encoding = None,
    separator: args.Separator = None,
    header_row: args.HeaderRow = None,
    decimal: args.Decimal = None,
    thousands: args.Thousands = None,
    missing: args.Missing = None,
    date_format: args.DateFormat = None,
    sheet: args.Sheet = None,
) -> None:
    """Add a model's predictions to a table.

    The rows keep their order and their cells. Columns are matched by name.
    """
    files.check_writable(output)
    args.protect_inputs(output, table, model)
    options = files.ReadOptions(
        encoding, separator, header_row, decimal, thousands, missing or (), (), date_format, sheet
    )
    estimator = weald.load(model)
    schema = estimator.model_.schema
    args.check_level(interval)
    if interval is not None and estimator.model_.target.classifies:
        raise ValueError(
            f"--interval is for numbers, and {model} predicts a class with its probability"
        )
    boosted = isinstance(estimator, weald.GradientBoostingRegressor)
    if interval is not None and boosted and estimator.model_.noise is None:
        raise ValueError(
            f"--interval needs errors on held-out rows, and {model} held none out: "
            "fit it again with --set early_stopping=true"
        )
    kinds = {schema.label(j): _file_kind(schema, j) for j in range(schema.n_columns)}
    file = files.read_table(table, options, kinds=kinds)
    for note in file.notes:
        tell(note)
    frame = file.frame
    if absent := [name for name in kinds if name not in frame]:
        raise ValueError(f"{table} lacks columns that the model needs: {listed(absent)}")
    X = frame[list(kinds)].set_axis(list(schema.names or range(len(kinds))), axis="columns")
    _tell_unseen_levels(schema, X)
    _tell_far_numbers(schema, X)

    rows = file.copy_for(typed_format=files.stores_types(output))
    answers: dict[str, Array] = {}
    for name, values in _answer(estimator, X, interval):
        while name in rows or name in answers:
            name += "_new"
        answers[name] = values
    files.write_table(pd.concat([rows, pd.DataFrame(answers)], axis="columns"), output)
    if output is not None:
        tell(f"wrote {count(len(frame), 'row')} to {printable(output)}")


def _file_kind(schema: Schema, j: int) -> files.Kind:
    if not schema.is_categorical[j]:
        return _FILE_KINDS[schema.kinds[j]] if np.isfinite(schema.low[j]) else "text"
    types = set(map(type, schema.levels[j]))
    return "boolean" if types == {bool} else "text" if str in types or not types else "number"


def _tell_unseen_levels(schema: Schema, X: pd.DataFrame) -> None:
    """A level that training never saw is often a slip of spelling."""
    table = schema.read(X)
    for j, levels in schema.levels.items():
        unseen = table.column(j) == len(levels)
        if unseen.any():
            example = printable(X.iloc[unseen.argmax(), j])
            tell(
                f"column {schema.label(j)!r} has a level that training never saw in "
                f"{count(int(unseen.sum()), 'row')}, such as '{example}'"
            )


def _tell_far_numbers(schema: Schema, X: pd.DataFrame) -> None:
    """A number far from all of training's was often read without an option that `fit` had."""
    for j in np.flatnonzero((schema.kinds == Kind.NUMBER) & np.isfinite(schema.low)).tolist():
        values = X.iloc[:, j].to_numpy(float, na_value=np.nan)
        low, high = float(schema.low[j]), float(schema.high[j])
        far = (values < low - (high - low)) | (values > high + (high - low))
        if low >= 0:
            far |= (values < low / 10) & (values != 0)
        far &= np.isfinite(values)
        if far.any():
            tell(
                f"column {schema.label(j)!r} is far outside training's {low:.8g} to {high:.8g} in "
                f"{count(int(far.sum()), 'row')}, such as {values[far][0]:.8g}: "
                "check whether the file needs --missing, --decimal or --thousands"
            )


def _answer(estimator: Any, X: pd.DataFrame, level: float | None) -> Iterator[tuple[str, Array]]:
    target = estimator.model_.target
    names = target.labels
    if not target.classifies:
        found = {"predicted": estimator.predict(X)}
        if level is not None:
            found["lower"], found["upper"] = estimator.predict_dist(X).interval(level)
        for k, name in enumerate(names):
            for kind, values in found.items():
                yield f"{kind}_{name}", values.reshape(len(X), target.n_outputs)[:, k]
        return
    answer = estimator.predict_proba(X)
    for name, head, shares in zip(
        names, target.outputs, answer if target.heads else [answer], strict=True
    ):
        yield f"predicted_{name}", head.label(shares)
        for label, column in zip(head.classes, shares.T, strict=True):
            yield f"probability_{f'{name}_' * bool(target.heads)}{label}", column
