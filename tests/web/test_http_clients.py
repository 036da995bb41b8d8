"""Slow reads, and clients that leave, stall or crowd in."""

import logging
import resource
import socket
import threading
import time
from contextlib import ExitStack, suppress

import httpx
import pytest

from streamidx import Index, deadlines
from streamidx.ingest.funnel import Funnel
from streamidx.store.pool import MOST_IDLE
from streamidx.web import connections, guard, serve
from tests.faults.children import Child

UPLOAD = (
    b"POST /documents HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b"Content-Length: 99999\r\n\r\n"
)
SLOW_READ = b"GET /labels HTTP/1.1\r\nHost: localhost\r\n\r\n"


def sent(url, data):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30)
    connection.sendall(data)
    return connection


class Endless:
    """Stands in for `labels`: a read that ends only when it is dropped."""

    def __init__(self, index):
        self.begun, self.ended = threading.Semaphore(0), threading.Semaphore(0)
        index.labels = self

    def __call__(self):
        self.begun.release()
        try:
            while True:
                deadlines.check()
                time.sleep(0.005)
        finally:
            self.ended.release()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.3)
    monkeypatch.setattr(connections, "SWEEP_SECONDS", 0.05)


def test_slow_reads_hold_up_no_other_and_end_when_their_clients_leave(served, caplog):
    served.client.get("/search?q=dog")
    caplog.clear()
    endless = Endless(served.index)
    with ExitStack() as clients:
        for _ in range(8):
            clients.enter_context(sent(served.url, SLOW_READ))
            assert endless.begun.acquire(timeout=30)
        assert served.client.get("/search?q=dog").json()["hits"]
        assert not endless.ended.acquire(blocking=False)
    assert all(endless.ended.acquire(timeout=30) for _ in range(8))
    served.stop()
    assert not caplog.records


def test_a_queued_read_whose_client_has_left_never_runs(served):
    endless = Endless(served.index)
    with ExitStack() as clients:
        for _ in range(MOST_IDLE):
            clients.enter_context(sent(served.url, SLOW_READ))
            assert endless.begun.acquire(timeout=30)
        sent(served.url, SLOW_READ).close()
        time.sleep(0.3)
    assert served.client.get("/stats").is_success
    served.stop()
    assert not endless.begun.acquire(blocking=False)


def test_a_read_ends_at_its_deadline(start):
    served = start(deadline=0.2)
    endless = Endless(served.index)
    reply = served.client.get("/labels")
    assert reply.status_code == 503 and "deadline of 0.2 seconds" in reply.json()["detail"]
    assert endless.ended.acquire(timeout=30)


def test_a_client_that_waits_for_its_reply_has_not_stalled(impatient, served):
    served.index.labels = lambda: time.sleep(0.6) or {}
    assert served.client.get("/labels").json() == {"labels": {}}


def test_stalled_clients_are_cut_off_and_free_what_they_held(impatient, served, monkeypatch):
    monkeypatch.setattr(guard, "MAX_HELD_BYTES", 50_000)
    with (
        sent(served.url, b"") as silent,
        sent(served.url, b"GET /hea") as halting,
        sent(served.url, UPLOAD + b" " * 49_990) as stalled,
    ):
        assert stalled.recv(999).startswith(b"HTTP/1.1 408")
        assert silent.recv(1) == halting.recv(1) == b""
    assert served.client.post("/documents", json={"text": "owl " * 1000}).is_success


def test_a_slow_upload_goes_through_but_a_trickle_does_not(impatient, served):
    def upload(step):
        body = b'{"text": "owl"}'.ljust(99_999)
        with sent(served.url, UPLOAD) as connection:
            for start in range(0, len(body), step):
                connection.sendall(body[start : start + step])
                time.sleep(0.03)
            return connection.recv(999)

    assert upload(4000).startswith(b"HTTP/1.1 200")
    with pytest.raises(ConnectionError):
        upload(1)


def test_a_client_that_never_takes_its_reply_is_cut_off(impatient, served):
    served.index.labels = lambda: {"x" * (32 << 20): 1}
    with sent(served.url, SLOW_READ) as connection:
        size = len(connection.recv(1))
        time.sleep(1.5)
        with suppress(ConnectionError):
            while part := connection.recv(1 << 20):
                size += len(part)
    assert size < 32 << 20


@pytest.mark.parametrize("others", [0, 70])
def test_more_connections_than_file_handles(path, monkeypatch, others):
    """With `others`, something else in the process has taken most of the handles."""

    def run(pipe):
        logged = []
        logging.getLogger().handlers = [handler := logging.Handler()]
        handler.emit = logged.append
        with Index(path) as index, Funnel(index) as funnel, serve(index, funnel, port=0) as url:
            with socket.socket() as probe:
                limit = probe.fileno() + 100
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
            kept = [socket.socket() for _ in range(others)]
            pipe.send(url)
            pipe.recv()
            for file in kept:
                file.close()
        return [record.getMessage() for record in logged if "Compiling" not in record.getMessage()]

    monkeypatch.setattr(connections, "SWEEP_SECONDS", 0.05)
    monkeypatch.setattr(connections, "STALL_SECONDS", 1000)
    monkeypatch.setattr(Index, "search", lambda *arguments: [])
    server = Child(run, talks=True)
    url = server.pipe.recv()
    with ExitStack() as clients:
        for _ in range(200):
            clients.enter_context(sent(url, b""))
        assert httpx.get(f"{url}/health", trust_env=False, timeout=60).is_success
    server.pipe.send("stop")
    logged = server.result()
    assert len(logged) == bool(others) and all("Too many open files" in line for line in logged)
