"""`weald design`."""

from typing import Annotated, Any

import typer

import weald
from weald.cli import arguments as args
from weald.cli import files, wishes
from weald.cli.messages import count, printable, tell
from weald.design.inverse import MAX_STARTS
from weald.estimators.soft_base import SoftEstimator

_OUT_OF_REACH = 1


def _repeated(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{meaning}; repeatable.", show_default=False)


def design(
    model: args.ModelPath,
    want: Annotated[list[str], _repeated("--want", "TARGET=VALUE", "A value or a class to reach")],
    fix: Annotated[list[str] | None, _repeated("--fix", "COLUMN=VALUE", "An input to hold")] = None,
    bound: Annotated[
        list[str] | None,
        _repeated("--bound", "COLUMN=LOW:HIGH", "An input's range, or with COLUMN=A,B its levels"),
    ] = None,
    constraint: Annotated[
        list[str] | None, _repeated("--constraint", "SUM", "Such as 'a + b = 1' or 'a - 2*b <= 0'")
    ] = None,
    continuous: Annotated[
        list[str] | None,
        _repeated("--continuous", "COLUMN", "An input that was whole in training, but need not be"),
    ] = None,
    interval: Annotated[float, typer.Option(metavar="LEVEL", help="The intervals' level.")] = 0.9,
    starts: Annotated[
        int, typer.Option(metavar="N", min=1, max=MAX_STARTS, help="The number of searches.")
    ] = 32,
    output: args.TableOutput = None,
) -> None:
    """Find the inputs that give a wanted result.

    It takes a soft tree or a soft forest, and writes the distinct solutions, best first. The exit
    status is 1 if even the best misses.
    """
    files.check_writable(output)
    args.protect_inputs(output, model)
    args.check_level(interval)
    estimator = weald.load(model)
    if not isinstance(estimator, SoftEstimator):
        raise ValueError(
            f"{model} holds a {type(estimator).__name__}, and design needs gradients: "
            "fit with --model soft-forest"
        )
    schema = estimator.model_.schema
    found = weald.inverse_design(
        estimator,
        wishes.read_wants(estimator.model_.target, want),
        bounds=wishes.read_bounds(schema, bound or []),
        fixed=wishes.read_fixed(schema, fix or []),
        constraints=[wishes.read_constraint(schema, text) for text in constraint or []],
        integer=wishes.read_whole(schema, continuous) if continuous else None,
        n_starts=starts,
        level=interval,
        random_state=0,
    )
    table, labels = found.candidates, [schema.label(j) for j in range(schema.n_columns)]
    files.write_table(table.set_axis([*labels, *table.columns[len(labels) :]], axis=1), output)
    if output is not None:
        tell(f"wrote {count(len(table), 'candidate')} to {printable(output)}")
    if not found.feasible:
        raise typer.Exit(_OUT_OF_REACH)
