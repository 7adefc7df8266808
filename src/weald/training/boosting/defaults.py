"""How a booster's "auto" parameters are chosen from the size of the table.

docs/boosting.md gives the same rules in words.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from weald.models.output import Link
from weald.tables.examples import Examples
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.settings import BoosterSettings, LearningTask

TRIAL_RATE = BoosterSettings.learning_rate
"""The learning rate at which candidate settings are compared."""

PLAIN_ROUNDS = 100
"""The number of rounds where there is no early stopping."""

LARGE_TABLE = 100_000
"""Above this many rows, the held-out rows are too small a fraction to be worth a refit."""

RANKING = BoosterSettings(
    leaf_type="affine",
    min_samples_leaf=10,
    reg_lambda=0.1,
    subsample=0.75,
    max_features=0.5,
    split_noise=0.5,
)
"""A ranker's settings where there is no early stopping."""

_MIN_RATE = 0.02
_FEW_ROUNDS = 600  # Any fit can afford these.
_MAX_LEAVES = 4096


def plain(
    fixed: dict[str, Any], n_rows: int, row_hessian: float, preset: BoosterSettings | None = None
) -> BoosterSettings:
    """Return the textbook settings, for when no held-out rows can justify any others.

    The L2 penalty weighs as much as one row. `fixed` holds the settings that the user gave.
    """
    penalty = row_hessian if fixed.get("second_order", True) else 0.0
    return _resolve(preset or BoosterSettings(reg_lambda=penalty), fixed, n_rows)


def candidates(fixed: dict[str, Any], n_rows: int) -> list[BoosterSettings]:
    """Return the distinct settings to compare on held-out rows. Each suits a kind of table."""
    size = 0 if n_rows < 3_000 else 1 if n_rows < 30_000 else 2
    base = BoosterSettings(leaf_type="affine", subsample=0.75, min_samples_leaf=5)
    fine = replace(base, grow_policy="symmetric", min_samples_leaf=1)
    shallow = replace(  # Noise, and effects that mostly add up.
        fine,
        max_leaf_nodes=(8, 16, 16)[size],
        max_features=(0.5, 1.0, 1.0)[size],
        split_noise=(0.5, 0.15, 0.15)[size],
    )
    deep = replace(  # Smooth interactions.
        base,
        grow_policy="symmetric",
        max_leaf_nodes=(64, 128, 256)[size],
        max_features=0.5,
        split_noise=(0.7, 0.3, 0.3)[size],
    )
    local = replace(base, max_leaf_nodes=(32, 32, 128)[size], split_noise=0.5)  # Sharp structure.
    exact = replace(fine, max_leaf_nodes=64, subsample=1.0)  # Hardly any noise, as on a grid.
    steep = replace(fine, max_leaf_nodes=16)  # One column that every split needs.
    presets = [deep, local, shallow, exact, steep][: 2 if n_rows > LARGE_TABLE else 5 - size]
    return list(dict.fromkeys(_resolve(preset, fixed, n_rows) for preset in presets))


def candidates_for(data: Dataset, fixed: dict[str, Any], n_rows: int) -> list[BoosterSettings]:
    """Return `candidates`, and smaller trees too for an exposure or censored targets. Collective.

    Those are mostly of rare events, which say little. The likeliest settings come first.
    """
    deep, *others = usual = candidates(fixed, n_rows)
    if (n_events := count_events(data.task, data.examples[0])) is None:
        return usual
    pairwise = BoosterSettings(
        leaf_type="affine",
        grow_policy="symmetric",
        max_leaf_nodes=4,
        min_samples_leaf=10,
        max_features=0.5,
        split_noise=2.0,
    )
    loss, variants = data.task.make_loss(), []
    if not loss.takes_censored:  # The penalty weighs as much as a few events.
        pairwise = replace(pairwise, reg_lambda=round(3 * data.shard.n_rows / max(n_events, 1), 1))
    elif loss.link is Link.LOG:  # The logs of times have long tails, which the logistic resists.
        variants = [replace(pairwise, error_distribution=x) for x in ("normal", "extreme_value")]
        pairwise = replace(pairwise, error_distribution="logistic")
    additive = replace(pairwise, max_leaf_nodes=2, max_features=1.0)
    first, *small = (_resolve(x, fixed, n_rows) for x in (pairwise, additive, *variants))
    return list(dict.fromkeys([first, deep, *small, *others]))


def count_events(task: LearningTask, rows: Examples) -> int | None:
    """Count the rows with a closed interval or, with an exposure, a positive target. Collective.

    Return None if the task has neither censored targets nor an exposure.
    """
    if task.make_loss().takes_censored:
        is_event = np.isfinite(rows.intervals[0]) & np.isfinite(rows.intervals[1])
    elif task.offset is not None and task.make_loss().link is Link.LOG:
        is_event = rows.y > 0
    else:
        return None
    return int(rows.shard.comm.sum(np.count_nonzero(is_event.any(axis=1))))


def _resolve(preset: BoosterSettings, fixed: dict[str, Any], n_rows: int) -> BoosterSettings:
    """Adapt a preset to the table's size and to the user's settings, which override it."""
    fraction = fixed.get("subsample", 1.0)
    if (depth := fixed.get("max_depth")) is not None:
        preset = replace(preset, max_leaf_nodes=min(2 ** min(depth, 62), _MAX_LEAVES))
    if (goss := fixed.get("goss")) is not None:
        preset, fraction = replace(preset, subsample=1.0), sum(goss)
    min_rows = min(preset.min_samples_leaf, max(int(n_rows * fraction) // 20, 1))
    return replace(replace(preset, min_samples_leaf=min_rows), **fixed)


def max_rounds(n_rows: int, n_outputs: int, rate: float) -> int:
    """Return the number of rounds after which to stop a fit that is still improving."""
    rounds: float = 1000 if n_rows > LARGE_TABLE else min(max(2 * n_rows, _FEW_ROUNDS), 2000)
    rounds /= math.sqrt(max(n_outputs / 2, 1))
    return int(max(rounds, 200) * min(max(TRIAL_RATE / rate, 1), 10))


def final_rate(best_round: int, n_outputs: int) -> float:
    """Return the learning rate of the final fit, given the best round at `TRIAL_RATE`.

    A fit that was over in a few rounds can afford smaller steps, which generalise better.
    """
    affordable = _FEW_ROUNDS / math.sqrt(max(n_outputs / 2, 1))
    rate = TRIAL_RATE * best_round / affordable
    return round(min(max(rate, _MIN_RATE), TRIAL_RATE), 3)


def holdout_size(n_groups: int) -> tuple[float, int]:
    """Return the fraction of rows to hold out, and the number of such folds to validate on."""
    if n_groups >= 5_000:
        return min(0.15, max(15_000 / n_groups, 0.02)), 1
    return 0.2, 5 if n_groups < 200 else 3 if n_groups < 2_500 else 2
