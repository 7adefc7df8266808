"""The kinds of processor that machine code is built for, and which of them this one is."""

import functools
import hashlib
from typing import NamedTuple

from llvmlite import binding

_V3 = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"


class Processor(NamedTuple):
    """LLVM's name for a processor, and the features that are added to it or taken from it."""

    cpu: str
    features: str = ""

    @property
    def folder(self) -> str:
        """A name that also tells the architecture and the operating system."""
        details = hashlib.sha256(self.features.encode()).hexdigest()[:8] * bool(self.features)
        return f"{binding.get_process_triple()}-{self.cpu}-{details}".rstrip("-")

    def target_machine(self) -> binding.TargetMachine:
        """Return LLVM's code generator, set as Numba sets it for code that is loaded anywhere."""
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_triple(binding.get_process_triple())
        relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
        return target.create_target_machine(self.cpu, self.features, 3, relocation, jit=True)


LEVELS = {Processor("x86-64-v4", "-prefer-256-bit"): _V4, Processor("x86-64-v3"): _V3}
"""What a wheel that is built on x86-64 has code for, best first, and the features each needs."""


@functools.cache
def this_processor() -> Processor:
    """Return the best level that this machine can run, or else exactly its own processor."""
    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot ask on every platform.
        return Processor(binding.get_host_cpu_name())
    fitting = (level for level, needs in LEVELS.items() if all(map(features.get, needs.split())))
    return next(fitting, Processor(binding.get_host_cpu_name(), features.flatten()))
