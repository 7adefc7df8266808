"""The file reader's notes, and how its messages spell an option in Python or as a flag."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_REPEATABLE = ("missing", "categorical", "drop")
_names_flags = ContextVar("names_flags", default=False)


class WarningNote(str):
    """A note that cells were left out or may be misread. `read_table` warns of these alone."""


class Notes(list[str]):
    """What the reader decided or skipped in one file, a line for each."""

    def warn(self, note: str, *, serious: object = True) -> None:
        """Add a `WarningNote`, or an ordinary note if it is not `serious`."""
        self.append(WarningNote(note) if serious else note)


def option(name: str, value: str | int | None = None) -> str:
    """Spell a reading option as the caller would type it: `decimal=','` or `--decimal ,`."""
    if _names_flags.get():
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None else f"{flag} {shlex.quote(str(value))}"
    return f"{name}=" if value is None else f"{name}={[value] if name in _REPEATABLE else value!r}"


@contextmanager
def naming_flags() -> Iterator[None]:
    """Make `option` spell the command line's flags, within the block."""
    token = _names_flags.set(True)
    try:
        yield
    finally:
        _names_flags.reset(token)
