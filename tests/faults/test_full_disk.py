"""A write that fails names its file, and loses nothing."""

import errno
import gc
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from families import numbers

import weald
from weald.cli import main

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
with_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")

FIT = "fit rows.csv --target y --model tree --set max_depth=2"


@contextmanager
def room_for(n_bytes):
    """No file can grow beyond this size, which a writer cannot tell from a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
        gc.collect()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(autouse=True)
def _fitted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = numbers(200)
    Path("rows.csv").write_text("x,y\n" + "".join(map("{},{}\n".format, X[:, 0], y)))
    assert main(FIT.split()) == main(["predict", "rows.weald", "rows.csv"]) == 0
    capsys.readouterr()


def test_save_keeps_the_old_file_wherever_the_room_ends():
    model, before = weald.load("rows.weald"), contents()
    size = Path("rows.weald").stat().st_size
    for room in 0, 100, size // 2, size - 1:
        with room_for(room), pytest.raises(OSError, match=r"rows\.weald"):
            weald.save(model, "rows.weald")
        assert contents() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (FIT, "out.weald"),
        *(("predict rows.weald rows.csv", f"out.{x}") for x in ("csv", "parquet", "xlsx")),
        ("explain rows.weald rows.csv", "out.tsv"),
        ("design rows.weald --maximize y --starts 1", "out.csv"),
        ("suggest rows.weald --maximize y --candidates rows.csv", "out.xlsx"),
    ],
)
def test_a_command_names_the_file_and_keeps_the_old_one(command, name, capsys):
    arguments = [*command.split(), "-o", name]
    assert main(arguments) == 0
    before = contents()
    with room_for(20):
        assert main(arguments) == 2
    assert capsys.readouterr().err.endswith(f"error: {name}: {os.strerror(errno.EFBIG)}\n")
    assert contents() == before


@with_full_device
def test_a_report_that_cannot_be_written_costs_no_model(capsys):
    Path("page.html").symlink_to("/dev/full")
    assert main([*FIT.split(), "-o", "new.weald", "--report", "page.html"]) == 2
    assert capsys.readouterr().err.endswith(f"page.html: {os.strerror(errno.ENOSPC)}\n")
    assert weald.load("new.weald").get_depth() == 2


@with_full_device
@pytest.mark.parametrize("name", ["stdout", "stderr"])
@pytest.mark.parametrize("is_closed", [False, True])
def test_a_stream_that_takes_nothing_costs_no_model(name, is_closed, monkeypatch, capsys):
    with Path("rows.csv").open("a") as table:
        table.write("1.0,\n")  # A row with no target gets a remark.
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, name, None if is_closed else full)
        assert main([*FIT.split(), "-o", "new.weald"]) == 0
        getattr(sys, name).close()
    warned = "warning: standard output: " in capsys.readouterr().err
    assert warned == (name == "stdout" and not is_closed)
    assert weald.load("new.weald").get_depth() == 2


@with_full_device
def test_results_that_do_not_reach_standard_output_are_an_error(monkeypatch, capsys):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert main(["predict", "rows.weald", "rows.csv"]) == 2
    assert capsys.readouterr().err.endswith(f"standard output: {os.strerror(errno.ENOSPC)}\n")
