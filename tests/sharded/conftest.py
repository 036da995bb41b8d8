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


class Wire:
    """Counts the rounds that a client sends to workers, and their bytes each way."""

    def __init__(self, run):
        self._run = run
        self.rounds = self.bytes = 0

    async def run(self, function, request, workers):
        replies = await self._run(function, request, workers=workers)
        self.rounds += 1
        self.bytes += len(request) * len(workers) + sum(map(len, replies.values()))
        return replies

    def cost(self, call):
        self.rounds = self.bytes = 0
        call()
        return self.rounds, self.bytes


@pytest.fixture
def wire(client, monkeypatch):
    wire = Wire(client.run)
    monkeypatch.setattr(client, "run", wire.run)
    return wire
