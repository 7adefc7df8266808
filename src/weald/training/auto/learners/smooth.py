"""The learners of Auto's smooth members: a soft forest and several kinds of network."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from weald.models.bag import bagged
from weald.models.model import Model
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.runtime.threads import cancellable_map
from weald.tables.examples import Examples
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.tables.features.generated import Recipe
from weald.training.auto import blending
from weald.training.auto.learners.base import MOST_ROWS, Baseline, Learner, Split, count_features
from weald.training.auto.settings import Task
from weald.training.held_out import weights_of
from weald.training.networks import additive, gaussian_process, level_effects, perceptron
from weald.training.networks.dataset import MOST_RAMPS, NetworkData, with_importances
from weald.training.soft import fitting as soft
from weald.training.soft.defaults import FOREST
from weald.training.soft.settings import Plan

_MOST_SLOPES = 4000
_MOST_DENSE_VALUES = 2**25
_HEAVY = 500_000  # Of rows times slopes. With more, the soft trees are half as many.
_MOST_INPUTS, _FEWEST_ROWS, _SCORED_ROWS = 1000, 12, 5000
_MOST_BAGGED, _MOST_CROSSED_ROWS = 10, 100_000


class SoftForest(Learner):
    """A soft forest. A fold gets a third of the trees, which predict nearly as well as all."""

    name = "soft_forest"
    serves_later = True

    @property
    def suits_task(self) -> bool:
        """Every leaf has a slope for each input and output, which a wide table cannot afford."""
        task, d = self.task, self.task.target.n_columns
        is_plain = task.offset is None and not task.is_constrained
        can_learn = super().suits_task or (task.target.is_censored and is_plain)
        is_small = _count_inputs(task) * d <= _MOST_SLOPES and (task.target.classifies or d <= 16)
        return can_learn and is_small

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        task, n_trees, n_inputs = self.task, self.task.effort.n_soft_trees, _count_inputs(self.task)
        train = self._sample(train, min(MOST_ROWS, _MOST_DENSE_VALUES // n_inputs))
        if len(train) * n_inputs * task.target.n_columns > _HEAVY:
            n_trees //= 2
        n_trees = n_trees if fold is None else max(n_trees // 3, 2)
        plan = Plan(
            n_trees=n_trees,
            seed=self._seed(fold),
            n_threads=n_threads,
            max_steps=task.effort.soft_steps,
        )
        return soft.fit(task.schema, task.target, train, None, None, FOREST, plan, report)[0]


class _NetworkLearner(Learner):
    generated: Sequence[Recipe] = ()

    @property
    def suits_task(self) -> bool:
        task = self.task
        is_sized = task.n_rows >= _FEWEST_ROWS and _count_inputs(task) <= _MOST_INPUTS
        return super().suits_task and is_sized and task.target.n_columns <= 100

    def finish(self, model: Model, train: Examples) -> Model:
        return with_importances(model, train)

    def _data(self, train: Examples, fold: int | None, n_ramps: int) -> NetworkData:
        task = self.task
        width = _count_inputs(task) + min(n_ramps * task.schema.n_columns, MOST_RAMPS)
        rows = self._sample(train, min(MOST_ROWS, _MOST_DENSE_VALUES // 2 // width))
        return NetworkData(
            task.schema, task.target, rows, self._seed(fold), n_ramps, self.generated
        )


class _PathLearner(_NetworkLearner):
    """It fits a path of ever freer models, and keeps the one that is best on the first folds."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.fitted: dict[int | None, Model] = {}

    @abstractmethod
    def _path(self, train: Examples, fold: int | None) -> Iterator[Model | None]:
        """Yield the models in turn. A None between them is a chance to be interrupted."""

    def tune(self, splits: Sequence[Split], baseline: Baseline | None, report: ProgressFn) -> bool:
        def fit_fold(k: int, check: ProgressFn) -> tuple[list[Model], list[float]]:
            train, held = map(self._as_it_learns, splits[k])
            models, held = list(self._models(train, k, check)), self._sample(held, _SCORED_ROWS)
            encode = lru_cache(1)(lambda feature_map: feature_map.encode(held.table))
            predictions = (x.member.predict(encode(x.feature_map), 1) for x in models)
            scores = [blending.score(x, held.y, weights_of(held)) for x in predictions]
            report("Choosing", k + 1, len(splits), "")
            return models, scores

        if not splits:
            return False
        paths, scores = zip(
            *cancellable_map(fit_fold, range(len(splits)), self.task.n_threads), strict=True
        )
        sizes = np.array([len(x.held) for x in splits])[:, None]
        scores = np.array(scores) / (np.max(scores) or 1.0)
        self.best = int(
            (sizes * scores ** (1 if self.task.target.classifies else 2)).sum(0).argmin()
        )
        self.fitted = {k: path[self.best] for k, path in enumerate(paths)}
        return True

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        if fold not in self.fitted:
            path = self._models(train, fold, report)
            self.fitted[fold] = next(itertools.islice(path, self.best, None))
        return self.fitted[fold]

    def _models(self, train: Examples, fold: int | None, report: ProgressFn) -> Iterator[Model]:
        for done, model in enumerate(self._path(train, fold)):
            report(self.name, done, None, "")
            yield from [model] if model else []


