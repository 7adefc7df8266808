"""Compile every kernel ahead of its first call, for a wheel, a checkout or the user's cache."""

import importlib
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path

import joblib

from weald.runtime.compiling import KERNELS, Kernel
from weald.runtime.machine_code import store
from weald.runtime.machine_code.loading import MachineCode
from weald.runtime.machine_code.processors import Processor

_MAX_PROCESSES = 4  # Each takes some 500 MB, and the longest kernel soon sets the pace.


def every_kernel() -> "dict[str, Kernel[..., object]]":
    """Import the whole package, and return its kernels by name."""
    package = importlib.import_module("weald")
    for name in package.__all__:
        getattr(package, name)
    return {x.name: x for x in KERNELS if x.function.__module__.startswith("weald.")}


def compile_missing(processors: Sequence[Processor]) -> dict[tuple[str, Processor], MachineCode]:
    """Return every kernel's code. What is stored nowhere is compiled on all cores, and cached."""
    names = sorted(every_kernel(), key=lambda x: not x.startswith("grow"))  # The longest first.
    codes = {(name, x): code for name in names for x in processors if (code := store.find(name, x))}
    wanted = {name: [x for x in processors if (name, x) not in codes] for name in names}
    jobs = {name: missing for name, missing in wanted.items() if missing}
    run = joblib.Parallel(max(min(joblib.cpu_count(), len(jobs), _MAX_PROCESSES), 1), batch_size=1)
    with warnings.catch_warnings():  # joblib replaces a worker that has grown, and says so.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        results = run(joblib.delayed(_compile)(*x) for x in jobs.items())
    for name, compiled in zip(jobs, results, strict=True):
        codes.update(zip([(name, x) for x in jobs[name]], compiled, strict=True))
    return codes


def build(folder: Path, processors: Sequence[Processor]) -> None:
    """Make a folder hold every kernel's code for these processors, and nothing else."""
    codes = compile_missing(processors)
    shutil.rmtree(folder, ignore_errors=True)
    for key, code in codes.items():
        store.write(code, store.path_in(folder, *key))


def _compile(name: str, processors: Sequence[Processor]) -> list[MachineCode]:
    return every_kernel()[name].compile(processors)
