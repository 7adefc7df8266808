"""`weald fit`."""

import ast
import difflib
import enum
import sys
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

import weald
from weald.cli import arguments as args
from weald.cli.describing import describe_columns, describe_score
from weald.cli.files import ReadOptions, read_table
from weald.cli.messages import count, printable, tell
from weald.estimators.parameters import check_parameters


class Family(enum.StrEnum):
    BOOSTING = "boosting"


class Task(enum.StrEnum):
    REGRESSION = "regression"
    CLASSIFICATION = "classification"


_ESTIMATORS: dict[tuple[Family, Task], Any] = {
    (Family.BOOSTING, Task.REGRESSION): weald.GradientBoostingRegressor,
    (Family.BOOSTING, Task.CLASSIFICATION): weald.GradientBoostingClassifier,
}
_WORDS = {"true": True, "false": False, "none": None}


def _columns(flag: str, meaning: str) -> Any:
    return typer.Option(flag, metavar="COLUMN", help=meaning, show_default=False)


def fit(
    table: args.TablePath,
    target: Annotated[list[str], _columns("--target", "What to predict; repeat for several.")],
    group: Annotated[str | None, _columns("--group", "Marks rows that belong together.")] = None,
    drop: Annotated[list[str] | None, _columns("--drop", "A column to leave out.")] = None,
    categorical: Annotated[
        list[str] | None, _columns("--categorical", "A column to read as categories.")
    ] = None,
    model: Annotated[Family, typer.Option(help="The kind of model.")] = Family.BOOSTING,
    task: Annotated[Task | None, typer.Option(help="By default, as the target suggests.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A model parameter.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="MODEL", help="By default, TABLE's name + .weald"),
    ] = None,
    encoding: args.Encoding = None,
    separator: args.Separator = None,
    header_row: args.HeaderRow = None,
    decimal: args.Decimal = None,
    thousands: args.Thousands = None,
    missing: args.Missing = None,
    date_format: args.DateFormat = None,
    sheet: args.Sheet = None,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it."""
    output = output or Path(f"{table.stem}.weald")
    args.protect_inputs(output, table)
    if output.is_dir() or not output.parent.is_dir():
        raise ValueError(f"-o {output} must name a file in a folder that exists")
    options = ReadOptions(
        encoding, separator, header_row, decimal, thousands, missing or (), categorical or (),
        date_format, sheet,
    )  # fmt: skip
    X, y, groups = _read(table, options, list(dict.fromkeys(target)), group, drop or [])
    task = task or _suggested_task(y)
    if task is Task.CLASSIFICATION and y.shape[1] > 1:
        raise ValueError(
            "several targets must all be numbers; for 0/1 ones, pass --task regression"
        )
    estimator = _configure(_ESTIMATORS[model, task](random_state=0), settings or [])
    labels = y if y.shape[1] > 1 else y.iloc[:, 0]

    print(f"Read {count(len(X), 'row')} from {printable(table)}.")
    print(*describe_columns(X, estimator.categorical_features), sep="\n")
    print(_describe_target(y, task), flush=True)
    print(*describe_score(estimator, X, labels, groups), sep="\n", flush=True)
    weald.save(estimator.fit(X, labels, groups=groups), output)
    print(f"Saved the model, fitted on all rows, to {printable(output)}.")


def _read(
    path: Path, options: ReadOptions, targets: list[str], group: str | None, dropped: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series | None]:
    """Return the features, targets and groups of the rows that have a target."""
    grouping = [] if group is None else [group]
    if both := [name for name in targets if name in dropped + grouping]:
        raise ValueError(f"the target {both[0]!r} cannot also be dropped or be the group")
    file = read_table(path, options, ignore=dropped + grouping)
    for note in file.notes:
        tell(note)
    for flag, names in {"--target": targets, "--group": grouping, "--drop": dropped}.items():
        args.require_columns(file.frame, flag, names)
    frame = file.frame.dropna(subset=targets)
    if frame.empty:
        raise ValueError(f"{path}: no row has a value for the target")
    if n_lost := len(file.frame) - len(frame):
        tell(f"left out {count(n_lost, 'row')} with no target")
    X = frame.drop(columns=targets + dropped + grouping)
    if X.columns.empty:
        raise ValueError(f"{path}: no column is left to predict from")
    groups = None if group is None else frame[group].replace("", None)
    return X, frame[targets], groups


def _suggested_task(y: pd.DataFrame) -> Task:
    numbers = all(column.dtype.kind in "iufMm" for _, column in y.items())
    return Task.REGRESSION if numbers and not y.isin([0, 1]).all(axis=None) else Task.CLASSIFICATION


def _describe_target(y: pd.DataFrame, task: Task) -> str:
    names = ", ".join(map(printable, y))
    if task is Task.CLASSIFICATION:
        return f"Target {names}: taken as a class ({count(y.iloc[:, 0].nunique(), 'class')})."
    few = y.shape[1] == 1 and y.iloc[:, 0].nunique() <= 10
    hint = " (--task classification takes it as a class)" if few else ""
    return f"Target {names}: taken as a number{hint}."


def _configure(estimator: Any, settings: list[str]) -> Any:
    estimator.set_params(verbose=sys.stderr.isatty())
    known = estimator.get_params()
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise ValueError(f"--set takes KEY=VALUE, not {setting!r}")
        if key not in known:
            hint = "".join(f"; did you mean {x}?" for x in difflib.get_close_matches(key, known, 1))
            raise ValueError(f"--set: a {type(estimator).__name__} has no parameter {key!r}{hint}")
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            value = _WORDS.get(text.lower(), text)
        estimator.set_params(**{key: value})
    check_parameters(estimator)
    return estimator
