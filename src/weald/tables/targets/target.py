"""`Target`: the names and classes of a model's outputs, and the reading and encoding of y."""

import datetime as dt
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning

from weald.runtime.arrays import Array, F64x2, F64x3, Maskx2
from weald.runtime.communicator import LOCAL, Communicator
from weald.runtime.state import State, require
from weald.tables.bad_rows import refuse_rows
from weald.tables.names import Names, match_names, names_from_state, names_to_state, quote_list
from weald.tables.reading.columns import (
    Column,
    Labels,
    code_dtype,
    error_context,
    read_labels,
)
from weald.tables.reading.levels import LevelIndex, count_levels, merge_spellings
from weald.tables.reading.scalars import Kind, Level, kind_of, sort_key, to_level
from weald.tables.reading.sources import open_per_row
from weald.tables.targets.censoring import censored_rows, check_ends, read_ends
from weald.tables.targets.support import Support

MAX_CLASSES = 1_000

LEAST_ATOM = 0.01  # A smaller fraction of rows at a bound is taken as ordinary values.
GAP = -2
"""The code of a missing label, which a row may have in some of a classifier's several outputs."""


class Observations(NamedTuple):
    """Some rows' targets.

    Attributes:
        y: class codes or GAP, or (n_rows, n_outputs) numbers with NaN for an inexact value.
        bounds: if any value is censored, the ends of all, (n_rows, n_outputs, 2). Those of an exact
            value are equal, and those of an output that was not observed are both infinite.
    """

    y: Array
    bounds: F64x3 | None = None


