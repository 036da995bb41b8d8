import json
import os
import socket
from contextlib import contextmanager

import pytest

from streamidx.web import events


@contextmanager
def stream(client, method="GET", **request):
    """Gives the first id, and a function for the next event's id and data."""
    with client.stream(method, "/follow", **request) as reply:
        assert (reply.status_code, reply.headers["content-type"]) == (200, "text/event-stream")
        lines = (line.partition(": ")[2] for line in reply.iter_lines() if line)
        yield next(lines), lambda: (next(lines), json.loads(next(lines)))


def test_trending_is_as_in_python(served):
    expected = {
        "terms": [{"term": term, "score": score} for term, score in served.index.trending("homework", 2)]
    }
    assert expected["terms"][0]["term"] == "homework"
    for name in ("query", "q"):
        assert served.client.get("/trending", params={name: "homework", "k": 2}).json() == expected
    reply = served.client.post("/trending", json={"where": {"year": 2021}})
    assert [entry["term"] for entry in reply.json()["terms"][:2]] == ["cat", "sandwich"]


def test_events_arrive_and_resume_by_their_id(served):
    client, text = served.client, "dog\n\nid: 9\ndata: forged"
    with stream(client, params={"query": "dog"}) as (start, event):
        client.post("/documents", json=["cat", {"id": "4", "text": text}, {"id": "5", "text": "dog"}])
        id, data = event()
    hit = {"id": "4", "score": 0.0, "text": text, "metadata": {}, "label": None}
    assert data == {"name": "dog", "hit": hit, "cursor": int(id)}
    for last, expected in [(start, "4"), (id, "5"), ("", "1")]:
        with stream(client, params={"q": "dog", "after": 0}, headers={"Last-Event-ID": last}) as (_, event):
            assert event()[1]["hit"]["id"] == expected


def test_named_queries_and_a_filter_for_several_clients_at_once(served):
    asked = {"queries": {"d": "dog", "c": "cat"}, "where": {"n": 1}}
    with stream(served.client, "POST", json=asked) as (_, one), stream(served.client) as (_, other):
        served.index.add("dog")
        served.index.add("cat dog", metadata={"n": 1})
        assert [one()[1]["name"] for _ in range(2)] == ["d", "c"]
        assert [other()[1]["hit"]["text"] for _ in range(2)] == ["dog", "cat dog"]


def test_a_heartbeat_moves_the_cursor_past_what_did_not_match(served, monkeypatch):
    monkeypatch.setattr(events, "HEARTBEAT_SECONDS", 0.05)
    with served.client.stream("GET", "/follow?query=eel") as reply:
        lines = filter(None, reply.iter_lines())
        first = next(lines)
        served.index.add("cat")
        assert next(line for line in lines if line != first) == "id: 400000"


@pytest.mark.parametrize(
    ("path", "headers", "message"),
    [
        ("/follow", {"Last-Event-ID": "x"}, "Last-Event-ID"),
        ("/follow?after=999999999", {}, "another index"),
        ('/follow?query=a&queries={"a":"b"}', {}, "either"),
        ('/follow?where={"$no":1}', {}, "unknown filter operator"),
    ],
)
def test_a_bad_request_is_refused_before_the_stream_begins(client, path, headers, message):
    reply = client.get(path, headers=headers)
    assert reply.status_code == 400 and message in reply.json()["detail"]


def test_a_fault_ends_the_stream_with_an_error_event(served):
    with served.client.stream("GET", '/follow?where={"ts":{"$gt":5}}') as reply:
        served.index.add("dog", metadata={"ts": "2020-01-01"})
        assert 'event: error\ndata: {"detail":"\'ts\' holds times' in reply.read().decode()


def test_a_client_that_reads_nothing_holds_up_neither_the_log_nor_the_shutdown(served, monkeypatch, caplog):
    served.index.add_many([f"dog {'x' * 50_000}"] * 200)
    host, port = served.url.removeprefix("http://").split(":")
    with socket.create_connection((host, int(port))) as stalled, stream(served.client, params={"q": "eel"}):
        stalled.sendall(b"GET /follow?after=0 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        received = b""
        while b"data:" not in received:
            received += stalled.recv(1000)
        served.index.add("dog")
        served.index.compact()
        assert os.path.getsize(f"{served.index.database.path}-wal") == 0
        served.stop()
    assert not caplog.records
