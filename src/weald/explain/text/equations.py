"""Write a MARS model as equations in the names of its columns, a term to a line."""

from collections.abc import Callable, Iterator

import numpy as np

from weald.explain.text.formatter import Formatter
from weald.models.splines import Splines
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
    used = model.used_columns()
    if (model.schema.has_missing | model.schema.is_categorical)[used].any():
        lines.append("A factor is 0 where its column is missing, or has a level new to the model.")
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


def hinge_text(x: str, knot: str, limit: str | None, rises: bool) -> str:
    """Return a hinge in the functions of a spreadsheet."""
    x = x if limit is None else f"{'MIN' if rises else 'MAX'}({x}, {limit})"
    if not rises:
        return f"MAX(0, {knot} - {x})"
    return f"MAX(0, {x} + {knot[1:]})" if knot.startswith("-") else f"MAX(0, {x} - {knot})"


def _hinge(splines: Splines, h: int, formatter: Formatter) -> str:
    j, sign, knot, limit = (x[h].item() for x in splines.hinges)
    name, feature_map = formatter.names[j], formatter.model.feature_map
    if j >= len(feature_map.n_levels) and isinstance(feature_map.locate(j)[0], Indicators):
        return name if sign > 0 else f"(1 - {name})"
    shown = formatter.number(j, limit) if formatter.show_limits else None
    return hinge_text(name, formatter.number(j, knot), shown, sign > 0)
