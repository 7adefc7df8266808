"""Persisting the arguments of `fit` on a Dask cluster, and finding where each partition is."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from distributed import Client, Future, futures_of

from weald.cluster.partitions import check_partition, meta_of, to_delayed
from weald.runtime.arrays import I64


@dataclass(frozen=True)
class Placement:
    """The partitions of X and of its per-row arguments on a cluster, by name, with X first."""

    futures: dict[str, list[Future]]
    metas: dict[str, Any]
    sizes: I64  # The rows of each partition.
    n_bytes: int
    holders: list[str]  # The worker that holds each partition.

    @classmethod
    def of(cls, client: Client, collections: dict[str, Any]) -> Self:
        """Compute the collections on the cluster, and check that their partitions line up."""
        X = next(iter(collections.values()))
        delayed = {name: to_delayed(data, X, name) for name, data in collections.items()}
        metas = {name: meta_of(data) for name, data in collections.items()}
        persisted = iter(client.persist(list(chain(*delayed.values())), optimize_graph=False))
        futures = {
            name: [futures_of(next(persisted))[0] for _ in parts] for name, parts in delayed.items()
        }
        by_partition = list(map(list, zip(*futures.values(), strict=True)))
        numbers, about = range(len(by_partition)), {"names": [*metas], "metas": [*metas.values()]}
        checks = client.map(check_partition, numbers, by_partition, pure=False, **about)
        sizes, n_bytes = np.array(client.gather(checks), np.int64).T
        holders = _choose_holders(client, next(iter(futures.values())), sizes)
        return cls(futures, metas, sizes.copy(), int(n_bytes.sum()), holders)

    def held_by(self, worker: str) -> I64:
        """Return the numbers of the partitions, other than empty ones, that a worker holds."""
        return np.flatnonzero((np.array(self.holders) == worker) & (self.sizes > 0))

    def take(self, numbers: I64) -> dict[str, list[Future]]:
        """Return each argument's futures for these partitions."""
        return {name: [parts[i] for i in numbers] for name, parts in self.futures.items()}


def _choose_holders(client: Client, partitions: list[Future], sizes: I64) -> list[str]:
    """Assign each partition to a worker with a copy of it: the one with the fewest rows so far."""
    copies, loads, holders = client.who_has(partitions), Counter[str](), []
    for partition, size in zip(partitions, sizes.tolist(), strict=True):
        candidates = copies[partition.key] or client.nthreads()  # Dask would compute it again.
        holders.append(min(sorted(candidates), key=loads.__getitem__))
        loads[holders[-1]] += size
    return holders
