"""Read a column as numbers, datetimes or durations, whether its cells are typed values or text."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64, Array
from weald.runtime.state import require
from weald.tables.reading.columns import Column, Labels, column_zone, read_labels, typed_numbers
from weald.tables.reading.levels import plain_text
from weald.tables.reading.parsing import times
from weald.tables.reading.parsing.bounds import split_sign
from weald.tables.reading.parsing.options import NO_VALUE
from weald.tables.reading.scalars import Kind, kind_of, name_zone, seconds, to_level, to_number

PLAIN_NUMBER = re.compile(
    r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?|[iI]nf(?:inity)?)"
)

_ZONE_NAME = re.compile(r"|[+-]\d\d:?\d\d|[A-Z][\w+/-]*")
_BOOLEANS = {"true": "1", "false": "0"}
_REMEDIES = {
    Kind.DATETIME: "; convert them, as with pd.to_datetime(column, unit='s')",
    Kind.DURATION: "; convert them, as with pd.to_timedelta(column, unit='s')",
}


class Notation(NamedTuple):
    """How training wrote a column's values, which settles how later values are read.

    Attributes:
        zone: the time zone of datetimes, "" if they had none, or None if that is not known.
        patterns: the orders of day and month in text, such as %d/%m/%Y.
        decimal: the decimal mark in text, or "" if none was seen.
    """

    zone: str | None = None
    patterns: tuple[str, ...] = ()
    decimal: str = ""

    def to_state(self) -> dict[str, Any]:
        return self._asdict() | {"patterns": list(self.patterns)}

    @classmethod
    def from_state(cls, state: Any) -> Self:
        """Check and undo `to_state`."""
        zone, patterns, decimal = (state[name] for name in cls._fields)
        valid = (zone is None or _ZONE_NAME.fullmatch(zone)) and decimal in ("", ".", ",")
        require(valid and all(isinstance(x, str) for x in patterns), "a notation is invalid")
        return cls(zone, tuple(patterns), decimal)


def read_values(column: Column, kind: Kind, notation: Notation) -> Array:
    """Read a column as numbers or seconds. A cell that is not of this kind is an error."""
    if numbers := typed_numbers(column):
        if (numbers.kind is not kind or kind is Kind.DATETIME) and np.isnan(numbers.values).all():
            return numbers.values
        if numbers.kind is not kind:
            example = numbers.values[~np.isnan(numbers.values)][0]
            raise _wrong_kind_error(numbers.kind, kind, example)
        if kind is Kind.DATETIME:
            _check_zones([column_zone(column)], notation)
        return numbers.values
    return read_cells(read_labels(column), column_zone(column), kind, notation)


def read_cells(labels: Labels, zone: str, kind: Kind, notation: Notation) -> F64:
    """Read a column's distinct cells as numbers or seconds. `zone` is that of its dtype."""
    values, words, zones = np.full(len(labels.distinct), np.nan), {}, set()
    for i, cell in enumerate(labels.distinct):
        if (found := kind_of(cell)) is kind:
            values[i] = to_number(cell)
            zones.add(getattr(cell, "tzinfo", zone) or "")
        elif found is not Kind.CATEGORY:
            raise _wrong_kind_error(found, kind, cell)
        elif (word := to_word(cell)) is not None:
            words[i] = word
    if words:
        values[list(words)], used = read_words(list(words.values()), kind, notation)
        zones.add(used.zone or "")
        for i in (i for i in words if np.isnan(values[i])):
            pattern = "".join(f" like {x}" for x in used.patterns[:1])
            hint = "; only a target can be a bound" * bool(split_sign(words[i])[0])
            raise ValueError(
                f"it holds {words[i]!r}, which is not a {kind.name.lower()}{pattern}{hint}"
            )
    if kind is Kind.DATETIME:
        _check_zones(zones, notation)
    return labels.to_rows(values, np.nan, np.float64)


def to_word(cell: object) -> str | None:
    """Return a cell's plain text, or None if that stands for no value, as "" and "n/a" do."""
    word = plain_text(str(to_level(cell)))
    return None if not word or word in NO_VALUE else word


def read_words(words: Sequence[str], kind: Kind, notation: Notation) -> tuple[F64, Notation]:
    """Return each word's value, or NaN if it is not of this kind, and how they were written."""
    if kind is Kind.DURATION:
        return seconds(times.read_durations(words)), notation
    if kind is Kind.DATETIME:
        try:
            dates = times.read_dates(words, notation.patterns)
        except times.UnclearDateError as error:
            raise ValueError(
                f"it holds {words[error.position]!r}, which {error}; write it as ISO text, such "
                "as 2024-01-31 or 2024-01-31T09:00+01:00, or convert it with pd.to_datetime"
            ) from None
        return seconds(dates.values), Notation(dates.zone, dates.patterns)
    words = [_BOOLEANS.get(word.lower(), word) for word in words]
    if notation.decimal != "," and all(map(PLAIN_NUMBER.fullmatch, words)):
        has_point = any("." in word for word in words)
        return np.array(list(map(float, words))), Notation(decimal="." * has_point)
    from weald.tables.reading.parsing import numbers  # It imports pandas.

    values, decimal = numbers.read_words(words, notation.decimal)
    return values, Notation(decimal=decimal)


def join_zones(zones: Collection[Any]) -> str:
    """Name the zone of a column's times. Either all or none must have one."""
    require(
        all(zones) or not any(zones),
        "it mixes times that have a time zone with times that have none; give each its zone",
    )
    return name_zone(zones)


def _check_zones(zones: Collection[Any], notation: Notation) -> None:
    """Raise unless the times and training's either both have a time zone or both have none."""
    zone = join_zones(zones)
    if not zones or notation.zone is None or bool(zone) == bool(notation.zone):
        return
    if zone:
        raise ValueError(
            f"its times are in the zone {zone}, but those in training had none; give them on "
            "training's clock with no zone, as with column.dt.tz_convert(zone).dt.tz_localize(None)"
        )
    raise ValueError(
        f"its times have no zone, but those in training were in {notation.zone}; add a UTC offset "
        f"or the zone, as with column.dt.tz_localize({notation.zone!r})"
    )


def _wrong_kind_error(found: Kind, kind: Kind, example: object) -> ValueError:
    """Return the error for a column that holds another kind of value than in training."""
    words = f"it holds {found.name.lower()}s"
    if found is Kind.NUMBER:
        words += f", such as {example}"
    remedy = _REMEDIES[kind] if found is Kind.NUMBER else ""
    return ValueError(f"{words}, where {kind.name.lower()}s belong{remedy}")
