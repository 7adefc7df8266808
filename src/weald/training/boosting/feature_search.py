"""Choose a booster's generated features: screen its held-out residuals, and race the result."""

from dataclasses import replace

import numpy as np

from weald.runtime.progress import ProgressFn
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.generated import Recipe
from weald.tables.targets.target import Target
from weald.training.boosting import defaults
from weald.training.boosting.assembly import as_model
from weald.training.boosting.data.dataset import SEARCH_STREAM, Dataset
from weald.training.boosting.racing import Candidate, Race
from weald.training.boosting.settings import LearningTask
from weald.training.features.screening import FEWEST_ROWS, Breadth, screen
from weald.training.held_out import shuffled_sample

_FOLDS, _MOST_ROWS, _ENOUGH_HELD_OUT, _MOST_ROUNDS = 4, 48_000, 10_000, 400


def search_features(
    task: LearningTask, target: Target, train: Examples, report: ProgressFn
) -> tuple[Recipe, ...]:
    """Return the recipes that lower a quick booster's held-out loss, or none."""
    require(
        train.shard.is_whole,
        "generate_features needs the whole table on one worker. Leave it out, or fit in memory.",
    )
    require(
        task.interaction_sets is None and task.max_path_columns is None,
        "generate_features would combine columns against interaction_cst; set only one.",
    )
    train = train.take(shuffled_sample(np.arange(len(train)), _MOST_ROWS))
    masks = train.holdout.folds(_FOLDS, stream(task.seed, SEARCH_STREAM))
    masks = masks[: -(-_ENOUGH_HELD_OUT * _FOLDS // len(train))]
    if len(train) < FEWEST_ROWS or not masks:
        return ()
    rows = [np.flatnonzero(held) for held in masks]
    splits = [(train.take(np.flatnonzero(~x)), train.take(np.flatnonzero(x))) for x in masks]

    def race(recipes: tuple[Recipe, ...]) -> Candidate:
        datasets = [Dataset(replace(task, generated=recipes), *split) for split in splits]
        settings = defaults.candidates_for(datasets[0], {}, len(train))[0]
        candidate = Candidate(datasets, settings, patience=None, n_earlier=0)
        Race([candidate], task.n_threads).run(report, "Generating features", _MOST_ROUNDS)
        return candidate

    plain = race(())
    models = [as_model(x, plain.best_round, target) for x in plain.boosters]
    predictions = [
        x.predict(held.table, task.n_threads) for x, (_, held) in zip(models, splits, strict=True)
    ]
    is_free = plain.boosters[0].data.directions == 0
    is_free[[task.offset.column] if task.offset else []] = False
    found = train.take(np.concatenate(rows)), np.concatenate(predictions), models[0].importances()
    recipes = screen(task.schema, target, *found, is_free, Breadth())
    return recipes if recipes and race(recipes).best_loss < plain.best_loss else ()
