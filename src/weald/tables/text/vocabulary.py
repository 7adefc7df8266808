"""`Vocabulary`: the hashed n-grams that a text column keeps, and `Corpus`, a table's own texts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from weald.runtime.arrays import F64, I64, Array, F32x2, F64x2
from weald.runtime.state import State, array, require
from weald.runtime.streams import stream
from weald.tables.text.tokens import N_BUCKETS, TextMatrix

N_COMPONENTS = 8

_MIN_OWNERS = 3  # Rows or groups. An n-gram that fewer have could identify one of them.
_MAX_BUCKETS = 30_000
_MAX_SAMPLED_TOKENS = 1_500_000
_POWER_ITERATIONS = 4


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """What a text column learnt without its targets. It holds hashes, and no words.

    Attributes:
        buckets: the ascending hashes of the n-grams that are kept.
        idf: the inverse document frequency of each.
        axes: the leading principal axes of the training texts, (n_buckets, N_COMPONENTS).
        penalty: that of the ridge regressions on this column.
    """

    buckets: I64
    idf: F64
    axes: F32x2
    penalty: float

    @classmethod
    def learn(cls, hashed: TextMatrix, rows: Array, owners: Array, penalty: float) -> Self:
        """Learn from the texts with the numbers in `rows`. `owners` has the group of each."""
        most = int(_MAX_SAMPLED_TOKENS * hashed.tokens.shape[0] / max(hashed.tokens.nnz, 1))
        sample = np.sort(stream(0).permutation(len(rows))[:most])
        (distinct, texts), owners = np.unique(rows[sample], return_inverse=True), owners[sample]
        hashed = hashed._replace(tokens=hashed.tokens[distinct])
        cells = np.unique(owners, return_inverse=True)[1], texts
        by_owner = sparse.csr_array((np.ones(len(texts)), cells)) @ hashed.tokens
        n_owners, n_texts = (
            np.bincount((x @ hashed.buckets).indices, minlength=N_BUCKETS)
            for x in (by_owner, hashed.tokens)
        )
        kept = np.flatnonzero(n_owners >= _MIN_OWNERS)
        kept = np.sort(kept[np.argsort(-n_owners[kept], kind="stable")[:_MAX_BUCKETS]])
        idf = 1 + np.log((1 + len(distinct)) / (1 + n_texts[kept]))
        return cls(kept, idf, _principal_axes(hashed.weighted(kept, idf)), penalty)

    @classmethod
    def without_words(cls) -> Self:
        """Return that of a category whose texts are kept only so that they can be hashed whole."""
        return cls(np.empty(0, np.int64), np.empty(0), np.empty((0, N_COMPONENTS), np.float32), 1.0)

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        buckets, penalty = array(state, "buckets", np.int64, (None,)), float(state["penalty"])
        idf = array(state, "idf", np.float64, buckets.shape)
        axes = array(state, "axes", np.float32, (len(buckets), N_COMPONENTS))
        valid = (np.diff(buckets, prepend=-1, append=N_BUCKETS) > 0).all() and penalty > 0
        valid = valid and np.isfinite(idf).all() and np.isfinite(axes).all()
        require(valid, "its words are invalid")
        return cls(buckets, idf, axes, penalty)


class Corpus:
    """The distinct texts in one column of a table. They are hashed when first needed."""

    def __init__(self, texts: Array, vocabulary: Vocabulary, hashed: TextMatrix | None = None):
        self.texts, self.vocabulary = texts, vocabulary
        self.scores: WeakKeyDictionary[Any, F64x2] = WeakKeyDictionary()  # By their transform.
        if hashed is not None:
            self.matrix = hashed.weighted(vocabulary.buckets, vocabulary.idf)

    def __reduce__(self) -> Any:
        return type(self), (self.texts, self.vocabulary)

    @cached_property
    def matrix(self) -> TextMatrix:
        hashed = TextMatrix.of(map(str, self.texts))
        return hashed.weighted(self.vocabulary.buckets, self.vocabulary.idf)

    @cached_property
    def components(self) -> F64x2:
        return self.matrix.times(self.vocabulary.axes.astype(np.float64))


def _principal_axes(matrix: TextMatrix) -> F32x2:
    """Find the leading axes by subspace iteration. Any beyond the matrix's rank are 0."""
    n_buckets, axes = matrix.buckets.shape[1], np.zeros((matrix.buckets.shape[1], N_COMPONENTS))
    basis = stream(0).normal(size=(n_buckets, min(2 * N_COMPONENTS, n_buckets)))
    for _ in range(_POWER_ITERATIONS):
        scores = matrix.times(basis)
        scores -= scores.mean(axis=0)
        variances, rotation = np.linalg.eigh(np.einsum("ri,rj->ij", scores, scores))
        rotation = rotation[:, variances > 1e-9 * variances.max(initial=1e-9)][:, ::-1]
        basis = matrix.transposed_times(np.einsum("ri,ij->rj", scores, rotation))
        for k, axis in enumerate(basis.T):  # Gram-Schmidt, whose bits no BLAS thread can change.
            axis -= np.einsum("bi,i->b", basis[:, :k], np.einsum("bi,b->i", basis[:, :k], axis))
            axis /= np.sqrt((axis * axis).sum()) or 1.0
    axes[:, : basis.shape[1]] = basis[:, :N_COMPONENTS]
    return axes.astype(np.float32)
