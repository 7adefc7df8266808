"""`SourceModel`: another library's trees in one form, which each reader returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, Self

import narwhals as nw
import numpy as np
import pandas as pd

from weald.models.output import Link
from weald.runtime.arrays import F64, Array, F64x2
from weald.tables.features.hashed_lookup import Lookup
from weald.tables.schema import MAX_LEVELS


class Tree(NamedTuple):
    """Arrays by node, with the root first and the others in any order.

    A value goes `left` if it is at most the threshold. A leaf's `left` is negative.

    Attributes:
        output: the first of the outputs that its leaves add to.
        sets: for each split on a category, some codes, and whether it is these that go left.
    """

    feature: Array
    threshold: F64
    left: Array
    right: Array
    missing_left: Array
    value: F64x2
    cover: Array
    gain: Array
    output: int = 0
    sets: Mapping[int, tuple[Array, bool]] = {}


class Category(NamedTuple):
    """A column's values in the order of their codes, and the code that any other value gets."""

    values: Sequence[Any]
    other: float = np.nan


@dataclass(frozen=True, kw_only=True)
class SourceModel:
    """The inverse `link` of `baseline` plus the trees' sum, or their mean if `averaged`.

    Attributes:
        classes: for a classifier, each output's labels.
        hashed: the category columns that only the `lookups` read. Their features come last.
        absent_is_missing: whether an entry that a sparse matrix does not store is missing.
    """

    library: str
    n_columns: int
    names: Sequence[Any] | None
    trees: list[Tree]
    baseline: F64
    link: Link
    classes: list[Array] | None = None
    categories: dict[int, Category] = field(default_factory=dict)
    averaged: bool = False
    aims_at_mean: bool = True
    hashed: Sequence[int] = ()
    lookups: tuple[Lookup, ...] = ()
    absent_is_missing: bool = False

    def scaled(self, factor: float) -> Self:
        trees = [x._replace(value=factor * x.value) for x in self.trees]
        return replace(self, trees=trees, baseline=factor * self.baseline)

    def with_classes(self, given: Any, is_regressor: bool = False) -> Self:
        """Return the model with the `given` labels or, if it predicts classes, 0, 1 and so on."""
        if self.link not in (Link.LOGISTIC, Link.SOFTMAX):
            return (
                self if given is None else self.refuse("a classifier that gives no probabilities")
            )
        if is_regressor or (self.link is Link.LOGISTIC and len(self.baseline) > 1):
            self.refuse(f"a {'regressor' if is_regressor else 'multilabel model'} of probabilities")
        classes = np.arange(max(len(self.baseline), 2)) if given is None else np.asarray(given)
        if len(self.baseline) != 2:
            return replace(self, classes=[classes])
        trees = [  # A softmax of two is the logistic of their difference.
            x._replace(
                value=x.value @ np.array([[-1.0], [1.0]])[x.output :][: x.value.shape[1]], output=0
            )
            for x in self.trees
        ]
        baseline = np.diff(self.baseline)
        return replace(self, trees=trees, baseline=baseline, link=Link.LOGISTIC, classes=[classes])

    def refuse(self, what: str) -> NoReturn:
        refuse(self.library, what)


def refuse(library: str, what: str, remedy: str = "weald.distill can approximate it") -> NoReturn:
    raise ValueError(f"weald cannot convert {what} from {library} exactly; {remedy}.")


def after_rounding(thresholds: Array, is_strict: bool = False) -> F64:
    """Return the greatest float64 values that, in float32, are at most or below the thresholds."""
    with np.errstate(over="ignore", invalid="ignore"):
        last = thresholds.astype(np.float32)
        is_over = last >= thresholds if is_strict else last > thresholds
        last = np.where(is_over, np.nextafter(last, np.float32(-np.inf)), last)
        middle = (last.astype(np.float64) + np.nextafter(last, np.float32(np.inf))) / 2
        middle = np.where(np.isfinite(middle), middle, last)
        return np.where(middle.astype(np.float32) > last, np.nextafter(middle, -np.inf), middle)


def categories_of(X: Any) -> dict[int, list[Any]]:
    """Return the categories of each column that has them in its dtype, by the column's position."""
    frame = nw.from_native(X, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return {}
    dtypes = enumerate(frame.to_pandas().dtypes)
    return {j: x.categories.tolist() for j, x in dtypes if isinstance(x, pd.CategoricalDtype)}


def integer_codes(trees: list[Tree], other: float) -> dict[int, Category]:
    """Return the categories of columns that were given as codes: all up to the last in a set."""
    last: dict[int, int] = {}
    for tree in trees:
        for node, (codes, _) in tree.sets.items():
            j = int(tree.feature[node])
            last[j] = max(last.get(j, 0), int(codes.max(initial=0)))
    return {j: Category(range(min(x, MAX_LEVELS) + 1), other) for j, x in last.items()}
