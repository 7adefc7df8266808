"""A trimmed version of Numba's compiler, which stops before it optimises or makes machine code.

Numba would do both for each function, and again as part of each caller, for this machine's
processor. Here only the whole kernel is optimised, for the processor that will run it. This
overrides private methods of Numba, so `compiler` uses it only with the versions that are tested.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Passes for closures, `with`, array expressions, literals, and Numba's own inlining.
_SKIPPED_PASSES = {
    "InlineClosureLikes", "MakeFunctionToJitFunction", "WithLifting", "NopythonRewrites",
    "FindLiterallyCalls", "LiteralUnroll", "InlineInlinables",
}  # fmt: skip


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """A function's LLVM instructions, which Numba never turns into machine code."""

    @property
    def codegen(self) -> Any:
        """Return a stand-in, as Numba only asks in order to patch an address into machine code."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()  # This links the helpers in.
        return 0

    def _optimize_final_module(self) -> None:
        """Do nothing: the kernel is optimised with its helpers linked in."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class TrimmedCompiler(Compiler):  # type: ignore[misc]
    """Numba's compiler without the passes for features that no kernel uses."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [x for x in pipeline.passes if x[0].__name__ not in _SKIPPED_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
