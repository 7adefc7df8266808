"""The base class of explanations, which prints them as a table in a terminal or a notebook."""

import html
from abc import ABC, abstractmethod

import pandas as pd

from weald.tables.formatting import format_name, format_number

_MAX_ROWS, _MAX_COLUMNS = 24, 9


class Result(ABC):
    """A result that prints as a heading over a table."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return the whole result as a pandas DataFrame."""

    @abstractmethod
    def _summary(self) -> tuple[str, pd.DataFrame]:
        """Return a heading, and the table to print under it."""

    def __repr__(self) -> str:
        heading, table = self._printable()
        limits = {"max_rows": _MAX_ROWS, "min_rows": _MAX_ROWS, "max_cols": _MAX_COLUMNS}
        return f"{heading}\n{table.to_string(float_format=format_number, **limits)}"

    def _repr_html_(self) -> str:
        """Return HTML whose classes keep a notebook from reading "$a$" as a formula."""
        heading, table = self._printable()
        body = table.to_html(float_format=format_number, max_rows=_MAX_ROWS, max_cols=_MAX_COLUMNS)
        caption = f"<p>{html.escape(heading)}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{caption}{body}</div>'

    def _printable(self) -> tuple[str, pd.DataFrame]:
        heading, table = self._summary()
        return heading, table.rename(index=format_name, columns=format_name)
