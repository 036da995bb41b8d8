import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import pytest

from streamidx.errors import StorageError
from streamidx.ingest import funnel
from streamidx.store import sources
from streamidx.web import backend

JSON = {"Content-Type": "application/json"}
NDJSON = {"Content-Type": "application/x-ndjson"}


def test_an_object_an_array_and_lines_give_the_same_documents(served):
    one, two = '{"id": 7, "text": "北\u2028京", "metadata": {"n": [1]}, "label": "x"}', '{"text": "owl"}'
    for headers, body in [
        (JSON, f"[{one}, {two}]"),
        ({"Content-Type": "Application/JSON; charset=UTF-8"}, f'\ufeff[{one},\n "owl"]'),
        (NDJSON, f"{one}\n{two}"),
        ({"Content-Type": "application/jsonl"}, f"\ufeff{one}\r\n\r\n  \r\n\ufeff{two}\r\n"),
        (NDJSON, f"{one}\r{two}\r"),
    ]:
        named, generated = served.client.post("/documents", content=body, headers=headers).json()["ids"]
        stored = served.index.get(named)
        assert (stored.id, stored.text, stored.metadata, stored.label) == ("7", "北\u2028京", {"n": [1]}, "x")
        assert served.index.get(generated).text == "owl"
        assert served.index.delete(named, generated) == 2
    assert served.client.post("/documents", content=one, headers=JSON).json() == {"ids": ["7"]}
    assert served.client.post("/documents", json=[]).json() == {"ids": []}


@pytest.mark.parametrize("headers", [JSON, NDJSON])
def test_long_integers_keep_their_digits(served, headers):
    long = str(10**30 + 1)
    body = f'{{"id": {long}, "text": "owl", "metadata": {{"code": {long}}}}}'
    assert served.client.post("/documents", content=body, headers=headers).json() == {"ids": [long]}
    assert served.index.get(long).metadata == {"code": long}


def test_a_document_can_be_posted_as_it_was_read(client):
    read = client.get("/documents/1").json()
    assert client.post("/documents", json=read).json() == {"ids": ["1"]}
    assert client.get("/documents/1").json() == read


def test_a_bad_record_is_named_and_nothing_is_written(served):
    good = b'{"id": "new", "text": "fine"}'
    for bad, words in [
        (b'{"id": "x", "text": 5}', "line 3 (id 'x'): text must be a string"),
        (b'{"body": "b"}', "line 3: it has no 'text'"),
        (b'{"text": "t", "year": 1}', "unknown key 'year'"),
        (b'{"text": "t", "id": ""}', "must not be empty"),
        (b'{"text": "t", "id": "%s"}' % (b"i" * 4097), "limit of 4,096 bytes"),
        (b'{"text": "t", "metadata": {"a": %s}}' % (b"[" * 40 + b"]" * 40), "limit of 32 levels"),
        (b'{"text": "t", "metadata": {"a": NaN}}', "line 3 is not valid JSON"),
        (b'{"text": "\\ud800"}', "line 3 is not valid JSON"),
        (b'{"text": "caf\xe9"}', "line 3 is not UTF-8"),
        (b'{"text": "cut', "line 3 is not valid JSON"),
        (b"[" * 100_000, "line 3 is not valid JSON"),
        (b"null", "line 3: expected"),
    ]:
        reply = served.client.post("/documents", content=good + b"\n\n" + bad, headers=NDJSON)
        assert reply.status_code == 400 and words in reply.json()["detail"]
    for body, words in [
        (b'[%s, {"text": null}]' % good, "document 2: text must be"),
        (good + b"\n" + good, "application/x-ndjson"),
        (b'"text"', "a document or an array"),
        (b"", "not valid JSON"),
    ]:
        reply = served.client.post("/documents", content=body, headers=JSON)
        assert reply.status_code == 400 and words in reply.json()["detail"]
    assert len(served.index) == 3


