"""Read the `bounds`, `fixed`, `integer` and `constraints` arguments into a search space."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from weald.design.search.choices import Choices
from weald.design.search.nonlinear_constraints import NonlinearConstraint
from weald.design.search.space import INTEGER_HINT, LinearConstraints, Space
from weald.runtime.arrays import F64, I64, F64x2, Mask
from weald.runtime.state import require
from weald.tables.frames import wrap_frame_function
from weald.tables.names import quote_list
from weald.tables.reading.columns import error_context
from weald.tables.reading.scalars import Kind, is_missing, kind_of
from weald.tables.schema import Schema


def read_space(
    schema: Schema,
    usual: F64x2,
    bounds: Any = None,
    fixed: Any = None,
    integer: Any = None,
    constraints: Any = None,
) -> tuple[Space, list[NonlinearConstraint]]:
    """Return the search space, and the constraints that are functions.

    Where the user says nothing, a column keeps its range, levels and integrality from training.
    """
    low, high, is_integer = schema.low.copy(), schema.high.copy(), _read_integer(schema, integer)
    levels = {j: np.arange(len(known)) for j, known in schema.levels.items() if known}
    bounded, pinned = _by_column(schema, bounds, "bounds"), _by_column(schema, fixed, "fixed")
    choices = {}
    for j, allowed in bounded.items():
        with error_context(f"bounds of {schema.label(j)!r}"):
            if schema.is_categorical[j]:
                levels[j] = _read_levels(schema, j, listed(allowed))
            elif isinstance(allowed, Choices) or (isinstance(allowed, list) and len(allowed) != 2):
                require(listed(allowed), "there is no value to choose")
                choices[j] = np.unique([_read_value(schema, j, x) for x in listed(allowed)])
                is_whole = not (choices[j] % 1).any()
                asks_whole = integer is not None and is_integer[j]
                require(is_whole or not asks_whole, "they are not all whole, as `integer` asks")
                low[j], high[j], is_integer[j] = choices[j][0], choices[j][-1], is_whole
            else:
                low[j], high[j] = _read_range(schema, j, allowed)
    for j, value in pinned.items():
        with error_context(f"fixed value of {schema.label(j)!r}"):
            number = np.nan if is_missing(value) else _read_value(schema, j, value)
            options = levels.pop(j, choices.pop(j, None))
            inside = low[j] <= number <= high[j] if options is None else number in options
            require(inside or j not in bounded, f"{value!r} is outside its bounds")
            conflicts = integer is not None and is_integer[j] and number % 1 > 0
            require(not conflicts, f"{value!r} is not whole, as `integer` asks")
        low[j], high[j], is_integer[j] = number, number, False
    for j in levels:
        low[j] = high[j] = levels[j][0]
    low, high = np.where(is_integer, np.ceil(low), low), np.where(is_integer, np.floor(high), high)
    for j in np.flatnonzero(low > high).tolist():
        name = schema.label(j)
        raise ValueError(f"There is no whole number within the bounds of {name!r}. {INTEGER_HINT}.")
    is_given = np.isin(np.arange(schema.n_columns), [*bounded, *pinned])
    linear, nonlinear = _read_constraints(schema, constraints, low)
    space = Space(low, high, is_integer, levels, linear, usual, is_given, choices)
    space.require_feasible()
    return space, nonlinear


def listed(allowed: Any) -> Any:
    """Return the values of `one_of` or `steps` as a list, and any other bounds as they are."""
    return list(allowed.values) if isinstance(allowed, Choices) else allowed


def _by_column(schema: Schema, given: Any, what: str) -> dict[int, Any]:
    """Return the dict that the argument `what` gives, with columns' positions as its keys."""
    if given is not None and not hasattr(given, "items"):
        raise TypeError(f"{what} must be a dict by column, not a {type(given).__name__}.")
    with error_context(what):
        items = [] if given is None else list(given.items())
        found = {schema.position(column): value for column, value in items}
        require(len(found) == len(items), "a column is given twice")
    return found


