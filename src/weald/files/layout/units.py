"""Tell a row of units, or a second row of names, from the first row of data under a header."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from weald.files.layout.rows import is_numeric
from weald.tables.reading.parsing.options import MISSING

_SYMBOL = (
    "[pnuµμmcdhkMG]?(?:g|m|L|l|mol|M|s|Pa|N|J|Wh?|V|Ah?|Hz|Ω|S|K|bar|cal|eV|U|B|t)"
    r"|[°º] ?[CFK]?|deg ?[CF]?|[℃℉ÅCFThd%‰$€£¥]|(?:wt|vol|at|mol)\.? ?%|[kM]?(?:USD|EUR|GBP|CHF)"
    "|(?i:ppm|ppb|psi|ksi|atm|torr|mmhg|rpm|bpm|dB|lbs?|oz|ft|in|yd|mi|gal|mph|kph|hp|ha|cc|cP|rad"
    "|equiv|eq|pcs|ea|hrs?|mins?|secs?|wks?|mo|yrs?|sq ?ft|percent|pct|count|celsius|kelvin"
    "|(?:second|minute|hour|day|week|month|year|degree|dollar|euro|gram|tonne|metre|meter|litre"
    "|liter|mile|point)s?)"
)
_FACTOR = rf"(?:\d+ ?)?(?:{_SYMBOL})(?:\^?[-⁻]?[1-4¹²³])?"
_UNIT = re.compile(rf"(?:1?/)?{_FACTOR}(?:(?: ?[/·*.] ?| | per )\(?{_FACTOR}\)?)*")
_BRACKETED = re.compile(r"[(\[](.*)[)\]]")
_SCALE = re.compile(r"[(\[]\d+ ?- ?\d+[)\]]")  # Such as (1-5).
_DASH = re.compile("[-\u2013\u2014]+")
_LABEL = re.compile(  # What a row of units says of a column that has none.
    r"(?i)units?:?|text|string|name|label|id|code|category|date|time|utc|[ymdhs]{2,4}[-/.:].*"
    r"|(?:y|yes|true) ?/ ?(?:n|no|false)"
)
_NO_VALUE = re.compile(r"(?i)[<>#].*|n[./]? ?[ad]\.?|\?+|[+-]?inf|none|missing|unknown|blank|bdl")


@dataclass(frozen=True)
class WordRow:
    """A row with no number or date in it, above rows that have some."""

    above_values: dict[int, str]
    """Its words in the columns of numbers or dates, by position, less those that mean missing."""
    above_text: list[str]
    recurring: set[str]
    """Its words that recur further down their columns, as only data does."""

    @classmethod
    def of(
        cls, row: Sequence[str], below: Sequence[Sequence[str]], missing: Collection[str]
    ) -> Self | None:
        """Describe a row, or return None if it holds a value or has no values below it."""

        def means_missing(word: str) -> bool:
            return word in MISSING or word in missing or bool(_NO_VALUE.fullmatch(_unbracket(word)))

        if any(is_numeric(word) and not _SCALE.fullmatch(word) for word in row):
            return None
        found, has_values = cls({}, [], set()), False
        for j, word in enumerate(row):
            cells = [other[j].strip() for other in below if j < len(other)]
            filled = [cell for cell in cells if cell and not means_missing(cell)]
            n_values = sum(map(is_numeric, filled))
            has_values |= 2 * n_values > len(filled)
            if word and word in cells:
                found.recurring.add(word)
            if word and not means_missing(word):
                if filled and 2 * n_values <= len(filled):
                    found.above_text.append(word)
                else:
                    found.above_values[j] = word
        return found if has_values else None

    def are_units(self) -> bool:
        """Tell whether the row has an unmistakable unit, or else nothing that data would have."""
        words = set(self.above_values.values())
        # One letter may be a flag, and nm and ns may be "not measured" and "not sampled".
        plain = (word for word in words - self.recurring if _UNIT.fullmatch(_unbracket(word)))
        if any(not re.fullmatch("[A-Za-z]|n[ms]", _unbracket(word)) for word in plain):
            return True
        if self.recurring or not all(_LABEL.fullmatch(x) or _is_marker(x) for x in self.above_text):
            return False
        return len(words) > 1 or any(map(is_unit, words))


def is_unit(word: str) -> bool:
    return bool(_UNIT.fullmatch(word) or _is_marker(word))


def _is_marker(word: str) -> bool:
    """Tell whether a word is a dash or is in brackets, as cells in a row of units often are."""
    return bool(_DASH.fullmatch(word) or _BRACKETED.fullmatch(word))


def _unbracket(word: str) -> str:
    return _BRACKETED.sub(r"\1", word)
