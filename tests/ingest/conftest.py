import threading

import pytest

from streamidx.ingest.daemon.sink import Sink
from streamidx.ingest.funnel import Funnel


@pytest.fixture
def sink(index):
    with Funnel(index) as funnel:
        stop = threading.Event()
        yield Sink(funnel, stop)
        stop.set()


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
