"""The types of a kernel's arguments, as its annotations state them."""

import functools
from collections.abc import Callable, Iterator
from types import NoneType
from typing import Annotated, Any, NamedTuple, Self, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np

from weald.runtime.arrays import READ_ONLY

SCALARS = int, float, bool, NoneType


class ArrayType(NamedTuple):
    """A C-contiguous array."""

    dtype: np.dtype[Any]
    ndim: int
    may_be_read_only: bool


class TupleType(NamedTuple):
    """A NamedTuple's class, and the types of its fields."""

    cls: type
    fields: "dict[str, Type]"


Type: TypeAlias = ArrayType | TupleType | type


class Signature(NamedTuple):
    """The arguments' types by name, and the result's: a scalar's type or a tuple of those."""

    arguments: dict[str, Type]
    result: type | tuple[type, ...]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        hints = get_type_hints(function, include_extras=True)
        result = hints.pop("return")
        return cls({name: _type_of(x) for name, x in hints.items()}, get_args(result) or result)

    @property
    def constants(self) -> tuple[Any, ...]:
        """The Python objects that the machine code refers to, by their positions here."""
        own = (x for kind in self.arguments.values() for x in _constants_of(kind))
        return tuple(dict.fromkeys([TypeError, RuntimeError, NoneType, np.ndarray, *own]))


def _type_of(hint: Any) -> Type:
    if get_origin(hint) is Annotated:
        _, layout, *marks = get_args(hint)
        return ArrayType(np.dtype(layout.dtype), layout.ndim, READ_ONLY in marks)
    return hint if hint in SCALARS else _tuple_type(hint)


@functools.cache
def _tuple_type(cls: type) -> TupleType:
    hints = get_type_hints(cls, include_extras=True)
    return TupleType(cls, {name: _type_of(hint) for name, hint in hints.items()})


def _constants_of(kind: Type) -> Iterator[Any]:
    if isinstance(kind, ArrayType):
        yield kind.dtype
    elif isinstance(kind, TupleType):
        yield kind.cls
        for field in kind.fields.values():
            yield from _constants_of(field)
