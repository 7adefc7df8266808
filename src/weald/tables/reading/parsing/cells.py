"""`Cells`: the distinct cells of a file's column as text, so that each is parsed only once."""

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
    stored: pd.Series  # The cells that a workbook or Parquet file stores as numbers.
    rows: pd.Index  # For each row of the column, the label of its cell.

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """Find the distinct cells of a column that is indexed by line."""
        codes, _ = column.factorize(use_na_sentinel=False)
        firsts = pd.Series(codes).drop_duplicates().index
        values = column.iloc[firsts].dropna()
        stored = values.iloc[:0]
        if not pd.api.types.is_string_dtype(values) or values.dtype == "category":
            values = values.astype(object)
            stored = values[[type(value) in (int, float, Decimal) for value in values]]
            values = values.map(to_text)
        words = values.astype(TEXT).str.strip()
        non_ascii = words.str.contains("[^ -~]")
        words[non_ascii] = words[non_ascii].map(normalise).astype(TEXT)
        rows = column.index[firsts][codes]
        return cls(str(column.name), words[words != ""], stored.astype(float), rows)

    def without(self, words: Collection[str]) -> Self:
        """Return the column with these words as missing."""
        return replace(self, words=self.words[~self.words.isin(words)])

    def mostly(self, chosen: pd.Series) -> bool:
        """Tell whether the chosen words are most of the distinct words, or fill most rows."""
        if not chosen.any():
            return False
        return bool(chosen.mean() > 0.5 or self.to_rows(chosen.astype("boolean")).mean() > 0.5)

    def to_rows(self, values: pd.Series) -> pd.Series:
        """Return a value for each row, given a value for each word."""
        return values.reindex(self.rows).reset_index(drop=True)

    def cite(self, chosen: pd.Series) -> str:
        """Return the start of a message that says where the first chosen word stands."""
        line = chosen.index[np.argmax(chosen)]
        return f"column {self.name!r} has {quote(self.words[line])} on {self.rows.name} {line}"


def to_text(value: object) -> str:
    """Return a stored value as a text file would write it."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def normalise(word: str) -> str:
    """Return a word with composed accents and ordinary spaces, so that lookalikes are equal."""
    return re.sub("[\xa0\u2009\u202f]", " ", unicodedata.normalize("NFC", word)).strip()


def quote(word: str) -> str:
    """Quote a word on one line, shortened for a message."""
    return repr(word if len(word) <= 40 else word[:37] + "...")
