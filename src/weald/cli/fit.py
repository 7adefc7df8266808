"""`weald fit`: read a table, fit and score a model, save it, and optionally write a report."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import weald
from weald import files
from weald.cli import arguments as args
from weald.cli import fit_summary as summary
from weald.cli.estimator_options import (
    Family,
    Task,
    choose_task,
    has_bounds,
    make_estimator,
    require_family,
)
from weald.cli.messages import printable, report, tell
from weald.cli.target_options import read_support
from weald.cli.training_table import Roles, TrainingTable, read_training_table
from weald.estimators.wrapping.fitting import FitData
from weald.reporting.evaluation import Evaluation
from weald.runtime.arrays import Array
from weald.runtime.files import check_destination
from weald.runtime.streams import root_seed
from weald.tables.bad_rows import numbering_rows
from weald.tables.formatting import count
from weald.tables.reading.parsing.cells import to_text
from weald.training.outliers import Wording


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
    weight: Annotated[
        str | None, args.option("--weight", "COLUMN", "How much each row counts.")
    ] = None,
    exposure: Annotated[
        str | None,
        args.option("--exposure", "COLUMN", "What the target grows with, such as years insured."),
    ] = None,
    time: Annotated[
        str | None,
        args.option(
            "--time", "COLUMN", "What orders the rows: a date, or a number such as a year."
        ),
    ] = None,
    event: Annotated[
        str | None,
        args.option("--event", "COLUMN", "Whether the target, a time, ended in the event."),
    ] = None,
    event_values: Annotated[
        list[str] | None, args.repeated("--event-value", "VALUE", "A cell that means the event")
    ] = None,
    support: Annotated[
        list[str] | None,
        args.repeated("--support", "[TARGET=]RANGE", "Possible values: 0:100, 0:, count or real"),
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
    if event_values and event is None:
        raise ValueError("--event-value needs its column; add --event COLUMN")
    roles = Roles(list(dict.fromkeys(target)), drop or [], group, weight, exposure, event, time)
    flags: dict[str, Any] = {"support": read_support(support, roles.targets)} if support else {}
    if exposure is not None:
        require_family(model, lambda kind: hasattr(kind, "exposure"), "take --exposure")
        flags["exposure"] = exposure
    if numeric := [*flags, *["event"] * (event is not None)]:
        if task is Task.CLASSIFICATION:
            raise ValueError(f"--{numeric[0]} is for numbers: leave out --task classification")
        task = Task.REGRESSION
    flags |= {} if time is None else {"time": time}
    options = replace(options, categorical=categorical or ())
    data = read_training_table(table, options, roles, event_values or [])
    task = choose_task(data.y, task)
    estimator = make_estimator(model, task, settings or [], **flags)
    X, y = data.X, data.y if data.y.shape[1] > 1 else data.y.iloc[:, 0]
    if task is Task.CLASSIFICATION and has_bounds(y):
        y = y.astype(object).map(to_text)

    with numbering_rows(data.lines):
        rows = _fit(estimator, model, task, data, y, table)
    seed = root_seed(estimator.random_state)
    if model is Family.AUTO:
        evaluation = Evaluation.of_folds(estimator, rows)
    else:
        evaluation = Evaluation.of_copy(estimator, rows, seed)
    report(*summary.describe_reading(estimator), *summary.describe_support(estimator))
    report(*summary.describe_scores(evaluation, estimator), *summary.describe_generated(estimator))
    weald.save(estimator, output)
    findings = summary.list_warnings(estimator, X, y, evaluation)
    report(*findings, f"Saved the model to {printable(output)}.")
    if page is not None:
        from weald.reporting.page import write_page  # Matplotlib is slow to import.

        write_page(estimator, X, y, page, evaluation, None, seed, [], show_rows)
        report(f"Wrote the report to {printable(page)}.")


def _fit(
    estimator: Any, family: Family, task: Task, data: TrainingTable, y: Any, path: Path
) -> FitData:
    """Say what was read, and fit the whole table. A trial fit would number bad rows otherwise."""
    X, classify = data.X, task is Task.CLASSIFICATION
    rows = FitData.read(X, y, data.weights, data.groups, classify)
    if rows.examples is not None and rows.examples.bounds is not None:
        require_family(family, lambda kind: kind._takes_censored, "learn from censored values")
    report(
        f"Read {count(len(X), 'row')} from {printable(path)}.",
        *summary.describe_inputs(X, estimator),
        summary.describe_target(data.y, estimator),
        *([] if classify else summary.count_inexact(data.y)),
    )
    _note_odd_rows(rows, estimator, X.index.to_numpy() + 1, has_groups=data.groups is not None)
    estimator.fit(X, y, sample_weight=data.weights, groups=data.groups)
    return rows


def _note_odd_rows(rows: FitData, estimator: Any, numbers: Array, *, has_groups: bool) -> None:
    """Point out replicates and outliers. `numbers` counts the rows as the file has them."""
    if rows.groups is not None and not has_groups:
        tell(
            f"the rows repeat only {rows.holdout.count_groups():,} sets of inputs: took each set "
            "as a group, which is held out together (--group)"
        )
    wording = Wording(numbers, "under the header", "--set clip_outliers=false")
    rows.clipped_truth(estimator, wording)


def _check_page(page: Path, output: Path, table: Path) -> None:
    """Raise if the report cannot be written to `page`, or would overwrite another file."""
    check_destination(page)
    if page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report {page} must end in .html")
    if page.resolve() in (output.resolve(), table.resolve()):
        raise ValueError(f"--report {page} would overwrite the model or the table: rename it")
