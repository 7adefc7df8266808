"""Warnings about a user's table: one of each topic for a call, and none from weald's own calls."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_EVERY_TOPIC = "*"
_closed: ContextVar[set[str] | None] = ContextVar("closed_topics", default=None)


def is_enabled(topic: str) -> bool:
    """Tell whether a warning of this topic would be issued now."""
    closed = _closed.get()
    return closed is None or closed.isdisjoint((topic, _EVERY_TOPIC))


def warn(topic: str, message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into weald, unless `once` or `quietly` has closed the topic."""
    if not is_enabled(topic):
        return
    if (closed := _closed.get()) is not None:
        closed.add(topic)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("weald.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def once() -> Iterator[None]:
    """Let only the first warning of each topic through, in a block or a decorated function."""
    closed = _closed.get()
    with _closing(set() if closed is None else closed):
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """Let no warning through, for rows or copies of a model that weald made itself."""
    with _closing({_EVERY_TOPIC}):
        yield


@contextmanager
def _closing(topics: set[str]) -> Iterator[None]:
    token = _closed.set(topics)
    try:
        yield
    finally:
        _closed.reset(token)
