"""What the reader says, in the terms of its caller: a Python program or the command line."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_REPEATABLE = ("missing", "categorical", "drop")
_names_flags = ContextVar("names_flags", default=False)


class WarningNote(str):
    """A note that cells were left out, or may be misread. In Python only these are warnings."""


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
