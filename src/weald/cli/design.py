"""`weald design`: search a saved model for the inputs that give a wanted result."""

from typing import Annotated

import typer

import weald
from weald.cli import arguments as args
from weald.cli import design_options
from weald.cli.inputs import as_whole, load_model, write_output
from weald.cli.messages import tell
from weald.design.inverse import MAX_STARTS

_COST = "An input, a target or a sum such as '3*a + b', to make as {} as the wants allow."


def design(
    model: args.ModelPath,
    want: Annotated[
        list[str] | None,
        args.repeated("--want", "GOAL", "Such as 'y=50', 'y>=50', 'y<=50', 'y=40:50' or a class"),
    ] = None,
    probability: args.Probability = None,
    minimize: Annotated[
        str | None, args.option("--minimize", "COST", _COST.format("small"))
    ] = None,
    maximize: Annotated[
        str | None, args.option("--maximize", "COST", _COST.format("large"))
    ] = None,
    fix: args.Fix = None,
    bound: args.Bound = None,
    constraint: args.Constraint = None,
    continuous: args.Continuous = None,
    max_novelty: args.MaxNovelty = None,
    no_relations: args.NoRelations = False,
    exact: Annotated[
        bool, typer.Option("--exact", help="Prove the optimum of hard trees.")
    ] = False,
    time_limit: Annotated[
        float | None, args.option("--time-limit", "SECONDS", "For that proof; by default 60.")
    ] = None,
    interval: Annotated[float, typer.Option(metavar="LEVEL", help="The intervals' level.")] = 0.9,
    starts: Annotated[
        int, typer.Option(metavar="N", min=1, max=MAX_STARTS, help="The number of searches.")
    ] = 32,
    output: args.TableOutput = None,
) -> None:
    """Write the distinct solutions, best first. The exit status is 1 if even the best misses."""
    args.check_output(output, model)
    args.check_level(interval)
    args.check_level(probability, "--probability")
    if not want and minimize is None and maximize is None:
        raise ValueError("give --want, --minimize or --maximize")
    estimator = load_model(model)
    schema, target = estimator.model_.schema, estimator.model_.target
    found = weald.inverse_design(
        estimator,
        design_options.read_wants("--want", target, want or [], probability) or None,
        minimize=design_options.read_cost("--minimize", schema, target, minimize),
        maximize=design_options.read_cost("--maximize", schema, target, maximize),
        **design_options.read_region(schema, fix, bound, constraint, continuous),
        max_novelty="auto" if max_novelty is None else max_novelty,
        relations=not no_relations,
        exact=exact,
        time_limit=time_limit,
        n_starts=starts,
        level=interval,
        random_state=0,
    )
    for note in found.notes:
        tell(note)
    if found.gap is not None:
        tell(f"the proven gap to the optimum is {found.gap:.2%}")
    names = [*schema.labels, *found.candidates.columns[schema.n_columns :]]
    candidates = found.candidates.set_axis(names, axis="columns")
    for k, label in enumerate(target.labels):
        for end in {f"lower_{label}", f"upper_{label}"} & {*names[schema.n_columns :]}:
            candidates[end] = as_whole(candidates[end].to_numpy(), target, k)
    write_output(candidates, output, "candidate")
    if not found.feasible:
        raise typer.Exit(args.OUT_OF_REACH)
