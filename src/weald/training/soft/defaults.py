"""What "auto" comes to, for a table of a given size."""

import math
from typing import Any

from weald.tables.targets import Target
from weald.training.soft.settings import Settings

FOREST: dict[str, Any] = {
    "leaf_type": "affine",
    "batch_size": 256,
    "learning_rate": 0.02,
    "learning_rate_schedule": "cosine",
    "max_gradient_norm": 1.0,
    "gamma_init": 1.0,
    "gamma_max": 5.0,
    "warmup_fraction": 0.25,
    "min_deviation": 0.003,
}
"""A soft forest's settings that have no "auto", at their defaults."""

_EPOCHS, _FEWEST_STEPS = 100, 3000
_MOST_WHITENED = 512


def resolve(
    given: dict[str, Any], target: Target, n_rows: int, n_inputs: int, max_steps: int
) -> Settings:
    """Depth follows the rows per input. A label of two classes says less than a number does."""
    n_batches, rows_per_input = math.ceil(n_rows / given["batch_size"]), n_rows / (n_inputs + 1)
    n_steps = min(max(_EPOCHS * n_batches, _FEWEST_STEPS), max_steps)
    n_epochs = given.get("n_epochs", math.ceil(n_steps / n_batches))
    binary = target.classifies and target.n_columns == 2
    depth = math.log2(rows_per_input) / 2.3 + (0.5 if binary else 2)
    auto = {
        "depth": min(max(round(depth), 2), 6),
        "n_epochs": n_epochs,
        "gamma_step": 2 * (given["gamma_max"] - given["gamma_init"]) / n_epochs,
        "weight_decay": n_inputs * (0.03 if binary else 0.004),
        "whiten": rows_per_input >= 10 and n_inputs <= _MOST_WHITENED,
    }
    return Settings(**auto | given)
