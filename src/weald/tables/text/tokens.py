"""Hash texts' words, their character n-grams and pairs of adjacent words, as a sparse product."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from weald.runtime.arrays import F64, I64, Array

N_BUCKETS = 2**22

LETTER = r"[^\s\x00-@\[-`{-\xbf\u060c\u0964\u0965\u2000-\u2bff\u3000-\u303f]"
"""Anything but a space, a digit or punctuation. Unlike \\w, it takes the vowel signs of Hindi."""

_WORD = re.compile(rf"(?:{LETTER}|\d){{1,40}}")
_ACCENT = re.compile("[\u0300-\u036f]")
_NGRAM_SIZES = 3, 4
_PAIR_WEIGHT = 0.7  # That of a word is 1.


class TextMatrix(NamedTuple):
    """A matrix of texts by hash buckets, kept as the product of two far smaller sparse ones.

    Attributes:
        tokens: how often each text has each distinct word or pair, (n_texts, n_tokens).
        buckets: what each word or pair hashes to, (n_tokens, n_buckets).
    """

    tokens: Any
    buckets: Any

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        from sklearn.feature_extraction import FeatureHasher  # Both are slow to import.
        from sklearn.utils import murmurhash3_32

        words, ids, lengths = _number_words(texts)
        text_of = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        hasher = FeatureHasher(N_BUCKETS, input_type="string", alternate_sign=False)
        ngrams = sparse.csr_array(hasher.transform(map(_ngrams, [*words, ""])))[:-1]
        sizes = np.diff(ngrams.indptr)
        ngrams.data /= np.sqrt(sizes).repeat(sizes)

        hashes = np.array([murmurhash3_32(x, positive=True) for x in words], np.int64)[ids]
        is_pair = text_of[1:] == text_of[:-1]
        pair_hashes = (1_000_003 * hashes[:-1] + hashes[1:])[is_pair] % N_BUCKETS
        pairs, pair_ids = np.unique(pair_hashes, return_inverse=True)
        by_pair = np.full(len(pairs), _PAIR_WEIGHT), pairs, np.arange(len(pairs) + 1)
        buckets = sparse.vstack([ngrams, sparse.csr_array(by_pair, (len(pairs), N_BUCKETS))], "csr")

        cells = np.r_[text_of, text_of[1:][is_pair]], np.r_[ids, len(words) + pair_ids]
        shape = len(lengths), buckets.shape[0]
        tokens = sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), shape)
        tokens.data = 1 + np.log(tokens.data, dtype=np.float64)
        return cls(tokens, buckets)

    def weighted(self, kept: I64, idf: F64) -> Self:
        """Keep some buckets, weigh them, and scale each text to a length of about 1."""
        buckets = sparse.csr_array(self.buckets[:, kept] * idf)
        squares = (buckets * buckets).sum(axis=1)
        used = np.flatnonzero(squares)
        tokens = self.tokens[:, used]
        lengths = np.sqrt((tokens * tokens) @ squares[used])
        tokens.data /= lengths.repeat(np.diff(tokens.indptr))
        return type(self)(tokens, buckets[used])

    def times(self, by_bucket: Array) -> Array:
        return np.asarray(self.tokens @ (self.buckets @ by_bucket))

    def transposed_times(self, by_text: Array) -> Array:
        return np.asarray(self.buckets.T @ (self.tokens.T @ by_text))


def _number_words(texts: Iterable[str]) -> tuple[list[str], Array, list[int]]:
    """Return the distinct words, the number of each word in turn, and each text's length."""
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    lengths: list[int] = []

    def each_word() -> Iterator[str]:
        for text in texts:
            plain = text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text))
            lengths.append(len(words := _WORD.findall(plain.casefold())))
            yield from words

    ids = np.fromiter(map(numbers.__getitem__, each_word()), np.int32)
    return list(numbers), ids, lengths


def _ngrams(word: str) -> set[str]:
    """Return a word, and its runs of a few characters. Spaces mark its two ends."""
    padded = f" {word} "
    return {padded, *(padded[i : i + n] for n in _NGRAM_SIZES for i in range(len(padded) - n + 1))}
