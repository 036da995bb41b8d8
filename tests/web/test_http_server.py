import os
import pwd
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from http.client import HTTPConnection
from threading import Event

import httpx
import pytest

from streamidx import StreamidxError
from streamidx.web import guard, serve
from tests.faults.children import NOBODY, drop_privileges, in_child

JSON = {"Content-Type": "application/json"}


def connect(served):
    return socket.create_connection(("127.0.0.1", httpx.URL(served.url).port), timeout=30)


def test_a_daemon_that_serves_nothing_needs_no_fastapi():
    code = "import sys, streamidx.cli.daemon; sys.exit('fastapi' in sys.modules or 'uvicorn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_what_cannot_be_served_is_a_clear_error(served):
    for options, words in [
        ({"port": httpx.URL(served.url).port}, "the port is in use"),
        ({"port": 0, "host": "0.0.0.0"}, "needs a token"),
        ({"port": 0, "host": "::"}, "needs a token"),
        ({"port": 0, "token": ""}, "the token must be"),
        ({"port": 70_000}, "from 0 to 65535"),
    ]:
        with pytest.raises(StreamidxError, match=words), serve(served.index, served.funnel, **options):
            pass


def test_stopping_finishes_the_request_in_flight_and_frees_the_port(served, start):
    queued, submit = Event(), served.funnel.submit
    served.funnel.submit = lambda *batch, **options: queued.set() or submit(*batch, **options)
    with ThreadPoolExecutor(2) as pool:
        with served.index.transaction():
            posting = pool.submit(served.client.post, "/documents", json={"id": "last", "text": "owl"})
            assert queued.wait(30)
            stopping = pool.submit(served.stop)
            assert not wait([stopping], 0.4).done
        assert posting.result().json() == {"ids": ["last"]}
        stopping.result()
    assert start(port=httpx.URL(served.url).port).client.get("/documents/last").status_code == 200


def test_without_a_token_only_a_loopback_host_is_answered(client):
    for host in ["localhost", "LOCALHOST:80", "127.0.0.1:9", "[::1]:8750"]:
        assert client.get("/stats", headers={"Host": host}).status_code == 200
    for host in ["site.test", "localhost.site.test", "127.0.0.1.site.test:80", ""]:
        for path in ["/stats", "/"]:
            reply = client.get(path, headers={"Host": host})
            assert reply.status_code == 403 and "Host" in reply.json()["detail"]


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs to act as another Linux user")
def test_without_a_token_only_those_who_may_read_the_file_are_answered(served):
    def status():
        drop_privileges()
        with connect(served) as connection:
            connection.sendall(b"GET /documents/1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return int(connection.recv(4096).split()[1])

    connect(served).close()  # What that imports, the other user may not be allowed to.
    theirs, path = pwd.getpwuid(NOBODY).pw_gid, served.index.database.path
    for mode, owner, group, expected in [
        (0o600, 0, theirs, 403),
        (0o640, 0, 0, 403),
        (0o640, 0, theirs, 200),
        (0o600, NOBODY, 0, 200),
        (0o644, 0, 0, 200),
    ]:
        os.chown(path, owner, group)
        os.chmod(path, mode)
        assert in_child(status) == expected


def test_a_token_guards_everything_that_touches_the_index(start):
    client = start(token="sesame").client
    description = client.get("/openapi.json").json()
    assert description["security"] == [{"token": []}]
    for path, operations in description["paths"].items():
        for method in operations:
            assert client.request(method, path).status_code == (200 if path == "/health" else 401)
    assert client.get("/").status_code == client.get("/page/app.js").status_code == 200
    for wrong in [b"Bearer", b"Bearer sesam", b"Basic sesame", b"sesame", b"Bearer s\xe9same"]:
        reply = client.get("/stats", headers={"Authorization": wrong})
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert client.get("/stats", headers={"Authorization": "bearer sesame", "Host": "proxy.test"}).is_success


def test_other_sites_pages_can_neither_read_nor_write(served):
    client = served.client
    for media in ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data", None]:
        for path in ["/documents", "/search"]:
            reply = client.post(path, content=b'{"text": "x"}', headers=media and {"Content-Type": media})
            assert reply.status_code == 415 and "application/json" in reply.json()["detail"]
    origin = {"Origin": "http://site.test", "Access-Control-Request-Method": "POST"}
    for reply in [client.options("/documents", headers=origin), client.get("/", headers=origin)]:
        assert not any(name.startswith("access-control") for name in reply.headers)
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert "unsafe" not in reply.headers["Content-Security-Policy"]
    elsewhere = {"Sec-Fetch-Site": "cross-site"}
    assert client.get("/search?q=dog", headers=elsewhere).status_code == 403
    assert client.get("/", headers=elsewhere | {"Sec-Fetch-Dest": "document"}).status_code == 200
    assert client.get("/docs").status_code == client.get("/redoc").status_code == 404
    assert len(served.index) == 3


def test_a_body_declared_too_large_is_refused_unread(served):
    with connect(served) as connection:
        connection.sendall(
            b"POST /documents HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Content-Length: %d\r\n\r\n" % ((100 << 20) + 1)
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_the_body_limit_holds_for_chunked_uploads(served, monkeypatch):
    def post(size):
        chunks = iter([b'{"text": "owl"}', *[b" " * 1024] * 1023, b" " * (size - 15 - 1023 * 1024)])
        return served.client.post("/documents", content=chunks, headers=JSON)

    monkeypatch.setattr(guard, "MAX_BODY_BYTES", 1 << 20)
    monkeypatch.setattr(guard, "MAX_HELD_BYTES", 3 << 19)
    over = post((1 << 20) + 1)
    assert over.status_code == 413 and "limit of 1 MB" in over.json()["detail"]
    assert post(1 << 20).status_code == post(1 << 20).status_code == 200
    monkeypatch.setattr(guard, "MAX_HELD_BYTES", 1000)
    assert post(1 << 20).status_code == 503
    assert len(served.index) == 5


@pytest.mark.parametrize("chunked", [False, True])
def test_a_client_that_sends_all_before_it_listens_gets_its_413(served, monkeypatch, chunked):
    monkeypatch.setattr(guard, "MAX_BODY_BYTES", 1 << 20)
    parts = [b" " * (1 << 20)] * 32
    with closing(HTTPConnection("127.0.0.1", httpx.URL(served.url).port, timeout=30)) as connection:
        body = iter(parts) if chunked else b"".join(parts)
        connection.request("POST", "/documents", body, JSON | {"Connection": "close"})
        reply = connection.getresponse()
        assert reply.status == 413 and b"limit of 1 MB" in reply.read()


def test_an_upload_that_breaks_off_writes_nothing(served, caplog):
    with connect(served) as connection:
        connection.sendall(
            b"POST /documents HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-ndjson\r\n"
            b'Content-Length: 999\r\n\r\n{"text": "owl"}\n'
        )
        assert served.client.get("/health").json() == {"status": "ok"}
    served.stop()
    assert len(served.index) == 3 and not caplog.records


def test_headers_without_end_are_cut_off(served):
    with connect(served) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nX-Long: ")
        for _ in range(64):
            connection.sendall(b"x" * (1 << 20))
    assert served.client.get("/health").is_success


def test_a_wrong_method_lists_the_right_ones(client):
    reply = client.put("/documents")
    assert (reply.status_code, reply.headers["Allow"]) == (405, "DELETE, GET, PATCH, POST")
