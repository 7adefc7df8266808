"""What the results of explanations share: they print as a table, in a terminal and a notebook."""

import html
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from weald.explain.formatting import figure, shown

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS, _MOST_COLUMNS = 24, 9


class Result(ABC):
    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """Return all of it as a pandas DataFrame."""

    @abstractmethod
    def _summary(self) -> tuple[str, "pd.DataFrame"]:
        """Return a heading, and the table to print under it."""

    def __repr__(self) -> str:
        heading, table = self._printable()
        limits = {"max_rows": _MOST_ROWS, "min_rows": _MOST_ROWS, "max_cols": _MOST_COLUMNS}
        return f"{heading}\n{table.to_string(float_format=figure, **limits)}"

    def _repr_html_(self) -> str:
        """A notebook would take text between dollar signs for a formula, but for these classes."""
        heading, table = self._printable()
        body = table.to_html(float_format=figure, max_rows=_MOST_ROWS, max_cols=_MOST_COLUMNS)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(heading)}</p>{body}</div>'
        )

    def _printable(self) -> tuple[str, "pd.DataFrame"]:
        heading, table = self._summary()
        return heading, table.rename(index=shown, columns=shown)
