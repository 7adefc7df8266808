"""Read a campaign's sheet for `weald suggest`: what may vary, what is done and what is planned."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

import weald
from weald import files
from weald.cli import design_options
from weald.cli.messages import tell
from weald.cli.plan import PLAN_SHEET
from weald.design.search.choices import Choices, one_of
from weald.design.search.new_levels import with_asked_levels
from weald.files.appending import append_rows
from weald.files.column_reader import ColumnType
from weald.files.excel.formulas import read_formulas
from weald.files.excel.reading import read_rows
from weald.runtime.state import require
from weald.tables.bad_rows import numbering_rows, refuse_rows
from weald.tables.formatting import count, format_cell
from weald.tables.names import quote_list
from weald.tables.reading.columns import error_context
from weald.tables.schema import Schema
from weald.tables.summary.relations import Relations

_LABEL = re.compile(
    r"(?i)(?:(?:run|exp|experiment|sample|trial|test|batch|well|row|order|index|id|no|nr|notes?|comments?"
    r"|operator|name|label|unnamed|#)[\W_\d]*)+(?:number)?"
)
_SERIAL = r"\D*\d{2,}|(?i:s|r|run|exp|sample)\W?\d+"  # Such as AB-017 or S3, and not a ligand L3.
_REPEATS = 3  # A number whose values are each used so often, on average, has fixed settings.


@dataclass(frozen=True)
class Campaign:
    """A sheet's experiments: the inputs `X`, and the results `Y`, which are empty for some rows.

    Attributes:
        factors: each input's settings, as `first_design` takes them.
        constraints: those of the workbook's plan, as text.
        is_planned: whether the user stated the factors. If not, the rows show what is possible.
    """

    path: Path
    options: files.ReadOptions
    X: pd.DataFrame
    Y: pd.DataFrame
    lines: pd.Index
    factors: dict[str, Any]
    constraints: list[str]
    is_planned: bool

    @classmethod
    def read(
        cls, path: Path, options: files.ReadOptions, goals: list[str], requirements: list[str],
        factor: list[str], drop: list[str], inputs: list[str] | None,
    ) -> Self:  # fmt: skip
        """Read a sheet. Any `inputs` are the columns that a table of candidates has."""
        plan = _read_plan(path)
        factors = design_options.read_factors(plan["factor"]) | design_options.read_factors(factor)
        names = list(files.read_file(path, options, kinds={}, ignore=[*goals, *factors]).frame)
        if absent := [name for name in (*goals, *factors, *drop) if name not in names]:
            raise ValueError(
                f"{path} has no column {absent[0]!r}, only {quote_list(names)}: add that column, "
                "or correct the name"
            )
        results = [*goals, *design_options.named_in("--require", requirements, names)]
        for name in (name for name in results if name in factors):
            raise ValueError(f"{name!r} is a factor, not a result: limit it with --factor")
        if not (is_planned := bool(factors)):
            others = [name for name in names if name not in (*results, *drop)]
            before = [x for x in others if names.index(x) < min(map(names.index, results))]
            is_listed = inputs and inputs != names
            listed = [x for x in others if x in (inputs or ())]
            factors = dict.fromkeys(listed if is_listed else before or others)
        factors = {name: x for name, x in factors.items() if name not in drop}
        file = _read(options, factors, results, names, path)
        for note in file.notes:
            tell(note)
        frame = file.frame.dropna(subset=list(factors), how="all")
        computed = _blank_waiting_results(path, file, frame := frame.copy(), results, list(factors))
        if not is_planned:
            has_result = frame[results].notna().any(axis=1)
            factors = _infer_factors(frame[list(factors)], has_result, computed, bool(is_listed))
        require(factors, f"{path} has no column of inputs: name them with --factor")
        X, Y = frame[list(factors)], frame[list(dict.fromkeys(results))]
        for name in Y.columns[Y.isna().all()]:
            raise ValueError(f"{path} has no value of {name!r} yet: fill in at least one")
        with numbering_rows(lines := file.lines[frame.index]):
            for name, column in X.items():
                refuse_rows(column.isna().to_numpy(), f"{name!r} is empty", "Fill it in.")
        return cls(path, options, X, Y, lines, factors, plan["constraint"], is_planned)

    def fit(self) -> Any:
        """Return Auto, fitted to the rows that have a result."""
        is_done = self.Y.notna().any(axis=1).to_numpy()
        waiting = f", and {np.count_nonzero(~is_done):,} to come" * (not is_done.all())
        tell(f"found {count(int(is_done.sum()), 'experiment')} with results{waiting}")
        with numbering_rows(self.lines[is_done]):
            return weald.AutoRegressor(random_state=0).fit(self.X[is_done], self.Y[is_done])

    def with_levels(self, schema: Schema) -> Schema:
        """Return a model's schema with the factors' levels that have no result yet."""
        return with_asked_levels(schema, schema.levels, self.factors, None)

    def complete(
        self, request: dict[str, Any], continuous: list[str], is_pool: bool
    ) -> dict[str, Any]:
        """Add what the sheet says to `weald.suggest`'s arguments. A pool is its own candidates."""
        is_done = self.Y.notna().any(axis=1)
        request = request | {
            "measured": self.X.join(self.Y)[is_done],
            "pending": None if is_pool else self.X[~is_done],
        }
        if "candidates" in request and not self.is_planned:
            return request
        free = {name: x for name, x in self.factors.items() if name not in request["fixed"]}
        whole = [
            name
            for name, x in free.items()
            if isinstance(x, tuple)
            and not (self.is_planned or name in continuous or (self.X[name] % 1).any())
        ]
        sums = self._sums() if request["relations"] and not self.is_planned else ()
        return request | {
            "bounds": free | {k: _within(k, free.get(k), x) for k, x in request["bounds"].items()},
            "constraints": [*request["constraints"], *sums],
            "integer": [name for name in whole if name not in request["bounds"]],
            "relations": request["relations"] and not self.is_planned,
        }

    def add(self, batch: pd.DataFrame, output: Path) -> None:
        """Write the sheet to `output`, with the batch's inputs under its rows."""
        names = list(files.read_file(self.path, self.options, kinds={}, ignore=list(self.X)).frame)
        read = partial(_read, self.options, self.factors, list(self.Y), names)
        append_rows(self.path, read, batch[list(self.factors)], output, self.options.decimal)

    def _sums(self) -> Iterator[tuple[dict[Any, float], float, float]]:
        """Yield the sums that all the rows obey, even those that have no result yet."""
        schema, table = Schema.learn(self.X)
        found = Relations.learn(schema, table.block(), np.arange(schema.n_columns), table.n_rows)
        for x in (x for x in found.equations if not x.of_logs):
            tell(f"As in all the rows, {x.in_words(schema.labels)}.")
            low, high = (x.low, x.high) if math.isnan(x.usual) else (x.usual, x.usual)
            yield dict(zip(self.X.columns[x.columns], x.weights, strict=True)), low, high


