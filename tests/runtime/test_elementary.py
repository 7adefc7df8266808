import numpy as np

from weald.runtime.arrays import F64, F64x2
from weald.runtime.compiling import kernel
from weald.runtime.elementary import exp, log, nearest_integer


@kernel
def apply_all(x: F64, out: F64x2) -> None:
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = exp(x[i]), log(abs(x[i])), nearest_integer(x[i])


def test_they_match_numpy():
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
