"""What a user can say about a table file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any, Self

from weald.runtime.state import require
from weald.tables.reading.parsing.messages import option

SPREADSHEET_ERRORS = frozenset(
    {"#CALC!", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!"}
)
MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null"})
MISSING |= SPREADSHEET_ERRORS
NO_VALUE = MISSING | {"None", "none", "na", "NAN", "Null", "?"}
"""These may be levels of a text column, but cannot be numbers, dates or truth values."""

ATTRIBUTE = "weald"
"""The key in a DataFrame's `attrs` under which the reader leaves the options that it was given."""

_NAMED_CHARACTERS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """Each field stands for the flag of its name. What is left unset is found from the file."""

    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    thousands: str | None = None
    missing: Sequence[str] = ()
    categorical: Sequence[str] = ()
    date_format: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for field in ("separator", "thousands"):
            given = getattr(self, field)
            object.__setattr__(self, field, _NAMED_CHARACTERS.get(given, given))
        if self.separator is not None and (
            len(self.separator.encode()) != 1 or self.separator in '"\r\n'
        ):
            raise ValueError(
                f"{option('separator')} takes one ASCII character, tab or space, "
                f"not {self.separator!r}"
            )
        if self.header_row is not None and self.header_row < 1:
            raise ValueError(
                f"{option('header_row')} counts from 1, so it cannot be {self.header_row}"
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"{option('decimal')} takes a point or a comma, not {self.decimal!r}")
        if self.thousands not in (None, ".", ",", "'", " "):
            raise ValueError(
                f"{option('thousands')} takes a point, comma, apostrophe or space, "
                f"not {self.thousands!r}"
            )
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError(f"{option('decimal')} and {option('thousands')} must differ")
        if self.date_format is not None and "%" not in self.date_format:
            raise ValueError(
                f"{option('date_format')} takes a pattern such as %d/%m/%Y, "
                f"not {self.date_format!r}"
            )

    def to_state(self) -> dict[str, Any]:
        """Return the options that are set, as JSON values."""
        given = {name: value for name, value in asdict(self).items() if value}
        return {name: x if isinstance(x, str | int) else list(x) for name, x in given.items()}

    @classmethod
    def from_state(cls, state: Any) -> Self:
        """Check and undo `to_state`."""
        lists = {name: tuple(state.get(name, ())) for name in ("missing", "categorical")}
        words = [x for name, x in state.items() if name not in (*lists, "header_row")]
        words += chain(*lists.values())
        require(all(isinstance(x, str) for x in words), "a reading option is not text")
        return cls(**state | lists)

    def refuse(self, file_format: str, *fields: str) -> None:
        """Raise if one of these options, which mean nothing for the format, was given."""
        for field in fields:
            if getattr(self, field) is not None:
                raise ValueError(f"{option(field)} does not apply to {file_format}")
