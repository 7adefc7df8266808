"""Declare, validate and document the estimators' parameters.

Each family has one table of `ParameterSpecs`. An entry gives the values that a parameter accepts
and its description, so that the check and the API reference cannot disagree.
"""

import inspect
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias, TypeVar, cast, dataclass_transform

import numpy as np

from weald.estimators.parameters.domains import SEED, Domain, ParameterSpecs
from weald.estimators.parameters.foreign import value_hint
from weald.runtime.streams import RandomState, root_seed

T = TypeVar("T", bound=type)
Auto: TypeAlias = Literal["auto"]

_LISTED_LAST = (
    "categorical_features",
    "text_features",
    "time",
    "calibration",
    "random_state",
    "n_jobs",
    "verbose",
)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def with_parameters(cls: T) -> T:
    """Turn a class's annotated attributes, and its bases', into keyword arguments of `__init__`."""
    return cast(T, dataclass(kw_only=True, eq=False, repr=False)(cls))


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def public_estimator(cls: T) -> T:
    """Apply `with_parameters`, and list the parameters in the docstring, the common ones last."""
    lines = [inspect.cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
    parameters = inspect.signature(with_parameters(cls)).parameters
    for name in sorted(parameters, key=lambda name: name in _LISTED_LAST):
        domain, description = _spec(cls, name)
        lines.append(f"{name} : {domain.description}; default={parameters[name].default!r}")
        lines += textwrap.wrap(description, 92, initial_indent="    ", subsequent_indent="    ")
    cls.__doc__ = "\n".join(lines)
    return cls


def _spec(cls: Any, name: str) -> tuple[Domain, str]:
    specs: ParameterSpecs = cls._specs
    return specs.get(f"{cls._role}.{name}") or specs[name]


def domains_of(cls: Any) -> dict[str, Domain]:
    """Return the values that each of an estimator's parameters accepts."""
    return {name: _spec(cls, name)[0] for name in cls._get_param_names()}


def check_parameters(estimator: Any) -> None:
    """Raise `ValueError` if any of the estimator's parameters has an invalid value."""
    check_values(estimator, estimator.get_params(deep=False))


def check_values(estimator: Any, values: Mapping[str, Any]) -> None:
    """Raise `ValueError` for a value that the estimator's parameter of that name does not take."""
    for name, value in values.items():
        domain = _spec(estimator, name)[0]
        try:
            domain.check(**{name: value})
        except ValueError as error:
            raise ValueError(f"{error}{value_hint(name, value, domain)}") from None


def read_seed(random_state: RandomState) -> int:
    """Check a function's `random_state`, and return the seed of all its random streams."""
    SEED.check(random_state=random_state)
    return root_seed(random_state)


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def to_builtin(value: Any) -> Any:
    """Convert NumPy's scalars to Python's, and lists to tuples."""
    if isinstance(value, list | tuple):
        return tuple(map(to_builtin, value))
    return value.item() if isinstance(value, np.generic) else value


def select_fields(cls: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that are named like a field of a dataclass, as Python's own types."""
    return {x.name: to_builtin(values[x.name]) for x in fields(cls) if x.name in values}
