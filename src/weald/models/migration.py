"""The version of the model file's format, and the steps that bring older states up to it.

No other module knows an older format. A step takes one part of a format 1 state and returns it in
format 2, without changing its argument. It need not validate: `from_state` does that next, and
`load` reports a key that a step misses as damage.
"""

from typing import Any

import numpy as np

from weald.distributions.coverage import coverage
from weald.runtime.state import State, array, require
from weald.tables.hashing import checksum

FORMAT_VERSION = 2


def migrate_estimator(state: State) -> State:
    """Return an estimator's fitted state and its `parameters` in the current format."""
    if _version(state.get("format")) == FORMAT_VERSION:
        return state
    state = state | {"format": FORMAT_VERSION, "parameters": _parameters(state["parameters"])}
    if "record" in state:
        return state | {"record": _conformal_record(state["record"])}
    model = migrate_model(state["model"])
    return state | {"model": model, "history": _history(state["history"], model)}


def migrate_model(state: State) -> State:
    """Return a `Model`'s state in the current format. In format 1 it carried no version."""
    if _version(state.get("format", 1)) == FORMAT_VERSION:
        return state
    return state | {
        "format": FORMAT_VERSION,
        "schema": _schema(state["schema"]),
        "noise": state["noise"] and _noise(state["noise"]),
        "footprint": state["footprint"] and _footprint(state["footprint"], state["schema"]),
    }


def _version(version: Any) -> int:
    require(type(version) is int and version > 0, "it has no format version")
    require(
        version <= FORMAT_VERSION,
        f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; "
        "upgrade weald",
    )
    return int(version)


def _parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    """Migrate the constructor's arguments. One that is new takes its default, with no step."""
    return parameters


def _schema(schema: State) -> State:
    """Format 1 knew no zones, so a time is taken with or without one, and no tails."""
    low, high = schema["low"], schema["high"]
    with np.errstate(over="ignore"):
        width = np.where(low < high, high - low, np.fmax(np.abs(high), 1))
        limits = np.array([low - width, high + width])
    is_open = np.isnan(limits) | [schema["kinds"] == 1, np.isin(schema["kinds"], (1, 2))]
    limits = np.where(is_open, [[-np.inf], [np.inf]], limits)
    return schema | {
        "orders": [],
        "notations": [],
        "file_options": {},
        "limits": limits,
        "new_share": np.zeros(len(low)),
    }


def _noise(noise: State) -> State:
    """Leaves and quantiles had no growth off the data, and a leaf kept its whole covariance."""
    noise = {"growth": None} | noise
    if noise["kind"] == "residuals":
        noise["centring"] = "shift" if noise.pop("is_centred") else "none"
    if noise["kind"] != "leaves":
        return noise
    is_spread = array(noise, "is_spread", np.bool_, (None,)) != 0
    covariances = array(noise, "covariances", np.float64, (None, None, None))
    require(np.isfinite(covariances).all(), "a leaf's covariance is invalid")
    variances, axes = np.linalg.eigh(covariances)
    factors, d = axes.swapaxes(1, 2) * np.sqrt(variances.clip(0))[:, :, None], covariances.shape[1]
    return noise | {"ranks": (is_spread * d).astype(np.uint8), "factors": factors.reshape(-1, d)}


def _footprint(summary: State, schema: State) -> State:
    """Drop the rows' hashes. The centres and the background stay, as answers depend on them."""
    ranges, sample = np.array([schema["low"], schema["high"]]), summary["sample"]
    return summary | {
        "ranges": ranges,
        "sentinels": np.full(ranges.shape, np.nan),
        "sample": {"n_rows": sample["n_rows"], "digest": None, "background": sample["background"]},
    }


def _history(history: State, model: State) -> State:
    if "bags" in history:
        return _forest_history(history, model)
    return _auto_history(history) if "truth" in history else history


def _auto_history(history: State) -> State:
    """Replace the held-out targets by their checksum, and their ranks by the coverage."""
    history, checks = dict(history), dict(history["checks"])
    checks["coverage"] = coverage(checks.pop("ranks"))
    truth = history.pop("truth")
    return history | {"checksum": checksum(truth), "checks": checks}


def _forest_history(history: State, model: State) -> State:
    """Migrate the history of a hard tree or forest. `model` is already migrated."""
    return history | {"bags": [bags | {"chances_checksum": None} for bags in history["bags"]]}


def _conformal_record(record: State) -> State:
    """In format 1 the new row weighed as much as a mean one, and "aps" drew no random numbers."""
    weights = np.ones(len(record["scores"])) if record["weights"] is None else record["weights"]
    return record | {"weights": (weights / weights.mean())[:, None], "seed": None}
