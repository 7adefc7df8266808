"""A table of any dtype, layout and shape gives finite answers, or an error of weald's own."""

import pickle
import traceback

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from families import FAMILIES, answer, assert_same
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy import sparse

import weald

pytestmark = pytest.mark.filterwarnings("ignore")

CELLS = st.one_of(
    st.none(), st.integers(), st.floats(), st.text(max_size=2), st.dates(), st.timedeltas(),
    st.just(10**400), st.just(pd.NA), st.lists(st.none(), max_size=1),
)  # fmt: skip
CONTAINERS = [
    np.asarray,
    np.asfortranarray,
    np.ndarray.tolist,
    pd.DataFrame,
    sparse.csc_array,
    lambda x: x[::-1, ::-1],
    lambda x: np.broadcast_to(x[:1], x.shape),
    lambda x: np.ma.array(x, mask=np.eye(*x.shape, dtype=bool)),
    lambda x: pd.DataFrame(x).convert_dtypes(),
    lambda x: pa.table({f"c{j}": column for j, column in enumerate(x.T)}),
]


@st.composite
def tables(draw):
    shape = draw(st.sampled_from([33, 2, 1, 70, 0])), draw(st.sampled_from([2, 1, 17, 0]))
    dtype = draw(npst.floating_dtypes() | npst.scalar_dtypes() | st.sampled_from("OUS"))
    if isinstance(dtype, str):
        cells = draw(st.lists(CELLS if dtype == "O" else st.sampled_from("a1 "), min_size=1))
        values = np.resize(np.fromiter(cells, object), shape).astype(dtype)
    else:
        values = draw(npst.arrays(dtype, shape))
    try:
        return draw(st.sampled_from(CONTAINERS))(values), len(values)
    except (ValueError, TypeError, OverflowError, NotImplementedError, AssertionError):
        return values, len(values)  # That library cannot hold them.


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.sampled_from([x for x in FAMILIES if not (x.is_blend or x.is_rules)]), tables())
def test_any_table_is_learnt_or_refused(family, table):
    X, n_rows = table
    model = family(n_epochs=3) if family.is_soft else family()
    try:
        model.fit(X, family.target(np.sin(np.arange(n_rows))))
    except (ValueError, TypeError) as error:
        source = traceback.extract_tb(error.__traceback__)[-1]
    else:
        assert np.isfinite(answer(model, X)).all()
        assert_same(model, pickle.loads(pickle.dumps(model)), X)
        return
    assert source.filename.startswith(weald.__path__[0])
    assert source.line.startswith("raise")
