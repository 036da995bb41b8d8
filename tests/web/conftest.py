import asyncio
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
import uvicorn.server

from streamidx import Index
from streamidx.ingest.funnel import Funnel
from streamidx.web import serve

HOMEWORK = [
    {"id": "1", "text": "My dog ate my homework.", "metadata": {"year": 2020}, "label": "land"},
    {"id": "2", "text": "My cat ate the sandwich.", "metadata": {"year": 2021}, "label": "land"},
    {"id": "3", "text": "A dolphin ate the homework.", "metadata": {"year": 2022}, "label": "sea"},
]


@pytest.fixture(autouse=True)
def quick_stops(monkeypatch):
    """uvicorn sleeps a tenth of a second at a time, twice or more as it stops."""
    hurried = vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)}
    monkeypatch.setattr(uvicorn.server, "asyncio", SimpleNamespace(**hurried))


@pytest.fixture
def start(tmp_path):
    """Starts a real server on a free loopback port."""
    with ExitStack() as stack:

        def start(documents=HOMEWORK, token=None, port=0, deadline=60, folders=(), **settings):
            index = stack.enter_context(Index(tmp_path / "served.db", **settings))
            if documents:
                index.add_many(documents)
            funnel = stack.enter_context(Funnel(index))
            server = stack.enter_context(ExitStack())
            url = server.enter_context(
                serve(index, funnel, port=port, token=token, deadline=deadline, folders=folders)
            )
            client = stack.enter_context(
                httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)
            )
            return SimpleNamespace(index=index, funnel=funnel, url=url, client=client, stop=server.close)

        yield start


@pytest.fixture
def served(start):
    return start()


@pytest.fixture
def client(served):
    return served.client
