"""Where machine code is kept: in the package, as it was built, and else in the user's cache."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from weald.runtime.files import atomic_write
from weald.runtime.machine_code.loading import MachineCode
from weald.runtime.machine_code.processors import Processor

BUILT = Path(__file__).with_name("built")


def find(name: str, processor: Processor) -> MachineCode | None:
    """Return a kernel's code, if some folder has it whole."""
    for folder in _folders():
        with suppress(OSError, zlib.error):
            return MachineCode.from_bytes(path_in(folder, name, processor).read_bytes())
    return None


def cache(code: MachineCode, name: str, processor: Processor) -> None:
    """Keep a kernel's code for later processes, if the cache can be written."""
    with suppress(OSError):
        write(code, path_in(_cache_folder(), name, processor))


def write(code: MachineCode, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as stream:
        stream.write(code.to_bytes())


def path_in(folder: Path, name: str, processor: Processor) -> Path:
    return folder / processor.folder / f"{name}.bin"


def _folders() -> Iterator[Path]:
    yield BUILT
    yield _cache_folder()


def _cache_folder() -> Path:
    from platformdirs import user_cache_path

    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen, "weald") if chosen else user_cache_path("weald")
