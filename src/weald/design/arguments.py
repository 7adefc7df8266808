"""Reading what a user says of the inputs: bounds, fixed values, whole numbers and constraints."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from weald.design.nonlinear_constraints import Limit
from weald.design.space import NOT_WHOLE, Constraints, Space
from weald.runtime.arrays import F64, I64, F64x2, Mask
from weald.runtime.state import require
from weald.tables.frames import wrap_frame_function
from weald.tables.names import quote_list
from weald.tables.reading.columns import error_context
from weald.tables.reading.scalars import Kind, is_missing, kind_of
from weald.tables.schema import Schema


def read_space(
    schema: Schema, usual: F64x2, bounds: Any, fixed: Any, integer: Any, constraints: Any
) -> Space:
    """What the user leaves open is as in training: each range, its levels, and being whole."""
    low, high, whole = schema.low.copy(), schema.high.copy(), _read_whole(schema, integer)
    levels = {j: np.arange(len(known)) for j, known in schema.levels.items() if known}
    bounded, pinned = _by_column(schema, bounds, "bounds"), _by_column(schema, fixed, "fixed")
    for j, allowed in bounded.items():
        with error_context(f"bounds of {schema.label(j)!r}"):
            if schema.is_categorical[j]:
                levels[j] = _read_levels(schema, j, allowed)
            else:
                low[j], high[j] = _read_range(schema, j, allowed)
    for j, value in pinned.items():
        with error_context(f"fixed value of {schema.label(j)!r}"):
            number = np.nan if is_missing(value) else _read_value(schema, j, value)
            inside = number in levels[j] if j in levels else low[j] <= number <= high[j]
            require(inside or j not in bounded, f"{value!r} is outside its bounds")
            is_fraction = whole[j] and number % 1 > 0
            require(
                integer is None or not is_fraction, f"{value!r} is not whole, as `integer` asks"
            )
        low[j], high[j], whole[j] = number, number, False
        levels.pop(j, None)
    for j in levels:
        low[j] = high[j] = levels[j][0]
    low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
    for j in np.flatnonzero(low > high).tolist():
        name = schema.label(j)
        raise ValueError(f"There is no whole number within the bounds of {name!r}. {NOT_WHOLE}.")
    asked = np.isin(np.arange(schema.n_columns), [*bounded, *pinned])
    space = Space(
        low, high, whole, levels, _read_constraints(schema, constraints, low), usual, asked
    )
    space.require_possible()
    return space


def _by_column(schema: Schema, given: Any, what: str) -> dict[int, Any]:
    if given is not None and not hasattr(given, "items"):
        raise TypeError(f"{what} must be a dict by column, not a {type(given).__name__}.")
    with error_context(what):
        items = [] if given is None else list(given.items())
        found = {schema.position(column): value for column, value in items}
        require(len(found) == len(items), "a column is given twice")
    return found


def _read_whole(schema: Schema, integer: Any) -> Mask:
    if integer is None:
        return np.asarray(schema.is_integer & ~schema.is_categorical)
    if isinstance(integer, str) or not isinstance(integer, Iterable):
        raise TypeError(f"integer must be a list of columns, not {integer!r}.")
    with error_context("integer"):
        chosen = np.isin(np.arange(schema.n_columns), [schema.position(x) for x in integer])
    return np.asarray(chosen & ~schema.is_categorical)


def _read_value(schema: Schema, j: int, value: Any) -> float:
    """Return a number, seconds, or a level's code."""
    if schema.is_categorical[j]:
        code, known = schema.code_of(j, value), quote_list(schema.levels[j]) or "none"
        rarely = ", or too seldom to keep it" if schema.unseen_rate[j] else ""
        require(code >= 0, f"training never saw {value!r}{rarely}; the levels are {known}")
        return float(code)
    kind = Kind(schema.kinds[j])
    require(
        isinstance(value, str) or kind_of(value) is kind, f"{value!r} is not a {kind.name.lower()}"
    )
    number = float(schema.read_column(j, np.array([value], object))[0])
    require(math.isfinite(number), f"{value!r} is not finite")
    return number


def _read_levels(schema: Schema, j: int, allowed: Any) -> I64:
    is_list = isinstance(allowed, Iterable) and not isinstance(allowed, str)
    require(is_list and len(allowed := list(allowed)), "a category takes a list of its levels")
    return np.unique([int(_read_value(schema, j, level)) for level in allowed])


def _read_range(schema: Schema, j: int, pair: Any) -> tuple[float, float]:
    require(np.ndim(pair) == 1 and len(pair) == 2, f"a range is (low, high), not {pair!r}")
    low, high = (
        float(usual) if end is None else _read_value(schema, j, end)
        for end, usual in zip(pair, (schema.low[j], schema.high[j]), strict=True)
    )
    hint = "; None stands for the end of the training range" * any(end is None for end in pair)
    require(low <= high, f"the lower end, {low:g}, is above the upper, {high:g}{hint}")
    return low, high


def read_limits(schema: Schema, constraints: list[Any]) -> list[Limit]:
    """Return the constraints that are functions."""
    return [
        Limit(k, wrap_frame_function(schema, what, f"The function of constraints[{k}]"), low, high)
        for k, (what, low, high) in enumerate(_read_triples(constraints))
        if callable(what)
    ]


def read_terms(schema: Schema, terms: Any) -> F64:
    """Return each column's weight in a sum."""
    weights = np.zeros(schema.n_columns)
    for j, weight in _by_column(schema, terms, "its weights").items():
        require(schema.kinds[j] == Kind.NUMBER, f"{schema.label(j)!r} is not a column of numbers")
        require(_is_number(weight) and math.isfinite(weight), f"{weight!r} is no weight")
        weights[j] = weight
    return weights


def _read_constraints(schema: Schema, constraints: list[Any], values: F64) -> Constraints:
    """A function leaves a row that always holds, so that the others keep their numbers."""
    weights = np.zeros((len(constraints), schema.n_columns))
    ends = np.tile([[-np.inf], [np.inf]], len(constraints))
    for k, (what, low, high) in enumerate(_read_triples(constraints)):
        if not callable(what):
            with error_context(f"constraints[{k}]"):
                weights[k], ends[:, k] = read_terms(schema, what), (low, high)
                for j in np.flatnonzero((weights[k] != 0) & np.isnan(values)).tolist():
                    raise ValueError(f"{schema.label(j)!r} has no value")
    return Constraints(weights, *ends)


def _read_triples(constraints: list[Any]) -> list[tuple[Any, float, float]]:
    triples = []
    for k, constraint in enumerate(constraints):
        with error_context(f"constraints[{k}]"):
            is_triple = isinstance(constraint, tuple | list) and len(constraint) == 3
            require(
                is_triple and (isinstance(constraint[0], Mapping) or callable(constraint[0])),
                "a constraint is ({column: weight}, low, high) or (function, low, high), and "
                "`constraints` a list of those",
            )
            what, low, high = constraint
            low, high = -np.inf if low is None else low, np.inf if high is None else high
            require(_is_number(low) and _is_number(high), "its ends must be numbers or None")
            require(low <= high, f"its lower end, {low:g}, is above the upper, {high:g}")
            triples.append((what, float(low), float(high)))
    return triples


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not math.isnan(value)
