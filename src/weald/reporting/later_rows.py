"""Summarise a model's errors on later rows, which its forward folds measured."""

from typing import NamedTuple, Self

import numpy as np

from weald.models.model import Model
from weald.reporting.scores import Score
from weald.tables.features.calendar import DAY
from weald.tables.formatting import count, format_name, format_number
from weald.tables.reading.scalars import Kind


class LaterRows(NamedTuple):
    """Each output's error beside a constant's, with words for how far ahead that was."""

    scores: list[Score]
    reach: str

    @classmethod
    def of(cls, model: Model) -> Self | None:
        if (horizon := model.output.horizon) is None or not len((found := horizon.scores).cut):
            return None
        name, power = ("log loss", 1.0) if model.target.classifies else ("RMSE", 0.5)
        weights = found.n_rows[:, None] * ~np.isnan(found.loss)
        loss, baseline = (
            (np.nansum(weights * x, axis=0) / weights.sum(axis=0).clip(1)) ** power
            for x in (found.loss, found.baseline)
        )
        scores = [Score(name, k, "lower", loss[k], baseline[k]) for k in range(len(loss))]
        ahead, unit = horizon.end - found.cut.min(), ""
        if model.schema.kinds[horizon.column] != Kind.NUMBER:
            ahead, unit = ahead / DAY, " days"
        column, n_folds = format_name(model.schema.label(horizon.column)), len(np.unique(found.cut))
        distance = f"{format_number(ahead, 3)}{unit} ahead in {column}"
        return cls(scores, f"{count(n_folds, 'forward fold')}, up to {distance}")
