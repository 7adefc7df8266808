"""Write a MARS model as equations in the names of its columns, a term to a line."""

from collections.abc import Callable, Iterator

import numpy as np

from weald.explain.text.formatter import Formatter
from weald.models.model import Model
from weald.models.splines import Splines
from weald.tables.features.embedding import IS_MISSING
from weald.tables.features.indicators import Indicators
from weald.tables.reading.scalars import Kind


def format_equations(splines: Splines, formatter: Formatter) -> str:
    """Return each output's equation, and what a reader needs to know to evaluate it."""
    model, lines = formatter.model, []
    for k, output in enumerate(formatter.outputs):
        first, *others = signed_terms(
            splines, k, formatter.amount, lambda h: _hinge(splines, h, formatter)
        )
        lines += [f"{output} = {first}", *(f"    {term}" for term in others)]
    used, fills = (
        model.used_columns(),
        dict(zip(splines.hinges.feature.tolist(), splines.hinges.fill.tolist(), strict=True)),
    )
    for j, fill in fills.items():
        if (
            model.schema.has_missing[model.feature_map.column_of_feature[j]]
            and indicated_level(model, j) != IS_MISSING
        ):
            lines.append(
                f"Where {formatter.names[j]} is missing, take it as {formatter.number(j, fill)}."
            )
    if np.isin(model.schema.kinds[used], [Kind.DATETIME, Kind.DURATION]).any():
        lines.append("Differences of times are in seconds.")
    return "\n".join(lines) + "\n" + formatter.trend()


def signed_terms(
    splines: Splines, k: int, number: Callable[[float], str], hinge: Callable[[int], str]
) -> Iterator[str]:
    """Yield output k's constant, and then each of its terms with a sign, such as "- 2 * a * b"."""
    constant, *coefficients = splines.coefficients[:, k].tolist()
    yield number(constant)
    for coefficient, factors in zip(coefficients, splines.factors.tolist(), strict=True):
        if coefficient:
            product = " * ".join([number(abs(coefficient)), *(hinge(h) for h in factors if h >= 0)])
            yield f"{'-' if coefficient < 0 else '+'} {product}"


def hinge_text(x: str, knot: str, limit: str | None, scale: float) -> str:
    """Return a hinge in the functions of a spreadsheet."""
    x = x if limit is None else f"{'MIN' if scale > 0 else 'MAX'}({x}, {limit})"
    rising = x if knot == "0" else f"{x} + {knot[1:]}" if knot.startswith("-") else f"{x} - {knot}"
    unit = "" if abs(scale) == 1 else f" / {abs(scale):.17G}"
    return f"MAX(0, {rising if scale > 0 else f'{knot} - {x}'}){unit}"


def indicated_level(model: Model, feature: int) -> int | None:
    """Return the level that a feature is the indicator of, or IS_MISSING, or else None."""
    if feature < model.schema.n_columns:
        return None
    transform, k = model.feature_map.locate(feature)
    return int(transform.level[k]) if isinstance(transform, Indicators) else None


def _hinge(splines: Splines, h: int, formatter: Formatter) -> str:
    j, scale, knot, limit, _ = (x[h].item() for x in splines.hinges)
    name = formatter.names[j]
    if indicated_level(formatter.model, j) is not None:
        return name if scale > 0 else f"(1 - {name})"
    shown = formatter.number(j, limit) if formatter.show_limits else None
    return hinge_text(name, formatter.number(j, knot), shown, scale)
