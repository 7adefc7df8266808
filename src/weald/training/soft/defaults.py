"""What "auto" comes to, for a table of a given size."""

import math
from typing import Any

from weald.training.soft.dataset import Dataset
from weald.training.soft.settings import Settings


def resolve(given: dict[str, Any], data: Dataset, n_rows: int) -> Settings:
    n_batches = math.ceil(n_rows / given["batch_size"])
    n_epochs = given.get("n_epochs", math.ceil(max(3000, min(100 * n_batches, 20000)) / n_batches))
    auto = {
        "depth": 4,
        "n_epochs": n_epochs,
        "weight_decay": 0.03,
        "whiten": True,
        "gamma_step": (given["gamma_max"] - given["gamma_init"]) / n_epochs * 2,
    }
    return Settings(**auto | given)
