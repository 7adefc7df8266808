"""`Formatter`: write a model's names, numbers and trend as text."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from weald.estimators.parameters.domains import BOOLEAN, COLLECTION, NONE, integers
from weald.models.model import Model
from weald.runtime.state import require
from weald.tables.features.calendar import DAY
from weald.tables.formatting import format_name
from weald.tables.reading.scalars import Kind


class Formatter:
    """Follows the options of `export_text`. `names` has each feature's, derived ones included."""

    def __init__(
        self,
        model: Model,
        feature_names: Sequence[object] | None,
        decimals: int | None,
        show_limits: bool,
    ) -> None:
        (NONE | integers(0)).check(decimals=decimals)
        BOOLEAN.check(show_limits=show_limits)
        self.model, self.decimals, self.show_limits = model, decimals, show_limits
        self.names = model.feature_map.names(
            renamed(model.schema.labels, feature_names, "feature_names")
        )
        self.outputs = list(map(format_name, model.target.labels))

    def is_time(self, feature: int) -> bool:
        """Whether a feature is a column of datetimes or durations."""
        kinds = self.model.schema.kinds
        return feature < len(kinds) and kinds[feature] in (Kind.DATETIME, Kind.DURATION)

    def number(self, feature: int, x: float) -> str:
        """Return a value of a feature as text: a time, or a number, exact unless `decimals`."""
        if self.is_time(feature) and abs(x) < 1e11:
            schema, duration = self.model.schema, pd.Timedelta(np.timedelta64(round(x * 1e6), "us"))
            epoch = pd.Timestamp(0, unit="us", tz=schema.zone(feature) or None)
            return str(duration if schema.kinds[feature] == Kind.DURATION else epoch + duration)
        return repr(x).removesuffix(".0") if self.decimals is None else f"{x:.{self.decimals}f}"

    def amount(self, x: float, digits: int = 6) -> str:
        """Return a prediction, a coefficient or a weight as text."""
        return f"{x:.{digits}g}" if self.decimals is None else f"{x:.{self.decimals}f}"

    def trend(self) -> str:
        """Return the lines that say what is added to rows after the training times, if anything."""
        if (horizon := self.model.output.horizon) is None or not horizon.has_trend:
            return ""
        j, series, end = horizon.column, horizon.series, self.number(horizon.column, horizon.end)
        unit, per = (DAY, "days") if self.is_time(j) else (1.0, "units")
        steps, slopes = horizon.lines[0], horizon.lines[1] * unit / (horizon.end - horizon.start)
        cases = [""]
        if series is not None:
            levels = [*map(format_name, self.model.schema.levels[series]), "any other"]
            cases = [f" and {self.names[series]} is {level}" for level in levels]
        sums = (
            ", ".join(
                f"{self.amount(a)} + {self.amount(b)} * {per} since then"
                for a, b in zip(*x, strict=True)
            )
            for x in zip(steps, slopes, strict=True)
        )
        held = f"hold {self.names[j]} at " + (
            "recent times" if horizon.references[1:].size else end
        )
        pairs = zip(cases, sums, strict=False)  # A missing level has the line of any other.
        return "".join(
            f"if {self.names[j]} > {end}{case}, {held} and add {x}\n" for case, x in pairs
        )


def renamed(names: Sequence[object], given: Sequence[object] | None, parameter: str) -> list[str]:
    """Return the names as text, or else those that the user gave in their place."""
    is_valid = given is None or (COLLECTION.accepts(given) and len(given) == len(names))
    require(is_valid, f"{parameter} must be a list of {len(names)} names.")
    return [format_name(name) for name in (names if given is None else given)]
