"""Trimmed versions of Numba's compiler pipeline, which compile kernels and helpers faster.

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
"""llvmlite's global lock. Even a thread that only collects a compile's garbage may hold it."""

# Passes for closures, `with`, array expressions, literals, and Numba's own inlining.
_SKIPPED_PASSES = {
    "InlineClosureLikes", "MakeFunctionToJitFunction", "WithLifting", "NopythonRewrites",
    "FindLiterallyCalls", "LiteralUnroll", "InlineInlinables",
}  # fmt: skip


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """A helper's LLVM IR, which is linked into kernels and never becomes machine code itself."""

    @property
    def codegen(self) -> Any:
        """Return a stand-in, as Numba only asks in order to patch an address into machine code."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _optimize_final_module(self) -> None:
        """Do nothing: the kernel is optimised with its helpers linked in."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):  # type: ignore[misc]
    """Numba's compiler without the passes for features that no kernel uses."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [x for x in pipeline.passes if x[0].__name__ not in _SKIPPED_PASSES]
        pipeline.finalize()
        return [pipeline]


class HelperCompiler(KernelCompiler):
    """The kernel compiler, stopped before whole-module optimisation and code generation."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
