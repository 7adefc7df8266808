"""Features that are looked up by the hash of some categories' texts, as in a CatBoost model.

Such a model keeps no names of levels. So any text is hashed as it is read, as free text is.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from weald.runtime.arrays import I32, I64, Array, F32x2, F64x2
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import TRANSFORMS, Transform
from weald.tables.reading.scalars import to_level
from weald.tables.table import Table

_MULTIPLIER = np.uint64(0x4906BA494954CB65)


class Lookup(NamedTuple):
    """A row of `values` for each of the ascending `keys`, and a last row for any other key.

    A key combines the hashes of the `columns`, then the results of the tests.

    Attributes:
        above: tests of a number: its column, a threshold, and whether NaN counts as below.
        equal: tests of a category: its column, and a hash.
    """

    columns: I64
    above: F64x2
    equal: Array
    keys: I64
    values: F32x2

    @classmethod
    def of(cls, columns: Any, above: Any, equal: Any, keys: Array, values: Array) -> Self:
        order = np.argsort(keys := keys.view(np.int64))
        tests = np.array(above, np.float64).reshape(-1, 3), np.array(equal, np.int64).reshape(-1, 2)
        return cls(np.array(columns, np.int64), *tests, keys[order], values[[*order, -1]])

    @property
    def sources(self) -> tuple[int, ...]:
        return tuple(sorted(map(int, {*self.columns, *self.above[:, 0], *self.equal[:, 0]})))


@TRANSFORMS.register
@dataclass(frozen=True, eq=False)
class HashedLookups(Transform):
    """The features of some lookups, and the hashes of each category column's known levels."""

    kind = "hashed_lookups"

    lookups: tuple[Lookup, ...]
    level_hashes: dict[int, I32]

    @cached_property
    def sources(self) -> list[tuple[int, ...]]:
        return [x.sources for x in self.lookups for _ in x.values.T]

    def names(self, columns: Sequence[str]) -> list[str]:
        joined = (" and ".join(columns[j] for j in x) for x in self.sources)
        return [f"code {k} of {x}" for k, x in enumerate(joined, 1)]

    def transform(self, table: Table) -> F64x2:
        hashes, found = {j: self._hashes(table, j) for j in self.level_hashes}, []
        for columns, above, equal, keys, values in self.lookups:
            parts = [hashes[j] for j in columns.tolist()]
            for j, threshold, is_below in above.tolist():
                numbers = table.column(int(j))
                parts.append(numbers > threshold if is_below else ~(numbers <= threshold))
            parts += [hashes[j] == np.int64(x).astype(np.int32) for j, x in equal.tolist()]
            wanted = np.zeros(table.n_rows, np.uint64)
            for part in parts:
                wanted = combine(wanted, part)
            places = keys.searchsorted(wanted := wanted.view(np.int64))
            found.append(values[np.where(np.append(keys, 0)[places] == wanted, places, -1)])
        return np.hstack(found, dtype=np.float64)

    def take(self, columns: I64) -> Self | None:
        raise ValueError("A model from CatBoost cannot leave out columns.")

    def to_state(self) -> State:
        hashes = [{"column": j, "hashes": x} for j, x in self.level_hashes.items()]
        return {"lookups": [x._asdict() for x in self.lookups], "level_hashes": hashes}

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        hashes = {
            x["column"]: array(x, "hashes", np.int32, (n_levels[x["column"]],))
            for x in state["level_hashes"]
        }
        lookups = tuple(
            Lookup(
                array(x, "columns", np.int64, (None,)), array(x, "above", np.float64, (None, 3)),
                array(x, "equal", np.int64, (None, 2)), keys := array(x, "keys", np.int64, (None,)),
                array(x, "values", np.float32, (len(keys) + 1, None)),
            )
            for x in state["lookups"]
        )  # fmt: skip
        for x in lookups:
            valid = x.sources and set(x.sources) <= set(range(len(n_levels)))
            require(valid and {*x.columns, *x.equal[:, 0]} <= set(hashes), "a lookup has no column")
        return cls(lookups, hashes)

    def _hashes(self, table: Table, j: int) -> I32:
        """Return each row's hash. A missing value, or a new level without its text, gets 0."""
        known, codes = self.level_hashes[j], table.column(j)
        found = np.append(known, np.int32(0))[np.fmin(codes, len(known)).astype(np.intp)]
        if j in table.texts and (is_new := ~(codes < len(known))).any():
            numbers, inverse = np.unique(table.text_numbers(j)[is_new], return_inverse=True)
            own = hash_texts(table.texts[j].corpus.texts[numbers[numbers >= 0]])
            found[is_new] = np.pad(own, (len(numbers) - len(own), 0))[inverse]
        return found


def hash_texts(values: Iterable[Any]) -> I32:
    """Return the low 32 bits of each value's CityHash, in its version 1.0."""
    try:
        from clickhouse_cityhash.cityhash import CityHash64
    except ImportError as error:
        raise ImportError("CatBoost's categories need: pip install 'weald[convert]'") from error
    levels = map(to_level, values)
    texts = (x if isinstance(x, str) else str(x + 0) for x in levels)  # True is "1".
    return np.array([CityHash64(x.encode(errors="replace")) for x in texts], np.uint64).astype(
        np.int32
    )


def combine(keys: Array, part: Array) -> Array:
    """Return the unsigned keys with one more part, in arithmetic modulo 2**64."""
    return np.asarray(_MULTIPLIER * (keys + _MULTIPLIER * part.astype(np.int64).view(np.uint64)))