def _read_integer(schema: Schema, integer: Any) -> Mask:
    """Mark the columns that must be integers."""
    if integer is None:
        return np.asarray(schema.is_integer & ~schema.is_categorical)
    if isinstance(integer, str) or not isinstance(integer, Iterable):
        raise TypeError(f"integer must be a list of columns, not {integer!r}.")
    with error_context("integer"):
        chosen = np.isin(np.arange(schema.n_columns), [schema.position(x) for x in integer])
    return np.asarray(chosen & ~schema.is_categorical)


def _read_value(schema: Schema, j: int, value: Any) -> float:
    """Return a value of column j as the model reads it: a number, seconds, or a level's code."""
    if schema.is_categorical[j]:
        code, known = schema.code_of(j, value), quote_list(schema.levels[j]) or "none"
        rarely = ", or too seldom to keep it" if schema.unseen_rate[j] else ""
        require(code >= 0, f"training never saw {value!r}{rarely}; the levels are {known}")
        return float(code)
    kind = Kind(schema.kinds[j])
    is_readable = isinstance(value, str) or kind_of(value) is kind
    require(is_readable, f"{value!r} is not a {kind.name.lower()}")
    number = float(schema.read_column(j, np.array([value], object))[0])
    require(math.isfinite(number), f"{value!r} is not finite")
    return number


def _read_levels(schema: Schema, j: int, allowed: Any) -> I64:
    is_list = isinstance(allowed, Iterable) and not isinstance(allowed, str)
    require(is_list and len(allowed := list(allowed)), "a category takes a list of its levels")
    return np.unique([int(_read_value(schema, j, level)) for level in allowed])


def _read_range(schema: Schema, j: int, pair: Any) -> tuple[float, float]:
    require(
        np.ndim(pair) == 1 and len(pair) == 2,
        f"a range is (low, high), or weald.one_of or weald.steps, not {pair!r}",
    )
    low, high = (
        float(usual) if end is None else _read_value(schema, j, end)
        for end, usual in zip(pair, (schema.low[j], schema.high[j]), strict=True)
    )
    hint = "; None stands for the end of the training range" * any(end is None for end in pair)
    require(low <= high, f"the lower end, {low:g}, is above the upper, {high:g}{hint}")
    return low, high


def read_terms(schema: Schema, terms: Any) -> F64:
    """Return each column's weight in the sum that {column: weight} describes."""
    weights = np.zeros(schema.n_columns)
    for j, weight in _by_column(schema, terms, "its weights").items():
        require(schema.kinds[j] == Kind.NUMBER, f"{schema.label(j)!r} is not a column of numbers")
        require(_is_number(weight) and math.isfinite(weight), f"{weight!r} is no finite weight")
        weights[j] = weight
    return weights


def _read_constraints(
    schema: Schema, given: Any, values: F64
) -> tuple[LinearConstraints, list[NonlinearConstraint]]:
    """Return the linear constraints and the nonlinear ones. NaN in `values` marks an empty column.

    A nonlinear constraint leaves a linear row that always holds, so that rows keep their positions.
    """
    with error_context("constraints"):
        given = list(() if given is None else given)
    weights, nonlinear = np.zeros((len(given), schema.n_columns)), []
    ends = np.tile([[-np.inf], [np.inf]], len(given))
    for k, constraint in enumerate(given):
        with error_context(f"constraints[{k}]"):
            what, low, high = _read_constraint(constraint)
            if callable(what):
                function = wrap_frame_function(schema, what, f"The function of constraints[{k}]")
                nonlinear.append(NonlinearConstraint(k, function, low, high))
                continue
            weights[k], ends[:, k] = read_terms(schema, what), (low, high)
            for j in np.flatnonzero((weights[k] != 0) & np.isnan(values)).tolist():
                raise ValueError(f"{schema.label(j)!r} has no value; give it one, or bounds")
    return LinearConstraints(weights, *ends), nonlinear


def _read_constraint(constraint: Any) -> tuple[Any, float, float]:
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
    return what, float(low), float(high)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not math.isnan(value)
