"""Parse the goals, costs, factors, bounds and constraints of the commands that design.

A column's name may hold any character, so the parsers search for the names that the model has.
"""

import csv
import difflib
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from weald.design.requirements import (
    PROBABILITY,
    Label,
    Range,
    at_least,
    at_most,
    between,
    in_class,
)
from weald.design.search.choices import one_of, steps
from weald.runtime.state import require
from weald.tables.names import quote_list
from weald.tables.reading.levels import LevelIndex
from weald.tables.reading.scalars import Kind, Level
from weald.tables.schema import Schema
from weald.tables.targets.target import Target

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_DECIMAL_COMMAS = re.compile(r"-?\d+(?:,\d+)?(?::-?\d+(?:,\d+)?){1,2}")


def read_wants(
    flag: str, target: Target, texts: Iterable[str], probability: float | None
) -> dict[Any, Any]:
    """Parse each text into a goal by target. A `>=` and a `<=` on one target make a range."""
    keys, chance = target.names or range(target.n_outputs), probability or PROBABILITY
    wants: dict[int, Any] = {}
    for text in texts:
        k, relation, value = _split_relation(flag, text, target.labels, ("=", ">=", "<="))
        if target.classifies:
            if relation != "=":
                raise ValueError(f"{flag} takes TARGET=CLASS for a class, not {text!r}")
            label = _level(flag, value, list(target.outputs[k].codes))
            wanted: Any = label if probability is None else in_class(label, probability)
        elif relation != "=":
            wanted = (at_least if relation == ">=" else at_most)(_number(flag, value), chance)
        elif len(ends := _split_range(value)) == 2:
            wanted = between(_number(flag, ends[0]), _number(flag, ends[1]), chance)
        else:
            wanted = _number(flag, value)
        if k in wants:
            pair = wants[k], wanted
            if len({math.isinf(x.low) for x in pair if isinstance(x, Range)}) < 2:
                raise ValueError(f"{flag} names {target.labels[k]!r} twice")
            wanted = between(max(x.low for x in pair), min(x.high for x in pair), chance)
        wants[k] = wanted
    if probability and not any(isinstance(x, Range | Label) for x in wants.values()):
        raise ValueError(f"--probability needs a range or a class, such as {flag} 'TARGET>=50'")
    return {keys[k]: wanted for k, wanted in wants.items()}


def read_factors(texts: Iterable[str]) -> dict[str, Any]:
    """Parse each `--factor` into settings by name, as `first_design` takes them."""
    factors: dict[str, Any] = {}
    for text in texts:
        name, _, values = (x.strip() for x in text.partition("="))
        require(name and values, f"--factor takes NAME=LOW:HIGH or NAME=A,B,C, not {text!r}")
        require(name not in factors, f"--factor names {name!r} twice")
        require(
            not ("," in values and _DECIMAL_COMMAS.fullmatch(values)),
            f"--factor {text!r} can be read in two ways: write a range with points, as 0.5:1.5, "
            'or each level in double quotes, as "1:1","1:2"',
        )
        parts = [x.strip() for x in next(csv.reader([values], skipinitialspace=True))]
        require(all(parts), f"--factor {text!r} has an empty level")
        if len(parts) == 1 and not values.startswith('"') and not _is_number(values):
            ends = [_number("--factor", x) for x in _split_range(values)]
            require(len(ends) < 4, f"--factor takes NAME=LOW:HIGH:STEP at most, not {text!r}")
            factors[name] = steps(*ends) if len(ends) == 3 else tuple(ends)
        else:
            is_text = '"' in values or not all(map(_is_number, parts))
            factors[name] = parts if is_text else one_of(*sorted(map(float, parts)))
    return factors