def _within(name: str, settings: Any, bounds: Any) -> Any:
    """Return a `--bound`, or the factor's discrete settings that lie within its range."""
    if not (isinstance(settings, Choices) and isinstance(bounds, list)):
        return bounds
    low, high = (
        settings.values[k] if x is None else x for k, x in zip((0, -1), bounds, strict=True)
    )
    require(
        inside := [x for x in settings.values if low <= x <= high],
        f"--bound leaves {name!r} no setting",
    )
    return one_of(*inside)


def _read_plan(path: Path) -> dict[str, list[str]]:
    """Return the factors and the constraints that `weald plan` left in a workbook, if any."""
    with error_context(str(path)):
        rows = read_rows(path, PLAN_SHEET) if path.suffix.lower() in (".xlsx", ".xlsm") else []
    plan: dict[str, list[str]] = {"factor": [], "constraint": []}
    for option, *values in rows:
        if option.lower().rstrip("s") in plan and values:
            plan[option.lower().rstrip("s")].append(values[0])
        elif any(plan.values()) and any("=" in x for x in values):
            raise ValueError(
                f"{path}: a row of sheet {PLAN_SHEET!r} is a factor or a constraint, not {option!r}"
            )
    return plan


def _read(
    options: files.ReadOptions,
    factors: dict[str, Any],
    results: list[str],
    names: list[str],
    path: Path,
) -> files.TableFile:
    """Read the factors as the kinds that their settings have, and the results as numbers."""
    kinds: dict[str, ColumnType] = dict.fromkeys(results, "number")
    for name, settings in ((name, x) for name, x in factors.items() if x is not None):
        kinds[name] = "verbatim" if isinstance(settings, list) else "number"
    unused = [name for name in names if name not in (*factors, *results)]
    return files.read_file(
        path, options, kinds=kinds, ignore=unused, targets=results, infer_others=True
    )


def _blank_waiting_results(
    path: Path, file: files.TableFile, frame: pd.DataFrame, results: list[str], factors: list[str]
) -> list[str]:
    """Empty the results whose formulas still lack a measurement. Return the columns of formulas."""
    if file.origin.sheet is None:
        return []
    places, lines = file.origin.columns, file.lines[frame.index]
    given = [places[name] for name in factors if frame[name].notna().all()]
    waits = read_formulas(path, file.origin.sheet, given)
    for name in results:
        frame[name] = frame[name].mask([waits.get((x, places[name]), False) for x in lines])
    return [name for name, j in places.items() if all((x, j) in waits for x in lines[:3])]


def _infer_factors(
    X: pd.DataFrame, has_result: pd.Series, computed: list[str], is_strict: bool
) -> dict[str, Any]:
    """Return the settings that the rows show, but of no dates, labels, results or formulas."""
    factors: dict[str, Any] = {}
    for name, column in X.items():
        values, is_number = column.dropna().unique(), column.dtype.kind in "iuf"
        is_label = _LABEL.fullmatch(name) or (
            not is_number
            and column.astype(str).str.fullmatch(_SERIAL).all()
            and len(values) > len(X) / 3 > 2
        )
        is_result = column[~has_result].isna().any() or column.isna().mean() > 0.25
        if (
            column.dtype.kind in "Mm"
            or is_result
            or name in computed
            or (is_label and not is_strict)
        ):
            tell(f"left out {name!r}, which does not look like a factor (--factor)")
        elif not is_number:
            factors[name] = list(map(str, values))
        else:
            has_few = len(values) * _REPEATS <= len(X)
            factors[name] = one_of(*np.sort(values)) if has_few else (values.min(), values.max())
    sizes = [len(x.values if isinstance(x, Choices) else x) for x in factors.values()]
    if math.prod(sizes) < 2 * len(X) and tuple not in map(type, factors.values()):  # A factorial.
        factors |= {
            k: (x.values[0], x.values[-1]) for k, x in factors.items() if isinstance(x, Choices)
        }
    if not is_strict:
        tell(f"took as factors {' '.join(map(_in_words, factors.items()))} (--factor)")
    return factors


def _in_words(factor: tuple[str, Any]) -> str:
    name, settings = factor
    values = settings.values if isinstance(settings, Choices) else settings
    return f"{name}={(':' if isinstance(settings, tuple) else ',').join(map(format_cell, values))}"
