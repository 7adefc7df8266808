"""Grown trees, with what training knew of each node."""

import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.models.hard.ensemble import PER_PART, TreeEnsemble
from weald.runtime.arrays import F64, I32, U8, Array, F64x2


@dataclass(frozen=True)
class Grove:
    trees: TreeEnsemble
    n_rows: I32  # Per node, counting a row once however often it was drawn; 0 unless a leaf.
    impurity: F64  # Per leaf likewise: in the units of the gains, and so times the leaf's weight.
    ranks: U8  # With `factors`, the covariances of a regressor's leaves, as in `LeafNoise`.
    factors: F64x2
    planes: TreeEnsemble | None = None  # For pruning one affine tree: each node as a leaf.


_BESIDE_TREES = ("n_rows", "impurity", "ranks", "factors")


class Collector:
    """Joins numbered trees to any earlier ones, in order, as they come in from any thread.

    Joining them at the end would take twice the memory, and one thread's time to touch it all.
    """

    def __init__(self, numbers: range, earlier: Grove | None) -> None:
        self.next, self.stop, self.lock = numbers.start, numbers.stop, threading.Lock()
        self.early: dict[int, Grove] = {}
        self.stores: dict[str, Array] = {}
        self.sizes = dict.fromkeys((*PER_PART, *_BESIDE_TREES), 0)
        if earlier is not None:
            self.next -= 1
            self.add(self.next, earlier)

    def add(self, number: int, grove: Grove) -> None:
        with self.lock:
            self.early[number] = grove
            while self.next in self.early:
                self.last = self.early.pop(self.next)
                self.next += 1
                for name in self.sizes:
                    self._append(
                        name, getattr(self.last.trees if name in PER_PART else self.last, name)
                    )

    def result(self) -> Grove:
        arrays: dict[str, Any] = {
            name: self.stores[name][:size] for name, size in self.sizes.items()
        }
        others = {name: arrays.pop(name) for name in _BESIDE_TREES}
        return replace(self.last, trees=replace(self.last.trees, **arrays), **others)

    def _append(self, name: str, part: Array) -> None:
        """Unwritten memory costs nothing, so there is some spare, and zeros are skipped."""
        start, stop = self.sizes[name], self.sizes[name] + len(part)
        store = self.stores.get(name, part[:0])
        if stop >= len(store):
            expected = stop + len(part) * (self.stop - self.next) // len(self.last.trees)
            self.stores[name] = np.zeros((expected * 5 // 4 + 1, *part.shape[1:]), part.dtype)
            self.stores[name][:start] = store[:start]
        if part[:8].any() or part.any():
            self.stores[name][start:stop] = part
        self.sizes[name] = stop


def join_groves(groves: list[Grove]) -> Grove:
    if len(groves) == 1:
        return groves[0]
    collector = Collector(range(len(groves)), None)
    for number, grove in enumerate(groves):
        collector.add(number, grove)
    return collector.result()
