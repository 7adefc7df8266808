import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from weald.runtime import files
from weald.runtime.files import atomic_write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's files and signals")
NO_UNNAMED = "files._open_unnamed = lambda *_: None"


@pytest.fixture(params=["unnamed", "named"])
def old(request, tmp_path, monkeypatch):
    """A private file, on a system with unnamed files or without them."""
    if request.param == "named":
        monkeypatch.setattr(files, "_open_unnamed", lambda *_: None)
    (path := tmp_path / "old").write_text("old")
    path.chmod(0o600)
    mask = os.umask(0o022)
    yield path
    os.umask(mask)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_the_temporary_file_is_never_less_private(old, mode):
    old.chmod(mode)
    with atomic_write(old) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) & ~mode == 0
        stream.write(b"new")
    assert (old.read_text(), stat.S_IMODE(old.stat().st_mode)) == ("new", mode)
    assert list(old.parent.iterdir()) == [old]


def test_a_new_file_follows_the_umask(old):
    with atomic_write(new := old.with_name("new")):
        pass
    assert stat.S_IMODE(new.stat().st_mode) == 0o644


def test_another_group_gains_nothing(old, monkeypatch):
    if os.getuid():
        pytest.skip("only root can give a file away")
    os.chown(old, 1234, 1234)
    old.chmod(0o640)
    with atomic_write(old):
        pass
    assert (old.stat().st_uid, old.stat().st_gid, old.stat().st_mode & 0o777) == (1234, 1234, 0o640)
    monkeypatch.delattr(os, "chown")
    with atomic_write(old):
        pass
    assert old.stat().st_mode & 0o777 == 0o600


def test_handlers_are_left_as_they_were(old):
    def write():
        with atomic_write(old):
            return signal.getsignal(signal.SIGTERM)

    before = signal.signal(signal.SIGTERM, print), signal.getsignal(signal.SIGHUP)
    try:
        assert write() is print
        assert ThreadPoolExecutor().submit(write).result() is print
        assert signal.getsignal(signal.SIGHUP) is before[1]
    finally:
        signal.signal(signal.SIGTERM, before[0])


def ended_by(name, program, folder):
    start = f"""
import os, signal
from weald.runtime import files
signal.signal(signal.SIGHUP, signal.SIG_DFL)
def end(*_): signal.raise_signal(signal.{name})
"""
    environment = os.environ | {"TMPDIR": str(folder)}
    done = subprocess.run([sys.executable, "-c", start + program], cwd=folder, env=environment)
    return done.returncode == -getattr(signal, name)


@pytest.mark.parametrize(
    ("name", "setup"), [("SIGTERM", ""), ("SIGTERM", NO_UNNAMED), ("SIGHUP", NO_UNNAMED)]
)
def test_a_signal_leaves_no_temporary_file(tmp_path, name, setup):
    (tmp_path / "old").write_text("old")
    assert ended_by(name, f"{setup}\nwith files.atomic_write('old') as stream: end()", tmp_path)
    assert [(x.name, x.read_text()) for x in tmp_path.iterdir()] == [("old", "old")]


def test_a_signal_leaves_no_scratch_file_of_a_workbook(tmp_path):
    program = """
import openpyxl, pandas, weald.files
make = openpyxl.cell.WriteOnlyCell
openpyxl.cell.WriteOnlyCell = lambda sheet, x: end() if x == 3 else make(sheet, x)
weald.files.write_table(pandas.DataFrame({"a": [1, 2, 3]}), "out.xlsx")
"""
    assert ended_by("SIGTERM", program, tmp_path)
    assert not list(tmp_path.iterdir())
