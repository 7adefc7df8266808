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
        terms = signed_terms(splines, k, formatter.amount, lambda h: _hinge(splines, h, formatter))
        lines += [f"{output} = {_constant(splines, k, formatter)}", *(f"    {x}" for x in terms)]
    for k, output in enumerate(formatter.outputs):
        for word, bound in zip(["below", "above"], bounds_of(model, k), strict=True):
            if np.isfinite(bound):
                lines.append(f"Where {output} is {word} {bound:.15g}, take it as {bound:.15g}.")
    fills = dict(zip(splines.hinges.feature.tolist(), splines.hinges.fill.tolist(), strict=True))
    for j, fill in fills.items():
        may_be_missing = model.schema.has_missing[model.feature_map.column_of_feature[j]]
        if may_be_missing and (fill or indicated_level(model, j) is None):
            name, value = formatter.names[j], formatter.number(j, fill)
            lines += [f"Where {name} is missing, take it as {value}."] * (
                indicated_level(model, j) != IS_MISSING
            )
    if np.isin(model.schema.kinds[model.used_columns()], [Kind.DATETIME, Kind.DURATION]).any():
        lines.append("Differences of times are in seconds.")
    return "\n".join(lines) + "\n" + formatter.trend()


def bounds_of(model: Model, k: int) -> tuple[float, float]:
    """Return the bounds that an output's predictions are held to. They may be infinite."""
    support = model.target.real_support
    return support.low[k].item(), support.high[k].item()


def _constant(splines: Splines, k: int, formatter: Formatter) -> str:
    """Return the constant, with more digits if it is far larger than the target's range."""
    constant, summary = splines.coefficients[0, k], formatter.model.summary
    width = np.ptp(summary.target_range[:, k]) if summary else 0.0
    remoteness = np.clip(abs(constant) / (width or 1.0), 1, 1e11)
    return formatter.amount(constant, 6 + int(np.log10(remoteness)))


def signed_terms(
    splines: Splines, k: int, number: Callable[[float], str], hinge: Callable[[int], str]
) -> Iterator[str]:
    """Yield each of output k's terms but the constant, with a sign, such as "- 2 * a * b"."""
    for coefficient, factors in zip(
        splines.coefficients[1:, k], splines.factors.tolist(), strict=True
    ):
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
