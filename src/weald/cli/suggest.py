"""`weald suggest`: pick the next batch of experiments by a saved model's expected improvement."""

from pathlib import Path
from typing import Annotated, Any

import typer

import weald
from weald import files
from weald.cli import arguments as args
from weald.cli import design_options
from weald.cli.inputs import load_model, read_inputs, write_output
from weald.design.suggest import MAX_BATCH
from weald.tables.frames import add_columns

_RESULT_COLUMNS = "mean", "std", "expected_improvement"


@args.reads_tables
def suggest(
    model: args.ModelPath,
    maximize: Annotated[str | None, args.option("--maximize", "TARGET", "What to raise.")] = None,
    minimize: Annotated[str | None, args.option("--minimize", "TARGET", "What to lower.")] = None,
    n: Annotated[
        int, typer.Option("-n", metavar="N", min=1, max=MAX_BATCH, help="The size of the batch.")
    ] = 8,
    candidates: Annotated[
        Path | None, args.option("--candidates", "TABLE", "Experiments to pick from.")
    ] = None,
    measured: Annotated[
        Path | None, args.option("--measured", "TABLE", "Experiments not to pick again.")
    ] = None,
    best: Annotated[
        float | None, args.option("--best", "VALUE", "The value to beat; by default the best yet.")
    ] = None,
    fix: args.Fix = None,
    bound: args.Bound = None,
    constraint: args.Constraint = None,
    continuous: args.Continuous = None,
    max_novelty: args.MaxNovelty = None,
    output: args.TableOutput = None,
    *,
    options: files.ReadOptions,
) -> None:
    """Choose the experiments most likely to beat the best result so far, from a table of candidates
    or else from the inputs' ranges.
    """
    tables = [path for path in (candidates, measured) if path is not None]
    args.check_output(output, model, *tables)
    if options != files.ReadOptions() and not tables:
        raise ValueError("the options for reading a file need --candidates or --measured")
    if (maximize is None) == (minimize is None):
        raise ValueError("give either --maximize or --minimize, with a target's name")
    if continuous and candidates is not None:
        raise ValueError("--continuous has no effect with --candidates: leave it out")
    estimator = load_model(model)
    schema, target = estimator.model_.schema, estimator.model_.target
    flag, name = ("--minimize", minimize) if maximize is None else ("--maximize", maximize)
    k = design_options.find(flag, str(name), target.labels)
    request: dict[str, Any] = {flag[2:]: target.names[k] if target.names else k}
    read = {x: read_inputs(schema, x, options, target.labels[k]) for x in dict.fromkeys(tables)}
    for file, X in read.values():
        if target.names and target.labels[k] in file.frame:
            X[target.names[k]] = file.frame[target.labels[k]]
    if measured is not None:
        request["measured"] = read[measured][1]
    if candidates is not None:
        file, request["candidates"] = read[candidates]
        schema = schema.extended_to(request["candidates"])
    request |= design_options.read_region(schema, fix, bound, constraint, continuous)
    batch = weald.suggest(
        estimator, n=n, best=best, max_novelty=max_novelty, random_state=0, **request
    )
    rows = batch.iloc[:, : schema.n_columns].set_axis(schema.labels, axis="columns")
    if candidates is not None:
        rows = file.copy_for(typed_format=files.stores_types(output)).loc[batch.index].copy()
    results = batch.iloc[:, -len(_RESULT_COLUMNS) :].to_numpy().T
    add_columns(rows, zip(_RESULT_COLUMNS, results, strict=True))
    write_output(rows, output, "experiment")
    if batch.empty:
        raise typer.Exit(args.OUT_OF_REACH)
