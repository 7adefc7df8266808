"""Build a mixed-integer linear program a row at a time, and solve it with HiGHS."""

import math
import pickle
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from weald.runtime.arrays import F64

_INFEASIBLE = 2  # A status of `milp`.
_QUICK_ROWS, _START_SECONDS = 1000, 2.0


@dataclass(frozen=True)
class Linear:
    """A constant, plus a weight for each of some variables of a `Program`."""

    constant: float = 0.0
    weights: dict[int, float] = field(default_factory=dict)

    def __add__(self, other: "Linear | float") -> "Linear":
        return total([self, other if isinstance(other, Linear) else Linear(other)])

    def __sub__(self, other: "Linear | float") -> "Linear":
        return self + other * -1.0

    def __mul__(self, factor: float) -> "Linear":
        weights = {i: x * factor for i, x in self.weights.items()} if factor else {}
        return Linear(self.constant * factor, weights)

    def at(self, values: F64) -> float:
        return float(self.constant + sum(x * values[i] for i, x in self.weights.items()))


def total(terms: Iterable[Linear]) -> Linear:
    constant, weights = 0.0, defaultdict[int, float](float)
    for term in terms:
        constant += term.constant
        for i, weight in term.weights.items():
            weights[i] += weight
    return Linear(constant, {i: x for i, x in weights.items() if x})


class Solution(NamedTuple):
    """The best `values` found, if any, and a `bound` that no solution's objective is below."""

    values: F64 | None
    bound: float


class Program:
    """Variables, as (low, high, is_integer), and rows, as (weights, low, high).

    The solver's tolerances are absolute. So each row is scaled to a largest weight of 1, and
    variables should have ranges near 1.
    """

    def __init__(self) -> None:
        self.variables: list[tuple[float, float, bool]] = [(0.0, 0.0, False)]  # HiGHS needs one.
        self.rows: list[tuple[dict[int, float], float, float]] = []

    def variable(self, low: float = 0.0, high: float = 1.0, is_integer: bool = False) -> Linear:
        self.variables.append((low, high, is_integer))
        return Linear(0.0, {len(self.variables) - 1: 1.0})

    def binary(self) -> Linear:
        return self.variable(is_integer=True)

    def between(self, low: float, high: float) -> Linear:
        """Return a new quantity that may take any value in a range of any size."""
        return self.variable() * (high - low) + low

    def constrain(self, value: Linear, low: float = -math.inf, high: float = math.inf) -> None:
        size = max(map(abs, value.weights.values()), default=abs(value.constant) or 1.0)
        weights = {i: x / size for i, x in value.weights.items()} or {0: 1.0}
        self.rows.append((weights, (low - value.constant) / size, (high - value.constant) / size))

    def implies(self, flag: Linear, value: Linear, most: float = 0.0) -> None:
        """Ask that the value is at `most` wherever the flag is 1."""
        if (excess := self.range_of(value)[1] - most) > 0:
            self.constrain(value + flag * excess, high=most + excess)

    def range_of(self, value: Linear) -> tuple[float, float]:
        """Return the least and the most that the variables' own bounds allow."""
        ends = [[x * end for end in self.variables[i][:2]] for i, x in value.weights.items()]
        return value.constant + sum(map(min, ends)), value.constant + sum(map(max, ends))

    def minimise(self, objective: Linear, time_limit: float = math.inf) -> Solution:
        size = max(map(abs, objective.weights.values()), default=1.0)
        costs, (low, high, is_integer) = np.zeros(len(self.variables)), np.array(self.variables).T
        costs[list(objective.weights)] = np.array(list(objective.weights.values())) / size
        weights, *ends = zip(({0: 1.0}, 0.0, 0.0), *self.rows, strict=True)
        starts = np.cumsum([0, *map(len, weights)], dtype=np.int32)
        places = np.array([i for row in weights for i in row], np.int32)
        entries = [x for row in weights for x in row.values()]
        matrix = sparse.csr_array((entries, places, starts), (len(weights), len(costs)))
        solve = partial(
            optimize.milp,
            costs,
            integrality=is_integer,
            bounds=optimize.Bounds(low, high),
            constraints=optimize.LinearConstraint(matrix, *ends),
            options={"time_limit": time_limit, "mip_rel_gap": 0.0},
        )
        if len(weights) < _QUICK_ROWS:
            found = solve()
        elif (found := _call_apart(solve, 1.1 * time_limit + _START_SECONDS)) is None:
            return Solution(None, -math.inf)
        bound = found.fun if found.success else found.get("mip_dual_bound")
        if bound is None:
            return Solution(found.x, math.inf if found.status == _INFEASIBLE else -math.inf)
        return Solution(found.x, objective.constant + size * bound)


def _call_apart(solve: Callable[[], Any], seconds: float) -> Any:
    """Solve in another process, or return None when the time is up.

    HiGHS hears no Ctrl-C, and on a large program it can pass its own time limit many times over.
    """
    program = "import os, pickle, sys; out = os.fdopen(os.dup(1), 'wb'); os.dup2(2, 1); "
    program += "pickle.dump(pickle.load(sys.stdin.buffer)(), out); out.close()"
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", program], input=pickle.dumps(solve), capture_output=True,
            check=True, timeout=seconds if math.isfinite(seconds) else None,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        return None
    return pickle.loads(done.stdout)
