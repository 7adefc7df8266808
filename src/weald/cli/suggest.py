"""`weald suggest`: pick the next batch of experiments, from a campaign's sheet or a saved model."""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

import weald
from weald import files
from weald.cli import arguments as args
from weald.cli import design_options
from weald.cli.campaign import Campaign
from weald.cli.inputs import load_model, read_inputs, write_output
from weald.cli.messages import printable, tell
from weald.design.experiments.suggest import MAX_BATCH
from weald.models.model import Model
from weald.runtime.state import require as check
from weald.tables.formatting import count
from weald.tables.frames import add_columns


@args.reads_tables
def suggest(
    source: Annotated[
        Path, typer.Argument(metavar="SHEET|MODEL", help="A table of experiments, or a model.")
    ],
    maximize: Annotated[
        list[str] | None, args.repeated("--maximize", "RESULT", "What to raise")
    ] = None,
    minimize: Annotated[
        list[str] | None, args.repeated("--minimize", "RESULT", "What to lower")
    ] = None,
    require: Annotated[
        list[str] | None, args.repeated("--require", "RANGE", "Such as 'impurity<=0.05'")
    ] = None,
    n: Annotated[
        int, typer.Option("-n", metavar="N", min=1, max=MAX_BATCH, help="The size of the batch.")
    ] = 8,
    candidates: Annotated[
        Path | None, args.option("--candidates", "TABLE", "Experiments to pick from.")
    ] = None,
    measured: Annotated[
        Path | None, args.option("--measured", "TABLE", "With a model, the experiments so far.")
    ] = None,
    best: Annotated[
        float | None, args.option("--best", "VALUE", "The value to beat; by default the best yet.")
    ] = None,
    factor: args.Factor = None,
    drop: Annotated[
        list[str] | None, args.repeated("--drop", "COLUMN", "A sheet's column that is no input")
    ] = None,
    fix: args.Fix = None,
    bound: args.Bound = None,
    constraint: args.Constraint = None,
    continuous: args.Continuous = None,
    max_novelty: args.MaxNovelty = None,
    no_relations: args.NoRelations = False,
    output: args.TableOutput = None,
    *,
    options: files.ReadOptions,
) -> None:
    """A sheet is learnt from, and gets the batch under its rows, or its copy at -o does. Rows with
    no result count as under way. For a saved model, the batch is the output.
    """
    is_sheet, campaign = source.suffix.lower() in files.TABLE_SUFFIXES, None
    tables = [path for path in (candidates, measured) if path is not None]
    args.check_output(output, *tables, *[source] * (not is_sheet))
    goals = {"maximize": maximize or [], "minimize": minimize or []}
    check(maximize or minimize, "give --maximize or --minimize, with a target's name")
    check(
        not (continuous and candidates),
        "--continuous has no effect with --candidates: leave it out",
    )
    if is_sheet:
        check(measured is None, "--measured is for a model: a sheet holds its own experiments")
        inputs = (
            None
            if candidates is None
            else list(files.read_file(candidates, options, kinds={}).frame)
        )
        names = [*goals["maximize"], *goals["minimize"]]
        campaign = Campaign.read(
            source, options, names, require or [], factor or [], drop or [], inputs
        )
        estimator, constraint = campaign.fit(), [*campaign.constraints, *(constraint or [])]
    else:
        check(
            not (factor or drop), "--factor and --drop are for a sheet: with a model, use --bound"
        )
        is_plain = tables or options == files.ReadOptions()
        check(is_plain, "the options for reading a file need --candidates or --measured")
        estimator = load_model(source)
    schema, target = estimator.model_.schema, estimator.model_.target
    keys = target.names or range(target.n_outputs)
    request: dict[str, Any] = {
        way: [keys[design_options.find(f"--{way}", name, target.labels)] for name in names]
        for way, names in goals.items()
    }
    request["require"] = design_options.read_wants("--require", target, require or [], None) or None
    if measured is not None:
        request["measured"] = _read(estimator.model_, measured, options)[1]
    if candidates is not None:
        file, request["candidates"] = _read(estimator.model_, candidates, options)
        schema = schema.extended_to(request["candidates"])
    elif campaign is not None:
        schema = campaign.with_levels(schema)
    request |= design_options.read_region(schema, fix, bound, constraint, continuous)
    request["relations"] = not no_relations
    is_pool = is_sheet and candidates is not None and source.samefile(candidates)
    if campaign is not None:
        request = campaign.complete(request, continuous or [], is_pool)
    novelty = "auto" if max_novelty is None else max_novelty
    batch = weald.suggest(estimator, n=n, best=best, max_novelty=novelty, random_state=0, **request)
    for note in batch.attrs.get("notes", ()):
        tell(note)

    n_given = schema.n_columns if candidates is None else request["candidates"].shape[1]
    rows = batch.iloc[:, : schema.n_columns].set_axis(schema.labels, axis="columns")
    if candidates is not None:
        is_typed = files.stores_types(None if is_sheet else output)
        rows = file.copy_for(typed_format=is_typed).loc[batch.index].copy()
    add_columns(rows, ((name, x.to_numpy()) for name, x in batch.iloc[:, n_given:].items()))
    is_added = is_sheet and not is_pool
    write_output(rows, None if is_added else output, "experiment")
    if batch.empty:
        raise typer.Exit(args.OUT_OF_REACH)
    if campaign is not None and is_added:
        campaign.add(batch, output or source)
        tell(f"added {count(len(batch), 'experiment')} to {printable(output or source)}")


def _read(
    model: Model, path: Path, options: files.ReadOptions
) -> tuple[files.TableFile, pd.DataFrame]:
    """Return a file, and from it the model's inputs and any of its targets."""
    file, X = read_inputs(model.schema, path, options, model.target.labels)
    for name, label in zip(model.target.names or (), model.target.labels, strict=False):
        if label in file.frame:
            X[name] = file.frame[label]
    return file, X
