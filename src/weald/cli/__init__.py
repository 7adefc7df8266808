"""The `weald` command."""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import weald
from weald.cli.design import design
from weald.cli.explain import explain
from weald.cli.fit import fit
from weald.cli.messages import report, tell
from weald.cli.predict import predict
from weald.cli.suggest import suggest
from weald.cli.warmup import warmup

_MISTAKE = 2
# Typer's own base class for errors of usage has had different homes in different releases.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (fit, predict, explain, design, suggest, warmup):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _weald(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Fit decision-tree models to tables, predict and explain with them, and plan experiments."""
    if version:
        report(f"weald {weald.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        report(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake gets one line, and status 2.

    Typer itself turns Ctrl-C into status 130.
    """
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *details: tell(f"warning: {message}")
            return app(arguments, prog_name="weald", standalone_mode=False) or 0
    except _UsageError as error:
        cause = error.format_message()
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, FloatingPointError, MemoryError) as error:
        cause = str(error) or "out of memory"
    tell(f"error: {cause}")
    return _MISTAKE
