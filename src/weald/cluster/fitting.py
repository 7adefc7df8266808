"""The client's side of a fit: start a member on each worker, and watch over them."""

import contextlib
import copy
import numbers
import uuid
import warnings
from typing import Any

import dask
import numpy as np
from dask.utils import format_bytes, parse_bytes
from distributed import Client, Event, Future, Queue, get_client, wait
from distributed.system import MEMORY_LIMIT
from sklearn.base import clone

from weald.cluster.entry import MAX_COPIED, Spread
from weald.cluster.hub import open_hubs, seat_of
from weald.cluster.member import Job, Outcome, take_part
from weald.cluster.placing import Placed
from weald.runtime.progress import Report, progress_bar
from weald.runtime.state import require
from weald.runtime.streams import root_seed

_COPIED_SHARE = 1 / 8  # Of a worker's memory, by default: a fit takes several times the table.
_WATCH_SECONDS = 0.25


def fit(estimator: Any, spread: Spread, arguments: dict[str, Any]) -> None:
    """The estimator changes only once the whole fit has succeeded."""
    client = _client()
    constants = {name: x for name, x in arguments.items() if isinstance(x, numbers.Real)}
    per_row = {name: x for name, x in arguments.items() if name not in constants}
    require("y" in per_row, "This estimator requires y to be passed, but the target y is None.")
    validation = {name: per_row.pop(name) for name in list(per_row) if name.endswith("_val")}
    require(
        not validation or {"X_val", "y_val"} <= validation.keys(),
        "Validation rows need both X_val and y_val.",
    )
    tables = [Placed.of(client, table) for table in (per_row, validation) if table]
    spread, workers = _choose_workers(client, spread, tables, type(estimator).__name__)
    job = Job(
        f"weald-fit-{uuid.uuid4().hex}", _template(estimator), spread, len(workers), constants,
        [table.empties for table in tables], [table.sizes for table in tables],
    )  # fmt: skip
    outcome = _run(client, job, workers, tables)
    parameters = estimator.get_params(deep=False)
    vars(estimator).update(
        {k: v for k, v in vars(outcome.estimator).items() if k not in parameters}
    )
    for warning in outcome.warnings:
        warnings.warn(warning, stacklevel=4)


def _client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "Fitting on a Dask collection needs a cluster. Start one with "
            "`dask.distributed.Client()`, or pass tables in memory, by .compute()."
        ) from None


def _template(estimator: Any) -> Any:
    """Every member needs the same seed. A warm start keeps the one that it has."""
    if getattr(estimator, "warm_start", False) and estimator.__sklearn_is_fitted__():
        return copy.copy(estimator)
    return clone(estimator).set_params(random_state=root_seed(estimator.random_state))


def _choose_workers(
    client: Client, spread: Spread, tables: list[Placed], name: str
) -> tuple[Spread, list[str]]:
    """Return how to spread this fit, and over which workers, the one with most rows first."""
    known = client.scheduler_info(n_workers=-1)["workers"]
    loads = {x: sum(table.sizes[table.held_by(x)].sum() for table in tables) for x in known}
    _require_alive({x for table in tables for x in table.holders}, known)
    workers = sorted(known, key=lambda x: (-loads[x], x))
    memory = min(worker["memory_limit"] or MEMORY_LIMIT for worker in known.values())
    most = parse_bytes(dask.config.get(MAX_COPIED, int(_COPIED_SHARE * memory)))
    n_bytes = sum(table.n_bytes for table in tables)
    if spread is Spread.ROWS or (spread is Spread.TREES and n_bytes > most):
        return Spread.ROWS, [x for x in workers if loads[x]] or workers[:1]
    require(
        n_bytes <= most,
        f"A {name} is fitted on one worker, and a table of {format_bytes(n_bytes)} is more than "
        f"the {format_bytes(most)} that is copied to one. Use a booster or a forest, fit on a "
        f"sample, or raise {MAX_COPIED!r} in Dask's configuration.",
    )
    return spread, workers if spread is Spread.TREES else workers[:1]


def _run(client: Client, job: Job, workers: list[str], tables: list[Placed]) -> Outcome:
    is_wanted, members = Event(job.name, client), list[Future]()
    news = Queue(job.name, client) if job.estimator.verbose else None
    is_wanted.set()
    try:
        hubs = open_hubs(client, workers, f"{job.name}-hub")
        for rank, worker in enumerate(workers):
            held = [
                table.held_by(worker) if job.spread is Spread.ROWS else np.flatnonzero(table.sizes)
                for table in tables
            ]
            own = [
                {name: [parts[i] for i in numbers] for name, parts in table.futures.items()}
                for table, numbers in zip(tables, held, strict=True)
            ]
            key, pinned = f"{job.name}-{rank}", [worker]
            members.append(
                client.submit(
                    take_part, job, rank, *seat_of(rank, hubs), held, own, key=key, workers=pinned
                )
            )
        with progress_bar(news is not None) as report:
            _watch(client, dict(zip(workers, members, strict=True)), news, report)
        outcome: Outcome = members[0].result()
        return outcome
    except Exception:
        _require_alive(set(workers), client.nthreads())  # Dask has many ways to say it.
        raise
    finally:
        is_wanted.clear()
        client.cancel(members)


def _watch(client: Client, members: dict[str, Future], news: Queue | None, report: Report) -> None:
    """Return once all the members have. Raise as soon as any fails or is lost."""
    pending = list(members.values())
    while pending:
        with contextlib.suppress(TimeoutError):
            wait(pending, _WATCH_SECONDS)
        pending = [member for member in pending if member.status != "finished"]
        for item in news.get(batch=True) if news else ():
            report(*item)
        _require_alive(set(members), client.nthreads())
        for member in pending:
            if member.status in ("error", "cancelled"):
                member.result()


def _require_alive(workers: set[str], known: dict[str, Any]) -> None:
    if lost := sorted(workers - known.keys()):
        raise RuntimeError(
            f"The worker at {lost[0]} was lost during the fit, perhaps for lack of memory. The "
            "estimator is unchanged; fit it again."
        ) from None
