"""Choosing the soft-tree hyperparameters that are left at "auto", from the size of the table."""

import math
from dataclasses import MISSING, fields
from typing import Any

import numpy as np

from weald.training.soft.dataset import Dataset
from weald.training.soft.settings import Settings

FOREST: dict[str, Any] = {"warmup_fraction": 0.25, "min_deviation": 0.003}
"""The settings in which a default soft forest differs from the defaults of `Settings`."""

_EPOCHS, _MIN_STEPS = 100, 3000
_MAX_WHITENED = 512


def resolve(given: dict[str, Any], data: Dataset, n_rows: int, max_steps: int) -> Settings:
    """Return the `given` settings, with the others chosen for this table or at their defaults.

    Depth grows with the rows per input, and is lower for two classes, since a binary label carries
    less information than a number. So does a target that is only a bound, and weak weight decay
    would let the gates set such rows apart, one by one.
    """
    target, n_inputs, bounds = data.target, len(data.embedding), data.train.bounds
    censored = 0.0 if bounds is None else float(np.mean(np.isinf(bounds).sum(axis=2) == 1))
    given = {f.name: f.default for f in fields(Settings) if f.default is not MISSING} | given
    n_batches, rows_per_input = math.ceil(n_rows / given["batch_size"]), n_rows / (n_inputs + 1)
    n_steps = min(max(_EPOCHS * n_batches, _MIN_STEPS), max_steps)
    n_epochs = given.get("n_epochs", math.ceil(n_steps / n_batches))
    binary = target.classifies and target.n_columns == 2
    depth = math.log2(rows_per_input) / 2.3 + (0.5 if binary else 2 - 1.5 * censored)
    auto = {
        "depth": min(max(round(depth), 2), 6),
        "n_epochs": n_epochs,
        "gamma_step": 2 * (given["gamma_max"] - given["gamma_init"]) / n_epochs,
        "weight_decay": n_inputs * (0.03 if binary else 0.004 + 1.5 * censored),
        "whiten": rows_per_input >= 10 and n_inputs <= _MAX_WHITENED,
    }
    return Settings(**auto | given)
