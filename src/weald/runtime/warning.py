"""Issuing warnings about a user's data: once per topic in a call, at the caller's line."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_EVERY_TOPIC = "*"
_muted: ContextVar[set[str] | None] = ContextVar("muted_topics", default=None)


def is_enabled(topic: str) -> bool:
    """Tell whether a warning of this topic would be issued now."""
    return {topic, _EVERY_TOPIC}.isdisjoint(_muted.get() or ())


def warn(topic: str, message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into weald, unless `once` or `quietly` has muted the topic."""
    if not is_enabled(topic):
        return
    if (muted := _muted.get()) is not None:
        muted.add(topic)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("weald.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def once() -> Iterator[None]:
    """Let only the first warning of each topic through, in a block or a decorated function."""
    muted = _muted.get()
    with _muting(set() if muted is None else muted):
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """Mute every warning in a block that works on rows or models that weald made itself."""
    with _muting({_EVERY_TOPIC}):
        yield


@contextmanager
def _muting(topics: set[str]) -> Iterator[None]:
    token = _muted.set(topics)
    try:
        yield
    finally:
        _muted.reset(token)
