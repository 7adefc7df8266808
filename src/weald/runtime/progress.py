"""The progress bar of `verbose=True`, on standard error, and the callback that drives it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

ProgressFn: TypeAlias = Callable[[str, int, int | None, str], None]
"""A callback that takes the phase, the steps done, the total steps or None, and a remark."""

listener: ContextVar[ProgressFn | None] = ContextVar("listener", default=None)
"""A callback that replaces every bar while it is set, as on a Dask worker."""


@contextmanager
def progress_bar(shown: bool) -> Iterator[ProgressFn]:
    """Yield the callback to report progress to. If `shown`, each phase gets a bar of its own."""
    if listener.get() or not shown:
        yield listener.get() or (lambda phase, done, total, remark: None)
        return
    from rich import progress  # Slow to import.
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    lines: dict[str, progress.TaskID] = {}
    with progress.Progress(
        "{task.description}", *columns, "{task.fields[remark]}", console=Console(stderr=True)
    ) as bar:

        def report(phase: str, done: int, total: int | None, remark: str) -> None:
            if phase not in lines:
                lines[phase] = bar.add_task(phase, total=total, remark=remark)
            bar.update(lines[phase], completed=done, total=total, remark=remark)

        yield report
