"""`weald warmup`: compile every Numba kernel now, so that no later call waits for the compiler."""

import time

import weald
from weald.cli.messages import tell
from weald.runtime.compiling import KERNELS
from weald.runtime.precompiling import compiling_ahead
from weald.runtime.threads import count_threads


def warmup() -> None:
    start = time.perf_counter()
    for name in weald.__all__:  # This imports every kernel, and has Matplotlib list the fonts.
        getattr(weald, name)
    with compiling_ahead(KERNELS, count_threads(None)):
        while waiting := [kernel for kernel in KERNELS if kernel.compiled is None]:
            min(waiting, key=lambda kernel: kernel.busy.locked()).load()
    tell(f"ready, in {time.perf_counter() - start:.1f} s")
