"""Find the inputs at which no goal can improve unless another worsens: `pareto_front`."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from weald.design.costs import Cost, as_list, read_objective
from weald.design.goals import Goal, read_goal
from weald.design.result import LEVEL, describe
from weald.design.search.candidates import read_candidates, rows_of
from weald.design.search.evolution import mutate
from weald.design.search.new_levels import with_asked_levels
from weald.design.search.region import Region
from weald.design.search.rounding import tidy
from weald.design.search.space import TOLERANCE
from weald.estimators.base.estimator import model_of
from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import integers
from weald.estimators.wrapping.pipelines import unfrozen
from weald.runtime import state
from weald.runtime.arrays import I64, F64x2
from weald.runtime.streams import RandomState, stream
from weald.runtime.threads import count_threads
from weald.tables.frames import add_columns

MAX_POINTS = 1000

_DRAWS, _GENERATIONS, _OFFSPRING, _PARENTS = 2048, 60, 512, 128


def pareto_front(
    model: Any,
    *,
    maximize: Any = None,
    minimize: Any = None,
    require: Any = None,
    n: int = 50,
    candidates: Any = None,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Iterable[tuple[Any, float | None, float | None]] | None = None,
    integer: Iterable[Any] | None = None,
    max_novelty: float | str | None = "auto",
    relations: bool = True,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Return the best trade-offs that the model predicts among several goals.

    The result has a row for each, from the best in the first goal to the worst, with the columns
    of a `Design`'s candidates. `weald.plot.pareto` draws it.

    Parameters
    ----------
    model : any of weald's fitted models
    maximize, minimize : lists of two or more goals in all
        Each is an output, an input, {column: weight} or a function, like a cost of
        `inverse_design`. The last two give the column `cost`.
    require : {output: range}, which every row meets with its probability
    n : the most rows. They are spread evenly along the front.
    candidates : a table to choose from, whose index the result keeps
    bounds, fixed, constraints, integer, max_novelty, relations : as in `inverse_design`
    """
    fitted, rng = model_of(unfrozen(model)), stream(read_seed(random_state))
    integers(2, MAX_POINTS).check(n=n)
    schema = with_asked_levels(fitted.schema, fitted.schema.vocabularies, bounds, fixed)
    options = {"bounds": bounds, "fixed": fixed, "integer": integer, "constraints": constraints}
    if candidates is None:
        region = Region.read(schema, fitted.summary, rng, max_novelty, relations, **options)
    else:
        schema, region, points, rows = read_candidates(
            fitted, schema, candidates, rng, max_novelty, options
        )
    goal = read_goal(fitted, require, count_threads(model.n_jobs), schema, "require")
    costs = [read_objective(goal, "maximize", x) for x in as_list(maximize)]
    costs += [read_objective(goal, "minimize", x) for x in as_list(minimize)]
    state.require(len(costs) > 1, "A trade-off needs two goals. For one, use inverse_design.")

    def objectives(points: F64x2) -> F64x2:
        return _objectives(goal, costs, region, points)

    if candidates is None:
        points = _evolve_front(objectives, region, n, rng)
        rows = np.arange(len(points))
    scores = objectives(points[rows]) if len(rows) else np.ones((0, 1 + len(costs)))
    rows, scores = rows[scores[:, 0] == 0], scores[scores[:, 0] == 0]
    rows = rows[_front(scores, n)]
    if not len(rows):
        warnings.warn("No inputs were found that obey the request.", stacklevel=2)
    more = [("cost", x.function(points[rows])) for x in costs if x.column is None]
    front = describe(goal, region, points[rows], LEVEL, more)
    if candidates is not None:
        described, front = front.iloc[:, schema.n_columns :], rows_of(candidates, rows)
        add_columns(front, ((name, x.to_numpy()) for name, x in described.items()))
    unnamed = (f"cost{'_new' * k}" for k in range("cost" in schema.labels, len(costs) + 1))
    goals = {next(unnamed) if x.column is None else x.column: x.sign < 0 for x in costs}
    front.attrs = {"is_maximized": goals, "notes": list(region.kept.notes())}
    return front


def non_dominated(costs: F64x2) -> I64:
    """Return the rows that no other matches in every cost, in ascending order of the first."""
    left, kept = np.lexsort(costs.T[::-1]), []
    while len(left):
        kept.append(left[0])
        left = left[(costs[left] < costs[left[0]]).any(axis=1)]
    return np.array(kept, np.int64)


def _objectives(goal: Goal, costs: list[Cost], region: Region, points: F64x2) -> F64x2:
    """Return how far each point is from obeying the request, and then its costs."""
    scores, predictions = goal.evaluate(points), goal.predict(points)
    values = np.column_stack(
        [x(points) if x.output is None else x.sign * predictions[:, x.output] for x in costs]
    )
    misses = region.violation(points) + scores.shortfall + scores.guided_offset()
    return np.asarray(np.c_[misses + np.isinf(values).any(axis=1), values])


def _evolve_front(
    objectives: Callable[[F64x2], F64x2], region: Region, n: int, rng: np.random.Generator
) -> F64x2:
    """Mutate the front found so far, or else the points that come nearest to the request."""
    space, size = region.space, max(n, _PARENTS)
    offspring = region.repair(region.draw(_DRAWS, rng), rng)
    offspring[:16] = space.make_feasible(offspring[:16])
    points, scores = offspring[:0], objectives(offspring[:1])[:0]
    for step in np.geomspace(0.3, 0.005, _GENERATIONS):
        if len(offspring := offspring[space.allows(offspring, TOLERANCE)]):
            points, scores = np.r_[points, offspring], np.r_[scores, objectives(offspring)]
        obeying = np.flatnonzero(scores[:, 0] == 0)
        kept = (
            obeying[_front(scores[obeying], size)] if len(obeying) else scores[:, 0].argsort()[:16]
        )
        points, scores = points[kept], scores[kept]
        offspring = region.repair(
            mutate(rng.choice(points, _OFFSPRING), points, space, step, rng), rng
        )
    limits = scores + 2e-3 * np.r_[0, np.ptp(scores[:, 1:], axis=0)]
    return tidy(region, space.make_feasible(points), rng, objectives, limits)


def _front(scores: F64x2, n: int) -> I64:
    """Return up to n of the non-dominated rows: each goal's best, and then the farthest in turn."""
    rows = non_dominated(scores[:, 1:])
    if len(rows) <= n:
        return rows
    costs = scores[rows, 1:] / np.ptp(scores[rows, 1:], axis=0).clip(1e-300)
    kept, distances = list(dict.fromkeys(costs.argmin(axis=0).tolist())), np.full(len(rows), np.inf)
    for k in range(n):
        if k == len(kept):
            kept.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(costs - costs[kept[k]], axis=1))
    return np.asarray(rows[np.sort(kept[:n])])
