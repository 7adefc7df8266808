"""Computing the arguments of `fit` on the cluster, and finding which worker holds which rows."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from distributed import Client, Future, futures_of

from weald.cluster.partitions import Size, cut, measure, no_rows
from weald.runtime.arrays import I64


@dataclass(frozen=True)
class Placed:
    """A table and what goes with its rows, each by its name in `fit`. The table comes first."""

    futures: dict[str, list[Future]]
    empties: dict[str, Any]
    sizes: I64
    n_bytes: int
    holders: list[str]

    @classmethod
    def of(cls, client: Client, collections: dict[str, Any]) -> Self:
        X = next(iter(collections.values()))
        delayed = {name: cut(data, X, name) for name, data in collections.items()}
        empties = {name: no_rows(data) for name, data in collections.items()}
        persisted = iter(client.persist(list(chain(*delayed.values())), optimize_graph=False))
        futures = {
            name: [futures_of(next(persisted))[0] for _ in parts] for name, parts in delayed.items()
        }
        by_partition = [
            dict(zip(futures, x, strict=True)) for x in zip(*futures.values(), strict=True)
        ]
        numbers = range(len(by_partition))
        measured: list[Size] = client.gather(
            client.map(measure, numbers, by_partition, empties=empties, pure=False)
        )
        sizes, n_bytes = np.array(measured, np.int64).T
        holders = _choose_holders(client, next(iter(futures.values())), sizes)
        return cls(futures, empties, sizes.copy(), int(n_bytes.sum()), holders)

    def held_by(self, worker: str) -> I64:
        return np.flatnonzero((np.array(self.holders) == worker) & (self.sizes > 0))


def _choose_holders(client: Client, partitions: list[Future], sizes: I64) -> list[str]:
    """Of several workers with a copy of a partition, choose that with the fewest rows so far."""
    copies, loads, holders = client.who_has(partitions), Counter[str](), []
    for partition, size in zip(partitions, sizes.tolist(), strict=True):
        candidates = copies[partition.key] or client.nthreads()  # Dask would compute it again.
        holders.append(min(sorted(candidates), key=loads.__getitem__))
        loads[holders[-1]] += size
    return holders