class Additive(_PathLearner):
    """A penalised sum of one piecewise-linear curve for each column, and for each cross."""

    name = "additive"
    serves_later = True

    def tune(self, splits: Sequence[Split], baseline: Baseline | None, report: ProgressFn) -> bool:
        self.generated = [
            x for x in (baseline.generated if baseline else ()) if x.operation == "mean"
        ]
        return super().tune(splits, baseline, report)

    def _path(self, train: Examples, fold: int | None) -> Iterator[Model | None]:
        return additive.fit_path(self._data(train, fold, additive.N_RAMPS))


class LevelEffects(_PathLearner):
    """For a table with a category of many levels, which the others see only through statistics."""

    name = "level_effects"

    @property
    def suits_task(self) -> bool:
        schema = self.task.schema
        is_large = np.delete(schema.n_levels, list(schema.vocabularies)) > MAX_SET_LEVELS
        is_narrow = schema.n_columns * self.task.target.n_columns <= _MOST_INPUTS // 4
        return super().suits_task and is_narrow and bool(is_large.any())

    def _path(self, train: Examples, fold: int | None) -> Iterator[Model | None]:
        rows = self._sample(train, _MOST_CROSSED_ROWS)
        data = NetworkData(self.task.schema, self.task.target, rows, self._seed(fold), 0)
        return level_effects.fit_path(data, rows)


class Perceptrons(_PathLearner):
    """A perceptron for each fold, stopped early. The final member is their bag, with no refit."""

    name = "perceptrons"
    settings = perceptron.Settings()

    @property
    def suits_task(self) -> bool:
        is_afforded = self.name in self.task.effort.perceptrons
        return super().suits_task and is_afforded and self.task.n_rows >= 100

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        return self.fitted[0] if fold is None else super().fit(train, fold, n_threads, report)

    def finish(self, model: Model, train: Examples) -> Model:
        n_folds = min(len(self.fitted), _MOST_BAGGED)
        return bagged([with_importances(self.fitted[k], train) for k in range(n_folds)])

    def _path(self, train: Examples, fold: int | None) -> Iterator[Model | None]:
        effort, n_rows = self.task.effort, self.task.n_rows
        batch_size = 128 if n_rows < 10_000 else 256
        n_steps = np.clip(32 * n_rows / batch_size, min(2 * n_rows, 1000), 4000) * effort.patience
        data, rng = self._data(train, fold, self.settings.n_ramps), stream(self._seed(fold))
        return perceptron.fit_path(data, self.settings, int(n_steps), batch_size, rng)


class FinePerceptrons(Perceptrons):
    """With many ramps, for a target that changes sharply along a column."""

    name = "fine_perceptrons"
    settings = perceptron.Settings(n_ramps=48)


class DeepPerceptrons(Perceptrons):
    """With no ramps and little noise, for smooth interactions."""

    name = "deep_perceptrons"
    settings = perceptron.Settings(hidden=(128, 128, 128), n_ramps=1, decay=0.1, dropout=0.05)


class WidePerceptrons(Perceptrons):
    """With one layer and strong regularisation, for many weak columns."""

    name = "wide_perceptrons"
    settings = perceptron.Settings(hidden=(256,), n_ramps=8, rate=0.02, decay=1.0, dropout=0.4)


class GaussianProcess(_NetworkLearner):
    """For a small table's numbers. Each fold chooses its own kernel, lest it be flattered."""

    name = "gaussian_process"

    @property
    def suits_task(self) -> bool:
        task = self.task
        is_small = task.n_rows <= 8 * task.effort.kernel_rows
        return super().suits_task and is_small and not task.target.classifies

    def tune(self, splits: Sequence[Split], baseline: Baseline | None, report: ProgressFn) -> bool:
        return bool(splits) and not any(np.isnan(x.y).any() for x in splits[0])

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        data, rng = self._data(train, fold, 0), stream(self._seed(fold))
        return gaussian_process.fit(data, self.task.effort.kernel_rows, rng)


def _count_inputs(task: Task) -> int:
    levels = task.schema.n_levels
    n_derived = count_features(task.schema, is_smooth=True) - task.schema.n_columns
    sizes = np.where(levels > MAX_SET_LEVELS, task.target.n_columns, levels.clip(1))
    return int(sizes.sum()) + n_derived
