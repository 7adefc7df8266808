"""Read the user's `cv` argument, a splitter or pairs of row numbers, as a list of folds."""

import numbers
import warnings
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.arrays import I64, Mask
from weald.runtime.state import require
from weald.runtime.streams import stream


class Fold(NamedTuple):
    """The row numbers that one split trains on, and those that it holds out."""

    train: I64
    held: I64

    @classmethod
    def of(cls, held: Mask) -> "Fold":
        """Return the fold that holds out the rows in a mask."""
        return cls(np.flatnonzero(~held), np.flatnonzero(held))


def is_count(cv: Any) -> bool:
    """Tell whether `cv` is a number of folds."""
    return isinstance(cv, numbers.Integral)


def read_folds(
    cv: Any, table: tuple[Any, Any, Any], row_mask: Mask, groups: I64 | None
) -> list[Fold]:
    """Return the folds of a splitter, or of pairs of row numbers.

    `table` is the user's X, y and groups. The folds number only the rows in `row_mask`, and
    `groups` belong to those rows. If the groups are replicates that the user did not name, a
    splitter such as KFold cannot know of them, so each is moved whole to one side.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")  # Said better below.
        pairs = list(cv.split(*table) if hasattr(cv, "split") else cv)
    number, folds = np.where(row_mask, row_mask.cumsum() - 1, -1), []
    for k, pair in enumerate(pairs):
        try:
            train, held = (rows[rows >= 0] for rows in (number[np.asarray(x)] for x in pair))
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"Split {k} of cv is not a pair of row numbers below {len(row_mask)}: {error}"
            ) from None
        if np.isin(held, train).any():
            raise ValueError(f"Split {k} of cv trains on rows that it holds out: keep them apart.")
        if groups is not None and table[2] is None and _is_plain_splitter(cv):
            train, held = _keep_groups_whole(Fold(train, held), groups)
        if len(train) and len(held):
            folds.append(Fold(train, held))
    require(folds, "cv gave no split with rows both to train on and to hold out, or is used up.")
    if groups is not None and any(np.isin(groups[x.held], groups[x.train]).any() for x in folds):
        warnings.warn(
            "cv puts rows of one group on both sides of a split, so intervals may be too narrow. "
            "Use a number of folds, or a splitter such as GroupKFold.",
            stacklevel=4,
        )
    return folds


def _is_plain_splitter(cv: Any) -> bool:
    """Tell whether a splitter assigns rows with no regard to their groups or their time."""
    from sklearn import model_selection as splitters  # Slow to import.

    names = ["KFold", "RepeatedKFold", "RepeatedStratifiedKFold", "StratifiedKFold"]
    names += ["LeaveOneOut", "ShuffleSplit", "StratifiedShuffleSplit"]
    return isinstance(cv, tuple(getattr(splitters, name) for name in names))


def _keep_groups_whole(fold: Fold, groups: I64) -> Fold:
    """Move each group to the side of one of its rows, the same row in every fold.

    Folds that held out each row exactly once therefore still do.
    """
    rows = stream(0).permutation(len(groups))
    rows = rows[np.isin(rows, np.concatenate(fold))]
    first, group = np.unique(groups[rows], return_index=True, return_inverse=True)[1:]
    is_held = np.isin(rows[first], fold.held)[group]
    return Fold(np.sort(rows[~is_held]), np.sort(rows[is_held]))
