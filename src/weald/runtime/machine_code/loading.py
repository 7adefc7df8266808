"""Link a kernel's machine code into this process, as a function that Python can call."""

import ctypes
import functools
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from llvmlite import binding

from weald.runtime.machine_code.processors import this_processor
from weald.runtime.machine_code.signature import Signature


class MachineCode(NamedTuple):
    """An object file, and the functions of Python and of the C library that it calls."""

    symbols: list[str]
    content: bytes

    def to_bytes(self) -> bytes:
        return zlib.compress(" ".join(self.symbols).encode() + b"\n" + self.content)

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        """Raise `zlib.error` if the bytes are cut short or fail their checksum."""
        symbols, _, content = zlib.decompress(packed).partition(b"\n")
        return cls(symbols.decode().split(), content)


def link(code: MachineCode, name: str, signature: Signature) -> Callable[..., Any] | None:
    """Return the function, or None if the code lacks it, or this process a symbol that it calls."""
    engine = _engine()
    if not all(map(binding.address_of_symbol, code.symbols)):
        return None
    if not engine.get_function_address(name):
        engine.add_object_file(binding.ObjectFileRef.from_data(code.content))
        engine.finalize_object()
    if not (address := engine.get_function_address(name)):
        return None
    bind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(address)
    function: Callable[..., Any] = bind(signature.constants)
    return function


@functools.cache
def _engine() -> binding.ExecutionEngine:
    """Return LLVM's linker. It is never freed, as a thread may be in a kernel at exit."""
    machine = this_processor().target_machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine
