"""An archive gives back its state exactly, or one clear error."""

import io
import json
import os
import zipfile

import numpy as np
import pytest

from weald.export import archive
from weald.export.archive import read_archive, write_archive

STATE = {
    "values": [None, True, 2**70, 0.1, -0.0, np.nan, np.inf, -np.inf, "é\0\ud800", "nan", {}],
    "keys": {"$array": "x", "$$": 1, "$float": {"$float": np.nan}},
    "arrays": [np.arange(6.0).reshape(2, 3), np.zeros((0, 2), bool), np.array(1), np.array(["é"])],
}


@pytest.fixture
def path(tmp_path):
    write_archive(STATE, tmp_path / "m.weald")
    return tmp_path / "m.weald"


def npy(values):
    buffer = io.BytesIO()
    np.save(buffer, values)
    return buffer.getvalue()


def test_round_trip(path):
    state = read_archive(path)
    np.testing.assert_equal(state, STATE)
    for found, expected in zip(state["arrays"], STATE["arrays"], strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert found.flags.writeable


def test_ordinary_tools_can_read_it(path):
    with np.load(path) as members:
        index = json.loads(members["model.json"], parse_constant=pytest.fail)
        assert members[index["arrays"][0]["$array"]].shape == (2, 3)


def test_equal_states_give_equal_bytes(path, tmp_path):
    arrays = [values.copy("F") for values in STATE["arrays"]]
    write_archive(dict(reversed(STATE.items())) | {"arrays": arrays}, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()
    with zipfile.ZipFile(path) as members:
        assert {member.date_time[0] for member in members.infolist()} == {1980}


@pytest.mark.parametrize("bad", [np.array([None]), {1: 2}, object()])
def test_a_failed_write_keeps_the_old_file(path, bad):
    before = path.read_bytes()
    with pytest.raises((ValueError, TypeError)):
        write_archive({"bad": bad}, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


ONE = '{"a": {"$array": "a.npy"}}'
HUGE = npy(np.zeros(1)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"other": ""}, "model.json is missing"),
        ({"model.json": "{"}, "Expecting"),
        ({"model.json": "[]"}, "JSON object"),
        ({"model.json": '{"a": NaN}'}, "not JSON"),
        ({"model.json": "[" * 200_000}, "recursion|[Ss]tack"),
        ({"model.json": ONE}, "a.npy is missing"),
        ({"model.json": ONE, "a.npy": "not an array"}, "magic"),
        ({"model.json": ONE, "a.npy": npy(np.array([None]))}, "Python objects"),
        ({"model.json": ONE, "a.npy": HUGE}, "wrong size"),
    ],
)
def test_bad_contents(path, members, cause):
    with zipfile.ZipFile(path, "w") as edited:
        for name, data in members.items():
            edited.writestr(name, data)
    with pytest.raises(ValueError, match=rf"m\.weald: .*({cause})"):
        read_archive(path)


def test_cut_short(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 13):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"m\.weald: .*cut short"):
            read_archive(path)


def test_a_changed_byte_is_refused_or_harmless(path):
    whole, errors = path.read_bytes(), []
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            np.testing.assert_equal(read_archive(path), STATE)
        except ValueError as error:
            errors.append(str(error))
    assert all("m.weald" in error for error in errors)
    assert any("CRC" in error for error in errors)


def test_the_size_limit_holds_both_ways(path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(ValueError, match="the limit is 100"):
        read_archive(path)
    with pytest.raises(ValueError, match="the limit is 100"):
        write_archive(STATE, path)


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_archive(tmp_path / "absent")


def test_a_device_is_not_read():
    with pytest.raises(ValueError, match="a pipe or a device"):
        read_archive(os.devnull)
