"""Give a schema the vocabularies of its text columns, and the training table their texts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from weald.runtime.arrays import I64
from weald.tables.schema import Schema
from weald.tables.table import Table, Texts
from weald.tables.text.tokens import TextMatrix
from weald.tables.text.vocabulary import Corpus, Vocabulary


def learn_vocabularies(
    schema: Schema, table: Table, groups: I64 | None, penalties: Mapping[int, float]
) -> tuple[Schema, Table]:
    """Learn the columns that have `penalties`. Every distinct text must still be a level."""
    vocabularies, texts = {}, {}
    for j, penalty in penalties.items():
        levels, codes = np.array(schema.levels[j], object), Table(table.data).column(j)
        numbers = np.where(codes < len(levels), codes, -1).astype(np.int32)
        own = numbers[... if table.rows is None else table.rows]
        hashed = TextMatrix.of(map(str, levels))
        owners = np.arange(len(own)) if groups is None else groups
        vocabularies[j] = Vocabulary.learn(hashed, own[own >= 0], owners[own >= 0], penalty)
        texts[j] = Texts(numbers, Corpus(levels, vocabularies[j], hashed))
    return replace(schema, vocabularies=vocabularies), Table(table.data, table.rows, texts)
