"""Allreduce and gather among Dask workers, through a tree of actors.

Up to FAN_IN workers send their items to one `Reducer`. That combines the items and sends the result
to its parent, and so on up to a root. No worker therefore talks to more than a few others, and a
round trip grows with the logarithm of their number. A reducer lives on the worker of its first
child, whose calls need no network.
"""

import asyncio
import concurrent.futures
import itertools
import time
from collections.abc import Callable
from typing import Any, TypeVar

from distributed import Client, Event, Future, get_worker

from weald.runtime.communicator import Communicator, WorkerStopped, join_lists

T = TypeVar("T")

FAN_IN = 4
_POLL_SECONDS = 0.5  # Between two checks that the client still waits for the fit.


class ReducerLink:
    """The connection of a reducer's `index`-th child. Child 0 calls the object, not its actor."""

    def __init__(self, actor: Any, index: int) -> None:
        self.reducer = get_worker().state.actors[actor.key] if index == 0 else actor
        self.index = index

    async def reduce(self, *request: Any) -> Any:
        return await self.reducer.reduce(self.index, *request)

    def close(self) -> None:
        if self.index == 0:
            self.reducer.close()


class Reducer:
    """An actor that combines the items of its `size` children, and is `parent`'s `index`-th child.

    Its methods run on the worker's event loop, so they take no thread and need no lock.
    """

    def __init__(self, size: int, parent: Any = None, index: int = 0) -> None:
        self.size, self.step, self.is_closed = size, 0, False
        self.parent = None if parent is None else ReducerLink(parent, index)
        self.items: dict[int, Any] = {}
        self.outcome: asyncio.Future[Any] | None = None

    async def reduce(
        self, index: int, step: int, item: T, combine: Callable[[list[T]], T], broadcast: bool
    ) -> Any:
        """Wait for every child's item, and return the root's result.

        `step` counts the earlier calls. Without `broadcast`, only child 0 gets the result.
        """
        if self.is_closed:
            raise WorkerStopped
        if step != self.step:  # Dask has run a lost task again, at the same address.
            raise RuntimeError("A worker was restarted during the fit; fit again.")
        outcome = self.outcome = self.outcome or asyncio.get_running_loop().create_future()
        self.items[index] = item
        if len(self.items) == self.size:
            items, self.items, self.outcome, self.step = self.items, {}, None, step + 1
            try:
                item = combine([items[k] for k in range(self.size)])
                if self.parent:
                    item = await self.parent.reduce(step, item, combine, broadcast)
                outcome.set_result(item)
            except Exception as error:
                outcome.set_exception(error)
        result = await outcome
        return result if broadcast or index == 0 else None

    def close(self) -> None:
        """Raise `WorkerStopped` in the children that wait, and in any that call later."""
        if self.outcome is not None:
            self.outcome.set_exception(WorkerStopped())
        self.is_closed, self.outcome = True, None
        if self.parent:
            self.parent.close()


def start_reducers(client: Client, workers: list[str], name: str) -> list[Future]:
    """Start a reducer for each FAN_IN workers, and return these followed by their ancestors.

    The actors live for as long as the futures do.
    """
    hosts = workers[::FAN_IN]
    upper = start_reducers(client, hosts, f"{name}-up") if len(hosts) > 1 else []
    own = [
        client.submit(
            Reducer, min(len(workers) - k * FAN_IN, FAN_IN), *(link_of(k, upper) if upper else ()),
            actor=True, workers=[host], key=f"{name}-{k}",
        )
        for k, host in enumerate(hosts)
    ]  # fmt: skip
    return own + upper


def link_of(rank: int, reducers: list[Future]) -> tuple[Future, int]:
    """Return the reducer that a rank sends to, and the rank's index among its children."""
    return reducers[rank // FAN_IN], rank % FAN_IN


class DaskCommunicator(Communicator):
    """A Dask worker's `Communicator`. The client keeps `is_active` set while it awaits the fit."""

    def __init__(self, link: ReducerLink, rank: int, size: int, is_active: Event) -> None:
        self.link, self.rank, self.size, self.is_active = link, rank, size, is_active
        self.loop, self.steps = get_worker().loop.asyncio_loop, itertools.count()
        self.last_poll = time.monotonic()

    def allreduce(self, item: T, combine: Callable[[list[T]], T]) -> T:
        return self._reduce(item, combine, broadcast=True)

    def gather(self, item: T) -> list[T]:
        items = self._reduce([item], join_lists, broadcast=False)
        if self.rank:
            raise WorkerStopped
        return items

    def check_active(self) -> None:
        """Raise `WorkerStopped` if the client has given up the fit. It is asked only at times."""
        if time.monotonic() > self.last_poll + _POLL_SECONDS:
            self.last_poll = time.monotonic()
            if not self.is_active.is_set():
                raise WorkerStopped

    def close(self) -> None:
        """Close the reducers on this worker, so that no other worker waits at them."""
        self.loop.call_soon_threadsafe(self.link.close)

    def _reduce(self, item: T, combine: Callable[[list[T]], T], broadcast: bool) -> T:
        request = self.link.reduce(next(self.steps), item, combine, broadcast)
        reply: concurrent.futures.Future[T] = asyncio.run_coroutine_threadsafe(request, self.loop)
        try:
            while not concurrent.futures.wait([reply], _POLL_SECONDS).done:
                self.check_active()
        finally:
            if self.link.index:  # Child 0's wait ends as it closes the reducer.
                reply.cancel()
        return reply.result()
