import pytest
from distributed import Client, LocalCluster


def start_cluster():
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
    )


@pytest.fixture(scope="package")
def cluster():
    with start_cluster() as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """The default client of two worker processes, for one test."""
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client
