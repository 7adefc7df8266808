"""The client's side of a fit: start a member on each worker, and watch over them."""

import copy
import numbers
import time
import uuid
import warnings
from concurrent.futures import CancelledError
from typing import Any

import dask
import numpy as np
from dask.utils import format_bytes, parse_bytes
from distributed import Client, Event, Future, Queue, get_client
from distributed.system import MEMORY_LIMIT
from sklearn.base import clone

from weald.cluster.collective import open_hubs, seat_of
from weald.cluster.placement import Placed
from weald.cluster.strategy import MAX_COPIED, Strategy
from weald.cluster.worker import Job, Outcome, take_part
from weald.runtime.progress import ProgressFn, progress_bar
from weald.runtime.state import require
from weald.runtime.streams import root_seed
from weald.tables.sharding.shard import SAMPLE_ROWS

_COPIED_SHARE = 1 / 8  # Of a worker's memory, by default: a fit takes several times the table.
_WATCH_SECONDS, _GLANCE_SECONDS = 0.5, 0.01
_PAUSED_SECONDS = 10


def fit(estimator: Any, spread: Strategy, arguments: dict[str, Any]) -> None:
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
    try:
        tables = [Placed.of(client, table) for table in (per_row, validation) if table]
    except CancelledError as error:
        raise RuntimeError(
            "Some partitions were lost with a worker, or cancelled, and Dask cannot make them "
            "again. Load the table anew."
        ) from error
    spread, workers = _choose_workers(client, spread, tables, type(estimator).__name__)
    job = Job(
        f"weald-fit-{uuid.uuid4().hex}", _template(estimator), spread, len(workers), constants,
        [table.empties for table in tables], [table.sizes for table in tables],
    )  # fmt: skip
    outcomes, parameters = _run(client, job, workers, tables), estimator.get_params(deep=False)
    if outcomes[0].estimator is None:
        raise RuntimeError("The workers lost touch with the client during the fit; fit again.")
    for name in [name for name in vars(estimator) if name.endswith("_")]:  # Of an earlier fit.
        delattr(estimator, name)
    vars(estimator).update(
        {k: v for k, v in vars(outcomes[0].estimator).items() if k not in parameters}
    )
    for warning in {str(x): x for outcome in outcomes for x in outcome.warnings}.values():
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
    client: Client, spread: Strategy, tables: list[Placed], name: str
) -> tuple[Strategy, list[str]]:
    """Return how to spread this fit, and over which workers, the one with most rows first."""
    known = client.scheduler_info(n_workers=-1)["workers"]
    loads = {x: sum(table.sizes[table.held_by(x)].sum() for table in tables) for x in known}
    _require_alive({x for table in tables for x in table.holders}, known)
    able = [x for x in known if loads[x] or known[x]["status"] == "running"] or list(known)
    workers = sorted(able, key=lambda x: (-loads[x], x))
    memory = min(worker["memory_limit"] or MEMORY_LIMIT for worker in known.values())
    most = parse_bytes(dask.config.get(MAX_COPIED, int(_COPIED_SHARE * memory)))
    n_bytes = sum(table.n_bytes for table in tables)
    if (
        spread is Strategy.DATA_PARALLEL_IF_LARGE
        and tables[0].sizes.sum() <= SAMPLE_ROWS
        and n_bytes <= most
    ):
        return Strategy.SINGLE_WORKER, workers[
            :1
        ]  # All its values would travel anyway, to cut the bins.
    if spread in (Strategy.DATA_PARALLEL, Strategy.DATA_PARALLEL_IF_LARGE) or (
        spread is Strategy.TREE_PARALLEL and n_bytes > most
    ):
        return Strategy.DATA_PARALLEL, [x for x in workers if loads[x]] or workers[:1]
    require(
        n_bytes <= most,
        f"A {name} is fitted on one worker, and a table of {format_bytes(n_bytes)} is more than "
        f"the {format_bytes(most)} that is copied to one. Use a booster or a forest, fit on a "
        f"sample, or raise {MAX_COPIED!r} in Dask's configuration.",
    )
    return spread, workers if spread is Strategy.TREE_PARALLEL else workers[:1]


def _run(client: Client, job: Job, workers: list[str], tables: list[Placed]) -> list[Outcome]:
    is_wanted, members = Event(job.name, client), list[Future]()
    news = Queue(job.name, client) if job.estimator.verbose else None
    is_wanted.set()
    try:
        hubs = open_hubs(client, workers, f"{job.name}-hub")
        for rank, worker in enumerate(workers):
            held = [
                table.held_by(worker)
                if job.spread is Strategy.DATA_PARALLEL
                else np.flatnonzero(table.sizes)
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
        return list(client.gather(members))
    except Exception:
        _require_alive(set(workers), client.nthreads())  # Dask has many ways to say it.
        raise
    finally:
        is_wanted.clear()
        client.cancel(members)


def _watch(
    client: Client, members: dict[str, Future], news: Queue | None, report: ProgressFn
) -> None:
    """Return once all the members have. Raise as soon as any fails or is lost."""
    pending, last_running = list(members.values()), dict.fromkeys(members, time.monotonic())
    while pending:
        deadline = time.monotonic() + _WATCH_SECONDS
        while time.monotonic() < deadline and not any(member.done() for member in pending):
            time.sleep(_GLANCE_SECONDS)
        pending = [member for member in pending if member.status != "finished"]
        for item in news.get(batch=True) if news else ():
            report(*item)
        known = client.scheduler_info(n_workers=-1)["workers"]
        _require_alive(set(members), known)
        _warn_if_paused(last_running, known)
        for member in pending:
            if member.status in ("error", "cancelled"):
                member.result()


def _warn_if_paused(last_running: dict[str, float], known: dict[str, Any]) -> None:
    """Warn once of each worker. Dask starts no task on one that is short of memory."""
    for worker, since in list(last_running.items()):
        if known[worker]["status"] == "running":
            last_running[worker] = time.monotonic()
        elif time.monotonic() > since + _PAUSED_SECONDS:
            del last_running[worker]
            message = (
                f"The worker at {worker} is short of memory, and the fit may be waiting for it."
            )
            warnings.warn(message, stacklevel=7)


def _require_alive(workers: set[str], known: dict[str, Any]) -> None:
    if lost := sorted(workers - known.keys()):
        raise RuntimeError(
            f"The worker at {lost[0]} was lost during the fit, perhaps for lack of memory. The "
            "estimator is unchanged; fit it again."
        ) from None
