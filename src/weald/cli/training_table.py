"""Read the table of `weald fit`, and split it into inputs, targets, weights and groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from weald import files
from weald.cli.messages import tell
from weald.cli.target_options import survival_times
from weald.files.column_reader import ColumnType
from weald.runtime.arrays import F64, Array
from weald.tables.bad_rows import numbering_rows
from weald.tables.formatting import count
from weald.tables.names import find_positions
from weald.tables.reading.columns import read_labels
from weald.tables.reading.levels import merge_labels
from weald.tables.weights import read_weights

_KINDS: dict[str, ColumnType] = {
    "--group": "text",
    "--event": "text",
    "--weight": "number",
    "--exposure": "number",
}
_CLASHES = (
    *(("--target", flag) for flag in ("--drop", *_KINDS)),
    *(("--event", flag) for flag in ("--group", "--weight", "--exposure")),
    *(("--exposure", flag) for flag in ("--drop", "--group")),
    ("--weight", "--group"),
    *(("--time", flag) for flag in ("--target", "--drop", "--weight", "--exposure", "--event")),
)


@dataclass(frozen=True)
class Roles:
    """The columns that the command names. Every other column is an input."""

    targets: list[str]
    drop: list[str]
    group: str | None
    weight: str | None
    exposure: str | None
    event: str | None
    time: str | None

    def __post_init__(self) -> None:
        for first, second in _CLASHES:
            if both := [name for name in self.by_flag[first] if name in self.by_flag[second]]:
                raise ValueError(f"the {first[2:]} {both[0]!r} cannot also be given to {second}")
        if self.event is not None and len(self.targets) > 1:
            raise ValueError("--event takes one --target, the time: fit a model for each")

    @property
    def by_flag(self) -> dict[str, list[str]]:
        single = {flag: getattr(self, flag[2:]) for flag in (*_KINDS, "--time")}
        listed = {flag: [] if name is None else [name] for flag, name in single.items()}
        return {"--target": self.targets, "--drop": self.drop, **listed}


class TrainingTable(NamedTuple):
    """The rows that have a target. X holds any exposure and time, which `predict` needs too."""

    X: pd.DataFrame
    y: pd.DataFrame
    weights: F64 | None
    groups: Array | None
    lines: pd.Index  # Each row's number in the file.


def read_training_table(
    path: Path, options: files.ReadOptions, roles: Roles, event_values: Sequence[str]
) -> TrainingTable:
    """Read a file. `event_values` are the cells that mean an event, if the user named any."""
    named, targets = roles.by_flag, roles.targets
    kinds = {name: kind for flag, kind in _KINDS.items() for name in named[flag]}
    kinds.pop(roles.time or "", None)  # A time that is also the group stays a time.
    ignore = [name for name in roles.drop if name not in kinds]
    file = files.read_file(
        path, options, kinds=kinds, ignore=ignore, targets=targets, infer_others=True
    )
    for note in file.notes:
        tell(note)
    for flag, names in named.items():
        try:
            find_positions(tuple(file.frame), file.frame.shape[1], names)
        except ValueError as error:
            raise ValueError(f"{flag}: {error}") from None
    frame = file.frame.dropna(subset=targets, how="all")
    if frame.empty:
        raise ValueError(f"{path}: no row has a value for the target")
    y, lines = frame[targets], file.lines[frame.index]
    for name, column in y.select_dtypes("floating").items():
        if n_infinite := int(np.isinf(column).sum()):
            raise ValueError(
                f"the target {name!r} is infinite in {count(n_infinite, 'row')}: correct that, "
                f"or pass --missing={column[np.isinf(column)].iloc[0]}"
            )
    if n_lost := len(file.frame) - len(frame):
        tell(f"left out {count(n_lost, 'row')} with no target")
    inputs = roles.exposure, roles.time
    X = frame.drop(columns=[x for names in named.values() for x in names if x not in inputs])
    if X.columns.drop(named["--exposure"]).empty:
        raise ValueError(f"{path}: no column is left to predict from")
    with numbering_rows(lines):
        weights = read_weights(frame.get(roles.weight), len(frame), f"the weight {roles.weight!r}")
        if roles.event is not None:
            y = survival_times(y.iloc[:, 0], frame[roles.event], event_values).to_frame()
    groups = None if roles.group is None else _number_groups(frame[roles.group])
    return TrainingTable(X, y, weights, groups, lines)


def _number_groups(labels: pd.Series) -> Array:
    """Return each row's group code. A row with no group gets a group of its own."""
    codes = merge_labels(read_labels(labels)).codes
    alone = codes < 0
    if alone.any():
        tell(f"found {count(int(alone.sum()), 'row')} with no group, and gave each its own")
    return np.where(alone, len(codes) + np.arange(len(codes)), codes)
