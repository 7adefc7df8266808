"""What "auto" means. docs/boosting.md gives the same rules in words."""

import math
from typing import Any

from weald.training.boosting.settings import BoosterSettings

TRIAL_RATE = 0.1
PLAIN_ROUNDS = 100
LARGE_TABLE = 100_000
"""Above this many rows, those held out are too few of the whole to be worth a refit."""

_LEAST_RATE = 0.02
_MOST_LEAVES = 4096

UNCONSTRAINED: dict[str, Any] = {
    "max_depth": None,
    "min_child_weight": 1e-3,
    "min_split_gain": 0.0,
    "reg_alpha": 0.0,
    "colsample_bytree": 1.0,
    "goss": None,
    "dropout": 0.0,
    "second_order": True,
}
"""The settings that have no "auto", at their defaults."""

_PLAIN: dict[str, Any] = {
    "learning_rate": TRIAL_RATE,
    "grow_policy": "best_first",
    "max_leaf_nodes": 31,
    "min_samples_leaf": 20,
    "leaf_type": "constant",
    "reg_lambda": 1.0,
    "subsample": 1.0,
    "max_features": 1.0,
    "split_noise": 0.0,
}
_VARIED = _PLAIN | {"leaf_type": "affine", "subsample": 0.75, "min_samples_leaf": 5}


def plain(given: dict[str, Any], n_rows: int, row_hessian: float) -> BoosterSettings:
    """Return the textbook booster, for when no held-out rows can speak for anything bolder.

    Its L2 penalty weighs as much as one row.
    """
    penalty = row_hessian if given["second_order"] else 0.0
    return _settle(_PLAIN | {"reg_lambda": penalty}, given, n_rows)


def candidates(given: dict[str, Any], n_rows: int) -> list[BoosterSettings]:
    """Return the settings that held-out rows choose among. Each suits a kind of table."""
    size = 0 if n_rows < 3_000 else 1 if n_rows < 30_000 else 2
    shallow: dict[str, Any] = {  # Noise, and effects that mostly add up.
        "grow_policy": "symmetric",
        "max_leaf_nodes": (8, 16, 16)[size],
        "min_samples_leaf": 1,
        "max_features": (0.5, 1.0, 1.0)[size],
        "split_noise": (0.5, 0.15, 0.15)[size],
    }
    deep: dict[str, Any] = {  # Smooth interactions.
        "grow_policy": "symmetric",
        "max_leaf_nodes": (64, 128, 256)[size],
        "max_features": 0.5,
        "split_noise": (0.7, 0.3, 0.3)[size],
    }
    irregular: dict[str, Any] = {  # Sharp, local structure.
        "max_leaf_nodes": (32, 32, 128)[size],
        "split_noise": 0.5,
    }
    fine: dict[str, Any] = {"grow_policy": "symmetric", "min_samples_leaf": 1}
    exact = fine | {"max_leaf_nodes": 64, "subsample": 1.0}  # Hardly any noise, as on a grid.
    steep = fine | {"max_leaf_nodes": 16}  # One column that every split needs.
    recipes = [deep, irregular, shallow, exact, steep][: 2 if n_rows > LARGE_TABLE else 5 - size]
    return list(dict.fromkeys(_settle(_VARIED | recipe, given, n_rows) for recipe in recipes))


def _settle(recipe: dict[str, Any], given: dict[str, Any], n_rows: int) -> BoosterSettings:
    chosen = dict(recipe)
    if given["max_depth"] is not None:
        chosen["max_leaf_nodes"] = min(2 ** min(given["max_depth"], 62), _MOST_LEAVES)
    if given["goss"] is not None:
        chosen["subsample"] = 1.0
    share = given.get("subsample", 1.0) if given["goss"] is None else sum(given["goss"])
    chosen["min_samples_leaf"] = min(recipe["min_samples_leaf"], max(int(n_rows * share) // 20, 1))
    return BoosterSettings(**chosen | given)


def most_rounds(n_rows: int, n_outputs: int, rate: float) -> int:
    """Return where to stop a fit that is still improving."""
    rounds = (1000 if n_rows > LARGE_TABLE else 2000) / math.sqrt(max(n_outputs / 2, 1))
    return int(max(rounds, 200) * min(max(TRIAL_RATE / rate, 1), 10))


def final_rate(best_round: int, n_outputs: int) -> float:
    """A fit that was over in a few rounds can afford smaller steps, which generalise better."""
    affordable = 600 / math.sqrt(max(n_outputs / 2, 1))
    rate = TRIAL_RATE * best_round / affordable
    return round(min(max(rate, _LEAST_RATE), TRIAL_RATE), 3)


def hold_out_plan(n_rows: int) -> tuple[float, int]:
    """Return the share of rows to hold out, and how many such slices to try in turn."""
    if n_rows >= 5_000:
        return min(0.15, max(15_000 / n_rows, 0.02)), 1
    return 0.2, 5 if n_rows < 200 else 3 if n_rows < 2_500 else 2
