"""Time the standard booster on a Dask cluster of two one-thread workers, beside `xgboost.dask`.

python benchmarks/cluster_speed.py [ROWS ...]

The simulated rows are made on the workers. The scheduler runs in the client's process.
"""

import pickle
import sys
from functools import partial

import dask.array as da
import numpy as np
from boosters import STANDARD
from distributed import Client, LocalCluster, wait
from measuring import peak_megabytes, print_header, print_row, time_in_turns
from sklearn.metrics import roc_auc_score
from tables import simulate_dense
from xgboost.dask import DaskXGBClassifier

import weald
from weald.runtime.communicator import Communicator
from weald.tables.sharding.shard import Shard, ShardedInput

PARTITION_ROWS, N_TURNS = 125_000, 3


def make_table(client, n_rows):
    workers, X, y = sorted(client.nthreads()), [], []
    for i in range(n_rows // PARTITION_ROWS):
        for k, (parts, shape, dtype) in enumerate([(X, (28,), "f4"), (y, (), "i4")]):
            part = client.submit(
                lambda i, k: simulate_dense(PARTITION_ROWS, seed=2 + i)[k],
                i, k, workers=workers[i % len(workers)], pure=False,
            )  # fmt: skip
            parts.append(da.from_delayed(part, (PARTITION_ROWS, *shape), dtype))
    wait(table := client.persist([da.concatenate(X), da.concatenate(y)]))
    return table


def measure_client(client, n_rows):
    """Print this process's most megabytes while the workers fit ten trees."""
    X, y = make_table(client, n_rows)
    STANDARD["weald"](True).set_params(n_estimators=10, n_jobs=1).fit(X, y)
    print_row(f"{n_rows:,}", peak_megabytes())


def compare(client, n_rows):
    X, y = make_table(client, n_rows)
    test, truth = simulate_dense(200_000, seed=1)
    models = {
        "weald": STANDARD["weald"](True).set_params(n_jobs=1),
        "xgboost.dask": DaskXGBClassifier(**STANDARD["XGBoost"](True).get_params() | {"n_jobs": 1}),
    }
    seconds = time_in_turns({name: partial(x.fit, X, y) for name, x in models.items()}, N_TURNS)
    for name, model in models.items():
        positive = model.predict_proba(da.from_array(test))[:, 1].compute()
        print_row(f"{n_rows:,}", name, seconds[name], f"{roc_auc_score(truth, positive):.4f}")


class Counting(Communicator):
    """A communicator for one worker, which counts what it would send."""

    n_trips = n_bytes = 0

    def allreduce(self, item, combine):
        self.n_trips += 1
        self.n_bytes += len(pickle.dumps(item))
        return combine([item])


def count_traffic(name, model, n_rows=1_000_000):
    X, y = simulate_dense(n_rows)
    counts = []
    for n_trees in 1, 101:
        shard = Shard(Counting(), np.array([n_rows]), np.zeros(1, int))
        model.set_params(n_estimators=n_trees).fit(ShardedInput(X, shard), y)
        counts.append([shard.comm.n_trips, shard.comm.n_bytes / 1e6])
    print_row(name, *np.diff(counts, axis=0)[0] / 100)


if __name__ == "__main__":
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=0, dashboard_address=None
        ) as c,
        Client(c) as client,
    ):
        sizes = list(map(int, sys.argv[1:])) or [500_000, 5_000_000]
        print_header("rows", "MB of the client")
        for n_rows in sizes:
            measure_client(client, n_rows)
        print_header("rows", "library", "seconds", "test AUC")
        for n_rows in sizes:
            compare(client, n_rows)
    print_header("trees", "round trips per tree", "MB per tree, worker and direction")
    count_traffic("63 leaves, best first", STANDARD["weald"](True))
    symmetric = {"grow_policy": "symmetric", "max_leaf_nodes": 256, "leaf_type": "affine"}
    count_traffic("256 affine leaves, symmetric", weald.GradientBoostingClassifier(**symmetric))
