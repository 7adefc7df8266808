"""Atomic file writes, which leave the old file untouched unless the new one is complete."""

import os
import secrets
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO

_DESCRIPTORS = Path("/proc/self/fd")
_ACCESS_LIST = "system.posix_acl_access"
_TERMINATING = [x for x in signal.Signals if x.name in ("SIGTERM", "SIGHUP")]


def check_destination(file: Path) -> None:
    """Raise if no file can be written at this path, so that a long fit is not wasted."""
    if file.is_dir():
        raise IsADirectoryError(f"{file} is a folder; give the name of a file")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"{file}: there is no folder {file.parent}; create it first")
    if not (file.is_char_device() or os.access(file.parent, os.W_OK)):
        raise PermissionError(f"{file}: the folder {file.parent} is read-only; choose another")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` only if the block ends without error.

    The temporary file is never less private than the file that it replaces, and no signal that asks
    the process to end leaves it behind.
    """
    file = Path(path)
    is_device = file.exists() and not file.is_file()  # A device or pipe cannot be replaced.
    try:
        with (
            _unwinding_on_termination(),
            file.open("wb") if is_device else _temporary_replacement(file.resolve()) as stream,
        ):
            yield stream
    except OSError as error:
        if error.errno:  # The error names the temporary file or, on a full disk, no file at all.
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


@contextmanager
def _temporary_replacement(target: Path) -> Iterator[BinaryIO]:
    """Yield a new file beside `target`, then sync it and rename it to `target`."""
    temporary = target.with_name(f".weald-{secrets.token_hex(6)}.part")
    mode = 0o600 if target.exists() else 0o666
    try:
        unnamed = _open_unnamed(target.parent, mode)
        with unnamed or open(temporary, "xb", opener=partial(os.open, mode=mode)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if unnamed:
                # Any src_dir_fd makes Python call linkat, which follows the link to the file.
                os.link(_DESCRIPTORS / str(stream.fileno()), temporary, src_dir_fd=stream.fileno())
        if target.exists():
            _copy_access(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _open_unnamed(folder: Path, mode: int) -> BinaryIO | None:
    """Open a file that vanishes even if the process is killed, or return None if unsupported."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode), "wb")
    return None


def _copy_access(source: Path, temporary: Path) -> None:
    """Copy the source's group, owner, access list and mode, as far as the system allows."""
    old = source.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(temporary, -1, old.st_gid)
            os.chown(temporary, old.st_uid, -1)
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.removexattr(temporary, _ACCESS_LIST)  # The folder's default.
        with suppress(OSError):
            os.setxattr(temporary, _ACCESS_LIST, os.getxattr(source, _ACCESS_LIST))
    withheld = 0 if temporary.stat().st_gid == old.st_gid else stat.S_IRWXG
    temporary.chmod(stat.S_IMODE(old.st_mode) & ~withheld)


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """Let SIGTERM or SIGHUP run the block's clean-up before it ends the process.

    A signal that the program handles or ignores is left to the program.
    """
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [x for x in _TERMINATING if may_handle and signal.getsignal(x) is signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, unwind)
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def silence(stream: TextIO) -> None:
    """Redirect a broken stream to the null device, or Python would complain as it exits."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
