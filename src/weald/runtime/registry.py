"""Classes that a model file refers to by name, such as the kinds of member."""

from typing import ClassVar, Protocol, TypeVar

from weald.runtime.state import State, require


class Registered(Protocol):
    kind: ClassVar[str]  # Its name in a registry, and in the model file.

    def to_state(self) -> State: ...


T = TypeVar("T", bound=Registered)
C = TypeVar("C", bound=type[Registered])


class Registry(dict[str, type[T]]):
    """The classes of one protocol, by `kind`. Loading a file can construct no others."""

    def register(self, cls: C) -> C:
        """Add a class. Use it as a decorator."""
        self[cls.kind] = cls  # type: ignore[assignment]
        return cls

    def class_of(self, state: State) -> type[T]:
        """Return the class whose `from_state` reads this state."""
        require(state["kind"] in self, f"it has a part of the unknown kind {state['kind']!r}")
        return self[state["kind"]]


def tagged_state(item: Registered) -> State:
    """Return an item's state, with the `kind` by which `Registry.class_of` finds its class."""
    return {"kind": item.kind, **item.to_state()}
