"""Every container of numbers gives the same Table, without being copied or written to."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from weald.tables import ranges
from weald.tables.hashing import digest
from weald.tables.schema import Schema

X = np.array([[0, 1.5, np.nan], [20240101, 0, np.inf], [20240102, -2, 0], [0, 0, -np.inf]])


class HasArray:
    def __array__(self, dtype=None, copy=None):
        return X


CONTAINERS = {
    "array": lambda: X,
    "fortran": lambda: np.asfortranarray(X),
    "strided": lambda: X.repeat(2, axis=0)[::2],
    "big-endian": lambda: X.astype(">f8"),
    "matrix": lambda: X.view(np.matrix),
    "masked": lambda: np.ma.MaskedArray(np.where(np.isnan(X), 7, X), np.isnan(X)),
    "objects": lambda: X.astype(object),
    "strings": lambda: X.astype(str),
    "records": lambda: np.rec.fromarrays(X.T, names="a,b,c"),
    "lists": X.tolist,
    "__array__": HasArray,
    "pandas": lambda: pd.DataFrame(X),
    "pandas-sparse": lambda: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "polars": lambda: pl.DataFrame(X),
    "arrow": lambda: pa.table(list(X.T), names=list("abc")),
    "arrow-batch": lambda: pa.record_batch(list(X.T), names=list("abc")),
    "csr_matrix": lambda: sp.csr_matrix(X),
    **{
        form: lambda form=form: sp.coo_array(X).asformat(form)
        for form in ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"]
    },
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers_agree(container):
    data = CONTAINERS[container]()
    schema, learnt = Schema.learn(data)
    assert schema.all_numeric
    for table in (learnt, schema.read(data), schema.read(X)):
        assert (table.n_rows, table.n_columns) == X.shape
        block = table.block(slice(1, 9))
        assert (type(block), block.dtype, block.flags.c_contiguous) == (np.ndarray, float, True)
        assert_array_equal(block, X[1:])
        taken = table.take(np.array([3, 0, 0, 2])).take(np.array([3, 1, 0]))
        assert taken.n_rows == 3
        assert_array_equal(taken.block(slice(0, 2)), X[[2, 0]])
        for j in range(3):
            assert_array_equal(table.column(j), X[:, j])
            assert_array_equal(taken.column(j), X[[2, 0, 3], j])


def test_the_users_array_cannot_be_written_through_the_table():
    data = X.copy()
    _, table = Schema.learn(data)
    table.column(0)[:] = 9
    assert not table.block(slice(0, 4)).flags.writeable
    assert data.flags.writeable
    assert_array_equal(data, X)


def test_memory_mapped(tmp_path):
    np.save(tmp_path / "x.npy", X)
    _, table = Schema.learn(np.load(tmp_path / "x.npy", mmap_mode="r"), [0])
    assert_array_equal(table.column(0), [0, 1, 2, 0])


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_numbers_are_not_copied(wrap):
    data = wrap(np.random.default_rng(0).random((200_000, 10), dtype=np.float32))
    Schema.learn(data[:1])  # Imports are not counted.
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    _, table = Schema.learn(data)
    table.block(slice(0, 1000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak + pa.total_allocated_bytes() - before < 1_000_000


def test_a_digest_copies_no_whole_column():
    _, table = Schema.learn(X := np.random.default_rng(0).random((500_000, 3)))
    tracemalloc.start()
    digest(table, X[:, 0])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X[:, 0].nbytes


def test_sparse_is_canonical_and_the_input_is_untouched():
    data, indices = np.array([1.0, 0, 2, 3, 4, -4]), np.array([2, 1, 0, 2, 1, 1])
    messy = sp.csr_array((data.copy(), indices.copy(), [0, 4, 6]), shape=(2, 3))
    _, table = Schema.learn(messy)
    clean = table.take(np.array([1, 0])).sparse
    assert isinstance(clean, sp.csr_array)
    assert [clean.data.tolist(), clean.indices.tolist()] == [[2, 4], [0, 2]]
    assert clean.indptr.tolist() == [0, 0, 2]
    assert_array_equal(messy.data, data)
    assert_array_equal(messy.indices, indices)
    assert Schema.learn(X)[1].sparse is None


def test_sparse_indices_out_of_range_are_refused():
    with pytest.raises(ValueError, match="ind"):
        Schema.learn(sp.csr_array(([1.0], [5], [0, 1]), shape=(1, 3)))


def test_sparse_categories_equal_dense_ones():
    schema, table = Schema.learn(sp.csr_array(X), [1, 0])
    assert schema.levels[1] == (-2, 0, 1.5)
    assert_array_equal(table.sparse.toarray(), Schema.learn(X, [0, 1])[1].block(slice(4)))
    assert_array_equal(schema.read(sp.csr_array([[5, 0, 1]])).sparse.toarray(), [[3, 1, 1]])


def test_a_million_sparse_columns():
    schema, table = Schema.learn(sp.eye_array(1_000_000, format="csr", dtype=bool))
    assert schema.all_numeric
    assert (table.sparse.nnz, table.sparse.dtype) == (1_000_000, np.float64)
    assert (schema.low.max(), schema.high.min()) == (0, 1)


cells = st.sampled_from([0.0, 1.0, -3.0, 0.5, 1e30, np.nan, np.inf, -np.inf])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(float, (11, 3), elements=cells), st.sets(st.integers(0, 10), min_size=1))
@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, pd.DataFrame, sp.csr_array])
def test_ranges_match_a_plain_loop(wrap, values, chosen):
    rows = np.array(sorted(chosen))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranges, "_CELLS", 7)
        schemas = Schema.learn(wrap(values), rows=rows)[0], Schema.learn(wrap(values[rows]))[0]
    for j, column in enumerate(values[rows].T):
        finite = column[np.isfinite(column)].tolist()
        expected = [min(finite, default=np.nan), max(finite, default=np.nan)]
        for schema in schemas:
            assert_array_equal([schema.low[j], schema.high[j]], expected)
            assert schema.is_integer[j] == all(x.is_integer() for x in finite)
