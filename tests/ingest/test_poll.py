"""Following a table, and telling databases apart, on SQLite and on a real PostgreSQL."""

import logging
import os
import threading

import pytest
import sqlalchemy

from bench.scenarios import servers
from bench.scenarios.daemons import kill_repeatedly, wait_until
from streamidx import InputError
from streamidx.ingest.daemon.sink import Sink
from streamidx.ingest.funnel import Funnel
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.sources import table
from streamidx.ingest.sources.table import Poll, PolledTable
from tests.cli.running import error, printed
from tests.ingest.rejects import rejects_of

QUERY = "SELECT * FROM posts"


@pytest.fixture(scope="module")
def server():
    if os.name != "posix" or not (programs := servers.postgres_programs()):
        pytest.skip("PostgreSQL is not installed")
    with servers.postgres(programs) as server:
        yield server


class App:
    """A database with a table of posts."""

    def __init__(self, url):
        self.url, self.engine = url, sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        self("DROP TABLE IF EXISTS posts", "CREATE TABLE posts (id INTEGER, text TEXT, updated TIMESTAMP)")

    def __call__(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def post(self, *rows):
        self(*map(insert, rows))


def insert(row):
    return "INSERT INTO posts VALUES ({}, '{}', '2024-01-{:02} 00:00:00')".format(*row)


@pytest.fixture(params=["sqlite", "postgresql"])
def app(request, tmp_path):
    is_sqlite = request.param == "sqlite"
    return App(
        f"sqlite:///{tmp_path}/app.db?timeout=60" if is_sqlite else request.getfixturevalue("server").url
    )


@pytest.fixture
def start(index):
    started = []

    def start(app, query=QUERY, cursor="updated", **options):
        started.append(PolledTable(index, Poll(app.url, query, cursor), ReadOptions(**options)))
        return started[-1]

    yield start
    for source in started:
        source.close()


@pytest.fixture
def polled(index, sink):
    def polled(source, look="_all"):
        """The texts after one look of that kind."""
        for name in ("_all", "_latest", "_new"):
            getattr(source, name).due = 0 if name == look else float("inf")
        sink.drain(source)
        return sorted(document.text for document in index.documents())

    return polled


def test_new_updated_tied_and_late_rows(app, start, polled, monkeypatch):
    monkeypatch.setattr(table, "LATEST_ROWS", 3)
    app.post((1, "one", 10), (2, "two", 20))
    source = start(app)
    assert polled(source) == ["one", "two"]
    app.post((3, "three", 21))
    app("UPDATE posts SET text = 'uno', updated = '2024-01-22 00:00:00' WHERE id = 1")
    assert polled(source, "_new") == ["three", "two", "uno"]
    app.post((4, "tied", 22), (5, "late", 20), (6, "very late", 1))
    app("INSERT INTO posts VALUES (7, 'undated', NULL)", "UPDATE posts SET text = 'drei' WHERE id = 3")
    assert polled(source, "_latest") == ["drei", "late", "tied", "two", "uno"]
    assert polled(source) == ["drei", "late", "tied", "two", "undated", "uno", "very late"]


def test_a_row_is_read_once_even_if_its_document_is_deleted(app, start, polled, index):
    app.post((1, "one", 1), ("NULL", "twin", 1), ("NULL", "twin", 1))
    assert polled(start(app)) == ["one", "twin", "twin"]
    index.delete("1")
    app.post(("NULL", "twin", 1))
    assert polled(start(app)) == ["twin"] * 3
    app("DELETE FROM posts")
    assert polled(start(app)) == ["twin"] * 3
    assert not any(list(index.sources.polled_keys(name)) for name in index.sources.names())


def test_add_and_poll_of_one_query_agree(app, start, polled, index):
    app.post((1, "one", 1), ("NULL", "twin", 1))
    printed("add", index.database.path, app.url, "--query", QUERY)
    app.post(("NULL", "twin", 1))
    assert polled(start(app)) == ["one", "twin", "twin"]
    assert printed("add", index.database.path, app.url, "--query", QUERY, "--prune")["unchanged"] == 3


def test_a_query_is_taken_as_typed(app, start, polled):
    app.post((1, "50", 1))
    query = """SELECT id AS "Key", text || '% :off' AS body, updated AS "Last Edit" FROM posts -- all\n;"""
    source = start(app, query, "last edit", text=("body",), id="key")
    assert polled(source) == ["50% :off"]
    app.post((1, "60", 2))
    assert polled(source, "_new") == ["60% :off"]


def test_a_bad_row_is_set_aside_once(app, start, polled, index):
    index.add("other", id="x")
    with index.transaction():
        index.sources.take_over(["x"], index.sources.number("a.csv"))
    app.post((1, "one", 1))
    for _ in range(2):
        assert polled(start(app, "SELECT 'x' AS id, text, updated FROM posts")) == ["other"]
    (reject,) = rejects_of(index)
    assert reject.place == "id 'x'" and "came from a.csv" in reject.reason


def test_a_skipped_duplicate_is_logged_by_its_id(tmp_path, start, index, caplog):
    caplog.set_level(logging.INFO)
    (app := App(f"sqlite:///{tmp_path}/app.db")).post((7, "red fox", 1), (8, "red fox", 2))
    with Funnel(index, skip_duplicates=0.9) as funnel:
        Sink(funnel, threading.Event()).drain(start(app))
    assert "id '8': 1.000 like '7'" in caplog.text


@pytest.mark.parametrize(
    ("query", "cursor", "cause"),
    [
        ("SELECT * FROM typo", "updated", "typo"),
        (QUERY, "typo", "--cursor"),
        ("SELECT 1 AS n", "n", "--text"),
    ],
)
def test_a_mistake_ends_the_daemon_with_its_cause(app, start, sink, query, cursor, cause):
    with pytest.raises(InputError, match=cause):
        sink.drain(start(app, query, cursor))


def test_an_open_transaction_a_restart_and_a_new_column(server, start, sink, index, caplog):
    app = App(server.url.replace("me@", "me:hunter2@"))
    thread = threading.Thread(target=sink.follow, args=(start(app),))
    thread.start()
    try:
        with app.engine.begin() as slow:
            slow.exec_driver_sql(insert((1, "slow", 2)))
            app.post((0, "first", 1), (2, "quick", 3))
            wait_until(lambda: "2" in index)
        wait_until(lambda: "1" in index)
        server.stop()
        wait_until(lambda: "will keep trying" in caplog.text)
        server.start()
        app("ALTER TABLE posts ADD year INTEGER", "INSERT INTO posts VALUES (3, 'back', now(), 2024)")
        wait_until(lambda: "3" in index)
    finally:
        sink.stop.set()
        thread.join()
    assert index.get("3").metadata["year"] == 2024
    assert "hunter2" not in caplog.text + str(index.sources.locations())


def test_two_schemas_of_one_server_are_two_sources(server, tmp_path):
    def add(url):
        return printed("add", tmp_path / "x.db", url, "--query", "SELECT text FROM posts", "--prune")

    app = App(server.url)
    for name in ("eu", "us"):
        app(f"CREATE ROLE {name} LOGIN SUPERUSER", f"CREATE SCHEMA {name}")
        app(f"CREATE TABLE {name}.posts AS SELECT '{name}' AS text")
    by_path = [f"{server.url}&options=-csearch_path%3D{name}" for name in ("eu", "us")]
    by_user = [server.url.replace("me@", f"{name}@") for name in ("eu", "us")]
    for url in by_path + by_user:
        assert (add(url)["removed"], add(url)["unchanged"]) == (0, 1)
    assert add(by_path[0].replace("me@", "us:changed@") + "&connect_timeout=9")["unchanged"] == 1
    message = error("add", tmp_path / "x.db", server.url.replace("me@", "nobody:hunter2@"), "--query", QUERY)
    assert "does not exist" in message and "hunter2" not in message


def test_kills_lose_and_double_nothing(app, tmp_path):
    assert kill_repeatedly(tmp_path, 2, 1, feed := servers.BusyTable(app.url, seed=1)) == (0, 0)
    assert feed.texts()
