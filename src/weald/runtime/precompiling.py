"""Compiling kernels in background processes, to shorten the wait on a first run.

Numba compiles on one core, so other processes fill the disk cache meanwhile. They are only a
shortcut: a kernel that they leave undone compiles on its first call.
"""

import contextlib
import importlib
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from weald.runtime.compiling import Kernel, on_compiling

_MAX_PROCESSES = 3  # Each takes some 300 MB, and the longest kernel soon sets the pace.


@contextlib.contextmanager
def compiling_ahead(kernels: Sequence[Kernel[..., Any]], n_threads: int) -> Iterator[None]:
    """If the block has to compile anything, compile `kernels` in order on spare cores too."""
    pool = _CompilerPool([kernel for kernel in kernels if kernel.compiled is None])
    # In a frozen or embedding application, the executable is no interpreter.
    is_python = Path(sys.executable).name.lower().startswith("python")
    size = min(n_threads - 1, len(pool.queue), _MAX_PROCESSES) if is_python else 0
    unused = threading.Lock()

    def start(dispatcher: Any) -> None:
        if size and dispatcher.stats.cache_path and unused.acquire(blocking=False):
            pool.start(size)

    try:
        with on_compiling(start):
            yield
    finally:
        pool.stop()


class _CompilerPool:
    """Compiler processes, each with a thread here that sends it one kernel after another."""

    def __init__(self, kernels: list[Kernel[..., Any]]) -> None:
        self.queue = deque(kernels)
        self.processes: list[tuple[subprocess.Popen[bytes], threading.Thread]] = []

    def start(self, size: int) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with contextlib.suppress(OSError):
            for _ in range(size):
                process = subprocess.Popen(command, bufsize=0, env=environment, **pipes)  # type: ignore[call-overload]
                thread = threading.Thread(target=self._feed, args=[process], daemon=True)
                thread.start()
                self.processes.append((process, thread))

    def stop(self) -> None:
        for process, thread in self.processes:
            with process:
                process.kill()
                thread.join()

    def _feed(self, process: Any) -> None:
        """Send kernels to a process, holding each one's lock until the process answers or ends."""
        with contextlib.suppress(IndexError, OSError):
            while True:
                kernel = self.queue.popleft()
                if kernel.compiled is None and (busy := kernel.busy).acquire(blocking=False):
                    try:
                        process.stdin.write(f"{kernel.module} {kernel.name}\n".encode())
                        process.stdout.readline()
                    finally:
                        busy.release()


if __name__ == "__main__":
    for line in sys.stdin:
        module, name = line.split()
        getattr(importlib.import_module(module), name).load()
        print(flush=True)
