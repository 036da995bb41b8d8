"""One cluster of two worker processes on loopback, shared by all tests here."""

import pytest
from distributed import Client, LocalCluster

from streamidx.sharded import ShardedIndex


@pytest.fixture(scope="package")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            processes=True,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "index"


@pytest.fixture
def sharded(client, folder):
    with ShardedIndex(folder, shards=3, client=client) as index:
        yield index
