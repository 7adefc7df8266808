"""Load a command's saved model and input table, and write its output table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import weald
from weald import files
from weald.cli.messages import printable, tell
from weald.explain.formatting import count
from weald.runtime.arrays import Array
from weald.tables.reading.parsing.numbers import downcast
from weald.tables.schema import Schema
from weald.tables.targets.target import Target


def load_model(path: Path) -> Any:
    """Load an estimator for `design` or `suggest`, which need its predictive distribution."""
    estimator = weald.load(path)
    if not hasattr(estimator, "model_"):
        raise ValueError(
            f"{path} holds a {type(estimator).__name__}, which has no distribution to search: "
            "save its estimator_ instead"
        )
    return estimator


def read_inputs(
    schema: Schema, path: Path, options: files.ReadOptions, targets: Sequence[str] = ()
) -> tuple[files.TableFile, pd.DataFrame]:
    """Return the file, and the model's columns from it. Any `targets` are numbers or bounds."""
    file = files.read_for(schema, path, options, targets=targets)
    for note in file.notes:
        tell(note)
    X = file.frame.reindex(columns=schema.labels)
    return file, X.set_axis(list(schema.names or range(schema.n_columns)), axis="columns")


def as_whole(ends: Array, target: Target, k: int) -> Array:
    """Return the ends of output k's intervals as integers, if that output is a whole number."""
    return np.asarray(downcast(pd.Series(ends))) if target.real_support.is_integer[k] else ends


def write_output(table: pd.DataFrame, output: Path | None, noun: str = "row") -> None:
    """Write a command's result. If it goes to a file, say how many of `noun` that has."""
    files.write_table(table, output)
    if output is not None:
        tell(f"wrote {count(len(table), noun)} to {printable(output)}")
