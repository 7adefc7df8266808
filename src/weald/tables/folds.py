"""Cross-validation: a user's `cv`, or folds of weald's own, as rows to train on and to hold out."""

import numbers
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.arrays import I64, Array, Mask
from weald.runtime.state import require
from weald.tables.examples import Examples
from weald.tables.splitting import assign_folds, spare_classes

_MOST_LOTS = 2**17 - 1  # A prime, so that no usual period in the rows keeps step with it.


class Fold(NamedTuple):
    train: I64
    held: I64

    @classmethod
    def of(cls, held: Mask) -> "Fold":
        return cls(np.flatnonzero(~held), np.flatnonzero(held))


def random_folds(
    n_rows: int, n_folds: int, rng: np.random.Generator, strata: Array | None, groups: Array | None
) -> list[Mask]:
    """Return what each fold holds out. There are fewer if rows, groups or classes run short."""
    n_folds = min(n_folds, n_rows)
    folds = assign_folds(n_rows, n_folds, rng, strata, groups)
    masks = (spare_classes(folds == fold, strata, groups) for fold in range(n_folds))
    return [held for held in masks if held.any() and not held.all()]


def lots(rows: Examples) -> tuple[int, I64]:
    """Return a number of lots to draw, and the lot of each row: its group's, or else its own.

    In a large table they repeat, so that no peer draws for more rows than it can hold.
    """
    share = rows.share
    if rows.groups is None:
        return min(share.n_rows, _MOST_LOTS), share.positions() % _MOST_LOTS
    n_groups = int(share.peers.max(rows.groups.max(initial=0))) + 1
    return min(n_groups, _MOST_LOTS), rows.groups % _MOST_LOTS


def draw_hold_outs(
    rows: Examples, draw: Callable[[int, Array | None, Array | None], list[Mask]]
) -> list[tuple[Examples, Examples]]:
    """Return rows to train on and to hold out, for each mask of `draw(n_rows, strata, groups)`.

    No peer knows all the strata, so peers draw lots, and only see to it that no class is lost.
    """
    if rows.share.is_whole:
        masks = draw(len(rows), rows.strata, rows.groups)
    else:
        (n_lots, lot), peers = lots(rows), rows.share.peers
        drawn = draw(n_lots, None, None)
        masks = [spare_classes(held[lot], rows.strata, rows.groups, peers) for held in drawn]
    splits = [(rows.where(~held), rows.where(held)) for held in masks]
    return [split for split in splits if all(side.share.n_rows for side in split)]


def is_count(cv: Any) -> bool:
    return isinstance(cv, numbers.Integral)


def read_folds(
    cv: Any, table: tuple[Any, Any, Any], counted: Mask, groups: I64 | None
) -> list[Fold]:
    """Read a splitter, or pairs of row numbers. `table` is the user's X, y and groups.

    The folds number only the `counted` rows, whose `groups` are given.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")  # Said better below.
        pairs = list(cv.split(*table) if hasattr(cv, "split") else cv)
    number, folds = np.where(counted, counted.cumsum() - 1, -1), []
    for k, pair in enumerate(pairs):
        try:
            train, held = (rows[rows >= 0] for rows in (number[np.asarray(x)] for x in pair))
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"Split {k} of cv is not a pair of row numbers below {len(counted)}: {error}"
            ) from None
        require(
            not np.isin(held, train).any(), f"Split {k} of cv trains on rows that it holds out."
        )
        if len(train) and len(held):
            folds.append(Fold(train, held))
    require(folds, "cv gave no split with rows both to train on and to hold out, or is used up.")
    if groups is not None and any(np.isin(groups[x.held], groups[x.train]).any() for x in folds):
        warnings.warn(
            "cv puts rows of one group on both sides of a split, so intervals may be too narrow "
            "for new groups. Use a number of folds, or a splitter such as GroupKFold.",
            stacklevel=4,
        )
    return folds
