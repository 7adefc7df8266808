"""Kernels run whatever becomes of Numba's cache, or of the thread that compiles them."""

import multiprocessing
import signal
import threading

import numba
import pytest
from llvmlite import binding

from weald.runtime.compiling import Kernel, on_compiling

resource = pytest.importorskip("resource")


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Return a function that makes a kernel as a new process would, with a cache of its own."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def make():
        def double(x: int) -> int:
            return 2 * x

        return Kernel(double)

    return make


@pytest.mark.parametrize("room", [0, 2000])
def test_a_full_disk(fresh, tmp_path, room):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        answer = fresh()(21)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(tmp_path.rglob("*.nbc"))
    assert answer == fresh()(21) == 42


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [0, 100])
def test_a_file_that_is_cut_short_is_written_anew(fresh, tmp_path, pattern, kept):
    fresh().load()
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:kept])
    assert fresh()(21) == fresh()(21) == 42
    assert fresh().load().stats.cache_hits


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_another_thread_compiles(fresh):
    started, forked = threading.Event(), threading.Event()
    child = multiprocessing.get_context("fork").Process(target=lambda: fresh()(21))
    with on_compiling(lambda _: (started.set(), forked.wait(0.2))):
        (thread := threading.Thread(target=fresh().load)).start()
        started.wait()
        child.start()
        forked.set()
        thread.join()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_ctrl_c_inside_llvm_is_heard_and_spoils_nothing(fresh, monkeypatch):
    def interrupted(engine, pointer):
        signal.raise_signal(signal.SIGINT)
        return find(engine, pointer)

    double, find = fresh(), binding.ExecutionEngine._find_module_ptr  # Its callbacks call this.
    with monkeypatch.context() as patch:
        patch.setattr(binding.ExecutionEngine, "_find_module_ptr", interrupted)
        with pytest.raises(KeyboardInterrupt):
            double(21)
    assert double(21) == 42
