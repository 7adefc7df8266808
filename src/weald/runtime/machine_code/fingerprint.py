"""A digest of all that a kernel's machine code depends on, so that stale code is never run.

It covers source files and not bytecode, so it is the same under every version of Python.
"""

import functools
import hashlib
import marshal
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from weald.runtime.machine_code.signature import Signature

_RUNTIME = Path(__file__).parents[1]


def checks_bounds() -> bool:
    """Tell whether kernels are to check every index, as Numba's own variable asks."""
    return os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("0", "")


def note_source(function: Callable[..., Any]) -> None:
    """Read a function's file as it is imported, since the file may be edited before a call."""
    _file_digest(function.__code__.co_filename)


def fingerprint(function: Callable[..., Any], signature: Signature) -> str:
    compiler = [*sorted(_RUNTIME.glob("codegen/*.py")), _RUNTIME / "machine_code/signature.py"]
    parts = [repr((checks_bounds(), object.__basicsize__)), *map(_file_digest, map(str, compiler))]
    parts += _describe([signature, function], set())
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


@functools.cache
def _file_digest(path: str) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:  # The package is frozen or zipped.
        return ""


def _describe(value: Any, seen: set[FunctionType]) -> Iterator[str]:
    """Yield text that fixes a value: for a function its source, and all that it refers to."""
    if isinstance(value, FunctionType) and not value.__module__.startswith("numpy"):
        yield value.__name__
        if value not in seen:
            seen.add(value)
            yield _file_digest(value.__code__.co_filename) or marshal.dumps(value.__code__).hex()
            yield from _describe(_references(value), seen)
    elif isinstance(value, list | tuple | dict):
        yield f"{len(value)} items"
        for item in value.items() if isinstance(value, dict) else value:
            yield from _describe(item, seen)
    elif isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype.str} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, np.dtype):
        yield f"{value.descr} {value.isalignedstruct}"
    elif hasattr(value, "__name__"):
        yield f"{value.__name__} {getattr(value, '_fields', '')}"
    else:
        yield repr(value)


def _references(function: FunctionType) -> list[Any]:
    """Return the globals that a function reads, also through weald's modules, and its closure."""
    names = sorted(set(_names_in(function.__code__)))
    found = [function.__globals__[x] for x in names if x in function.__globals__]
    modules = [x for x in found if isinstance(x, ModuleType) and x.__name__.startswith("weald")]
    found += [vars(module)[x] for module in modules for x in names if x in vars(module)]
    return [*found, *(cell.cell_contents for cell in function.__closure__ or ())]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in (x for x in code.co_consts if isinstance(x, CodeType)):
        yield from _names_in(inner)
