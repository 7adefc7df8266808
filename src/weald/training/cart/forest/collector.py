"""Concatenating a forest's trees into one set of arrays, in order, as threads finish them."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from weald.models.hard.ensemble import PER_PART
from weald.runtime.arrays import Array
from weald.training.cart.tree.assembly import GrownTrees

_STATISTICS = ("n_rows", "impurity", "ranks", "factors")


class Collector:
    """Joins numbered trees to any earlier ones, in order, as they come in from any thread.

    Joining them at the end would take twice the memory, and one thread's time to touch it all.
    """

    def __init__(self, numbers: range, earlier: GrownTrees | None) -> None:
        self.next, self.stop, self.lock = numbers.start, numbers.stop, threading.Lock()
        self.pending: dict[int, GrownTrees] = {}
        self.buffers: dict[str, Array] = {}
        self.sizes = dict.fromkeys((*PER_PART, *_STATISTICS), 0)
        if earlier is not None:
            self.next -= 1
            self.add(self.next, earlier)

    def add(self, number: int, grown: GrownTrees) -> None:
        """Take a tree, and append all those whose turn has now come."""
        with self.lock:
            self.pending[number] = grown
            while self.next in self.pending:
                self.last = self.pending.pop(self.next)
                self.next += 1
                for name in self.sizes:
                    owner = self.last.trees if name in PER_PART else self.last
                    self._append(name, getattr(owner, name))

    def result(self) -> GrownTrees:
        arrays: dict[str, Any] = {name: self.buffers[name][:n] for name, n in self.sizes.items()}
        others = {name: arrays.pop(name) for name in _STATISTICS}
        return replace(self.last, trees=replace(self.last.trees, **arrays), **others)

    def _append(self, name: str, part: Array) -> None:
        """Append to one array, which is first sized for all the trees to come.

        Unwritten memory costs nothing, so there is some spare, and zeros are skipped.
        """
        start, stop = self.sizes[name], self.sizes[name] + len(part)
        buffer = self.buffers.get(name, part[:0])
        if stop >= len(buffer):
            expected = stop + len(part) * (self.stop - self.next) // len(self.last.trees)
            self.buffers[name] = np.zeros((expected * 5 // 4 + 1, *part.shape[1:]), part.dtype)
            self.buffers[name][:start] = buffer[:start]
        if part[:8].any() or part.any():
            self.buffers[name][start:stop] = part
        self.sizes[name] = stop


def concatenate(parts: list[GrownTrees]) -> GrownTrees:
    """Return the trees of all the parts as one."""
    if len(parts) == 1:
        return parts[0]
    collector = Collector(range(len(parts)), None)
    for number, grown in enumerate(parts):
        collector.add(number, grown)
    return collector.result()
