"""The decorators of compiled functions: `@kernel` for those that Python calls, and the helpers'.

A kernel has the one signature that its annotations state, and releases the GIL. It allocates
nothing: the caller owns every array. So its machine code needs nothing of Numba at run time, and
is built with the package. Where that code does not fit, the first call compiles and caches it.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

from weald.runtime.helpers import helper, inlined, outlined
from weald.runtime.machine_code import store
from weald.runtime.machine_code.fingerprint import fingerprint, note_source
from weald.runtime.machine_code.loading import MachineCode, link
from weald.runtime.machine_code.processors import Processor, this_processor
from weald.runtime.machine_code.signature import Signature

__all__ = ["KERNELS", "Kernel", "helper", "inlined", "kernel", "outlined", "variant"]

P = ParamSpec("P")
R = TypeVar("R")

KERNELS: "list[Kernel[..., Any]]" = []
"""Every kernel of the modules that have been imported."""

_loading = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child cannot finish a half-done compile.
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class Kernel(Generic[P, R]):
    """A function whose machine code is loaded on its first call. It takes no keywords."""

    def __init__(self, function: Callable[P, R]) -> None:
        note_source(function)
        self.function = function
        self.compiled: Callable[P, R] | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self.compiled or self.load())(*args, **kwargs)

    @functools.cached_property
    def signature(self) -> Signature:
        return Signature.of(self.function)

    @functools.cached_property
    def name(self) -> str:
        """The function's name, and a digest of all that its machine code depends on."""
        return f"{self.function.__name__.strip('_')}_{fingerprint(self.function, self.signature)}"

    def load(self) -> Callable[P, R]:
        """Find the machine code for this processor, or else compile it, and return the function."""
        with _loading:
            self.compiled = self.compiled or self._find() or self._compile_here()
        return self.compiled

    def compile(self, processors: Sequence[Processor]) -> list[MachineCode]:
        """Return new machine code for each kind of processor, and cache it."""
        from weald.runtime.codegen.compiler import compile_kernel

        codes = compile_kernel(self.function, self.name, self.signature, processors)
        for code, processor in zip(codes, processors, strict=True):
            store.cache(code, self.name, processor)
        return codes

    def _find(self) -> Callable[P, R] | None:
        code = store.find(self.name, this_processor())
        return code and link(code, self.name, self.signature)

    def _compile_here(self) -> Callable[P, R]:
        _announce_compiling()
        (code,) = self.compile([this_processor()])
        function = link(code, self.name, self.signature)
        assert function is not None, f"{self.name} needs one of {code.symbols}, which is absent"
        return function


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile a function. Arguments of other types than annotated raise TypeError."""
    KERNELS.append(made := Kernel(function))
    return made


def variant(function: Callable[P, R], name: str, **annotations: Any) -> Kernel[P, R]:
    """Return a second kernel of a function, with other types for some of its arguments.

    Where a type is None, the compiler drops each branch that tests that argument against None.
    """
    copy = FunctionType(function.__code__, function.__globals__, name)
    copy.__annotations__ = function.__annotations__ | annotations
    return kernel(copy)


@functools.cache
def _announce_compiling() -> None:
    """Tell a person at a terminal, once, why the first call is slow."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("weald: compiling for this machine; later runs skip this.", file=sys.stderr)
