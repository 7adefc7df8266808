"""Compile a kernel: by Numba to LLVM's instructions, and then by LLVM for each processor."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import binding
from numba.extending import register_jitable

from weald.runtime.codegen import intrinsics, lanes  # noqa: F401 - They register with Numba.
from weald.runtime.codegen.entry import build_entry, numba_type
from weald.runtime.helpers import HELPERS
from weald.runtime.machine_code.fingerprint import checks_bounds
from weald.runtime.machine_code.loading import MachineCode
from weald.runtime.machine_code.processors import Processor
from weald.runtime.machine_code.signature import Signature

NEWEST_TRIMMED = 0, 68
"""The newest Numba that `pipeline` is tested with. A later one compiles by its own pipeline."""

_registered: set[Callable[..., Any]] = set()


def compile_kernel(
    function: Callable[..., Any], name: str, signature: Signature, processors: Sequence[Processor]
) -> list[MachineCode]:
    """Return an object file for each processor, whose one public symbol is `name`."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("weald must compile a kernel for this machine. Unset NUMBA_DISABLE_JIT.")
    with _collecting_garbage_after():
        module = _lower(function, name, signature)
        return [_generate(module.clone(), processor) for processor in processors]


def _lower(function: Callable[..., Any], name: str, signature: Signature) -> binding.ModuleRef:
    options: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    options["boundscheck"] = checks_bounds()
    if numba.version_info.short <= NEWEST_TRIMMED:
        from weald.runtime.codegen.pipeline import TrimmedCompiler

        options["pipeline_class"] = TrimmedCompiler
    for each, own in (x for x in HELPERS if x[0] not in _registered):
        register_jitable(**options, **own)(each)
        _registered.add(each)
    arguments = tuple(map(numba_type, signature.arguments.values()))
    jit = numba.njit(numba_type(signature.result)(*arguments), no_cpython_wrapper=True, **options)
    dispatcher = jit(function)
    module = binding.parse_assembly(dispatcher.inspect_llvm(arguments))
    entry = build_entry(dispatcher.overloads[arguments], name, signature)
    module.link_in(binding.parse_assembly(str(entry)))
    for value in *module.functions, *module.global_variables:
        if not (value.is_declaration or value.name == name):
            value.linkage = "internal"
    return module


def _generate(module: binding.ModuleRef, processor: Processor) -> MachineCode:
    machine = processor.target_machine()
    for level in 0, 3:  # The first run only inlines what is forced, as in Numba.
        tuning = binding.create_pipeline_tuning_options(speed_level=level)
        tuning.loop_vectorization, tuning.slp_vectorization = level > 0, False
        builder = binding.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
    called = (x.name for x in module.functions if x.is_declaration)
    symbols = [name for name in called if not name.startswith("llvm.")]
    return MachineCode(symbols, machine.emit_object(module))


@contextmanager
def _collecting_garbage_after() -> Iterator[None]:
    """Pause the garbage collector, whose scans would take a tenth of the compiler's time.

    Collecting at the end leaves no object of LLVM for another thread to free during a fork.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()
