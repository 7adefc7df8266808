"""`Peers` on a Dask cluster: they meet at an actor, which lives on the first one's worker."""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from distributed import Actor, Event

from weald.runtime.peers import Dismissed, Peers

T = TypeVar("T")
R = TypeVar("R")

_Combine: TypeAlias = Callable[[list[Any]], Any]

_PATIENCE = 0.5  # Seconds between looks at whether the fit is still wanted.


class Hub:
    """Its methods run on the worker's event loop, so they take no thread and need no lock."""

    def __init__(self, size: int) -> None:
        self.size, self.turn = size, 0
        self.items: dict[int, Any] = {}
        self.outcome: asyncio.Future[Any] | None = None

    async def meet(self, rank: int, turn: int, item: Any, combine: _Combine, to_all: bool) -> Any:
        """Wait until every peer has brought an item. `turn` counts the peer's earlier meetings."""
        if turn != self.turn:  # Dask has run a lost task again, at the same address.
            raise RuntimeError("A worker was restarted during the fit; fit again.")
        outcome = self.outcome = self.outcome or asyncio.get_running_loop().create_future()
        self.items[rank] = item
        if len(self.items) == self.size:
            items, self.items, self.outcome, self.turn = self.items, {}, None, turn + 1
            try:
                outcome.set_result(combine([items[rank] for rank in range(self.size)]))
            except Exception as error:
                outcome.set_exception(error)
        result = await outcome
        return result if to_all or rank == 0 else None


class HubPeers(Peers):
    """The client keeps `is_wanted` set for as long as it waits for the fit."""

    def __init__(self, hub: Actor, rank: int, size: int, is_wanted: Event) -> None:
        self.hub, self.rank, self.size, self.is_wanted = hub, rank, size, is_wanted
        self.last_look, self.turns = time.monotonic(), itertools.count()

    def pool(self, item: T, combine: Callable[[list[T]], R]) -> R:
        result: R = self._meet(item, combine, True)
        return result

    def hand_in(self, item: T) -> list[T]:
        items: list[T] = self._meet(item, list, False)
        if self.rank:
            raise Dismissed
        return items

    def leave_if_unwanted(self) -> None:
        if time.monotonic() > self.last_look + _PATIENCE:
            self.last_look = time.monotonic()
            if not self.is_wanted.is_set():
                raise Dismissed

    def _meet(self, item: Any, combine: _Combine, to_all: bool) -> Any:
        reply = self.hub.meet(self.rank, next(self.turns), item, combine, to_all)
        while True:
            self.leave_if_unwanted()
            try:
                return reply.result(_PATIENCE)
            except TimeoutError:
                if reply.done():
                    return reply.result()
