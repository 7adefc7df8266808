"""Write a MARS model as the formula of a spreadsheet's cell: `export_formula`."""

import math
import re
from collections.abc import Mapping
from typing import Any

from weald.estimators.parameters.domains import MAPPING, NONE, TEXT
from weald.explain.outputs import choose_output, explained_model
from weald.explain.text.equations import bounds_of, hinge_text, indicated_level, signed_terms
from weald.models.model import Model, has_member
from weald.models.splines import Splines
from weald.runtime.state import require
from weald.tables.features.embedding import IS_MISSING
from weald.tables.reading.scalars import Kind

MAX_LENGTH = 8192
"""Excel's limit on a formula."""

_REFERENCE = re.compile(r"('[^']+'[!.])?[\w$.!]+")


def export_formula(
    model: Any, cells: Mapping[Any, str] | None = None, *, output: Any = None
) -> str:
    """Return a formula for Excel or LibreOffice that gives a MARS model's prediction.

    An empty cell is a missing value. Text in place of a number gives #N/A, and so does a level that
    is not spelt as in training.

    Parameters
    ----------
    cells : the cell that holds each column, by the column's name or position, optional
        By default the columns are in A2, B2 and so on, in the order of training.
    output : the target, if there are several; by default the first
    """
    (NONE | MAPPING).check(cells=cells)
    if not has_member(fitted := explained_model(model), Splines):
        raise TypeError(f"export_formula takes a MARSRegressor, not a {type(model).__name__}.")
    require(not fitted.output.horizon, "A formula cannot hold a trend in time. Fit with time=None.")
    schema, k = fitted.schema, choose_output(fitted.target, output)[0]
    by_column = default_cells(fitted)
    if cells is not None:
        by_column = {schema.position(column): cell for column, cell in cells.items()}
        are_references = all(
            TEXT.accepts(x) and _REFERENCE.fullmatch(x) for x in by_column.values()
        )
        require(are_references, "cells must be references, such as 'B2' or 'Inputs!$B$2'.")
    terms = signed_terms(fitted.member, k, _number, lambda h: _factor(fitted, h, by_column))
    formula = " ".join([_number(fitted.member.coefficients[0, k]), *terms])
    for function, bound in zip(["MAX", "MIN"], bounds_of(fitted, k), strict=True):
        formula = f"{function}({_number(bound)}, {formula})" if math.isfinite(bound) else formula
    checks = [_check(fitted, j, x) for j, x in by_column.items() if fitted.used_columns()[j]]
    formula = f"=IF(AND({', '.join(checks)}), {formula}, NA())" if checks else f"={formula}"
    require(
        len(formula) <= MAX_LENGTH,
        f"The formula has {len(formula):,} characters, and Excel takes {MAX_LENGTH:,}. "
        "Lower max_terms.",
    )
    return formula


def default_cells(model: Model) -> dict[int, str]:
    return {j: f"{_letters(j)}2" for j in range(model.schema.n_columns)}


def _check(model: Model, j: int, cell: str) -> str:
    """Return a test that a cell is empty, or holds a number or one of its column's levels."""
    if not model.schema.is_categorical[j]:
        return f'OR({cell}="", ISNUMBER({cell}))'
    return f"""OR({cell}="", {", ".join(_has_level(cell, x) for x in model.schema.levels[j])})"""


def _factor(model: Model[Splines], h: int, cells: dict[int, str]) -> str:
    """Return a hinge, or an indicator of a level or of a missing value."""
    feature, scale, knot, limit, fill = (x[h].item() for x in model.member.hinges)
    schema, level = model.schema, indicated_level(model, feature)
    j = int(model.feature_map.column_of_feature[feature])
    require(j in cells, f"cells lacks the column {schema.label(j)!r}, which the model uses.")
    cell = cells[j]
    if feature == j and schema.kinds[j] == Kind.NUMBER:
        x = f'IF({cell}="", {_number(fill)}, {cell})'
        return hinge_text(x, _number(knot), _number(limit), scale)
    if level is None:
        raise ValueError(
            f"A formula cannot read {schema.label(j)!r}, which holds times, free text or many "
            "levels. Fit with numbers, or a few levels, in its place."
        )
    if level == IS_MISSING:
        return f'({cell}{"=" if scale > 0 else "<>"}"")'
    unlike_fill = [x for k, x in enumerate(schema.levels[j]) if (k == level) != bool(fill)]
    test = f"OR({', '.join(_has_level(cell, x) for x in unlike_fill)})"
    return test if bool(fill) != (scale > 0) else f"NOT({test})"


def _has_level(cell: str, level: object) -> str:
    """Return a test of a cell. A spreadsheet's = ignores case, and takes an empty cell as 0."""
    if isinstance(level, bool | int | float):
        return f'AND({cell}<>"", {cell}={str(level).upper()})'
    quoted = str(level).replace('"', '""')
    return f'EXACT({cell}, "{quoted}")'


def _number(x: float) -> str:
    return f"{x:.15G}"


def _letters(j: int) -> str:
    return (_letters(j // 26 - 1) if j >= 26 else "") + chr(ord("A") + j % 26)
