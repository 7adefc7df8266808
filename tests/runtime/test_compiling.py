import math
import os
import pickle
import subprocess
import sys
from types import FunctionType
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weald.runtime import intrinsics
from weald.runtime.arrays import F64, I64, Const, I64x2
from weald.runtime.building import every_kernel
from weald.runtime.codegen import compiler
from weald.runtime.compiling import Kernel, helper, kernel
from weald.runtime.machine_code import processors, store
from weald.runtime.machine_code.loading import MachineCode, link

PROGRAM = """
import sys
from weald.runtime.compiling import kernel

@kernel
def double(x: int) -> int:
    return 2 * x

print(double(21), "numba" in sys.modules)
"""
FACTOR = 2


class Pair(NamedTuple):
    cells: I64x2
    step: int


@kernel
def first(x: Const[F64]) -> float:
    return x[0]


@kernel
def mixed(pair: Pair, x: float, flag: bool, nothing: None) -> tuple[int, float, bool]:
    pair.cells[1, 0] += pair.step
    return pair.cells[1:][0, 0], x / 2, not flag


@kernel
def instructions(cells: I64, edges: F64, x: float, word: int) -> tuple[int, int, int, int]:
    intrinsics.prefetch(cells, 10**9)
    intrinsics.yield_core()
    cells[2] = intrinsics.atomic_add(cells, 0, word) + intrinsics.atomic_swap(cells, 1, word)
    cells[3] = intrinsics.bits_of_single(intrinsics.single_from_bits(word))
    total = intrinsics.add_in_any_order(intrinsics.from_bits(word), x)
    loaded = (
        intrinsics.atomic_load(cells, 0),
        intrinsics.count_below(intrinsics.skip(edges, 2), 1, x),
    )
    return loaded[0], loaded[1], intrinsics.lowest_bit(word), intrinsics.bits_of(total)


@helper
def scaled(x: int) -> int:
    return FACTOR * x


def through_a_helper(x: int) -> int:
    return scaled(x)


def start(script, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, script], env=environment, text=True, **pipes)


def test_a_kernel_has_one_signature():
    x = np.arange(3.0, 9.0)
    assert first(x) == first(pickle.loads(pickle.dumps(x))) == 3
    x.flags.writeable = False
    assert first(x) == 3
    for other in (x.astype(np.float32), x.astype(">f8"), x[::2], x[None], [3.0], None):
        with pytest.raises(TypeError, match="first needs for x a"):
            first(other)
    with pytest.raises(TypeError, match="first takes x"):
        first(x, x)


def test_each_kind_of_argument_and_result():
    pair = Pair(np.arange(6).reshape(2, 3), np.int32(4))
    assert list(map(repr, mixed(pair, 3, np.True_, None))) == ["7", "1.5", "False"]
    assert pair.cells[1, 0] == 7
    read_only = pair._replace(cells=np.frombuffer(bytes(48), np.int64).reshape(2, 3))
    for bad in tuple(pair), pair._replace(step=0.5), read_only:
        with pytest.raises(TypeError):
            mixed(bad, 3, True, None)
    with pytest.raises(TypeError):
        mixed(pair, 3, True, 0)
    with pytest.raises(OverflowError):
        mixed(pair._replace(step=2**63), 3, True, None)
    assert pair.cells[1, 0] == 7


@given(st.floats(-1e9, 1e9), st.integers(1, 2**30))
def test_each_instruction_does_what_its_python_does(x, word):
    cells, edges = np.tile(np.arange(4), (2, 1)), np.sinh(np.arange(-9.0, 10))
    compiled = instructions(cells[0], edges, x, word)
    assert compiled == instructions.function(cells[1], edges, x, word)
    np.testing.assert_array_equal(*cells)


def test_the_name_changes_with_what_a_helper_reads_and_with_bounds_checks(monkeypatch):
    names = [Kernel(through_a_helper).name for _ in range(2)]
    monkeypatch.setitem(globals(), "FACTOR", 3)
    names.append(Kernel(through_a_helper).name)
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "0" if os.environ.get("NUMBA_BOUNDSCHECK") else "1")
    names.append(Kernel(through_a_helper).name)
    assert names[0] == names[1]
    assert len(set(names)) == 3


def test_bounds_checks_raise(monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    with pytest.raises(RuntimeError, match="first met an index"):
        Kernel(first.function)(np.empty(0))


def test_a_numba_newer_than_those_tested_needs_no_private_method(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "NEWEST_TRIMMED", (0, 0))
    monkeypatch.setitem(sys.modules, "weald.runtime.codegen.pipeline", None)
    inner = helper(FunctionType(scaled.__code__, {"FACTOR": 5, "__name__": __name__}))
    outer = FunctionType(through_a_helper.__code__, {"scaled": inner, "__name__": __name__})
    outer.__annotations__ = through_a_helper.__annotations__
    assert Kernel(outer)(4) == 20


def test_code_that_needs_an_absent_function_is_not_linked():
    assert link(MachineCode(["no_such_function"], b""), "any", first.signature) is None


@pytest.mark.parametrize(
    ("absent", "cpu"), [("", "x86-64-v4"), ("avx512vl", "x86-64-v3"), ("bmi2", "own")]
)
def test_a_processor_gets_only_a_level_that_it_can_run(monkeypatch, absent, cpu):
    wanted = max(processors.LEVELS.values(), key=len).split()
    features = processors.binding.FeatureMap({name: name != absent for name in wanted})
    monkeypatch.setattr(processors.binding, "get_host_cpu_features", lambda: features)
    monkeypatch.setattr(processors.binding, "get_host_cpu_name", lambda: "own")
    found = processors.this_processor.__wrapped__()
    assert found.cpu == cpu
    assert ("-bmi2" in found.features) == (cpu == "own")


def test_the_kernels_need_only_python_and_the_c_library():
    for name, each in every_kernel().items():
        each.load()
        symbols = store.find(name, processors.this_processor()).symbols
        own = {x for x in symbols if not x.startswith("Py")}
        assert own <= {*dir(math), "sched_yield", "SwitchToThread"}, name


def test_processes_share_a_cache_and_then_need_no_compiler(tmp_path):
    script, cache = tmp_path / "double.py", tmp_path / "cache"
    script.write_text(PROGRAM)
    racing = [start(script, NUMBA_CACHE_DIR=cache) for _ in range(2)]
    assert [x.communicate()[0].split()[0] for x in racing] == ["42", "42"]
    assert start(script, NUMBA_CACHE_DIR=cache).communicate() == ("42 False\n", "")
    script.write_text(PROGRAM.replace("2 *", "3 *"))
    assert start(script, NUMBA_CACHE_DIR=cache).communicate() == ("63 True\n", "")


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    script, obstacle = tmp_path / "double.py", tmp_path / "file"
    script.write_text(PROGRAM)
    obstacle.touch()
    assert start(script, NUMBA_CACHE_DIR=obstacle).communicate() == ("42 True\n", "")
