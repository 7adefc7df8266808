"""Every parameter is explained once, in its family's table. That checks it and documents it."""

import inspect
import textwrap
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from weald.estimators.parameters.domains import SEED, Domain
from weald.estimators.parameters.foreign import value_hint
from weald.runtime.streams import RandomState, root_seed

T = TypeVar("T", bound=type)
Auto: TypeAlias = Literal["auto"]


def _entry(cls: Any, name: str) -> tuple[Domain, str]:
    entry: tuple[Domain, str] = cls._specs.get(f"{cls._role}.{name}") or cls._specs[name]
    return entry


def domains_of(cls: Any) -> dict[str, Domain]:
    """Return what each of an estimator's parameters accepts."""
    return {name: _entry(cls, name)[0] for name in cls._get_param_names()}


def check_parameters(estimator: Any) -> None:
    check_values(estimator, estimator.get_params(deep=False))


def check_values(estimator: Any, values: Mapping[str, Any]) -> None:
    """Refuse any value that the estimator's parameter of that name does not accept."""
    for name, value in values.items():
        kind = _entry(estimator, name)[0]
        try:
            kind.check(**{name: value})
        except ValueError as error:
            raise ValueError(f"{error}{value_hint(name, value, kind)}") from None


def read_seed(random_state: RandomState) -> int:
    """Check a function's `random_state`, and return the seed of all its streams."""
    SEED.check(random_state=random_state)
    return root_seed(random_state)


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def to_builtin(value: Any) -> Any:
    """Return NumPy's scalars as Python's, and a list as a tuple."""
    if isinstance(value, list | tuple):
        return tuple(map(to_builtin, value))
    return value.item() if isinstance(value, np.generic) else value


def documented(cls: T) -> T:
    """Add the class's parameters to its docstring."""
    lines = [inspect.cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
    for name, parameter in inspect.signature(cls).parameters.items():
        kind, meaning = _entry(cls, name)
        lines.append(f"{name} : {kind.words}; default={parameter.default!r}")
        lines += textwrap.wrap(meaning, 92, initial_indent="    ", subsequent_indent="    ")
    cls.__doc__ = "\n".join(lines)
    return cls
