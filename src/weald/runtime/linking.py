"""Compiling only what kernels need, and a helper only as far as the kernels that call it need.

Numba optimises each function and turns it into machine code, and then does both again as part of
each caller, and of each caller's caller. Python never calls a helper's machine code, so only the
kernel's turn counts. Skipping the others saves a fifth of the first run's wait.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import ffi
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

LLVM_LOCK = ffi.lib._lock
"""Any thread may hold it, even one that only collects the garbage of an earlier compile."""

# They are for closures, `with`, array expressions, literals, and Numba's own inlining.
_IDLE_PASSES = {
    "InlineClosureLikes", "MakeFunctionToJitFunction", "WithLifting", "NopythonRewrites",
    "FindLiterallyCalls", "LiteralUnroll", "InlineInlinables",
}  # fmt: skip


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """LLVM's intermediate code, tidied function by function, to be linked into kernels."""

    @property
    def codegen(self) -> Any:
        """Numba asks for this only to patch an address into the machine code."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):  # type: ignore[misc]
    """Leaves out the passes that only search for what no kernel has."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [x for x in pipeline.passes if x[0].__name__ not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


class HelperCompiler(KernelCompiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