def read_cost(flag: str, schema: Schema, target: Target, text: str | None) -> Any:
    """Parse `--minimize` or `--maximize`: a column, a target, or a weighted sum of columns."""
    labels = schema.labels
    if text is None or text in labels:
        return text
    if text in target.labels or not re.search(r"[-+*]", text):
        k = find(flag, text, [*target.labels, *labels])
        return (target.names or target.labels)[k]
    weights, constant, _ = _read_sums(flag, schema, text, is_relation=False)
    if constant:
        raise ValueError(f"{flag} {text!r} has a constant, which makes no difference: leave it out")
    return weights


def read_region(schema: Schema, *options: list[str] | None) -> dict[str, Any]:
    """Read --fix, --bound, --constraint and --continuous, as keyword arguments."""
    fix, bound, constraint, continuous = (texts or [] for texts in options)
    return {
        "fixed": _read_fixed(schema, fix),
        "bounds": _read_bounds(schema, bound),
        "constraints": [read_constraint(schema, text) for text in constraint],
        "integer": _read_integer_columns(schema, continuous) if continuous else None,
    }


def _read_fixed(schema: Schema, texts: Iterable[str]) -> dict[Any, Any]:
    found = _assignments("--fix", texts, schema.labels)
    return {_key(schema, j): _value("--fix", schema, j, text) for j, text in found.items()}


def _read_bounds(schema: Schema, texts: Iterable[str]) -> dict[Any, Any]:
    bounds: dict[Any, Any] = {}
    for j, text in _assignments("--bound", texts, schema.labels).items():
        kind: Any = None
        parts = _split_range(text)
        if schema.is_categorical[j]:
            parts = _split_levels(text, [str(level) for level in schema.levels[j]])
        elif schema.kinds[j] == Kind.NUMBER and (parts[2:] or "," in text) and len(parts) in (1, 3):
            parts, kind = (parts, steps) if parts[1:] else (text.split(","), one_of)
        elif len(parts) != 2:
            raise ValueError(f"--bound takes COLUMN=LOW:HIGH, LOW:HIGH:STEP or A,B,C, not {text!r}")
        values = [_value("--bound", schema, j, part.strip()) for part in parts]
        require(not (kind and None in values), f"--bound has an empty value in {text!r}")
        bounds[_key(schema, j)] = kind(*values) if kind else values
    return bounds


def _read_integer_columns(schema: Schema, continuous: Iterable[str]) -> list[Any]:
    """Return the columns that were integers in training, except the `continuous` ones."""
    freed = {find("--continuous", name, schema.labels) for name in continuous}
    return [
        _key(schema, j) for j in range(schema.n_columns) if schema.is_integer[j] and j not in freed
    ]


def read_constraint(
    schema: Schema, text: str
) -> tuple[dict[Any, float], float | None, float | None]:
    """Parse a linear constraint into (weights by column, lower bound, upper bound)."""
    weights, limit, relation = _read_sums("--constraint", schema, text, is_relation=True)
    return weights, None if relation == "<=" else limit, None if relation == ">=" else limit


def _read_sums(
    flag: str, schema: Schema, text: str, is_relation: bool
) -> tuple[dict[Any, float], float, str]:
    """Read a sum of numbers and [NUMBER*]COLUMN[/NUMBER], or two with =, <= or >= between."""
    labels = schema.labels
    names = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    term = re.compile(
        r"\s*(<=|>=|==?)?\s*([+-])?\s*"
        rf"(?:(?:({_NUMBER})\s*\*\s*)?({names})(?:\s*/\s*({_NUMBER}))?|({_NUMBER}))"
        r"\s*(?=[-+<>=]|$)"
    )
    weights: dict[Any, float] = {}
    relation, limit, start = "", 0.0, 0
    while start < len(text) or (is_relation and not relation):
        found = term.match(text, start)
        if found is None or (found[1] and (relation or not start or not is_relation)):
            fault = f"cannot be read at {text[start:].strip()!r}" if text[start:] else "ends early"
            raise ValueError(
                f"{flag} {text!r} {fault}: write it like 'a + 2*b{' <= 1' * is_relation}', with "
                f"no brackets or ratios of columns. The columns are {quote_list(labels)}"
            )
        relation, start = found[1] or relation, found.end()
        sign = (-1 if found[2] == "-" else 1) * (-1 if relation else 1)
        if found[4] is None:
            limit -= sign * float(found[6])
        else:
            key, divisor = _key(schema, labels.index(found[4])), float(found[5] or 1)
            require(divisor, f"{flag} {text!r} divides by zero")
            weights[key] = weights.get(key, 0.0) + sign * float(found[3] or 1) / divisor
    return weights, limit, relation


def _key(schema: Schema, j: int) -> Any:
    """Return how the Python API refers to column j: by its name, or else by its position."""
    return schema.names[j] if schema.names else j


def _assignments(flag: str, texts: Iterable[str], names: Sequence[str]) -> dict[int, str]:
    """Parse texts of the form NAME=VALUE into values by the name's position."""
    found: dict[int, str] = {}
    for text in texts:
        j, _, value = _split_relation(flag, text, names, ("=",))
        if j in found:
            raise ValueError(f"{flag} names {names[j]!r} twice")
        found[j] = value
    return found


def named_in(flag: str, texts: Iterable[str], names: Sequence[str]) -> list[str]:
    """Return the name that each goal such as NAME<=5 begins with."""
    return [names[_split_relation(flag, text, names, ("=", ">=", "<="))[0]] for text in texts]


def _split_relation(
    flag: str, text: str, names: Sequence[str], signs: Sequence[str]
) -> tuple[int, str, str]:
    """Split the text at the last of the signs that follows a known name."""
    cuts = [(i, sign) for i in range(len(text)) for sign in signs if text.startswith(sign, i)]
    known = [cut for cut in cuts if text[: cut[0]].strip() in names]
    if not known and (not cuts or text[: cuts[0][0]].endswith(("<", ">"))):
        forms = " or ".join(f"NAME{sign}VALUE" for sign in signs)
        raise ValueError(f"{flag} takes {forms}, not {text!r}")
    i, sign = known[-1] if known else cuts[0]
    return find(flag, text[:i].strip(), names), sign, text[i + len(sign) :].strip()


def _split_range(text: str) -> list[str]:
    """Split LOW:HIGH or LOW..HIGH. Three points could be read in two ways, so they stay whole."""
    separator = ".." if ".." in text else ":"
    return [text] if "..." in text else [x.strip() for x in text.split(separator)]


def find(flag: str, name: str, names: Sequence[str]) -> int:
    """Return a name's position, or raise an error that suggests a close name."""
    if name not in names:
        close = difflib.get_close_matches(name, names, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it takes {quote_list(names)}"
        raise ValueError(f"{flag}: there is no {name!r}; {hint}")
    return names.index(name)


def _split_levels(text: str, levels: Sequence[str]) -> list[str]:
    """Cut at the commas that are not part of a level."""
    known = "|".join(map(re.escape, sorted(levels, key=len, reverse=True)))
    return re.findall(rf"\s*((?:{known})(?=\s*(?:,|$))|[^,]+)\s*,?", text)


def _value(flag: str, schema: Schema, j: int, text: str) -> Any:
    """Parse a value of column j. Empty text is None: missing, or an end of training's range."""
    if not text:
        return None
    if schema.is_categorical[j]:
        return text if j in schema.vocabularies else _level(flag, text, schema.levels[j])
    return _number(flag, text) if schema.kinds[j] == Kind.NUMBER else text


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(rf"[+-]?{_NUMBER}", text)) and math.isfinite(float(text))


def _number(flag: str, text: str) -> float:
    if not _is_number(text):
        raise ValueError(f"{flag}: {text!r} is not a number such as 1250.5")
    return float(text)


def _level(flag: str, text: str, levels: Sequence[Level]) -> Level:
    code = LevelIndex(levels).find(text)
    return levels[code if code >= 0 else find(flag, text, [str(level) for level in levels])]
