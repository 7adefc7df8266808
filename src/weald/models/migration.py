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
    state = state | {"format": FORMAT_VERSION}
    if "record" in state:
        return state | {"record": _conformal_record(state["record"])}
    return state | {"model": migrate_model(state["model"]), "history": _history(state["history"])}


def migrate_model(state: State) -> State:
    """Return a `Model`'s state in the current format. In format 1 it carried no version."""
    if _version(state.get("format", 1)) == FORMAT_VERSION:
        return state
    core, noise = _core(state, state["levels"]), state["noise"]
    noise = noise and _noise(noise, core["member"])
    if noise and core["member"]["kind"] == "blend":
        core["member"]["residual_model"] = noise["residual_model"]
        noise |= {"kind": "blend", "residual_model": None}
    return core | {
        "format": FORMAT_VERSION,
        "schema": _schema(state["schema"]),
        "target": _target(state["target"]),
        "noise": noise,
        "summary": state["footprint"] and _summary(state["footprint"], state["schema"]),
        "fidelity": state["fidelity"],
    }


def _version(version: Any) -> int:
    require(type(version) is int and version > 0, "it has no format version")
    require(
        version <= FORMAT_VERSION,
        f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; "
        "upgrade weald",
    )
    return int(version)


def _core(state: State, levels: Any) -> State:
    """Regroup a model's `encoder`, `members`, `weights`, `link` and `tempering` by stage."""
    members, weights = state["members"], array(state, "weights", np.float64, (None,)).tolist()
    if members[0]["kind"] == "model":
        named = [
            {"name": _member_name(x["members"][0]), "weight": weight, **_core(x, None)}
            for x, weight in zip(members, weights, strict=True)
        ]
        member, factor = {"kind": "blend", "members": named, "residual_model": None}, 1.0
    else:
        (member,), (factor,) = members, weights
    link = "probability" if state["link"] == "shares" else state["link"]
    statistics = {"kind": "target_statistics", **state["encoder"]}
    return {
        "feature_map": [statistics] if len(statistics["source"]) else [],
        "member": member,
        "output": {
            "link": link,
            "factor": factor,
            "levels": levels,
            "tempering": state["tempering"],
            "offset": None,
            "clips": False,
            "horizon": None,
        },
    }


def _renamed(state: State, **names: str) -> State:
    return {names.get(key, key): value for key, value in state.items()}


def _target(target: State) -> State:
    """Format 1 knew no support, so its models stay unbounded."""
    new: State = {"support": None, "is_censored": False, "on_log_scale": False, "subtargets": []}
    return target | new | {"subtargets": [output | new for output in target["heads"]]}


def _member_name(member: State) -> str:
    if member["kind"] == "soft":
        return "soft_forest"
    return "extra_trees" if member["averaged"] else "boosting"


def _schema(schema: State) -> State:
    """Add what format 1 lacked. With no zones known, a time is taken with or without one."""
    low, high = schema["low"], schema["high"]
    with np.errstate(over="ignore"):
        width = np.where(low < high, high - low, np.fmax(np.abs(high), 1))
        limits = np.array([low - width, high + width])
    is_open = np.isnan(limits) | [schema["kinds"] == 1, np.isin(schema["kinds"], (1, 2))]
    limits = np.where(is_open, [[-np.inf], [np.inf]], limits)
    return _renamed(schema, whole="is_integer", has_gaps="has_missing") | {
        "orders": [],
        "notations": [],
        "cycles": [],
        "vocabularies": [],
        "absent_is_missing": False,
        "file_options": {},
        "limits": limits,
        "unseen_rate": np.zeros(len(low)),
    }


def _noise(noise: State, member: State) -> State:
    """Rename a noise's keys. In format 1, leaves and quantiles did not widen off the data."""
    kind = noise["kind"]
    new = {
        "kind": kind,
        "warp": None,
        "extrapolation": noise.get("growth"),
        "n_held_out": noise.get("evidence"),
    }
    if kind == "residuals":
        scale = np.ldexp(0.5, np.frexp(noise["gauge"]["unit"])[1])
        return new | {"scale": scale, "centre": None, "residual_model": _residual_model(noise)}
    new["scale"] = (member if kind == "soft" else noise)["scale"]
    if kind != "quantiles":
        new["calibration"] = noise["stretch"]
    return new | _leaf_factors(noise) if kind == "leaves" else new


def _residual_model(noise: State) -> State:
    return {key: noise[key] for key in ("features", "forest", "variance")} | {
        "noise_scale": noise["gauge"],
        "outlier_weight": noise["stray"],
        "outlier_width": np.full_like(noise["variance"], 3.0),
        "leaf_weight": noise["leaf_share"],
        "centring": "shift" if noise["is_centred"] else "none",
    }


def _leaf_factors(noise: State) -> State:
    """Factorise the leaves' covariances, which format 1 kept whole."""
    is_spread = array(noise, "is_spread", np.bool_, (None,)) != 0
    covariances = array(noise, "covariances", np.float64, (None, None, None))
    require(np.isfinite(covariances).all(), "a leaf's covariance is invalid")
    variances, axes = np.linalg.eigh(covariances)
    factors, d = axes.swapaxes(1, 2) * np.sqrt(variances.clip(0))[:, :, None], covariances.shape[1]
    ranks = (is_spread * d).astype(np.uint8)
    return {"floor": noise["floor"], "ranks": ranks, "factors": factors.reshape(-1, d)}


def _summary(summary: State, schema: State) -> State:
    """Drop the rows' hashes. The centres and the background stay, as results depend on them."""
    ranges, sample = np.array([schema["low"], schema["high"]]), summary["sample"]
    names = {"gap": "median_distance", "reach": "radius", "extremes": "target_range"}
    return _renamed(summary, usual="usual_ranges", **names) | {
        "ranges": ranges,
        "open_ended": np.empty(0, np.int64),
        "linear_reach": np.inf,
        "relations": None,
        "sentinels": np.full(ranges.shape, np.nan),
        "sample": {
            "n_rows": sample["n_rows"],
            "digest": None,
            "background": sample["background"],
            "base_shift": np.empty(0),
        },
    }


def _history(history: State) -> State:
    if "saw_every_row" in history:
        return history | {"settings": history["settings"] | {"error_distribution": "normal"}}
    if "bags" in history:
        return history | {"bags": [bags | {"chances_checksum": None} for bags in history["bags"]]}
    return _auto_history(history) if "truth" in history else history


def _auto_history(history: State) -> State:
    """Replace the held-out targets by their checksum, and their ranks by the coverage."""
    history = _renamed(history, shares="weights", answers="predictions")
    checks = history["checks"] | {"log_score": None}
    checks["coverage"] = coverage(checks.pop("ranks"))
    history["checksum"] = checksum(history.pop("truth"))
    return history | {"checks": checks}


def _conformal_record(record: State) -> State:
    """Normalise the weights, as a new row weighed as much as a mean one. "aps" had no seed."""
    weights = np.ones(len(record["scores"])) if record["weights"] is None else record["weights"]
    return _renamed(record, judges="scored_by") | {
        "target": _target(record["target"]),
        "weights": (weights / weights.mean())[:, None],
        "seed": None,
    }
