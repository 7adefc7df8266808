"""Writing a file so that it is either whole or untouched."""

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
    """Raise now, and not after a long fit, if no file can be put there."""
    if file.is_dir():
        raise IsADirectoryError(f"{file} is a folder")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"{file}: there is no folder {file.parent}")
    if not (file.is_char_device() or os.access(file.parent, os.W_OK)):
        raise PermissionError(f"{file}: the folder {file.parent} cannot be written to")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a draft beside `path`, which takes its place only if the block ends without error.

    The draft is never less private than the file that it replaces, and no signal that asks the
    process to end leaves it behind.
    """
    file = Path(path)
    is_device = file.exists() and not file.is_file()  # It, or a pipe, cannot be replaced.
    try:
        with (
            _unwinding_on_termination(),
            file.open("wb") if is_device else _drafting(file.resolve()) as stream,
        ):
            yield stream
    except OSError as error:
        if error.errno:  # It names the draft or, on a full disk, no file at all.
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


@contextmanager
def _drafting(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".weald-{secrets.token_hex(6)}.part")
    mode = 0o600 if target.exists() else 0o666
    try:
        unnamed = _open_unnamed(target.parent, mode)
        with unnamed or open(draft, "xb", opener=partial(os.open, mode=mode)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if unnamed:
                # Any src_dir_fd makes Python call linkat, which follows the link to the file.
                os.link(_DESCRIPTORS / str(stream.fileno()), draft, src_dir_fd=stream.fileno())
        if target.exists():
            _copy_access(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _open_unnamed(folder: Path, mode: int) -> BinaryIO | None:
    """Open a file that vanishes with the process, even a killed one, if the system has such."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode), "wb")
    return None


def _copy_access(source: Path, draft: Path) -> None:
    """Give the draft the source's group, owner, access list and mode, as far as is allowed."""
    old = source.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.removexattr(draft, _ACCESS_LIST)  # The folder's default.
        with suppress(OSError):
            os.setxattr(draft, _ACCESS_LIST, os.getxattr(source, _ACCESS_LIST))
    withheld = 0 if draft.stat().st_gid == old.st_gid else stat.S_IRWXG
    draft.chmod(stat.S_IMODE(old.st_mode) & ~withheld)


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
    """Send what is still to come on a broken stream nowhere, or Python complains as it exits."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
