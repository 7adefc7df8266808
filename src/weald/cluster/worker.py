"""The task that each Dask worker runs in a fit: the estimator's own `fit`, on its partitions."""

import time
import warnings
from contextlib import nullcontext, suppress
from copy import deepcopy
from typing import Any, NamedTuple

import joblib
from distributed import Actor, Event, Queue, get_client, get_worker, secede

from weald.cluster.collective import DaskCommunicator, ReducerLink
from weald.cluster.partitions import concatenate
from weald.cluster.strategy import Strategy
from weald.runtime import progress
from weald.runtime.arrays import I64
from weald.runtime.communicator import WorkerStopped
from weald.tables.names import quote_list
from weald.tables.sharding.shard import ReplicatedInput, Shard, ShardedInput

_REPORT_SECONDS = 0.2


class FitJob(NamedTuple):
    """What every worker is told about a fit. `name` also names its Dask event and queue."""

    name: str
    estimator: Any
    strategy: Strategy  # With TREE_PARALLEL, every worker gets all the rows.
    size: int  # The number of workers.
    constants: dict[str, Any]  # The arguments of `fit` that are single numbers.
    metas: list[dict[str, Any]]  # These two have an entry for the training rows,
    sizes: list[I64]  # and one for any validation rows.


class FitResult(NamedTuple):
    """A worker's warnings and, from rank 0 only, the fitted estimator."""

    estimator: Any
    warnings: list[Any]


def fit_on_worker(
    job: FitJob, rank: int, reducer: Actor, index: int, held: list[I64], tables: list[Any]
) -> FitResult:
    """Fit a copy of the estimator in step with the other workers.

    For the training rows and any validation rows, `held` has the numbers of this worker's
    partitions, and `tables` has those partitions by argument name.
    """
    client, n_threads = get_client(), get_worker().state.nthreads
    secede()  # Two fits at once could otherwise each wait for the other's thread.
    comm = DaskCommunicator(ReducerLink(reducer, index), rank, job.size, Event(job.name, client))
    arguments = dict(job.constants)
    for parts, metas, sizes, numbers in zip(tables, job.metas, job.sizes, held, strict=True):
        arguments |= {name: concatenate(parts[name], meta) for name, meta in metas.items()}
        X = next(iter(metas))
        if job.strategy is Strategy.DATA_PARALLEL:
            arguments[X] = ShardedInput(arguments[X], Shard(comm, sizes, numbers))
        elif job.strategy is Strategy.TREE_PARALLEL:
            arguments[X] = ReplicatedInput(arguments[X], comm)
    estimator, fitted = deepcopy(job.estimator), None  # Workers that are threads would share it.
    queue = Queue(job.name, client) if estimator.verbose and rank == 0 else None
    token = progress.listener.set(_ProgressRelay(comm, queue))
    # Only one thread of a process can catch warnings.
    records = rank == 0 or not get_worker().address.startswith("inproc")
    catch: Any = warnings.catch_warnings(record=True, action="always") if records else nullcontext()
    try:
        with joblib.parallel_config(n_jobs=n_threads), catch as caught, suppress(WorkerStopped):
            fitted = estimator.fit(**arguments)
    except ValueError as error:
        if job.strategy is Strategy.DATA_PARALLEL and "counting from 0" in str(error):
            own = " and ".join(quote_list(numbers.tolist()) or "none" for numbers in held)
            raise ValueError(f"{error} (Only one worker's partitions count here: {own}.)") from None
        raise
    finally:
        progress.listener.reset(token)
        comm.close()
    return FitResult(fitted if rank == 0 else None, [x.message for x in caught or ()])


class _ProgressRelay:
    """A progress callback that forwards to the client at times, and ends a cancelled fit."""

    def __init__(self, comm: DaskCommunicator, queue: Queue | None) -> None:
        self.comm, self.queue, self.last = comm, queue, 0.0

    def __call__(self, phase: str, done: int, total: int | None, remark: str) -> None:
        self.comm.check_active()
        if self.queue and (done == total or time.monotonic() > self.last + _REPORT_SECONDS):
            self.last = time.monotonic()
            self.queue.put([phase, int(done), total and int(total), remark])
