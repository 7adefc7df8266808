"""Run a library's parser of model files in another process, since a damaged file can crash it."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

_SECONDS = 60, 1e-6  # At least, and for each byte.


def require_package(name: str, install: str) -> None:
    if find_spec(name) is None:
        raise ImportError(f"Converting this model needs {install}: pip install '{install}'")


def translate(program: str, content: bytes) -> bytes:
    """Run Python statements that read the file `source` and write `result`, and return that."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "source"), Path(folder, "result")
        source.write_bytes(content)
        command = [
            sys.executable,
            "-P",
            "-c",
            f"import sys; source, result = sys.argv[1:]; {program}",
        ]
        seconds = _SECONDS[0] + _SECONDS[1] * len(content)
        try:
            subprocess.run(
                [*command, source, result], capture_output=True, check=True, timeout=seconds
            )
        except subprocess.SubprocessError as error:
            said = (
                (getattr(error, "stderr", None) or b"")
                .decode(errors="replace")
                .partition("Error: ")[2]
            )
            cause = f" ({said.splitlines()[0].rpartition(': ')[2]:.200})" if said.strip() else ""
            raise ValueError(f"it is damaged, or of a kind that is not read{cause}") from None
        return result.read_bytes()
