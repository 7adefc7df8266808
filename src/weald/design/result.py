"""`Design`: the inputs that a search found, with what the model says of them."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from weald.design.goals import Goal
from weald.design.search.region import Region
from weald.runtime.arrays import Array, F64x2
from weald.tables.formatting import format_cell
from weald.tables.frames import add_columns, as_frame
from weald.tables.schema import Schema

LEVEL = 0.9

_MARGIN = 0.1  # A prediction this fraction of the training range beyond it gets a warning.


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The result of `inverse_design` or `counterfactual`.

    Attributes:
        x: the best inputs, as a DataFrame of one row that `predict` accepts.
        candidates: a row for each distinct answer, best first. It has the inputs; each output's
            `mean_`, `lower_` and `upper_`; the `probability` of meeting all ranges or classes,
            which allows for the search; any `cost` or `changes`; and the inputs' `novelty`.
        feasible: whether the best inputs meet the target and every constraint.
        notes: a sentence for each relation among the inputs that the search kept.
        gap: with `exact=True`, the proven relative gap to the optimum. 0 is optimal.
        next_experiment: if the data cannot support a probability, the inputs most worth trying.
    """

    x: pd.DataFrame
    candidates: pd.DataFrame
    feasible: bool
    notes: tuple[str, ...] = ()
    gap: float | None = None
    next_experiment: pd.DataFrame | None = None

    def __repr__(self) -> str:
        status = "reached" if self.feasible else "out of reach"
        gap = "" if self.gap is None else f", with a proven gap of {self.gap:.2%}"
        lines = [f"The target is {status}{gap}. The best candidates:", str(self.candidates.head())]
        if self.next_experiment is not None:
            lines.append(f"The experiment that would help most: {in_words(self.next_experiment)}.")
        return "\n".join([*lines, *self.notes])


def inputs_frame(schema: Schema, region: Region, points: F64x2) -> pd.DataFrame:
    return as_frame(schema, points, schema.is_integer | region.space.is_integer)


def describe(
    goal: Goal, region: Region, points: F64x2, level: float, more: Iterable[tuple[str, Array]]
) -> pd.DataFrame:
    """Return the points' inputs, what the model predicts there, `more` columns, and the novelty."""
    frame = inputs_frame(goal.schema, region, points)
    novelty = [] if region.summary is None else [("novelty", region.novelty(points))]
    add_columns(frame, [*goal.describe(points, level), *more, *novelty])
    return frame


def in_words(row: pd.DataFrame) -> str:
    return ", ".join(f"{name} = {format_cell(x.iloc[0])}" for name, x in row.items())


def warn_of_extrapolation(goal: Goal, point: F64x2) -> None:
    """Warn if a prediction lies well outside the training targets, as it can at ordinary inputs."""
    model = goal.model
    if model.target.classifies or model.summary is None:
        return
    predictions, ranges = goal.predict(point)[0], model.summary.target_range
    for label, y, low, high in zip(model.target.labels, predictions, *ranges, strict=True):
        if abs(y - np.clip(y, low, high)) / 2 > _MARGIN * (high / 2 - low / 2) > 0:
            warnings.warn(
                f"At the best inputs, the model extrapolates {label!r} to {y:.4g}; in training it "
                f"ran from {low:.4g} to {high:.4g}. Check that by experiment, or set max_novelty.",
                stacklevel=3,
            )
