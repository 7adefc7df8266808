"""`ReadOptions`: the user's options for reading a table file, and the words that mean missing."""

from collections.abc import Callable, Sequence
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
"""Words that mean missing among numbers, dates or booleans, but may be levels among text."""

ATTRIBUTE = "weald"
"""The key in a DataFrame's `attrs` under which the reader leaves the options that it was given."""

_NAMED_CHARACTERS = {"tab": "\t", "\\t": "\t", "space": " "}
_CHECKS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "separator": (
        "one ASCII character, tab or space",
        lambda x: len(x.encode()) == 1 and x not in '"\r\n',
    ),
    "header_row": ("a number that counts from 1", lambda x: x >= 1),
    "decimal": ("a point or a comma", lambda x: x in (".", ",")),
    "thousands": ("a point, comma, apostrophe or space", lambda x: x in (".", ",", "'", " ")),
    "date_format": ("a pattern such as %d/%m/%Y", lambda x: "%" in x),
}


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table` and the command line. An unset one is inferred from the file."""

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
        for field, (expected, is_valid) in _CHECKS.items():
            if (given := getattr(self, field)) is not None and not is_valid(given):
                raise ValueError(f"{option(field)} takes {expected}, not {given!r}")
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError(f"{option('decimal')} and {option('thousands')} must differ")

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

    def reject(self, file_format: str, *fields: str) -> None:
        """Raise if one of these options, which mean nothing for the format, was given."""
        for field in fields:
            if getattr(self, field) is not None:
                raise ValueError(f"{option(field)} does not apply to {file_format}: leave it out")
