import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.compiling import kernel
from weald.runtime.elementary import as_float, exp, log, nearest_integer


@kernel
def apply_all(x: F64, out: F64x2) -> None:
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = exp(x[i]), log(abs(x[i])), nearest_integer(x[i])


@kernel
def convert(whole: I64, out: F64) -> None:
    for i in range(len(whole)):
        out[i] = as_float(whole[i])


def test_whole_numbers_become_floats_exactly():
    whole = np.r_[np.random.default_rng(0).integers(1 - 2**51, 2**51, 999), -1, 0, 1, 2**51 - 1]
    convert(whole, out := np.empty(len(whole)))
    np.testing.assert_array_equal(out, whole)


def test_exp_log_and_rounding_match_numpy():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(-700, 700, 9999), 10 ** rng.uniform(-300, 1, 9999), 0.5, 1, 1.5, -2.5]
    out = np.empty((3, len(x)))
    apply_all(x, out)
    np.testing.assert_allclose(out[0], np.exp(x), rtol=1e-8)
    np.testing.assert_allclose(out[1], np.log(np.abs(x)), rtol=1e-8)
    np.testing.assert_array_equal(out[2], np.rint(x))


def test_exp_neither_overflows_nor_vanishes():
    out = np.empty((3, 2))
    apply_all(np.array([-1e9, 1e9]), out)
    np.testing.assert_allclose(out[0], np.exp([-700, 700]), rtol=1e-8)
