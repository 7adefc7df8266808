"""What runs on each worker during a fit: the estimator's own `fit`, among peers."""

import time
import warnings
from contextlib import nullcontext, suppress
from copy import deepcopy
from typing import Any, NamedTuple

import joblib
from distributed import Actor, Event, Queue, get_client, get_worker, secede

from weald.cluster.collective import HubPeers, Seat
from weald.cluster.partitions import join
from weald.cluster.strategy import Strategy
from weald.runtime import progress
from weald.runtime.arrays import I64
from weald.runtime.communicator import WorkerStopped
from weald.tables.names import quote_list
from weald.tables.sharding.shard import ReplicatedInput, Shard, ShardedInput

_REPORT_SECONDS = 0.2


class Job(NamedTuple):
    """What all members get. The client's event, and its queue for progress, go by `name`."""

    name: str
    estimator: Any
    spread: Strategy  # With TREES, every member has all the rows.
    size: int
    constants: dict[str, Any]
    empties: list[dict[str, Any]]  # These two have an entry for the training rows,
    sizes: list[I64]  # and one for any validation rows.


class Outcome(NamedTuple):
    estimator: Any
    warnings: list[Any]


def take_part(
    job: Job, rank: int, hub: Actor, place: int, held: list[I64], tables: list[dict[str, list[Any]]]
) -> Outcome:
    """Fit on the partitions that are `held`. Only the first member returns the estimator."""
    client, n_threads = get_client(), get_worker().state.nthreads
    secede()  # Two fits at once could otherwise each wait for the other's thread.
    comm = HubPeers(Seat(hub, place), rank, job.size, Event(job.name, client))
    arguments = dict(job.constants)
    for parts, empties, sizes, numbers in zip(tables, job.empties, job.sizes, held, strict=True):
        arguments |= {name: join(parts[name], empty) for name, empty in empties.items()}
        X = next(iter(empties))
        if job.spread is Strategy.DATA_PARALLEL:
            arguments[X] = ShardedInput(arguments[X], Shard(comm, sizes, numbers))
        elif job.spread is Strategy.TREE_PARALLEL:
            arguments[X] = ReplicatedInput(arguments[X], comm)
    estimator, is_done = deepcopy(job.estimator), False  # Workers that are threads would share it.
    news = Queue(job.name, client) if estimator.verbose and rank == 0 else None
    token = progress.listener.set(_Reporter(comm, news))
    # Only one thread of a process can catch warnings.
    listens = rank == 0 or not get_worker().address.startswith("inproc")
    catching: Any = (
        warnings.catch_warnings(record=True, action="always") if listens else nullcontext([])
    )
    try:
        with joblib.parallel_config(n_jobs=n_threads), catching as caught, suppress(WorkerStopped):
            estimator.fit(**arguments)
            is_done = True
    except ValueError as error:
        if job.spread is Strategy.DATA_PARALLEL and "counting from 0" in str(error):
            own = " and ".join(quote_list(numbers.tolist()) or "none" for numbers in held)
            raise ValueError(f"{error} (Only one worker's partitions count here: {own}.)") from None
        raise
    finally:
        progress.listener.reset(token)
        comm.leave()
    return Outcome(estimator if is_done and rank == 0 else None, [x.message for x in caught or ()])


class _Reporter:
    """Passes on progress now and then, and ends a fit that is no longer wanted."""

    def __init__(self, comm: HubPeers, news: Queue | None) -> None:
        self.comm, self.news, self.last = comm, news, 0.0

    def __call__(self, phase: str, done: int, total: int | None, remark: str) -> None:
        self.comm.check_wanted()
        if self.news and (done == total or time.monotonic() > self.last + _REPORT_SECONDS):
            self.last = time.monotonic()
            self.news.put([phase, int(done), total and int(total), remark])
