"""`weald fit`: read a table, fit and score a model, save it, and optionally write a report."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import weald
from weald import files
from weald.cli import arguments as args
from weald.cli.estimator_options import Family, Task, choose_task, make_estimator
from weald.cli.fit_summary import describe_inputs, describe_scores, describe_target, list_warnings
from weald.cli.messages import printable, report, tell
from weald.estimators.wrapping.fitting import FitData
from weald.explain.formatting import count
from weald.files.column_reader import ColumnType
from weald.reporting.evaluation import Evaluation
from weald.runtime.arrays import Array
from weald.runtime.files import check_destination
from weald.runtime.streams import root_seed
from weald.tables.names import find_positions
from weald.tables.reading.columns import read_labels
from weald.tables.reading.levels import merge_labels
from weald.training.outliers import Wording, clip_outliers


@args.reads_tables
def fit(
    table: args.TablePath,
    target: Annotated[
        list[str], args.option("--target", "COLUMN", "What to predict; repeat for several.")
    ],
    group: Annotated[
        str | None,
        args.option("--group", "COLUMN", "Rows with the same value here are held out together."),
    ] = None,
    drop: Annotated[
        list[str] | None, args.repeated("--drop", "COLUMN", "A column to leave out")
    ] = None,
    categorical: Annotated[
        list[str] | None, args.repeated("--categorical", "COLUMN", "A column to read as text")
    ] = None,
    model: Annotated[Family, typer.Option(help="The kind of model.")] = Family.AUTO,
    task: Annotated[Task | None, typer.Option(help="By default, as the target suggests.")] = None,
    settings: Annotated[
        list[str] | None, args.repeated("--set", "KEY=VALUE", "A parameter, such as effort=best")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="MODEL", help="By default, TABLE's name with .weald, here."
        ),
    ] = None,
    page: Annotated[
        Path | None, args.option("--report", "HTML", "Also write a page about the model.")
    ] = None,
    show_rows: Annotated[
        bool, typer.Option("--show-rows", help="Let the page show single rows of the table.")
    ] = False,
    *,
    options: files.ReadOptions,
) -> None:
    """The score is measured on held-out rows: Auto's own folds, or a fifth of the rows that a trial
    fit never saw. The saved model is a fit to the whole table.
    """
    output = output or Path(f"{table.stem}.weald")
    check_destination(output)
    args.protect_inputs(output, table)
    if output.suffix.lower() in files.TABLE_SUFFIXES:
        raise ValueError(f"-o {output} is named like a table, but fit writes a model: use .weald")
    if page is not None:
        _check_page(page, output, table)
    elif show_rows:
        raise ValueError("--show-rows applies to the report; add --report HTML")
    options = replace(options, categorical=categorical or ())
    X, y, groups = _read(table, options, list(dict.fromkeys(target)), group, drop or [])
    task = choose_task(y, task)
    estimator = make_estimator(model, task, settings or [])
    labels = y if y.shape[1] > 1 else y.iloc[:, 0]

    report(
        f"Read {count(len(X), 'row')} from {printable(table)}.",
        *describe_inputs(X, estimator.categorical_features),
        describe_target(y, task is Task.CLASSIFICATION),
    )
    rows = FitData.read(X, labels, None, groups, task is Task.CLASSIFICATION)
    _note_odd_rows(rows, estimator, X.index.to_numpy() + 1, has_groups=group is not None)
    seed = root_seed(estimator.random_state)
    if model is not Family.AUTO:
        evaluation = Evaluation.of_copy(estimator, rows, seed)
        report(*describe_scores(evaluation, estimator))
    estimator.fit(X, labels, groups=groups)
    if model is Family.AUTO:
        evaluation = Evaluation.of_folds(estimator, rows)
        report(*describe_scores(evaluation, estimator))
    weald.save(estimator, output)
    findings = list_warnings(estimator, X, labels, evaluation)
    report(*findings, f"Saved the model to {printable(output)}.")
    if page is not None:
        from weald.reporting.page import write_page  # Matplotlib is slow to import.

        write_page(estimator, X, labels, page, evaluation, None, seed, [], show_rows)
        report(f"Wrote the report to {printable(page)}.")


def _note_odd_rows(rows: FitData, estimator: Any, numbers: Array, *, has_groups: bool) -> None:
    """Point out replicates and outliers. `numbers` counts the rows as the file has them."""
    if rows.groups is not None and not has_groups:
        tell(
            f"the rows repeat only {rows.holdout.count_groups():,} sets of inputs: took each set "
            "as a group, which is held out together (--group)"
        )
    if rows.examples is not None and getattr(estimator, "clip_outliers", False):
        wording = Wording(numbers, "under the header", "--set clip_outliers=false")
        clip_outliers(rows.examples, rows.target, wording=wording)


def _check_page(page: Path, output: Path, table: Path) -> None:
    """Raise if the report cannot be written to `page`, or would overwrite another file."""
    check_destination(page)
    if page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report {page} must end in .html")
    if page.resolve() in (output.resolve(), table.resolve()):
        raise ValueError(f"--report {page} would overwrite the model or the table: rename it")


def _read(
    path: Path, options: files.ReadOptions, targets: list[str], group: str | None, drop: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, Array | None]:
    """Return the features, targets and groups of the rows that have a target."""
    grouping = [] if group is None else [group]
    if both := [name for name in targets if name in drop + grouping]:
        raise ValueError(f"the target {both[0]!r} cannot also be dropped or be the group")
    kinds: dict[str, ColumnType] = dict.fromkeys(grouping, "text")
    ignore = [name for name in drop if name != group]
    file = files.read_file(
        path, options, kinds=kinds, ignore=ignore, expect=targets, infer_others=True
    )
    for note in file.notes:
        tell(note)
    for flag, names in {"--target": targets, "--group": grouping, "--drop": drop}.items():
        try:
            find_positions(tuple(file.frame), file.frame.shape[1], names)
        except ValueError as error:
            raise ValueError(f"{flag}: {error}") from None
    frame = file.frame.dropna(subset=targets)
    if frame.empty:
        raise ValueError(f"{path}: no row has a value for the target")
    for name, column in frame[targets].select_dtypes("floating").items():
        if n_infinite := int(np.isinf(column).sum()):
            raise ValueError(
                f"the target {name!r} is infinite in {count(n_infinite, 'row')}: correct that, "
                f"or pass --missing={column[np.isinf(column)].iloc[0]}"
            )
    if n_lost := len(file.frame) - len(frame):
        tell(f"left out {count(n_lost, 'row')} with no target")
    X = frame.drop(columns=targets + drop + grouping)
    if X.columns.empty:
        raise ValueError(f"{path}: no column is left to predict from")
    return X, frame[targets], None if group is None else _number_groups(frame[group])


def _number_groups(labels: pd.Series) -> Array:
    """Return each row's group code. A row with no group gets a group of its own."""
    codes = merge_labels(read_labels(labels)).codes
    alone = codes < 0
    if alone.any():
        tell(f"found {count(int(alone.sum()), 'row')} with no group, and gave each its own")
    return np.where(alone, len(codes) + np.arange(len(codes)), codes)
