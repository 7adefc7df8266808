"""A column's cells as words, each distinct one looked at once."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Self

import numpy as np
import pandas as pd

TEXT = pd.StringDtype("pyarrow")


@dataclass(frozen=True)
class Cells:
    """The distinct cells of a column, each labelled by the line on which it first stands.

    A cell that is left out of `words` is missing.
    """

    name: str
    words: pd.Series
    stored: pd.Series  # The values of those that a workbook or Parquet file holds as numbers.
    rows: pd.Index  # For each row of the column, the label of its cell.

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        codes, _ = column.factorize(use_na_sentinel=False)
        firsts = pd.Series(codes).drop_duplicates().index
        values = column.iloc[firsts].dropna()
        stored = values.iloc[:0]
        if not pd.api.types.is_string_dtype(values) or values.dtype == "category":
            values = values.astype(object)
            stored = values[[type(value) in (int, float, Decimal) for value in values]]
            values = values.map(spell)
        words = values.astype(TEXT).str.strip()
        foreign = words.str.contains("[^ -~]")
        words[foreign] = words[foreign].map(tidy).astype(TEXT)
        rows = column.index[firsts][codes]
        return cls(str(column.name), words[words != ""], stored.astype(float), rows)

    def without(self, words: Collection[str]) -> Self:
        return replace(self, words=self.words[~self.words.isin(words)])

    def mostly(self, chosen: pd.Series) -> bool:
        """Whether the chosen words are most of the distinct ones, or fill most of the rows."""
        if not chosen.any():
            return False
        return bool(chosen.mean() > 0.5 or self.spread(chosen.astype("boolean")).mean() > 0.5)

    def spread(self, values: pd.Series) -> pd.Series:
        """The whole column, given a value for each word."""
        return values.reindex(self.rows).reset_index(drop=True)

    def cite(self, chosen: pd.Series) -> str:
        """Where the first of the chosen words stands, to open a message."""
        line = chosen.index[np.argmax(chosen)]
        return f"column {self.name!r} has {quote(self.words[line])} on {self.rows.name} {line}"


def spell(value: object) -> str:
    """A stored value as a text file would have it."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def tidy(word: str) -> str:
    """One spelling for words that look the same: composed accents and ordinary spaces."""
    return re.sub("[\xa0\u2009\u202f]", " ", unicodedata.normalize("NFC", word)).strip()


def quote(word: str) -> str:
    """A word on one line, and short enough for a message."""
    return repr(word if len(word) <= 40 else word[:37] + "...")
