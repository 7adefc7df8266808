import os
import subprocess
import sys

import pytest

# Each process that compiles `late` imports this module, and so leaves its number in `seen`.
KERNELS = """
import os, pathlib
from weald.runtime.compiling import kernel

with pathlib.Path(__file__).with_name("seen").open("a") as seen:
    print(os.getpid(), file=seen)
if os.environ.get("PARENT", str(os.getpid())) != str(os.getpid()):
    os._exit(1)

@kernel
def early(x: int) -> int:
    return x + 1

@kernel
def late(x: int) -> int:
    return 2 * x
"""

PROGRAM = """
import os, sys
n_threads, helpers_die = int(sys.argv[1]), sys.argv[2] == "True"
if helpers_die:
    os.environ["PARENT"] = str(os.getpid())
from kernels import early, late
from weald.runtime.precompiling import compiling_ahead

with compiling_ahead([late], n_threads):
    print(late(early(20)), "read" if late.compiled.stats.cache_hits else "compiled")
try:
    os.waitpid(-1, os.WNOHANG)
except ChildProcessError:
    print("alone")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(n_threads, helpers_die=False):
        """Return what the program printed, and how many processes took part."""
        (seen := tmp_path / "seen").write_text("")
        command = [sys.executable, tmp_path / "program.py", str(n_threads), str(helpers_die)]
        output = subprocess.check_output(command, env=environment, text=True, timeout=100)
        return output.split(), len(seen.read_text().split())

    return run


def test_another_process_compiles_but_only_while_the_cache_is_cold(run):
    assert run(2) == (["42", "read", "alone"], 2)
    assert run(2) == (["42", "read", "alone"], 1)


def test_one_thread_means_one_process(run):
    assert run(1) == (["42", "compiled", "alone"], 1)


def test_what_a_process_that_dies_leaves_undone_is_compiled_here(run):
    assert run(2, helpers_die=True) == (["42", "compiled", "alone"], 2)
