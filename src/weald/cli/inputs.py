"""Load a command's saved model and input table, and write its output table."""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import weald
from weald import files
from weald.cli.messages import printable, tell
from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.tables.formatting import count
from weald.tables.reading.parsing.numbers import downcast
from weald.tables.schema import Schema
from weald.tables.targets.target import Target

_FOREIGN_STARTS = b"tree", b"CBM", b"{", b"\x80"  # LightGBM, CatBoost, JSON, and a pickle.


def load_any(path: Path) -> Any:
    """Load one of weald's model files, or convert one of LightGBM, XGBoost or CatBoost."""
    with path.open("rb") as stream:
        start = stream.read(8) if path.is_file() else b""
    if not start.removeprefix(codecs.BOM_UTF8).startswith(_FOREIGN_STARTS):
        return weald.load(path)
    try:
        return weald.convert(path)
    except ImportError as error:
        raise ValueError(str(error)) from error


def load_model(path: Path) -> Any:
    """Load an estimator for a search, which needs its predictive distribution."""
    estimator = load_any(path)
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


def read_examples(
    model: Model, path: Path, options: files.ReadOptions, targets: list[str]
) -> tuple[files.TableFile, pd.DataFrame, pd.DataFrame | None]:
    """Like `read_inputs`, and also return the columns of any `--target`."""
    file, X = read_inputs(model.schema, path, options, [] if model.target.classifies else targets)
    for name in (name for name in targets if name not in file.frame):
        raise ValueError(f"--target: {path} has no column {name!r}")
    return file, X, file.frame[targets] if targets else None


def as_whole(ends: Array, target: Target, k: int) -> Array:
    """Return the ends of output k's intervals as integers, if that output is a whole number."""
    return np.asarray(downcast(pd.Series(ends))) if target.real_support.is_integer[k] else ends


def wants_json(table: Path, output: Path | None) -> bool:
    """Tell whether a command that adds to a table's rows is to write them as JSON Lines."""
    return (
        output.suffix.lower() in (".jsonl", ".ndjson") if output else table == files.STANDARD_INPUT
    )


def write_output(
    table: pd.DataFrame, output: Path | None, noun: str = "row", as_json: bool = False
) -> None:
    """Write a command's result. If it goes to a file, say how many of `noun` that has."""
    files.write_table(table, output, as_json)
    if output is not None:
        tell(f"wrote {count(len(table), noun)} to {printable(output)}")
