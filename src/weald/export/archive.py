"""Write and read the model file: a zip of `model.json` and `.npy` arrays. Reading runs no code.

In the JSON, `{"$array": member}` stands for an array and `{"$float": "nan"}` for a float that is
not finite. A key of the state that begins with `$` gets another in front.
"""

import io
import json
import math
import os
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any, NoReturn

import numpy as np
from numpy.lib import format as npy

from weald.runtime.arrays import Array
from weald.runtime.files import atomic_write
from weald.runtime.state import State, require

MAX_UNPACKED_BYTES = 16 * 2**30

_INDEX = "model.json"
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # From zipfile.
    *(ValueError, TypeError, OverflowError, SyntaxError, TokenError),  # From JSON and npy headers.
)


def write_archive(state: State, path: str | os.PathLike[str]) -> None:
    """Write a state, whole or not at all. Equal states give equal bytes."""
    arrays: dict[str, Array] = {}
    index = json.dumps(_pack(state, arrays), allow_nan=False, separators=(",", ":"))
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        _write_member(archive, _INDEX, index.encode())
        for name, values in arrays.items():
            buffer = io.BytesIO()
            npy.write_array(buffer, values, version=(1, 0), allow_pickle=False)
            _write_member(archive, name, buffer.getvalue())
        _check_size(archive)


def read_archive(path: str | os.PathLike[str]) -> State:
    """Read a state. Anything wrong with the file's contents is a ValueError."""
    with Path(path).open("rb") as stream:
        try:
            require(Path(path).is_file(), "it is a pipe or a device, not a file")
            require(zipfile.is_zipfile(stream), "it is not a zip archive, or it was cut short")
            with zipfile.ZipFile(stream) as archive:
                _check_size(archive)
                return _Reader(archive).read()
        except _CORRUPTION_ERRORS as error:
            cause = str(error) or "it was cut short"
            raise ValueError(f"Cannot read the model file {os.fspath(path)}: {cause}.") from error


def _pack(value: Any, arrays: dict[str, Array]) -> Any:
    """Return a state as JSON values, and move its arrays into `arrays` under their file names."""
    if isinstance(value, np.ndarray):
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = np.asarray(value, order="C")
        return {"$array": name}
    if isinstance(value, dict):
        require(all(isinstance(key, str) for key in value), "the keys of a state must be text")
        return {
            "$" + key if key.startswith("$") else key: _pack(value[key], arrays)
            for key in sorted(value)
        }
    if isinstance(value, list | tuple):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    return value


def _write_member(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    member = zipfile.ZipInfo(name)  # Dated 1980, not now.
    member.create_system = 3  # Unix, on every system.
    level = 6 if len(data) < 2**20 else 1  # The higher level would take seconds on a forest.
    archive.writestr(member, data, zipfile.ZIP_DEFLATED, compresslevel=level)


def _check_size(archive: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in archive.infolist())
    require(
        size <= MAX_UNPACKED_BYTES,
        f"the model unpacks to {size:,} bytes and the limit is {MAX_UNPACKED_BYTES:,}; "
        "fit fewer or smaller trees",
    )


class _Reader:
    """Reads each member at most once, so that the limit on their sizes also bounds memory."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.unread = {member.filename: member for member in archive.infolist()}

    def read(self) -> State:
        require(_INDEX in self.unread, f"{_INDEX} is missing: it may be a workbook or another zip")
        index = self._member(_INDEX)
        state: State = json.loads(index, object_hook=self._unpack, parse_constant=_refuse_constant)
        require(isinstance(state, dict), f"{_INDEX} does not hold a JSON object")
        return state

    def _member(self, name: str) -> bytes:
        require(name in self.unread, f"its member {name} is missing")
        member = self.unread.pop(name)
        known = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        require(known, f"{name} is compressed by an unknown method")
        with self.archive.open(member) as stream:
            return stream.read(member.file_size)  # This checks the CRC too.

    def _unpack(self, packed: dict[str, Any]) -> Any:
        if "$array" in packed:
            return self._array(packed["$array"])
        if "$float" in packed:
            return float(packed["$float"])
        return {key.removeprefix("$"): value for key, value in packed.items()}

    def _array(self, name: str) -> Array:
        data = self._member(name)
        stream = io.BytesIO(data)
        require(npy.read_magic(stream) == (1, 0), f"{name} is not in version 1.0 of the npy format")
        shape, _, dtype = npy.read_array_header_1_0(stream)
        require(not dtype.hasobject, f"{name} holds Python objects, which are never loaded")
        size = len(data) - stream.tell()
        require(math.prod(shape) * dtype.itemsize == size, f"{name} has the wrong size for {shape}")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{_INDEX} holds {name}, which is not JSON")
