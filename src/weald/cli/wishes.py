"""From the text of `weald design`'s options to the arguments of `inverse_design`.

Names may hold any character, so they are found by looking for those that the model has.
"""

import difflib
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from weald.tables.names import listed
from weald.tables.scalars import Kind, Level
from weald.tables.schema import Schema
from weald.tables.targets import Target

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def read_wants(target: Target, texts: Iterable[str]) -> dict[Any, Any]:
    keys = target.names or range(target.n_outputs)
    return {
        keys[k]: _level("--want", text, list(target.codes))
        if target.classifies
        else _number("--want", text)
        for k, text in _assignments("--want", texts, target.labels).items()
    }


def read_fixed(schema: Schema, texts: Iterable[str]) -> dict[Any, Any]:
    found = _assignments("--fix", texts, _labels(schema))
    return {_key(schema, j): _value("--fix", schema, j, text) for j, text in found.items()}


def read_bounds(schema: Schema, texts: Iterable[str]) -> dict[Any, Any]:
    bounds = {}
    for j, text in _assignments("--bound", texts, _labels(schema)).items():
        if schema.is_categorical[j]:
            parts = _split_levels(text, [str(level) for level in schema.levels[j]])
        elif len(parts := text.split(".." if ".." in text else ":")) != 2 or "..." in text:
            raise ValueError(f"--bound takes COLUMN=LOW:HIGH or COLUMN=LOW..HIGH, not {text!r}")
        bounds[_key(schema, j)] = [_value("--bound", schema, j, part.strip()) for part in parts]
    return bounds


def read_whole(schema: Schema, continuous: Iterable[str]) -> list[Any]:
    freed = {_find("--continuous", name, _labels(schema)) for name in continuous}
    return [_key(schema, j) for j in range(schema.n_columns) if schema.whole[j] and j not in freed]


def read_constraint(
    schema: Schema, text: str
) -> tuple[dict[Any, float], float | None, float | None]:
    """Read two sums of numbers, columns and NUMBER*COLUMN, with =, <= or >= between them."""
    labels = _labels(schema)
    names = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    term = re.compile(
        r"\s*(<=|>=|==?)?\s*([+-])?\s*"
        rf"(?:(?:({_NUMBER})\s*\*\s*)?({names})|({_NUMBER}))\s*(?=[-+<>=]|$)"
    )
    weights: dict[Any, float] = {}
    relation, limit, start = "", 0.0, 0
    while start < len(text) or not relation:
        found = term.match(text, start)
        if found is None or (found[1] and (relation or not start)):
            fault = f"cannot be read at {text[start:].strip()!r}" if text[start:] else "ends early"
            raise ValueError(
                f"--constraint {text!r} {fault}: write it like 'a + 2*b <= 1', with the columns "
                f"{listed(labels)}"
            )
        relation, start = found[1] or relation, found.end()
        sign = (-1 if found[2] == "-" else 1) * (-1 if relation else 1)
        if found[4] is None:
            limit -= sign * float(found[5])
        else:
            key = _key(schema, labels.index(found[4]))
            weights[key] = weights.get(key, 0.0) + sign * float(found[3] or 1)
    return weights, None if relation == "<=" else limit, None if relation == ">=" else limit


def _labels(schema: Schema) -> list[str]:
    return [schema.label(j) for j in range(schema.n_columns)]


def _key(schema: Schema, j: int) -> Any:
    return schema.names[j] if schema.names else j


def _assignments(flag: str, texts: Iterable[str], names: Sequence[str]) -> dict[int, str]:
    """Split each NAME=VALUE at the last = that follows a known name."""
    found: dict[int, str] = {}
    for text in texts:
        cuts = [i for i, character in enumerate(text) if character == "="]
        known = [i for i in cuts if text[:i].strip() in names]
        if not known and (not cuts or text[: cuts[0]].endswith(("<", ">"))):
            raise ValueError(f"{flag} takes NAME=VALUE, not {text!r}")
        cut = known[-1] if known else cuts[0]
        if (j := _find(flag, text[:cut].strip(), names)) in found:
            raise ValueError(f"{flag} names {names[j]!r} twice")
        found[j] = text[cut + 1 :].strip()
    return found


def _find(flag: str, name: str, names: Sequence[str]) -> int:
    if name not in names:
        close = difflib.get_close_matches(name, names, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it takes {listed(names)}"
        raise ValueError(f"{flag}: there is no {name!r}; {hint}")
    return names.index(name)


def _split_levels(text: str, levels: Sequence[str]) -> list[str]:
    """Cut at the commas that are not part of a level."""
    known = "|".join(map(re.escape, sorted(levels, key=len, reverse=True)))
    return re.findall(rf"\s*((?:{known})(?=\s*(?:,|$))|[^,]+)\s*,?", text)


def _value(flag: str, schema: Schema, j: int, text: str) -> Any:
    """Nothing stands for None: a missing value, or an end of the training range."""
    if not text:
        return None
    if schema.is_categorical[j]:
        return _level(flag, text, schema.levels[j])
    if schema.kinds[j] == Kind.NUMBER:
        return _number(flag, text)
    try:
        if schema.kinds[j] == Kind.DATETIME:
            return pd.to_datetime(text, format="ISO8601")
        return pd.to_timedelta(text)
    except ValueError:
        raise ValueError(f"{flag}: {text!r} is not a time such as 2024-01-31 or 90min") from None


def _number(flag: str, text: str) -> float:
    if not re.fullmatch(rf"[+-]?{_NUMBER}", text) or math.isinf(float(text)):
        raise ValueError(f"{flag}: {text!r} is not a number such as 1250.5")
    return float(text)


def _level(flag: str, text: str, levels: Sequence[Level]) -> Level:
    spellings = [str(level) for level in levels]
    is_boolean = text not in spellings and text.title() in spellings and isinstance(levels[0], bool)
    return levels[_find(flag, text.title() if is_boolean else text, spellings)]
