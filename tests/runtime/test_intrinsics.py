"""Each compiled instruction, against the Python body that describes it."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from weald.runtime.arrays import F64
from weald.runtime.compiling import kernel
from weald.runtime.intrinsics import count_below, lowest_bit, min_in_any_order, multiply_add


@kernel
def apply_all(x: F64, word: int, out: F64) -> None:
    least = np.inf
    for i in range(len(x)):
        least = min_in_any_order(least, x[i])
    out[0], out[1] = least, multiply_add(x[0], x[1], x[2])
    out[2], out[3] = count_below(x, 1, x[0]), lowest_bit(np.uint64(word))


@settings(deadline=None, derandomize=True)
@given(st.lists(st.integers(-99, 99), min_size=17, max_size=70), st.integers(1, 2**62))
def test_the_instructions_do_what_their_bodies_say(numbers, word):
    compiled, plain = np.empty((2, 4))
    apply_all(x := np.array(numbers) / 4, word, compiled)
    apply_all.function(x, word, plain)
    np.testing.assert_array_equal(compiled, plain)
