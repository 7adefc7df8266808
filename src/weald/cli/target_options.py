"""Read the options of `weald fit` that say what its targets mean: `--support` and `--event`."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from weald.cli.messages import tell
from weald.tables.bad_rows import refuse_rows
from weald.tables.names import quote_list
from weald.tables.reading.levels import TRUTH, caseless
from weald.tables.targets.censoring import censored, read_ends
from weald.tables.targets.support import parse_support

_ANSWERS = TRUTH | {"y": True, "t": True, "n": False, "f": False}
_OUTCOMES = {
    **dict.fromkeys(("event", "dead", "died", "death", "deceased", "failed", "failure"), True),
    **dict.fromkeys(("no event", "censored", "alive", "living", "survived", "suspended"), False),
}
_NAMES_NO_EVENT = re.compile(r"(?i)censored|cnsr|alive|living|survived|survivor")


def read_support(texts: Sequence[str], targets: Sequence[str]) -> dict[str, Any]:
    """Parse each `--support` into the `support` of a target. One with no name is for the rest."""
    given: dict[str, Any] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if name and name not in targets:
            raise ValueError(f"--support: {name!r} is not a target; give {quote_list(targets)}")
        if name in given:
            raise ValueError("--support is given twice for a target: write TARGET=RANGE for each")
        given[name] = _parse_range(value)
    return {name: given.get(name, given.get("", "auto")) for name in targets}


def _parse_range(text: str) -> Any:
    support: Any = text.lower()
    with suppress(ValueError):
        support = tuple(float(x) if x.strip() else None for x in text.split(":"))
    if support != "auto" and parse_support(support) is None:
        raise ValueError(
            "--support takes count, real, auto, a range from low to high such as 0:100 or 0:, "
            f"or one of whole numbers such as 1:5:1, not {text!r}"
        )
    return support


def survival_times(times: pd.Series, status: pd.Series, event_values: Sequence[str]) -> pd.Series:
    """Return the times as a censored target: with no event, a time is only a lower bound."""
    ends = read_ends(times, f"the time {times.name!r}")
    is_negative = np.asarray(((ends < 0) & np.isfinite(ends)).any(axis=1))
    refuse_rows(is_negative, f"The time {times.name!r} is negative", "Correct those rows.")
    remedy = "Write in whether the event happened, or delete those rows."
    refuse_rows(status.isna().to_numpy(), f"The event {status.name!r} is missing", remedy)
    values = sorted(status.unique())
    events = _choose_events(str(status.name), values, event_values)
    others = [x for x in values if x not in events]
    tell(
        f"in column {status.name!r}, took {quote_list(events) or 'nothing'} as the event and "
        f"{quote_list(others) or 'nothing'} as censored (--event-value)"
    )
    low = pd.Series(ends[:, 0], times.index, name=times.name)
    y: pd.Series = censored(low, np.where(status.isin(events), ends[:, -1], np.inf))
    return y


def _choose_events(name: str, values: list[str], given: Sequence[str]) -> list[str]:
    """Return the values of a column that mean the event: those given, or else the obvious ones."""
    if absent := [x for x in given if caseless(x) not in map(caseless, values)]:
        raise ValueError(
            f"--event-value: column {name!r} has no {absent[0]!r}, only {quote_list(values)}"
        )
    if given:
        return [x for x in values if caseless(x) in map(caseless, given)]
    # Under a name such as "censored", yes would mean that there was no event.
    meanings = _OUTCOMES if _NAMES_NO_EVENT.search(name) else _OUTCOMES | _ANSWERS
    if not all(caseless(x) in meanings for x in values):
        raise ValueError(
            f"--event: column {name!r} has {quote_list(values)}: say which means that the event "
            f"happened, as in --event-value {shlex.quote(values[0])}"
        )
    return [x for x in values if meanings[caseless(x)]]
