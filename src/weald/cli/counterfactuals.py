"""The columns that `weald explain --to` adds: the changes that would give each row a result."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import weald
from weald.cli import design_options
from weald.cli.messages import tell
from weald.runtime.state import require
from weald.tables.formatting import count

MAX_ROWS = 1000

_ALTERNATIVES = 3


def counterfactual_columns(
    estimator: Any, X: pd.DataFrame, texts: list[str], probability: float | None, fixed: list[str]
) -> Iterator[tuple[str, Any]]:
    """Yield whether each row's goal is reached, the changes, their result, and the alternatives."""
    schema, target = estimator.model_.schema, estimator.model_.target
    require(len(X) <= MAX_ROWS, f"--to takes at most {MAX_ROWS:,} rows, as each is a search")
    if target.n_outputs == 1:  # Its name may be left out.
        name = target.labels[0]
        classes = list(map(str, target.outputs[0].codes)) if target.classifies else []
        texts = [
            f"{name}={x}" if x in classes or not {*"<>="} & {*x} else name * (x[0] in "<>=") + x
            for x in texts
        ]
    wanted = design_options.read_wants("--to", target, texts, probability)
    held = [design_options.find("--fix", name, schema.labels) for name in fixed]
    held = [schema.names[j] if schema.names else j for j in held]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The target is out of reach|The fixed values")
        found = [
            weald.counterfactual(
                estimator, X[i : i + 1], wanted, fixed=held, n=_ALTERNATIVES, random_state=0
            )
            for i in range(len(X))
        ]
    for note in found[0].notes:
        tell(note)
    is_reached = np.array([x.feasible for x in found])
    if not is_reached.all():
        tell(f"found no way to that result for {count(int((~is_reached).sum()), 'row')}")
    best = pd.concat([x.candidates[:1] for x in found], ignore_index=True)
    best = best.convert_dtypes().where(pd.Series(is_reached), axis=0)
    yield "reached", is_reached
    results = best.iloc[:, schema.n_columns :]
    yield from ((name, x.array) for name, x in results.filter(regex="^(n_)?changes").items())
    before, after = (schema.read(x).block() for x in (X, pd.concat([x.x for x in found])))
    is_changed = (before != after) & ~np.isnan(after) & is_reached[:, None]
    for j in np.flatnonzero(is_changed.any(axis=0)).tolist():
        yield f"new_{schema.label(j)}", best.iloc[:, j].array
    for name, column in results.filter(regex="^(mean_|probability)").items():
        yield f"new_{name}", column.array
    for k in range(1, _ALTERNATIVES):
        changes = (
            x.candidates.iloc[k:, schema.n_columns :].filter(regex="^changes") for x in found
        )
        yield f"alternative_{k}", [x.iloc[0, 0] if len(x) else None for x in changes]
