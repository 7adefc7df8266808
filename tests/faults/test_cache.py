"""Kernels run whatever becomes of the cache, or of the thread that compiles them."""

import multiprocessing
import signal
import threading

import pytest

from weald.runtime.codegen import compiler
from weald.runtime.compiling import Kernel

resource = pytest.importorskip("resource")


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Return a function that makes a kernel as a new process would, with a cache of its own."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def make():
        def double(x: int) -> int:
            return 2 * x

        return Kernel(double)

    return make


def before_code_generation(monkeypatch, action):
    generate = compiler._generate
    monkeypatch.setattr(compiler, "_generate", lambda *x: (action(), generate(*x))[1])


@pytest.mark.parametrize("room", [0, 200])
def test_a_full_disk(fresh, tmp_path, room):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        answer = fresh()(21)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert answer == fresh()(21) == 42


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:100], lambda x: x[:200] + bytes(9) + x[209:]]
)
def test_a_damaged_file_is_written_anew(fresh, tmp_path, damage):
    fresh().load()
    (path,) = tmp_path.rglob("*.bin")
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert fresh()(21) == 42
    assert path.read_bytes() != damaged
    assert fresh()._find()(21) == 42


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_another_thread_compiles(fresh, monkeypatch):
    started, forked = threading.Event(), threading.Event()
    child = multiprocessing.get_context("fork").Process(target=lambda: fresh()(21))
    before_code_generation(monkeypatch, lambda: (started.set(), forked.wait(0.2)))
    (thread := threading.Thread(target=fresh().load)).start()
    started.wait()
    child.start()
    forked.set()
    thread.join()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_ctrl_c_while_compiling_is_heard_and_spoils_nothing(fresh, monkeypatch):
    double = fresh()
    with monkeypatch.context() as patch:
        before_code_generation(patch, lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            double(21)
    assert double(21) == 42
