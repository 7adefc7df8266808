"""`Communicator` on a Dask cluster. They meet at hubs, which are actors, in groups of a few.

A hub combines what its group brings, and takes that to a hub above, up to one for all. So no
worker talks to more than a few others at a time, and a trip grows with the logarithm of their
number. Each hub lives on the worker of its first guest, who need not use the network.
"""

import asyncio
import concurrent.futures
import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from distributed import Client, Event, Future, get_worker

from weald.runtime.communicator import Communicator, WorkerStopped, join_lists

T = TypeVar("T")

GROUP = 4
_PATIENCE = 0.5  # Seconds between looks at whether the fit is still wanted.


class Visit(NamedTuple):
    turn: int  # How many meetings came before.
    item: Any
    combine: Callable[[list[Any]], Any]
    is_for_all: bool  # Else only the first guest gets the result.


class Seat:
    """A place at a hub. On a worker, `hub` is an actor."""

    def __init__(self, hub: Any, place: int) -> None:
        self.hub, self.place = get_worker().state.actors[hub.key] if place == 0 else hub, place

    async def visit(self, visit: Visit) -> Any:
        return await self.hub.meet(self.place, *visit)

    def leave(self) -> None:
        if self.place == 0:
            self.hub.close()


class Hub:
    """Its methods run on the worker's event loop, so they take no thread and need no lock."""

    def __init__(self, size: int, above: Any, place: int) -> None:
        self.size, self.turn, self.is_closed = size, 0, False
        self.above = None if above is None else Seat(above, place)
        self.items: dict[int, Any] = {}
        self.outcome: asyncio.Future[Any] | None = None

    async def meet(self, place: int, *fields: Any) -> Any:
        """Wait until every guest has come."""
        visit = Visit(*fields)
        if self.is_closed:
            raise WorkerStopped
        if visit.turn != self.turn:  # Dask has run a lost task again, at the same address.
            raise RuntimeError("A worker was restarted during the fit; fit again.")
        outcome = self.outcome = self.outcome or asyncio.get_running_loop().create_future()
        self.items[place] = visit.item
        if len(self.items) == self.size:
            items, self.items, self.outcome, self.turn = self.items, {}, None, self.turn + 1
            try:
                visit = visit._replace(item=visit.combine([items[k] for k in range(self.size)]))
                outcome.set_result(await self.above.visit(visit) if self.above else visit.item)
            except Exception as error:
                outcome.set_exception(error)
        result = await outcome
        return result if visit.is_for_all or place == 0 else None

    def close(self) -> None:
        """Send away those who wait, and any who come."""
        if self.outcome is not None:
            self.outcome.set_exception(WorkerStopped())
        self.is_closed, self.outcome = True, None
        if self.above:
            self.above.leave()


def open_hubs(client: Client, workers: list[str], name: str) -> list[Future]:
    """Return a hub for each group of workers, then those above. They last as long as these do."""
    hosts = workers[::GROUP]
    upper = open_hubs(client, hosts, f"{name}-up") if len(hosts) > 1 else []
    own = [
        client.submit(
            Hub, min(len(workers) - k * GROUP, GROUP), *(seat_of(k, upper) if upper else (None, 0)),
            actor=True, workers=[host], key=f"{name}-{k}",
        )
        for k, host in enumerate(hosts)
    ]  # fmt: skip
    return own + upper


def seat_of(rank: int, hubs: list[Future]) -> tuple[Future, int]:
    return hubs[rank // GROUP], rank % GROUP


class HubPeers(Communicator):
    """The client keeps `is_wanted` set for as long as it waits for the fit."""

    def __init__(self, seat: Seat, rank: int, size: int, is_wanted: Event) -> None:
        self.seat, self.rank, self.size, self.is_wanted = seat, rank, size, is_wanted
        self.loop, self.turns = get_worker().loop.asyncio_loop, itertools.count()
        self.last_look = time.monotonic()

    def allreduce(self, item: T, combine: Callable[[list[T]], T]) -> T:
        result: T = self._meet(Visit(next(self.turns), item, combine, True))
        return result

    def gather(self, item: T) -> list[T]:
        items: list[T] = self._meet(Visit(next(self.turns), [item], join_lists, False))
        if self.rank:
            raise WorkerStopped
        return items

    def check_wanted(self) -> None:
        if time.monotonic() > self.last_look + _PATIENCE:
            self.last_look = time.monotonic()
            if not self.is_wanted.is_set():
                raise WorkerStopped

    def leave(self) -> None:
        self.loop.call_soon_threadsafe(self.seat.leave)

    def _meet(self, visit: Visit) -> Any:
        reply = asyncio.run_coroutine_threadsafe(self.seat.visit(visit), self.loop)
        try:
            while not concurrent.futures.wait([reply], _PATIENCE).done:
                self.check_wanted()
        finally:
            if self.seat.place:  # The first guest's wait ends as it closes the hub.
                reply.cancel()
        return reply.result()
