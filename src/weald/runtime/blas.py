"""Hold BLAS to one thread, so that its sums have one order and its threads crowd out none."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_limits: list[Any] = []  # One for each caller within. The first knows the numbers to restore.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit the whole process, until the last of the callers that overlap has left."""
    with _lock:
        _limits.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  It loads a BLAS of its own.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
