"""Match values to category levels despite differences of spelling, letter case and type."""

import datetime as dt
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property

import numpy as np

from weald.runtime.arrays import Array
from weald.runtime.communicator import LOCAL, Communicator
from weald.tables.reading.columns import Labels
from weald.tables.reading.scalars import Level, sort_key, to_level

TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

_INVISIBLE = "\xad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_TYPOGRAPHY = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2212", "''\"\"----", _INVISIBLE
)
_OTHER_WIDTH = re.compile("[\uff00-\uffef]+")
_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-][0-9]{1,3})?")


class LevelIndex:
    """Finds a value among levels: by its exact spelling, or else by ever looser matches."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self._exact = {level: code for code, level in enumerate(levels)}

    def find(self, value: object) -> int:
        """Return the position of the value's level, or -1 if it matches none or several."""
        level = to_level(value)
        if (code := self._exact.get(level)) is not None:
            return code
        for key, codes in self._fuzzy_indexes:
            if (code := codes.get(key(level))) is not None:
                return code
        return -1

    def could_hold(self, level: Level) -> bool:
        """Tell whether a new level has the type of the known levels: text, or a number."""
        if isinstance(level, str) and any(isinstance(known, str) for known in self._exact):
            return True
        return _is_number(level) and any(map(_is_number, self._exact))

    @cached_property
    def _fuzzy_indexes(self) -> list[tuple[Callable[[Level], Hashable], dict[Hashable, int]]]:
        """Key functions from strict to loose, each with its codes. An ambiguous key has -1."""
        keys: list[Callable[[Level], Hashable]] = [appearance, caseless, _value_key]
        if all(caseless(level) in TRUTH for level in self._exact):
            keys.append(lambda level: TRUTH.get(caseless(level)))
        found = []
        for key in keys:
            codes: dict[Hashable, int] = {}
            for level, code in self._exact.items():
                form = key(level)
                codes[form] = -1 if form in codes else code
            found.append((key, codes))
        return found


def plain_text(text: str) -> str:
    """Return text with single ordinary spaces, composed accents and no invisible characters."""
    if not text.isascii():
        text = _OTHER_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
        text = unicodedata.normalize("NFC", text.translate(_TYPOGRAPHY))
    return " ".join(text.split())


def appearance(level: Level) -> str:
    """Return a key that is equal for levels that nobody tells apart, such as 7.0 and "7 "."""
    if isinstance(level, float):
        with np.errstate(over="ignore"):
            return str(short) if float(short := np.float32(level)) == level else f"{level:.15g}"
    text = plain_text(str(level))
    if text.endswith(".0") and _WHOLE_FLOAT.fullmatch(text):
        return text[:-2]
    return text.lower() if len(text) < 6 and text.lower() in ("true", "false") else text


def caseless(level: Level) -> str:
    """Return the `appearance` of a level, with letter case ignored."""
    return appearance(level).casefold()


def count_levels(labels: Labels, rows: Array | None, comm: Communicator) -> Counter[Level]:
    """Count the rows of each exact spelling, among `rows` (None is all). Collective."""
    counts: Counter[Level] = Counter()
    for label, count in zip(labels.distinct, labels.counts(rows).tolist(), strict=True):
        if count:
            counts[to_level(label)] += count
    return comm.allreduce(counts, _add_counts)


def _add_counts(parts: list[Counter[Level]]) -> Counter[Level]:
    return sum(parts[1:], parts[0])


def merge_spellings(counts: Mapping[Level, int]) -> tuple[Level, ...]:
    """Return the sorted levels among some spellings, each as it is most often spelt.

    Letter case tells levels apart, as in Co and CO, unless all but one form are rare typos.
    """
    spellings = sorted(counts, key=sort_key)
    if not spellings or not isinstance(spellings[-1], str):
        return tuple(spellings)
    alike: dict[str, list[Level]] = defaultdict(list)
    for spelling in spellings:
        alike[caseless(spelling)].append(spelling)
    merged = {x for forms in alike.values() if len(forms) > 1 for x in _variants(forms, counts)}
    return tuple(spelling for spelling in spellings if spelling not in merged)


def merge_labels(labels: Labels) -> Labels:
    """Return a column in which the spellings of each level have one code."""
    if labels.distinct.dtype.kind not in "OSTU" or tuple in map(type, labels.distinct):
        return labels
    levels = merge_spellings(count_levels(labels, None, LOCAL))
    codes = list(map(LevelIndex(levels).find, labels.distinct))
    return Labels(labels.to_rows(codes, -1, np.int64), np.array(levels, object))


def _variants(spellings: list[Level], counts: Mapping[Level, int]) -> set[Level]:
    """Return the spellings to merge away, among some that differ only in letter case."""
    commonest: dict[str, Level] = {}
    totals: Counter[str] = Counter()
    for spelling in sorted(spellings, key=lambda x: -counts[x]):
        commonest.setdefault(form := appearance(spelling), spelling)
        totals[form] += counts[spelling]
    (top, n_top), *others = totals.most_common()
    max_typos = min(2 + max(math.sqrt(n_top), n_top / 20), max(n_top / 3, n_top > 1))
    are_typos = all(count <= max_typos for _, count in others)
    return set(spellings) - ({commonest[top]} if are_typos else set(commonest.values()))


def _is_number(level: Level) -> bool:
    return not isinstance(level, str) or isinstance(_value_key(level), Decimal)


def _value_key(level: Level) -> Hashable:
    """Return a key that is equal for "007" and 7, or for two ISO spellings of one time."""
    text = caseless(level)
    if text in ("true", "false"):
        return Decimal(TRUTH[text])
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    with suppress(ValueError):
        moment = dt.datetime.fromisoformat(text.upper())
        return moment.replace(tzinfo=moment.tzinfo or dt.UTC)
    return text