def test_any_id_names_its_own_document(served):
    client = served.client
    ids = ["a", "a\n", "a/", "a/b", "a%2Fb", "/a", "a//b", "a b+c", "?#&=", "北京/🐕", "\ufffd", "界" * 1365]
    client.post("/documents", json=[{"id": id, "text": f"text {id}"} for id in [*ids, ".."]])
    assert client.get("/documents/a/b").json()["id"] == "a/b"
    assert client.delete("/documents/%FF").status_code == 400
    for id in reversed(ids):
        path = "/documents/" + quote(id, safe="")
        assert client.get(path).json()["text"] == f"text {id}"
        assert client.delete(path).json() == {"deleted": 1}
        assert client.delete(path).json() == {"deleted": 0}
        assert client.get(path).status_code == 404
    assert client.get("/documents", params={"id": ".."}).json()["id"] == ".."
    assert client.delete("/documents", params={"id": ".."}).json() == {"deleted": 1}
    assert client.delete("/documents").status_code == 400
    assert client.delete("/documents/").json() == {"deleted": 0}
    assert len(served.index) == 3


def test_deleting_by_ids_or_a_filter(served):
    def delete(**asked):
        return served.client.post("/delete", json=asked)

    for asked in [{}, {"where": {}}, {"ids": [1], "where": {"a": 1}}, {"ids": "12"}, {"where": {"$no": 1}}]:
        assert delete(**asked).status_code == 400
    assert delete(ids=[]).json() == {"deleted": 0}
    assert delete(ids=[1, "none"]).json() == delete(where={"year": {"$gt": 2021}}).json() == {"deleted": 1}
    assert [document.id for document in served.index.documents()] == ["2"]


def test_rejects_are_listed_by_the_page(served):
    served.index.sources.add_rejects(sources.Reject("a.log", f"line {n}", "bad", b"\xff") for n in range(3))
    (reject,) = served.client.get("/rejects?k=1&offset=1").json()["rejects"]
    assert reject.pop("added").endswith("+00:00")
    assert reject == {"source": "a.log", "place": "line 1", "reason": "bad", "record": "\\xff"}


def test_a_write_is_acknowledged_only_after_its_commit(served):
    with ThreadPoolExecutor(1) as pool:
        with served.index.transaction():
            posting = pool.submit(served.client.post, "/documents", json={"id": "late", "text": "owl"})
            assert not wait([posting], 0.2).done
            assert served.client.get("/search?q=owl").json() == {"hits": []}
        assert posting.result().json() == {"ids": ["late"]}
    with closing(sqlite3.connect(served.index.database.path)) as other:
        assert other.execute("SELECT text FROM documents WHERE id = 'late'").fetchall() == [("owl",)]


def test_many_clients_each_find_what_they_wrote(served):
    def write_and_find(number):
        (id,) = served.client.post("/documents", json={"text": f"word{number}"}).json()["ids"]
        return [hit["id"] for hit in served.client.get(f"/search?q=word{number}").json()["hits"]] == [id]

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(write_and_find, range(40)))
    assert len(served.index) == 43


@pytest.mark.parametrize("fault", ["queue", "disk"])
def test_a_full_queue_or_disk_asks_for_a_retry(served, monkeypatch, fault):
    def fail():
        raise StorageError("database or disk is full")

    if fault == "queue":
        monkeypatch.setattr(funnel, "MAX_WAITING_DOCUMENTS", 0)
        monkeypatch.setattr(backend, "QUEUE_SECONDS", 0.01)
    else:
        monkeypatch.setattr(served.index.database, "locked", fail)
    reply = served.client.post("/documents", json={"text": "owl"})
    assert (reply.status_code, reply.headers["Retry-After"], len(served.index)) == (503, "1", 3)
    monkeypatch.undo()
    assert served.client.post("/documents", json={"text": "owl"}).status_code == 200


@pytest.mark.parametrize("path", ["/documents/1", "/documents?id=1"])
def test_a_patch_changes_only_what_it_names(served, path):
    patch, before = partial(served.client.patch, path), served.index.get("1")
    assert patch(json={"metadata": {"year": None, "pet": "dog"}}).json() == {"updated": 1}
    assert served.index.get("1") == replace(before, metadata={"pet": "dog"})
    patch(json={"label": None})
    assert served.index.get("1") == replace(before, metadata={"pet": "dog"}, label=None)
    for body, cause in [({"text": "new"}, "'text'"), ({"metadata": [1]}, "metadata"), ([], "object")]:
        assert patch(json=body).status_code == 400 and cause in patch(json=body).json()["detail"]
    assert patch(content="{}").status_code == 415
    assert served.client.patch(path + "0", json={"label": "x"}).status_code == 404
