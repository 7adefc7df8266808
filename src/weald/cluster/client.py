"""The client's side of a fit on Dask: choose workers, start a task on each, and watch them."""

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

from weald.cluster.collective import link_of, start_reducers
from weald.cluster.placement import Placement
from weald.cluster.strategy import MAX_COPIED, Strategy
from weald.cluster.worker import FitJob, FitResult, fit_on_worker
from weald.runtime.progress import ProgressFn, progress_bar
from weald.runtime.state import require
from weald.runtime.streams import root_seed
from weald.tables.sharding.shard import SAMPLE_ROWS

_COPIED_FRACTION = 1 / 8  # Of a worker's memory, by default: a fit takes several times the table.
_WATCH_SECONDS, _POLL_SECONDS = 0.5, 0.01
_PAUSED_SECONDS = 10


def fit(estimator: Any, strategy: Strategy, arguments: dict[str, Any]) -> None:
    """Fit the estimator on the cluster. It changes only once the whole fit has succeeded."""
    client = _client()
    constants = {name: x for name, x in arguments.items() if isinstance(x, numbers.Real)}
    per_row = {name: x for name, x in arguments.items() if name not in constants}
    require("y" in per_row, "This estimator requires y to be passed, but the target y is None.")
    validation = {name: per_row.pop(name) for name in list(per_row) if name.endswith("_val")}
    if validation and not {"X_val", "y_val"} <= validation.keys():
        raise ValueError("Validation rows need both X_val and y_val.")
    try:
        tables = [Placement.of(client, table) for table in (per_row, validation) if table]
    except CancelledError as error:
        raise RuntimeError(
            "Some partitions were lost with a worker, or cancelled, and Dask cannot make them "
            "again. Load the table anew."
        ) from error
    strategy, workers = _choose_workers(client, strategy, tables, type(estimator).__name__)
    job = FitJob(
        f"weald-fit-{uuid.uuid4().hex}", _template(estimator), strategy, len(workers), constants,
        [table.metas for table in tables], [table.sizes for table in tables],
    )  # fmt: skip
    results, parameters = _run(client, job, workers, tables), estimator.get_params(deep=False)
    if (fitted := results[0].estimator) is None:
        raise RuntimeError("The workers lost touch with the client during the fit; fit again.")
    for name in [name for name in vars(estimator) if name.endswith("_")]:  # Of an earlier fit.
        delattr(estimator, name)
    vars(estimator).update({k: v for k, v in vars(fitted).items() if k not in parameters})
    for warning in {str(x): x for result in results for x in result.warnings}.values():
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
    """Return the estimator to send to the workers, which all need the same seed.

    A warm start keeps the seed that it has.
    """
    if getattr(estimator, "warm_start", False) and estimator.__sklearn_is_fitted__():
        return copy.copy(estimator)
    return clone(estimator).set_params(random_state=root_seed(estimator.random_state))


def _choose_workers(
    client: Client, strategy: Strategy, tables: list[Placement], name: str
) -> tuple[Strategy, list[str]]:
    """Return the strategy that suits the table's size, and the workers, with the fullest first."""
    info = client.scheduler_info(n_workers=-1)["workers"]
    loads = {x: sum(table.sizes[table.held_by(x)].sum() for table in tables) for x in info}
    _require_alive({x for table in tables for x in table.holders}, info)
    able = [x for x in info if loads[x] or info[x]["status"] == "running"] or list(info)
    workers = sorted(able, key=lambda x: (-loads[x], x))
    memory = min(worker["memory_limit"] or MEMORY_LIMIT for worker in info.values())
    limit = parse_bytes(dask.config.get(MAX_COPIED, int(_COPIED_FRACTION * memory)))
    n_bytes = sum(table.n_bytes for table in tables)
    if strategy is Strategy.DATA_PARALLEL_IF_LARGE:
        # All the values of a small table would travel anyway, to cut the bins.
        is_small = tables[0].sizes.sum() <= SAMPLE_ROWS and n_bytes <= limit
        strategy = Strategy.SINGLE_WORKER if is_small else Strategy.DATA_PARALLEL
    if strategy is Strategy.TREE_PARALLEL and n_bytes > limit:
        strategy = Strategy.DATA_PARALLEL
    if strategy is Strategy.DATA_PARALLEL:
        return strategy, [x for x in workers if loads[x]] or workers[:1]
    require(
        n_bytes <= limit,
        f"A {name} is fitted on one worker, and a table of {format_bytes(n_bytes)} is more than "
        f"the {format_bytes(limit)} that is copied to one. Use a booster or a forest, fit on a "
        f"sample, or raise {MAX_COPIED!r} in Dask's configuration.",
    )
    return strategy, workers if strategy is Strategy.TREE_PARALLEL else workers[:1]


def _run(
    client: Client, job: FitJob, workers: list[str], tables: list[Placement]
) -> list[FitResult]:
    """Run the job on the workers, and return their results. Stop them all on any failure."""
    is_active, tasks = Event(job.name, client), list[Future]()
    queue = Queue(job.name, client) if job.estimator.verbose else None
    is_sharded = job.strategy is Strategy.DATA_PARALLEL
    is_active.set()
    try:
        reducers = start_reducers(client, workers, f"{job.name}-reducer")
        for rank, worker in enumerate(workers):
            held = [x.held_by(worker) if is_sharded else np.flatnonzero(x.sizes) for x in tables]
            parts = list(map(Placement.take, tables, held))
            args = job, rank, *link_of(rank, reducers), held, parts
            key = f"{job.name}-{rank}"
            tasks.append(client.submit(fit_on_worker, *args, key=key, workers=[worker]))
        with progress_bar(queue is not None) as report:
            _watch(client, dict(zip(workers, tasks, strict=True)), queue, report)
        return list(client.gather(tasks))
    except Exception:
        _require_alive(set(workers), client.nthreads())  # Dask reports a loss in many ways.
        raise
    finally:
        is_active.clear()
        client.cancel(tasks)


def _watch(client: Client, tasks: dict[str, Future], queue: Any, report: ProgressFn) -> None:
    """Relay progress from the queue, if any, until all the tasks finish. Raise if any fails."""
    pending, last_running = list(tasks.values()), dict.fromkeys(tasks, time.monotonic())
    while pending:
        deadline = time.monotonic() + _WATCH_SECONDS
        while time.monotonic() < deadline and not any(task.done() for task in pending):
            time.sleep(_POLL_SECONDS)
        pending = [task for task in pending if task.status != "finished"]
        for item in queue.get(batch=True) if queue else ():
            report(*item)
        info = client.scheduler_info(n_workers=-1)["workers"]
        _require_alive(set(tasks), info)
        _warn_if_paused(last_running, info)
        for task in pending:
            if task.status in ("error", "cancelled"):
                task.result()


def _warn_if_paused(last_running: dict[str, float], info: dict[str, Any]) -> None:
    """Warn once about each worker that stays paused, since Dask starts no task on it."""
    for worker, since in list(last_running.items()):
        if info[worker]["status"] == "running":
            last_running[worker] = time.monotonic()
        elif time.monotonic() > since + _PAUSED_SECONDS:
            del last_running[worker]
            message = f"The worker at {worker} is short of memory, and the fit may be waiting."
            warnings.warn(f"{message} Free some of its memory.", stacklevel=7)


def _require_alive(workers: set[str], info: dict[str, Any]) -> None:
    if lost := sorted(workers - info.keys()):
        raise RuntimeError(
            f"The worker at {lost[0]} was lost during the fit, perhaps for lack of memory. The "
            "estimator is unchanged; fit it again."
        ) from None
