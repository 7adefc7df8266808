"""The decorators that compile functions with Numba, and the disk cache of their machine code.

`@kernel` is for functions that Python calls. `@helper`, `@inlined` and `@outlined` are for
functions that kernels call.

A kernel compiles on its first call, to the one signature that its annotations state, releases
the GIL, and is cached on disk. It allocates nothing: the caller owns every array. That lets the
compiler drop reference counting, which would cost both compile time and run time.
"""

import functools
import gc
import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FunctionType, NoneType
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.core import event
from numba.extending import register_jitable

from weald.runtime.arrays import READ_ONLY
from weald.runtime.interrupts import deferring_ctrl_c
from weald.runtime.linking import LLVM_LOCK, HelperCompiler, KernelCompiler

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, NoneType: types.none}
_KERNEL_LAYERS = ("runtime", "tables", "distributions", "models", "training", "explain")
_compiling = threading.Lock()

KERNELS: "list[Kernel[..., Any]]" = []
"""Every kernel of the modules that have been imported."""


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function callable from kernels. It is compiled and cached as part of each."""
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
    register_jitable(pipeline_class=HelperCompiler, **_OPTIONS, **options)(function)
    return function


class Kernel(Generic[P, R]):
    """A function that is compiled, or read from the cache, on its first call."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.function, self.module, self.name = function, function.__module__, function.__name__
        self.compiled: Callable[P, R] | None = None
        self.busy = threading.Lock()  # Held while any process compiles it for this one.

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self.compiled or self.load())(*args, **kwargs)

    def load(self) -> Callable[P, R]:
        """Compile the function or read it from the cache, unless that is done, and return it."""
        with self.busy, _compiling:
            self.compiled = self.compiled or _compile(self.function)
        return self.compiled


def _hold_locks() -> None:
    """Wait for the compiler before a fork, since a child cannot finish a half-done compile."""
    _compiling.acquire()
    LLVM_LOCK.__enter__()


def _release_locks() -> None:
    LLVM_LOCK.__exit__(None, None, None)
    _compiling.release()


def _release_locks_in_child() -> None:
    """Release every lock in a forked child, which lacks the threads that held them."""
    _release_locks()
    for each in KERNELS:
        each.busy = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_locks, after_in_parent=_release_locks, after_in_child=_release_locks_in_child
    )


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile a function on first use. Arguments of other types than annotated raise TypeError."""
    KERNELS.append(made := Kernel(function))
    return made


def variant(function: Callable[P, R], name: str, **annotations: Any) -> Kernel[P, R]:
    """Return a second kernel of a function, with other types for some of its arguments.

    Where a type is None, the compiler drops each branch that tests that argument against None.
    """
    copy = FunctionType(function.__code__, function.__globals__, name)
    copy.__annotations__ = function.__annotations__ | annotations
    return kernel(copy)


def _compile(function: Callable[..., Any]) -> Any:
    """Return Numba's dispatcher for the annotated signature, cached on disk where possible."""
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
    layer = function.__module__.removeprefix("weald.").partition(".")[0]
    function.__qualname__ = f"{function.__name__}_{_fingerprint(layer)}"
    jit = functools.partial(numba.njit, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)
    try:
        dispatcher = jit(cache=True)(function)
    except RuntimeError:  # No directory is writable.
        dispatcher = jit()(function)
    with on_compiling(lambda _: _announce_compiling()), _gc_disabled(), deferring_ctrl_c():
        try:
            dispatcher.compile(signature)
        except (OSError, EOFError, pickle.UnpicklingError):  # The cache is full or damaged.
            if not dispatcher.signatures:
                with suppress(OSError):
                    dispatcher.recompile()  # This empties the cache, for the next process to fill.
                dispatcher = jit()(function)
                dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def _numba_type(hint: Any) -> Any:
    """Return the Numba type for an annotation: an array alias, a scalar or a NamedTuple of them."""
    if get_origin(hint) is Annotated:
        _, layout, *marks = get_args(hint)
        element = numba.from_dtype(np.dtype(layout.dtype))
        return types.Array(element, layout.ndim, "C", readonly=READ_ONLY in marks)
    if hint in _SCALARS:
        return _SCALARS[hint]
    fields = get_type_hints(hint, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(field) for field in fields], hint)


@functools.cache
def _fingerprint(own_layer: str) -> str:
    """Hash all that a layer's machine code depends on, for use in the names of cache files.

    Numba's cache misses edits to a callee in another file, and the bounds-check switch. It also
    numbers the variants of one name without a lock, so processes can swap them. With everything
    in the name, a name has one variant.
    """
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name()
    digest = hashlib.sha256(repr((numba.__version__, numba.config.BOUNDSCHECK, processor)).encode())
    for layer in _KERNEL_LAYERS:
        for path in sorted((Path(__file__).parents[1] / layer).rglob("*.py")):
            digest.update(path.read_bytes())
        if layer == own_layer:  # A layer imports nothing from the layers above.
            break
    return digest.hexdigest()[:12]


@contextmanager
def on_compiling(callback: Callable[[Any], object]) -> Iterator[None]:
    """Call `callback` with each of Numba's dispatchers that finds nothing in the cache."""
    with event.install_listener("numba:compile", _Listener(callback)):
        yield


class _Listener(event.Listener):  # type: ignore[misc]
    """A Numba listener that passes each dispatcher to a callback as it starts to compile."""

    def __init__(self, callback: Callable[[Any], object]) -> None:
        self.callback = callback

    def on_start(self, compile_event: Any) -> None:
        self.callback(compile_event.data["dispatcher"])

    def on_end(self, compile_event: Any) -> None:
        """Numba requires this method."""


@functools.cache
def _announce_compiling() -> None:
    """Tell a person at a terminal, once, why the first call is slow."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("weald: compiling for this machine; later runs skip this.", file=sys.stderr)


@contextmanager
def _gc_disabled() -> Iterator[None]:
    """Pause the garbage collector, whose scans would take a tenth of the compiler's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
