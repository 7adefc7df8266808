"""The settings of a RuleFit fit, in a module that imports none of its solvers."""

from collections.abc import Callable
from dataclasses import dataclass

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features


@dataclass(frozen=True, kw_only=True)
class RuleFitSettings:
    """How RuleFit is fitted.

    `fit_ensemble` returns the trees that the rules come from, with the features that they saw.
    """

    fit_ensemble: Callable[[Examples], tuple[Model[HardTrees], Features]]
    max_rules: int
    calibrate: bool
    seed: int
    n_threads: int