@dataclass(frozen=True, eq=False)
class Target:
    """The outputs that a model predicts.

    A regressor has neither `classes` nor `subtargets`. A classifier of one output has its sorted
    `classes`. A classifier of several has a single-output `Target` for each in `subtargets`.

    Attributes:
        support: the values that a regressor's outputs can take. None is any number.
        is_censored: whether some training targets were only bounds.
        on_log_scale: whether the learners model the logs of those censored targets.
        fraction_at_bounds: while a fit holds out its own rows, that of all its targets. Not saved.
    """

    names: Names | None
    n_outputs: int
    classes: Array | None
    subtargets: tuple["Target", ...] = ()
    support: Support | None = None
    is_censored: bool = False
    on_log_scale: bool = False
    fraction_at_bounds: float | None = None

    @classmethod
    def learn(
        cls,
        y: Any,
        n_rows: int,
        classify: bool,
        rows: Array | None = None,
        multi_output: bool = False,
        comm: Communicator = LOCAL,
    ) -> tuple[Self, Observations]:
        """Return the target, and a fresh copy of y for all rows.

        The copy is float64 of shape (n_rows, n_outputs), or holds small integer class codes: a
        vector, or a matrix if `multi_output` allows several outputs and y has them. Classes come
        from `rows` (None is all), and a label that occurs only in other rows gets -1.
        """
        names, columns = _open_y(y, n_rows, classify and not multi_output)
        if not classify:
            return cls(names, len(columns), None), _read_values(columns, Support.real(len(columns)))
        labels = _read_classes(columns)
        subtargets = tuple(cls(None, 1, _find_classes(each, rows, comm)) for each in labels)
        codes = [output._encode(each) for output, each in zip(subtargets, labels, strict=True)]
        if len(subtargets) == 1:
            return cls(names, 1, subtargets[0].classes), Observations(codes[0])
        target = cls(names, len(subtargets), None, subtargets)
        for name, output in zip(target.labels, subtargets, strict=True):
            require(output.codes, f"y ({name!r}) is missing in every row. Leave that output out.")
        return target, Observations(np.column_stack(codes))

    def read(self, y: Any, n_rows: int, rows: Array | None = None) -> Array:
        """Like `observe`, for a use that needs exact values. Gaps are NaN."""
        values, bounds = self.observe(y, n_rows, rows)
        if bounds is not None:
            refuse_rows(censored_rows(bounds), "y is censored", "This needs exact values.")
        return values

    def observe(self, y: Any, n_rows: int, rows: Array | None = None) -> Observations:
        """Read another y in the form that `learn` returns. Among `rows`, no class may be new."""
        names, columns = _open_y(y, n_rows, self.classes is not None)
        if len(columns) > 1 and (positions := match_names(self.names, names, "y")):
            columns = [columns[j] for j in positions]
        require(
            len(columns) == self.n_outputs,
            f"y has {len(columns)} outputs, but the model was fitted on {self.n_outputs}.",
        )
        if not self.classifies:
            return _read_values(columns, self.real_support)
        by_output = zip(self.outputs, _read_classes(columns), strict=True)
        codes = [output._read_codes(labels, rows) for output, labels in by_output]
        return Observations(np.column_stack(codes) if self.subtargets else codes[0])

    @property
    def has_atoms(self) -> bool:
        """Whether a noticeable fraction of the targets that are being fitted lie at a bound."""
        return (self.fraction_at_bounds or 0) >= LEAST_ATOM

    @property
    def classifies(self) -> bool:
        return self.classes is not None or bool(self.subtargets)

    @property
    def real_support(self) -> Support:
        """`support`, where None is that of all numbers."""
        return self.support or Support.real(self.n_outputs)

    def support_as_parameter(self) -> Any:
        """Return the support as the `support` parameter would state it."""
        each = list(map(self.real_support.as_parameter, range(self.n_outputs)))
        return dict(zip(self.names or range(len(each)), each, strict=True)) if each[1:] else each[0]

    @property
    def labels(self) -> list[str]:
        """The outputs' names as text, or else "y", or "y0", "y1", ..."""
        unnamed = ["y"] if self.n_outputs == 1 else [f"y{k}" for k in range(self.n_outputs)]
        return [str(name) for name in self.names or unnamed]

    @property
    def outputs(self) -> tuple["Target", ...]:
        """A classifier's outputs, each as a target of its own."""
        return self.subtargets or (self,)

    @property
    def n_columns(self) -> int:
        """The number of columns of `as_columns`."""
        return sum(len(output.codes) for output in self.outputs) or self.n_outputs

    def as_columns(self, y: Array) -> F64x2:
        """Return a regressor's y unchanged, or a classifier's y one-hot encoded. A gap is NaN."""
        if not self.classifies:
            return y
        by_output = zip(self.outputs, y.reshape(len(y), self.n_outputs).T, strict=True)
        return np.hstack([_one_hot(codes, len(output.codes)) for output, codes in by_output])

    def known(self, y: Array) -> Maskx2:
        """Return whether each row has an exact value or a label for each output."""
        known = y != GAP if self.classifies else ~np.isnan(y)
        return known.reshape(len(y), self.n_outputs)

    def split_columns(self, by_class: Array) -> list[Array]:
        """Split an array whose last axis has every class of every output into one per output."""
        ends = np.cumsum([len(output.codes) for output in self.subtargets[:-1]], dtype=int)
        return np.split(by_class, ends, axis=-1)

    def decode(self, by_class: F64x2) -> Array:
        """Return the class with the highest score in each row, for each output."""
        if self.classes is not None:
            return np.asarray(self.classes.take(by_class.argmax(axis=1)))
        columns = list(map(Target.decode, self.subtargets, self.split_columns(by_class)))
        alike = len({column.dtype.kind for column in columns}) == 1
        return np.stack(columns, axis=1, dtype=None if alike else object)

    def _read_codes(self, labels: Labels, rows: Array | None) -> Array:
        """Return the class codes of one output's labels. A new class among `rows` is an error."""
        if unseen := [to_level(x) for x in labels.occurring(rows) if self.code_of(x) < 0]:
            raise ValueError(
                f"y has classes that training never saw: {quote_list(unseen)}. "
                f"Use only the model's classes: {quote_list(list(self.codes))}."
            )
        return self._encode(labels)

    @cached_property
    def codes(self) -> dict[Level, int]:
        """The position of each class, by its canonical form."""
        classes = () if self.classes is None else self.classes
        return {to_level(label): code for code, label in enumerate(classes)}

    def code_of(self, label: object) -> int:
        """Return a label's position in `classes`, matched by value, or -1."""
        return self._index.find(label)

    @cached_property
    def _index(self) -> LevelIndex:
        return LevelIndex(list(self.codes))

    def describe(self, k: int, argument: str) -> str:
        """Name output k in a message about an argument such as y."""
        return argument if self.labels == ["y"] else f"{argument} ({self.labels[k]!r})"

    def to_state(self) -> State:
        """Return the target as JSON values and arrays."""
        classes: Any = self.classes
        if classes is not None and classes.dtype == object:
            classes = [_label_to_state(label) for label in classes]
        return {
            "names": names_to_state(self.names),
            "n_outputs": self.n_outputs,
            "classes": classes,
            "subtargets": [output.to_state() for output in self.subtargets],
            "support": self.support and self.support._asdict(),
            "is_censored": self.is_censored,
            "on_log_scale": self.on_log_scale,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Check and undo `to_state`."""
        n_outputs: Any = state.get("n_outputs")
        require(type(n_outputs) is int and n_outputs > 0, "the number of outputs is invalid")
        classes = state.get("classes")
        if isinstance(classes, list):
            classes = np.fromiter(map(_label_from_state, classes), object)
        subtargets = tuple(cls.from_state(x | {"subtargets": []}) for x in state["subtargets"])
        if subtargets:
            have_classes = all(output.classes is not None for output in subtargets)
            require(have_classes and 1 < len(subtargets) == n_outputs, "an output has no classes")
        names = names_from_state(state.get("names"), n_outputs)
        support = (
            None if state["support"] is None else Support.from_state(state["support"], n_outputs)
        )
        flags = state["is_censored"] is True, state["on_log_scale"] is True
        target = cls(names, n_outputs, classes, subtargets, support, *flags)
        require(not (target.classifies and (support or any(flags))), "its classes have a support")
        if classes is not None:
            vector = isinstance(classes, np.ndarray) and classes.ndim == 1
            require(vector and classes.dtype.kind in "biufMmOSU", "the classes are not labels")
            require(n_outputs == 1, "a classifier has one output")
            require(0 < len(classes) <= MAX_CLASSES, "the number of classes is invalid")
            require(len(target.codes) == len(classes), "the classes are not distinct")
        return target

    def _encode(self, labels: Labels) -> Array:
        codes = [self.code_of(label) for label in labels.distinct]
        return labels.to_rows(codes, GAP, code_dtype(len(self.codes)))


def _one_hot(codes: Array, n_classes: int) -> F64x2:
    indicators = np.eye(n_classes)[np.maximum(codes, -1)]
    indicators[codes == GAP] = np.nan
    return np.asarray(indicators)


def _open_y(y: Any, n_rows: int, single_output: bool) -> tuple[Names | None, list[Column]]:
    """Return y's names and columns. `single_output` asks for one column of class labels."""
    require(y is not None, "This estimator requires y to be passed, but the target y is None.")
    names, columns, ndim = open_per_row(y, n_rows, "y")
    if single_output and len(columns) > 1:
        raise ValueError(
            f"y should be a 1d array of class labels, but has {len(columns)} columns. Fit one "
            "classifier to each, or turn one-hot columns into one column of labels."
        )
    if single_output and ndim == 2:
        message = "A column-vector y was passed when a 1d array was expected. Pass one column."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    return names, columns


def _refuse_missing(bad: Any) -> None:
    refuse_rows(bad, "y is missing (NaN) or infinite", "Leave those rows out.")


def _read_values(columns: list[Column], support: Support) -> Observations:
    """Read a regressor's targets. Every row must say something of at least one output."""
    by_output = [
        read_ends(column, "y as a regression target", is_whole)
        for column, is_whole in zip(columns, support.is_integer, strict=True)
    ]
    ends = np.stack(np.broadcast_arrays(*by_output), axis=1, dtype=np.float64)
    is_known: Array = np.asarray(np.isfinite(ends).any(axis=2))
    if ends.shape[2] == 1:
        _refuse_missing(~is_known.any(axis=1) | np.isinf(ends).any(axis=(1, 2)))
        return Observations(ends[:, :, 0])
    check_ends(ends)
    _refuse_missing(~is_known.any(axis=1))
    is_exact = ends[:, :, 0] == ends[:, :, 1]
    bounds = np.where(is_known[:, :, None], ends, [-np.inf, np.inf])
    y = np.where(is_exact, ends[:, :, 0], np.nan)
    return Observations(y, bounds if (is_known & ~is_exact).any() else None)


def _read_classes(columns: list[Column]) -> list[Labels]:
    """Read each output's class labels. Every row must have at least one, and none is infinite."""
    with error_context("y"):
        by_output = list(map(read_labels, columns))
        for labels in by_output:
            labels.examples()  # Refuses what cannot be a label.
    bad = np.all([labels.codes < 0 for labels in by_output], axis=0)
    for labels in by_output:
        if labels.distinct.dtype.kind in "fO":
            infinite = (labels.distinct == np.inf) | (labels.distinct == -np.inf)
            bad |= labels.to_rows(infinite, False, bool)
    _refuse_missing(bad)
    return by_output


def _sort_classes(distinct: Array) -> Array:
    """Return distinct labels as sorted classes. Fractions, or too many classes, are an error."""
    for label in distinct[: MAX_CLASSES + 1]:
        if kind_of(label) is Kind.NUMBER and isinstance(to_level(label), float):
            raise ValueError(
                f"Unknown label type: continuous. y holds {label}, which is not a class. "
                "Use a regressor, or convert y to text if its values are classes."
            )
    require(
        len(distinct) <= MAX_CLASSES,
        f"y has {len(distinct):,} classes and the limit is {MAX_CLASSES:,}. "
        "Use a regressor if y is a continuous quantity, or merge its rare classes.",
    )
    labels = {to_level(label): label for label in distinct}.values()
    objects = distinct.dtype.kind in "OT"  # A file cannot hold NumPy's StringDType either.
    with error_context("y"):
        if objects:
            for label in labels:  # Better to refuse now than when the fitted model is saved.
                _label_to_state(label)
        return np.fromiter(sorted(labels, key=sort_key), object if objects else distinct.dtype)


def _find_classes(labels: Labels, rows: Array | None, comm: Communicator) -> Array:
    """Return the sorted classes in the `rows` of all workers, one spelling of each. Collective."""
    classes = _sort_classes(comm.concatenate(_sort_classes(labels.occurring(rows))))
    if classes.dtype.kind not in "OSU":
        return classes
    kept = set(merge_spellings(count_levels(labels, rows, comm)))
    return classes[[to_level(label) in kept for label in classes]]


def _interval(left: Any, right: Any, closed: str) -> Any:
    import pandas as pd

    return pd.Interval(_label_from_state(left), _label_from_state(right), closed)


_LABEL_TYPES: dict[str, Callable[..., Any]] = {
    "bytes": bytes.fromhex,
    "date": dt.date.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
    "decimal": Decimal,
    "interval": _interval,
    "time": dt.time.fromisoformat,
    "timedelta": dt.timedelta,
}


def _label_to_state(label: Any) -> Any:
    """Return a class label as a JSON value, or as a key of `_LABEL_TYPES` and its arguments."""
    match label.item() if isinstance(label, np.generic) else label:
        case str() | int() | float() as value:
            return value
        case bytes() as value:
            return ["bytes", value.hex()]
        case dt.datetime() as value:
            return ["datetime", value.isoformat()]
        case dt.date() | dt.time() as value:
            return ["date" if isinstance(value, dt.date) else "time", value.isoformat()]
        case dt.timedelta(days=days, seconds=seconds, microseconds=microseconds):
            return ["timedelta", days, seconds, microseconds]
        case Decimal():
            return ["decimal", str(label)]
        case object(left=left, right=right, closed=closed):  # From pandas.cut.
            return ["interval", _label_to_state(left), _label_to_state(right), closed]
    raise TypeError(f"a {type(label).__name__} cannot be a class label; convert y to text")


def _label_from_state(state: Any) -> Any:
    """Undo `_label_to_state`."""
    if isinstance(state, str | int | float):
        return state
    try:
        name, *arguments = state
        return _LABEL_TYPES[name](*arguments)
    except (ArithmeticError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{state!r} is not a class label") from error
