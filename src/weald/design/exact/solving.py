"""Prove the optimum of a request on hard trees: `inverse_design(..., exact=True)`."""

import math
import time
from collections.abc import Iterator

import numpy as np

from weald.design.costs import Cost
from weald.design.exact.trees import TooManyLeavesError, TreeProgram
from weald.design.goals import ClassificationGoal, Goal, RegressionGoal
from weald.design.search.evolution import Objectives
from weald.design.search.kept_relations import LIFT
from weald.design.search.program import Linear, total
from weald.design.search.region import Region
from weald.design.search.rounding import tidy
from weald.design.search.space import weighted_sum
from weald.models.hard.member import HardTrees
from weald.models.model import has_member
from weald.models.output import Link
from weald.runtime.arrays import F64, F64x2
from weald.runtime.state import require

MAX_LEAVES = 20_000

_ROUNDS, _ROUNDING = 8, 1e-6


class ExactSearch:
    """The request as a program. Each part of the goal is a slack, which is positive if it is met.

    A slack is the distance of a raw sum from a range's end or a value, or a class's lead over
    another. Without a cost, the least slack is maximised. With one, each must reach a margin.
    """

    def __init__(self, goal: Goal, cost: Cost | None, region: Region, time_limit: float) -> None:
        self.goal, self.cost, self.region, self.time_limit = goal, cost, region, time_limit
        model = goal.model
        if not has_member(model, HardTrees):
            raise ValueError(
                "exact=True takes a hard tree, forest or booster. weald.harden turns a soft tree "
                "into one, and weald.distill any model."
            )
        is_linear = cost is None or cost.weights is not None or cost.output is not None
        require(
            is_linear and not region.nonlinear.constraints,
            "exact=True takes no function as a cost or a constraint. Give {column: weight}.",
        )
        for product in region.kept.products:
            raise ValueError(
                f"exact=True cannot keep the relation {product.in_words(model.schema.labels)}, "
                f"which is not linear. Give its columns fixed values, or pass {LIFT}."
            )
        try:
            self.trees = TreeProgram(model, region.space, goal.new_levels, MAX_LEAVES)
        except TooManyLeavesError:
            raise ValueError(
                f"Over {MAX_LEAVES:,} leaves can be reached, which is too many for exact=True. "
                "An affine leaf counts four times. Fit "
                "fewer or smaller trees, narrow the bounds, fix more inputs, or leave out exact."
            ) from None
        self._exclude_pairs()
        self.trees.link()

    def solve(
        self, start: F64, objectives: Objectives, rng: np.random.Generator
    ) -> tuple[F64, float]:
        """Return the best point and its relative gap. `start` is the best that a search found.

        A probability is not linear, so the margins are those of `start`. If the optimum under
        them falls short of the probability, they are raised past it.
        """
        program, deadline = self.trees.program, time.monotonic() + self.time_limit
        slacks = list(self._slacks(self.trees.sums))
        is_met = not objectives(start[None])[0, :3].any()
        margins = self._slacks_at(start) - self._small(slacks)
        objective, has_cost = self._objective(slacks, self.cost if is_met or not slacks else None)
        best: F64 = start
        bound = program.range_of(objective)[0]
        for _ in range(_ROUNDS):
            if has_cost:
                for slack, margin in zip(slacks, margins.tolist(), strict=True):
                    program.constrain(slack, low=margin)
            values, proven = program.minimise(objective, max(deadline - time.monotonic(), 1e-3))
            bound = max(bound, proven)
            point = start if values is None else self._point(values)
            if self._value(point, has_cost) >= self._value(start, has_cost):
                break
            if not (is_met and objectives(point[None])[0, :3].any()):
                best = point
                break
            if not has_cost or time.monotonic() > deadline:
                break
            found = self._slacks_at(point)
            tightest = int((found - margins).argmin())
            margins[tightest] = found[tightest] + 0.02 * self._spread(slacks[tightest])

        def scores(points: F64x2) -> F64x2:
            values = [self._value(x, has_cost) for x in points]
            return np.column_stack([objectives(points)[:, :3] > 0, values])

        rounding = _ROUNDING * self._spread(objective)
        limits = scores(best[None]) + rounding / 100
        best = tidy(self.region, best[None], rng, scores, limits)[0]
        value = self._value(best, has_cost)
        if value - bound <= rounding:
            return best, 0.0
        cost = self.cost if has_cost else None
        if cost and cost.output is not None and self.goal.model.output.link is Link.LOG:
            return best, abs(math.expm1(min(cost.sign * (bound - value), 700)))
        return best, (value - bound) / abs(value) if value else math.inf

    def _objective(self, slacks: list[Linear], cost: Cost | None) -> tuple[Linear, bool]:
        """Return what to minimise, and whether that is the cost."""
        if cost is not None:
            return self._cost(self.trees.values, self.trees.sums), True
        program = self.trees.program
        if len(slacks) == 1:
            return slacks[0] * -1.0, False
        least = program.between(*np.min(list(map(program.range_of, slacks)), axis=0))
        for slack in slacks:
            program.constrain(slack - least, low=0)
        return least * -1.0, False

    def _cost(self, values: dict[int, Linear], sums: list[Linear]) -> Linear:
        assert self.cost is not None
        if self.cost.output is None:
            assert self.cost.weights is not None
            return weighted_sum(values, self.cost.weights) * self.cost.sign
        return sums[self.goal.model.output.predicted_sums][self.cost.output] * self.cost.sign

    def _slacks(self, sums: list[Linear]) -> Iterator[Linear]:
        """Yield the goal's slacks, given the raw sums. Of several outputs, in units of noise."""
        goal, output = self.goal, self.goal.model.output
        if isinstance(goal, ClassificationGoal):
            sums = [Linear(), *sums] if output.link is Link.LOGISTIC else sums
            by_output = output.target.split_columns(np.arange(len(sums))[None])
            for k, code in zip(goal.outputs, goal.codes, strict=True):
                own = by_output[k][0]
                yield from (sums[own[code]] - sums[other] for other in np.delete(own, code))
            return
        assert isinstance(goal, RegressionGoal)
        ranges = {k: (x.low, x.high) for k, x in goal.ranges.items()}
        ranges |= {
            k: (x, x) for k, x in zip(goal.outputs.tolist(), goal.values.tolist(), strict=True)
        }
        for k, ends in ranges.items():
            unit = goal.model.noise.scale.item(k) if goal.model.noise and len(ranges) > 1 else 1.0
            for end, sign in zip(ends, (1.0, -1.0), strict=True):
                if math.isfinite(end):
                    end = math.log(max(end, 1e-9)) if output.link is Link.LOG else end
                    yield (sums[output.predicted_sums][k] - end) * (sign / unit)

    def _sums_at(self, point: F64) -> list[Linear]:
        model = self.goal.model
        features = model.feature_map.encode(self.goal.new_levels.table(point[None]))
        return list(map(Linear, model.predict_raw(features, 1)[0].tolist()))

    def _slacks_at(self, point: F64) -> F64:
        return np.array([x.constant for x in self._slacks(self._sums_at(point))])

    def _value(self, point: F64, has_cost: bool) -> float:
        """Return the objective at a point, by the model itself."""
        if not has_cost:
            return float(-self._slacks_at(point).min())
        return self._cost(
            dict(enumerate(map(Linear, point.tolist()))), self._sums_at(point)
        ).constant

    def _spread(self, value: Linear) -> float:
        """Return the most that one variable can move a value."""
        variables = self.trees.program.variables
        return max(
            (abs(x) * (variables[i][1] - variables[i][0]) for i, x in value.weights.items()),
            default=1e-9,
        )

    def _small(self, slacks: list[Linear]) -> F64:
        return np.asarray(_ROUNDING * np.array(list(map(self._spread, slacks))))

    def _point(self, solution: F64) -> F64:
        """Return the solution's inputs. Those whose exact value is of no account are centred."""
        trees, cell = self.trees, self.trees.cell(solution)
        point = np.array([trees.values[j].at(solution) for j in range(len(cell.low))])
        matters = np.isin(np.arange(len(point)), list(trees.has_terms))
        if self.cost is not None and self.cost.weights is not None:
            matters |= self.cost.weights != 0
        matters |= cell.constrained & (matters & cell.constrained).any()
        point = np.where(matters, point.clip(cell.low, cell.high), cell.low / 2 + cell.high / 2)
        return np.asarray(cell.make_feasible(point[None])[0])

    def _exclude_pairs(self) -> None:
        relations, trees = self.region.kept.relations, self.trees

        def flag(slot: int) -> Linear:
            j, space = relations.column_of_slot.item(slot), self.region.space
            if j in space.levels or not space.is_free[j]:
                cases = trees.indicators.get(j, {space.low.item(j): Linear(1.0)})
                slots = relations.slots(j, np.array(list(cases), np.float64))
                return total(x for x, own in zip(cases.values(), slots, strict=True) if own == slot)
            edges = [-math.inf, *relations.axes[j].edges.tolist(), math.inf, math.inf]
            k = slot - relations.starts[j]
            return trees.at_most(j, edges[k + 1]) - trees.at_most(j, edges[k])

        for first, second in relations.excluded.tolist():
            trees.program.constrain(flag(first) + flag(second), high=1)
