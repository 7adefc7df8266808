"""Deferring Ctrl-C while Numba compiles, until it is safe to raise KeyboardInterrupt.

A KeyboardInterrupt inside one of LLVM's callbacks is lost, and can leave a kernel without its
machine code. So the signal is held back until the compiler is between two passes.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event


@contextmanager
def deferring_ctrl_c() -> Iterator[None]:
    """Within the block, deliver SIGINT only between compiler passes, or at the block's end."""
    handler = signal.getsignal(signal.SIGINT)
    if not (callable(handler) and _is_main_thread()):
        yield
        return
    held = _HeldSignal(handler)
    signal.signal(signal.SIGINT, held.hold)
    try:
        with event.install_listener("numba:run_pass", held):
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
        held.release()


class _HeldSignal(event.Listener):  # type: ignore[misc]
    """A Numba listener that stores a signal, and calls the real handler between two passes."""

    def __init__(self, handler: Callable[..., object]) -> None:
        self.handler = handler
        self.arguments: tuple[Any, ...] = ()

    def hold(self, *arguments: Any) -> None:
        self.arguments = arguments

    def release(self, *_: object) -> None:
        if self.arguments and _is_main_thread():
            arguments, self.arguments = self.arguments, ()
            self.handler(*arguments)

    on_start = on_end = release


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
