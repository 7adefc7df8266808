"""The error for invalid rows, which counts them and names the first."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

from weald.runtime.arrays import Mask

if TYPE_CHECKING:
    import pandas as pd

_lines: ContextVar["pd.Index | None"] = ContextVar("lines", default=None)


def refuse_rows(bad: Mask, problem: str, remedy: str) -> None:
    """Raise an error that counts the bad rows and names the first, if there are any."""
    if bad.any():
        first = f"row {bad.argmax()}, counting from 0"
        if (lines := _lines.get()) is not None and len(lines) == len(bad):
            first = f"on {lines.name} {lines[bad.argmax()]}"
        raise ValueError(
            f"{problem} in {np.count_nonzero(bad)} of {len(bad)} rows; "
            f"the first is {first}. {remedy}"
        )


@contextmanager
def numbering_rows(lines: "pd.Index") -> Iterator[None]:
    """Make `refuse_rows` cite these numbers of a file's lines or rows, within the block."""
    token = _lines.set(lines)
    try:
        yield
    finally:
        _lines.reset(token)
