"""Let a search hold levels and free texts that its model never saw."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald.design.search.arguments import listed
from weald.runtime.arrays import F64x2
from weald.tables.reading.scalars import is_missing, to_level
from weald.tables.schema import Schema
from weald.tables.table import Table, Texts
from weald.tables.text.vocabulary import Corpus


@dataclass(frozen=True)
class NewLevels:
    """Reads points whose codes are those of `extended`, which adds levels to a model's `schema`."""

    schema: Schema
    extended: Schema

    def table(self, points: F64x2) -> Table:
        """Return the points as the model reads them. A new text keeps its words."""
        numbers = np.fmax(points - self.schema.n_levels, -1)
        texts = {j: Texts(numbers[:, j].astype(np.intp), x) for j, x in self._corpora.items()}
        return Table(merge_new_levels(self.schema, points), None, texts)

    @cached_property
    def _corpora(self) -> dict[int, Corpus]:
        new = {j: self.extended.levels[j][self.schema.n_levels[j] :] for j in self.schema.levels}
        vocabularies = self.schema.vocabularies.items()
        return {j: Corpus(np.array(new[j], object), x) for j, x in vocabularies if new[j]}


def merge_new_levels(schema: Schema, points: F64x2) -> F64x2:
    """Return the points with one code for all the levels that the schema lacks."""
    return np.where(schema.is_categorical, np.minimum(points, schema.n_levels), points)


def with_asked_levels(schema: Schema, columns: Iterable[int], *requests: Any) -> Schema:
    """Return the schema with each new level of these columns that `bounds` or `fixed` names."""
    levels = dict(schema.levels)
    for j, request in itertools.product(columns, (x for x in requests if hasattr(x, "get"))):
        asked = listed(request.get(schema.label(j), request.get(j)))
        is_list = isinstance(asked, Iterable) and not isinstance(asked, str)
        named = (to_level(x) for x in (asked if is_list else [asked]) if not is_missing(x))
        levels[j] += tuple(
            x for x in dict.fromkeys(named) if x not in levels[j] and schema.code_of(j, x) < 0
        )
    return schema if levels == schema.levels else replace(schema, levels=levels)
