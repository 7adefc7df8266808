"""The `weald` command line: its entry point, its list of commands and its handling of errors."""

import importlib
import inspect
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import weald
from weald.cli.messages import report, tell
from weald.runtime.warning import once
from weald.tables.reading.parsing.messages import naming_flags

_USER_ERROR, _INTERRUPTED = 2, 130
# Typer's own base class for errors of usage has had different homes in different releases.
_UsageError: Any = typer.BadParameter.__base__

# Each is the function of its name in the module of its name. Its docstring continues this line.
_COMMANDS = {
    "fit": "Fit a model to a table, score it, and save it.",
    "predict": "Add a model's predictions to a table.",
    "explain": "Add each column's part in each prediction.",
    "show": "Print a model that can be read, as rules, a tree or an equation.",
    "design": "Find the inputs that give a wanted result.",
    "plan": "Write the first experiments of a campaign to a sheet.",
    "suggest": "Pick the next batch of experiments.",
    "convert": "Save a model of LightGBM, XGBoost or CatBoost as one of weald's.",
    "compress": "Cut a forest or a booster to a budget of leaves.",
    "warmup": "Compile now, so that no later command or program waits.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake gets one line, and status 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # A service may start a command with these closed.
    sys.stdout, sys.stderr = (x or Path(os.devnull).open("w") for x in (sys.stdout, sys.stderr))  # noqa: SIM115
    try:
        app = _build_app(next((word for word in arguments if word in _COMMANDS), None))
        with warnings.catch_warnings(), naming_flags(), once():
            warnings.showwarning = lambda message, *details: tell(f"warning: {message}")
            return app(arguments, prog_name="weald", standalone_mode=False) or 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except _UsageError as error:
        cause = error.format_message()
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, FloatingPointError, MemoryError) as error:
        cause = str(error) or "out of memory"
    tell(f"error: {cause}")
    return _USER_ERROR


def _build_app(chosen: str | None) -> typer.Typer:
    """Build the Typer app. Only the chosen command is imported, as each takes a second or two."""
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_weald)
    for name, summary in _COMMANDS.items():
        module = importlib.import_module(f"weald.cli.{name}") if name == chosen else None
        command = getattr(module, name) if module else lambda: None
        app.command(name, help=f"{summary}\n\n{inspect.getdoc(command) or ''}")(command)
    return app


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
