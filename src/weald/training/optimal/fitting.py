"""Fitting an optimal tree: CART's fit, with its tree replaced by the best that a search finds."""

import threading
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.progress import ProgressFn
from weald.runtime.state import State, require
from weald.runtime.threads import run_interruptibly
from weald.tables.examples import Examples
from weald.training.cart.forest.fitting import ForestFit
from weald.training.cart.forest.history import History
from weald.training.cart.settings import ForestSettings, Task
from weald.training.cart.tree.assembly import GrownTrees
from weald.training.optimal.conversion import as_grown, pruned_start
from weald.training.optimal.problem import Problem
from weald.training.optimal.search import Search


@dataclass(frozen=True)
class OptimalHistory(History):
    """A tree's history, with the fraction of its cost that another tree might still save."""

    gap: float = 0.0

    @classmethod
    def from_state(cls, state: State, model: Model[HardTrees]) -> Self:
        require(0 <= (gap := float(state["gap"])) <= 1, "its gap is not a fraction")
        return replace(super().from_state(state, model), gap=gap)


class OptimalFit(ForestFit):
    """After Ctrl-C in the search, the fit ends as at its time limit, and `interrupt` is set.

    The trees that calibrate it on folds are CART's, of the same depth.
    """

    def __init__(
        self,
        task: Task,
        plan: ForestSettings,
        train: Examples,
        leaf_penalty: float,
        time_limit: float,
    ) -> None:
        super().__init__(task, plan, train, None)
        self.problem, self.time_limit, self.gap = Problem(self.data, leaf_penalty), time_limit, 0.0
        self.interrupt: KeyboardInterrupt | None = None

    def _refine(self, grown: GrownTrees, report: ProgressFn) -> GrownTrees:
        search = Search(self.problem, pruned_start(self.problem, grown.trees), self.task.n_threads)
        timer = threading.Timer(min(self.time_limit, threading.TIMEOUT_MAX), search.stop.set)
        report("Searching", 0, None, "")
        try:
            timer.start()
            run_interruptibly(partial(search.run, self.plan.tree.max_depth or 0), search.stop)
        except KeyboardInterrupt as interrupt:
            self.interrupt = interrupt
        finally:
            timer.cancel()
        tree, lower = search.best
        self.gap = (
            float(1 - lower / tree.cost) if lower < tree.cost - self.problem.rows.tie else 0.0
        )
        return as_grown(self.problem, tree)

    def _history(self, grown: GrownTrees, model: Model[HardTrees], alpha: float) -> OptimalHistory:
        return OptimalHistory(**vars(super()._history(grown, model, alpha)), gap=self.gap)
