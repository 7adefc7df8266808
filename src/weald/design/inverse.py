"""`inverse_design`: the inputs that make a wanted result likeliest."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from weald.design.ascent import climb
from weald.design.goals import read_goal
from weald.design.request import read_space
from weald.design.space import Space
from weald.estimators.base import model_of
from weald.estimators.parameters.kinds import FRACTION, whole
from weald.models.model import Model
from weald.runtime.arrays import I64, F64x2, Mask
from weald.runtime.state import require
from weald.runtime.streams import RandomState, root_seed, stream
from weald.runtime.threads import count_threads
from weald.tables.scalars import Kind
from weald.tables.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

MAX_STARTS = 10_000

_SAME = 0.05  # Optima are one if no column differs by more than this share of its range.
_IDLE = 1e-3  # A column of less importance makes no optimum distinct.
_LEVEL = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """What `inverse_design` found.

    Attributes:
        x: the best inputs, as one row that `predict` takes.
        candidates: the distinct optima, best first: their inputs; each output's `mean_`, `lower_`
            and `upper_`, or the class's `probability`; `log_likelihood`; and `novelty`.
        feasible: whether the best reaches the target.
    """

    x: "pd.DataFrame"
    candidates: "pd.DataFrame"
    feasible: bool

    def __repr__(self) -> str:
        verdict = "reached" if self.feasible else "out of reach"
        return f"The target is {verdict}. The best candidates:\n{self.candidates.head()}"


def inverse_design(
    model: Any,
    target: Any,
    *,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Iterable[tuple[Mapping[Any, float], float | None, float | None]] | None = None,
    integer: Iterable[Any] | None = None,
    n_starts: int = 32,
    level: float = _LEVEL,
    random_state: RandomState = None,
) -> Design:
    """Find the inputs under which a soft tree or a soft forest makes the target likeliest.

    Parameters
    ----------
    target : {output: value} for some or all outputs, a value for each, or a class
    bounds : {column: (low, high)}, or for a category {column: [levels]}
        By default, and for an end that is None, what training saw.
    fixed : {column: value}
        None leaves the column missing.
    constraints : a list of ({column: weight}, low, high)
        Each weighted sum stays between its ends, which may be equal, or None.
    integer : the columns that must be whole; by default, those that were in training
    n_starts : the number of searches, each from another point
    level : that of the candidates' intervals
    """
    fitted = model_of(model)
    _check(fitted, n_starts, level)
    goal = read_goal(fitted, target, count_threads(model.n_jobs))
    space = read_space(fitted, bounds, fixed, integer, constraints)
    points = climb(goal, space, n_starts, stream(root_seed(random_state)))
    scores = goal.score(points)[0]
    kept = _distinct(
        points, np.argsort(-scores, kind="stable"), space, fitted.importances() > _IDLE
    )
    points, candidates = points[kept], _as_frame(fitted.schema, points[kept], space)
    x = candidates[:1].copy()
    found = [*goal.describe(points, level), ("log_likelihood", scores[kept])]
    if fitted.footprint is not None:
        found.append(("novelty", novelty := fitted.footprint.novelty(points)))
        if novelty[0] > fitted.footprint.trusted_novelty:
            warnings.warn(
                f"The best inputs are unlike those in training (novelty {novelty[0]:.3g}), so the "
                "model may be wrong there. Narrow the bounds, or take another candidate.",
                stacklevel=2,
            )
    for name, values in found:
        while name in candidates:
            name += "_new"
        candidates[name] = values
    if shortfall := goal.shortfall(points[0]):
        warnings.warn(f"The target is out of reach: {shortfall}.", stacklevel=2)
    return Design(x, candidates, not shortfall)


def _check(model: Model, n_starts: int, level: float) -> None:
    for_classes = model.soft.classifies  # This refuses other models.
    kinds = {"n_starts": (n_starts, whole(1, MAX_STARTS)), "level": (level, FRACTION)}
    for name, (value, kind) in kinds.items():
        require(kind.accepts(value), f"{name} must be {kind.words}, not {value!r}.")
    if for_classes and level != _LEVEL:
        warnings.warn("An interval's level has no effect with a classifier.", stacklevel=3)


def _distinct(points: F64x2, order: I64, space: Space, matters: Mask) -> list[int]:
    kept: list[int] = []
    for i in order.tolist():
        if (
            (np.abs(points[kept] - points[i]) > _SAME * space.width)
            .any(where=matters, axis=1)
            .all()
        ):
            kept.append(i)
    return kept


def _as_frame(schema: Schema, points: F64x2, space: Space) -> "pd.DataFrame":
    import pandas as pd

    def column(j: int) -> Any:
        values, kind = points[:, j], schema.kinds[j]
        if kind == Kind.CATEGORY:
            return [None if np.isnan(code) else schema.levels[j][int(code)] for code in values]
        if kind != Kind.NUMBER:
            return (values * 1e6).round().astype("M8[us]" if kind == Kind.DATETIME else "m8[us]")
        are_whole = (schema.whole[j] or space.whole[j]) and (values == values.round()).all()
        return values.astype(np.int64) if are_whole and np.abs(values).max() < 2**53 else values

    frame = pd.DataFrame({j: column(j) for j in range(schema.n_columns)})
    return frame.set_axis(list(schema.names), axis="columns") if schema.names else frame
