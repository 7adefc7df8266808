"""Choose the first experiments of a campaign, spread evenly over what is possible."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from weald.design.result import inputs_frame
from weald.design.search.arguments import listed
from weald.design.search.candidates import rows_of, rows_within
from weald.design.search.choices import Choices
from weald.design.search.region import Region
from weald.design.search.rounding import tidy
from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import MAPPING, integers
from weald.runtime.arrays import F64, I64, F64x2, Mask
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.tables.reading.columns import error_context
from weald.tables.reading.scalars import Kind, is_missing, to_level
from weald.tables.schema import Schema

MAX_RUNS = 1000

_POOL, _FEWEST, _SWEEPS, _FEW_VALUES = 8192, 64, 4, 32


def first_design(
    space: Mapping[Any, Any] | None = None,
    n: int = 12,
    *,
    candidates: Any = None,
    constraints: Iterable[tuple[Any, float | None, float | None]] | None = None,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Return n experiments that lie far apart, with each factor's levels used equally often.

    They are in random order, which is the order to run them in.

    Parameters
    ----------
    space : {factor: its settings}
        A tuple (low, high) is a range. A list of levels, `one_of` or `steps` gives each value.
    n : the number of experiments. If the space has fewer points, some are repeated.
    candidates : in place of a space, a table to choose from, whose index the result keeps
    constraints : as in `inverse_design`
        Parts that sum to 1 are `[(dict.fromkeys(parts, 1), 1, 1)]`.
    """
    integers(1, MAX_RUNS).check(n=n)
    require((space is None) != (candidates is None), "Give a space or candidates, and not both.")
    rng = stream(read_seed(random_state))
    if space is None:
        with error_context("candidates"):
            schema, table = Schema.learn(candidates)
        region = Region.read(schema, None, rng, constraints=constraints, integer=[])
        rows = rng.permutation(rows_within(region, points := table.block()))[: 4 * _POOL]
        require(len(rows) >= n, f"Only {len(rows):,} candidate(s) obey the request, and n is {n}.")
        chosen = _spread_out(points[rows], schema.is_categorical, n)
        return rows_of(candidates, rows[rng.permutation(chosen)])
    schema, bounds = read_factors(space)
    region = Region.read(schema, None, rng, bounds=bounds, constraints=constraints, integer=[])
    points = _draw_pool(region, rng)
    points = points[rng.permutation(_spread_out(points, schema.is_categorical, n))]
    points, digits = region.space.make_feasible(points), (2 + (n > 50), 4, 8)
    points = tidy(region, points, rng, region.violations, np.zeros((n, 1)), digits)
    return inputs_frame(schema, region, points)


def read_factors(space: Mapping[Any, Any]) -> tuple[Schema, dict[Any, Any]]:
    """Return the schema of a space's factors, and the bounds of those that are no categories."""
    MAPPING.check(space=space)
    require(len(space), "The space has no factor.")
    bounds, levels, ends = {}, {}, {}
    for j, (name, given) in enumerate(space.items()):
        with error_context(f"factor {name!r}"):
            is_list = isinstance(listed(given), Iterable) and not isinstance(given, str | Mapping)
            require(
                is_list and len(values := list(listed(given))),
                "give (low, high), or a list of its values",
            )
            require(not any(map(is_missing, values)), "none of its values may be missing")
        if any(isinstance(x, str | bool | np.bool_) for x in values):
            levels[j], ends[name] = tuple(dict.fromkeys(map(to_level, values))), [0, 0]
        else:
            is_range = isinstance(given, tuple) and len(given) == 2
            require(
                not (isinstance(given, list) and len(given) == 2),
                f"The factor {name!r} may be a range or two settings. Write (low, high), or "
                "weald.one_of(first, second).",
            )
            bounds[name] = given if is_range else Choices(tuple(values))
            ends[name] = [min(values), max(values)]
    schema = Schema.learn(pd.DataFrame(ends))[0]
    kinds = np.where(np.isin(np.arange(len(ends)), list(levels)), Kind.CATEGORY, schema.kinds)
    is_integer = np.zeros(len(ends), bool)
    return replace(
        schema, kinds=kinds.astype(np.uint8), levels=levels, is_integer=is_integer
    ), bounds


def _draw_pool(region: Region, rng: np.random.Generator) -> F64x2:
    """Return distinct points of the region, in random order."""
    space = region.space
    points = space.draw(_POOL, rng)
    for weights, low, high in zip(*space.constraints, strict=True):
        if low == high and (weights >= 0).all():  # Scaling keeps a mixture off its faces.
            parts, base = (weights > 0) & (space.width > 0), np.nan_to_num(space.low)
            shares = rng.exponential(size=points.shape) * space.width * parts
            shares *= (low - base @ weights) / (shares @ weights)[:, None].clip(1e-300)
            points[:, parts] = (base + shares)[:, parts]
    points = region.repair(points, rng)
    if np.count_nonzero(space.contains(points)) < _FEWEST:
        points[: 4 * _FEWEST] = space.make_feasible(points[: 4 * _FEWEST])
    points = points[rows_within(region, points)]
    require(
        len(points), "No point was found that meets the constraints. Loosen one, or the bounds."
    )
    return np.asarray(rng.permutation(np.unique(points, axis=0)))


def _spread_out(points: F64x2, is_category: Mask, n: int) -> I64:
    """Choose n points greedily, and then exchange each for any that is better.

    A point is better if it repeats no other, then if it repeats fewer levels, and then by the
    maximum projection criterion (Joseph, Gul and Ba), which keeps points apart in every subset of
    the columns.
    """
    sizes = np.array([len(np.unique(x)) for x in points.T])
    is_balanced = is_category | (sizes <= _FEW_VALUES)
    finite = np.where(np.isfinite(points), points, np.nan)
    with np.errstate(invalid="ignore"):
        low, high = np.fmin.reduce(finite), np.fmax.reduce(finite)
        scaled = np.nan_to_num((finite - low) / (high - low), nan=-1.0)
    floors = 1 / np.where(is_balanced, sizes, np.minimum(sizes, 4 * n))

    def costs_beside(i: int) -> F64x2:
        distances = np.abs(scaled - scaled[i])
        distances[:, is_category] = distances[:, is_category] > 0
        nearness: F64 = np.exp(-2 * np.log(distances + floors).sum(axis=1).clip(-300, 300))
        is_same = distances == 0
        repeats = is_same.all(axis=1) + n * (np.arange(len(points)) == i)
        return np.array([nearness, is_same[:, is_balanced].sum(axis=1), repeats])

    chosen, costs = np.zeros(n, np.int64), np.zeros((3, len(points)))
    for step in range(n * (_SWEEPS if n <= 100 else 1)):
        if step >= n:
            costs -= costs_beside(chosen[step % n])
        best = np.flatnonzero(costs[2] == costs[2].min())
        best = best[costs[1, best] == costs[1, best].min()]
        chosen[step % n] = best[costs[0, best].argmin()]
        costs += costs_beside(chosen[step % n])
    return chosen
