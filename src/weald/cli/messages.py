"""Print the commands' reports to standard output, and their remarks to standard error."""

import sys
from typing import TextIO

from weald.runtime.files import silence


def report(*lines: str) -> None:
    """Print part of a command's report on standard output."""
    _write(sys.stdout, "\n".join(lines))


def tell(message: str) -> None:
    """Print a remark, on one line, on standard error."""
    _write(sys.stderr, f"weald: {printable(' '.join(message.splitlines()))}")


def _write(stream: TextIO, text: str) -> None:
    """Print text. A closed pipe, an unencodable letter or a full disk never stops the command."""
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        silence(stream)
        if stream is not sys.stderr and not isinstance(error, BrokenPipeError):
            tell(f"warning: standard output: {error.strerror}")


def printable(text: object) -> str:
    """Escape control characters, so that a file's text cannot control the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
