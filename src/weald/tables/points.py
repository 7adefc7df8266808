"""`PointCodec`: rows as one plain matrix, whose cells can be mixed although some are free text."""

import numpy as np

from weald.runtime.arrays import I64, F64x2
from weald.tables.table import Table, Texts
from weald.tables.text.vocabulary import Corpus


class PointCodec:
    """Converts rows of some tables to points and back.

    A point is a row of `Table.block`, in which a text that is no level has a number beyond that of
    an unseen level. So any block is also a matrix of points.
    """

    def __init__(self, n_levels: I64, *tables: Table) -> None:
        self.n_levels, self.corpora = n_levels, {}
        self.starts: dict[Corpus, int] = {}
        for j in {j for table in tables for j in table.texts}:
            own = list(dict.fromkeys(x.texts[j].corpus for x in tables if j in x.texts))
            self.starts |= zip(own, np.cumsum([0] + [len(x.texts) for x in own]), strict=False)
            joined = Corpus(np.concatenate([x.texts for x in own]), own[0].vocabulary)
            self.corpora[j] = joined if own[1:] else own[0]

    def points(self, table: Table, rows: slice = slice(None)) -> F64x2:
        points = table.block(rows).copy() if table.texts else table.block(rows)
        for j, texts in table.texts.items():
            numbers = table.text_numbers(j)[rows]
            is_text = (numbers >= 0) & ~(points[:, j] < self.n_levels[j])
            points[is_text, j] = self.n_levels[j] + 1 + self.starts[texts.corpus] + numbers[is_text]
        return points

    def table(self, points: F64x2) -> Table:
        points, texts = points.copy() if self.corpora else points, {}
        for j, corpus in self.corpora.items():
            numbers = np.fmax(points[:, j] - self.n_levels[j] - 1, -1).astype(np.intp)
            points[numbers >= 0, j] = self.n_levels[j] or np.nan
            texts[j] = Texts(numbers, corpus)
        return Table(points, None, texts)
