"""The learners of Auto's members. Each fits a `Model`, with settings that suit the table's size."""

from weald.training.auto.learners.base import Learner
from weald.training.auto.learners.boosters import Boosting, DevianceBoosting, GeneratedBoosting
from weald.training.auto.learners.forests import ExtraTrees, QuantileForest
from weald.training.auto.learners.smooth import (
    Additive,
    DeepPerceptrons,
    FinePerceptrons,
    GaussianProcess,
    LevelEffects,
    Perceptrons,
    SoftForest,
    WidePerceptrons,
)

__all__ = ["LEARNERS", "Boosting", "GeneratedBoosting", "Learner"]

LEARNERS: list[type[Learner]] = [
    Boosting,
    ExtraTrees,
    SoftForest,
    DevianceBoosting,
    QuantileForest,
    GeneratedBoosting,
    Additive,
    LevelEffects,
    Perceptrons,
    FinePerceptrons,
    DeepPerceptrons,
    WidePerceptrons,
    GaussianProcess,
]
