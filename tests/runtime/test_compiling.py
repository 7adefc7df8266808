import os
import subprocess
import sys

import numpy as np
import pytest

from weald.runtime.arrays import F64, Const
from weald.runtime.compiling import kernel

PROGRAM = """
import numpy as np
import weald

X = np.random.default_rng(0).normal(size=(300, 3))
model = weald.SoftTreeRegressor(depth=1, n_epochs=2, random_state=0).fit(X, X[:, 0] * X[:, 1])
print(model.predict(X).sum().hex())
"""

SMALL_PROGRAM = """
from weald.runtime.compiling import kernel

@kernel
def double(x: int) -> int:
    return 2 * x

print(double(21))
"""


@kernel
def first(x: Const[F64]) -> float:
    return x[0]


def start(script, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, script], env=environment, text=True, **pipes)


def test_a_kernel_has_one_signature():
    x = np.arange(3.0, 9.0)
    assert first(x) == 3
    x.flags.writeable = False
    assert first(x) == 3
    for other in (x.astype(np.float32), x[::2], x[None]):
        with pytest.raises(TypeError):
            first(other)


@pytest.mark.slow
def test_processes_that_share_a_cold_cache_agree_with_one_that_reads_it(tmp_path):
    script, cache = tmp_path / "fit.py", tmp_path / "cache"
    script.write_text(PROGRAM)
    racing = [start(script, NUMBA_CACHE_DIR=cache) for _ in range(2)]
    outputs = [process.communicate() for process in racing]
    written = {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")}
    answer, errors = start(script, NUMBA_CACHE_DIR=cache).communicate()
    assert outputs == [(answer, "")] * 2
    assert answer
    assert not errors
    assert written
    assert written == {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")}


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    script, obstacle = tmp_path / "double.py", tmp_path / "__pycache__"
    script.write_text(SMALL_PROGRAM)
    obstacle.touch()
    process = start(script, NUMBA_CACHE_DIR=obstacle, XDG_CACHE_HOME=obstacle, HOME=obstacle)
    assert process.communicate() == ("42\n", "")
