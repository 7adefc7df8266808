"""The decorators of functions that kernels call. Each is compiled as part of its kernels."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from weald.runtime.machine_code.fingerprint import note_source

P = ParamSpec("P")
R = TypeVar("R")

HELPERS: list[tuple[Callable[..., Any], dict[str, bool]]] = []
"""Each helper of the modules that have been imported, with its options for Numba."""


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function callable from kernels."""
    return _register(function)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """Make a helper that is always inlined: a call inside a loop would stop it from vectorising."""
    return _register(function, forceinline=True)


def outlined(function: Callable[P, R]) -> Callable[P, R]:
    """Make a helper that is not forced inline, for a long function with many callers.

    Numba copies a plain helper into every caller that is itself inlined, and then the kernel takes
    minutes to compile.
    """
    return _register(function, forceinline=False)


def _register(function: Callable[P, R], **options: bool) -> Callable[P, R]:
    note_source(function)
    HELPERS.append((function, options))
    return function
