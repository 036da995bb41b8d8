"""A format 1 file gives the answers that it gave, whether it is migrated, read-only or damaged."""

import io
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from bench.scenarios.crashes import FORK, frequent_merges
from bench.scenarios.daemons import daemon, wait_until
from streamidx import CorruptionError, Index, InputError, StorageError, StreamidxError
from streamidx.maintenance import upgrade
from streamidx.segments import backlog, segment
from streamidx.segments.settings import Settings
from tests.cli.running import printed
from tests.faults.children import Child, die, drop_privileges, in_child, read_only
from tests.store.format_1_files import LINES, answers, recorded, unpack


def sql(path, script):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return [connection.execute(statement).fetchall() for statement in script.split(";;")][-1]


def version(path):
    return sql(path, "PRAGMA user_version")[0][0]


def commit_as_the_old_release(name, path):
    later = unpack(name, path.with_name("later.db"))
    with closing(sqlite3.connect(later)) as source, closing(sqlite3.connect(path)) as target:
        source.backup(target)


@pytest.fixture(params=["1-text", "1-counts"])
def name(request, path):
    unpack(request.param, path)
    return request.param


def test_opening_for_writing_migrates_and_changes_no_answer(name, path, monkeypatch):
    monkeypatch.setattr(segment, "MOST_DOCUMENTS", 9)
    monkeypatch.setattr(backlog, "MOST_TOKENS", 40)
    terms = sql(path, "SELECT * FROM terms ORDER BY term")
    with Index(path, analyzer="english" if name == "1-text" else None) as index:
        assert (version(path), answers(index)) == (2, recorded(name))
        assert sql(path, "SELECT * FROM terms ORDER BY term") == terms
        with index.readers.open() as reader:
            titles = sum("title" in document.metadata for document in index.documents())
            assert reader.snapshot.manifest.tokens[1] >= titles > 0
        index.verify()
        index.update(next(index.documents()).id, metadata={"title": "Another"})
        index.expire(keep_last=5)
        index.add("red fox")
        index.verify()


def test_fields_can_be_chosen_and_a_refused_opening_changes_nothing(name, path):
    with pytest.raises(InputError, match="cannot be opened with"):
        Index(path, analyzer="char")
    assert version(path) == 1
    for readonly in (True, False):
        with Index(path, fields={"year": 2}, readonly=readonly) as index:
            assert index.stats().fields == {"year": 2}


def test_a_read_only_handle_changes_nothing_and_leaves_nothing(name, path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path_factory.mktemp("temporary")))
    before = path.read_bytes()
    with Index(path, readonly=True) as index:
        assert answers(index) == recorded(name) == in_child(lambda: answers(index))
        index.verify()
        with pytest.raises(StreamidxError, match="read-only"):
            index.add("red")
    Index(":memory:").close()  # The child ended without closing.
    assert (path.read_bytes(), list(path.parent.iterdir()), list(temporary.iterdir())) == (before, [path], [])


def test_a_read_only_handle_sees_later_commits_before_and_after_a_migration(name, path):
    with frequent_merges(), Index(path, readonly=True) as index:
        assert answers(index) == recorded(name)
        with index.readers.open() as earlier:
            commit_as_the_old_release(f"{name}-later", path)
            with ThreadPoolExecutor(3) as threads:
                assert list(threads.map(answers, [index] * 3)) == [recorded(f"{name}-later")] * 3
            ids = [id for numbers, _ in earlier.scan() for id in earlier.ids(numbers)]
            assert ids == recorded(name)["matrix"][0]
        index.verify()
        with Index(path) as writer:
            assert answers(index) == recorded(f"{name}-later")
            writer.add("a zebra", id="new")
            assert (index.search("zebra")[0].id, answers(index)) == ("new", answers(writer))
        index.verify()


def test_a_file_that_cannot_be_written_is_read_by_any_handle():
    def read():
        drop_privileges()
        with Index(path) as index:
            with pytest.raises(StorageError, match="Permission denied"):
                index.add("owl")
            return answers(index)

    with tempfile.TemporaryDirectory() as folder:
        with Index(path := unpack("1-text", Path(folder, "index.db")), readonly=True) as index:
            answers(index)  # The other user may not be allowed to import anything.
        with read_only(path.parent):
            assert in_child(read) == recorded("1-text")


def test_a_file_whose_header_forbids_writing_is_still_read(path):
    content = bytearray(unpack("1-text", path).read_bytes())
    content[18] = 3
    path.write_bytes(content)
    with Index(path) as index:
        assert (len(index), version(path)) == (len(recorded("1-text")["documents"]), 1)


def test_a_killed_migration_leaves_format_1_and_several_at_once_make_one(name, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(upgrade, "check_count", lambda *_: die())
        (child := Child(lambda: Index(path))).process.join()
    assert (child.process.exitcode, version(path)) == (-9, 1)
    ((generation,),), together = sql(path, "SELECT generation FROM state"), FORK.Barrier(3)

    def migrate():
        together.wait(60)
        with Index(path) as index:
            return index.stats().generation, answers(index)

    children = [Child(migrate) for _ in range(3)]
    assert [child.result() for child in children] == [(generation + 1, recorded(name))] * 3


def test_a_terminal_gets_a_progress_bar(path, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    Index(unpack("1-text", path)).close()
    assert "Upgrading" not in screen.getvalue()
    screen.isatty = lambda: True
    Index(unpack("1-text", path)).close()
    assert "Upgrading: 100%" in screen.getvalue()


OWN = """
    CREATE TABLE pages (url, size, double AS (2 * size));; INSERT INTO pages VALUES ('a.html', 2);;
    CREATE TABLE arrivals (flight);; INSERT INTO arrivals VALUES ('LH1');; CREATE TABLE home (town);;
    CREATE VIEW common AS SELECT term FROM terms WHERE df > 5;;
    CREATE VIEW size AS SELECT documents FROM state;;
    CREATE VIEW broken AS SELECT * FROM nowhere;; CREATE INDEX by_label ON documents (label);;
    CREATE TRIGGER note AFTER INSERT ON documents BEGIN INSERT INTO home VALUES (new.id); END
"""


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_users_own_tables_views_and_triggers_survive(name, path, is_damaged):
    sql(path, OWN + ";; UPDATE documents SET label = 'c' WHERE id = 'd7'" * is_damaged)
    objects = "SELECT sql FROM sqlite_master WHERE sql NOT LIKE '%STRICT' AND tbl_name NOT IN "
    objects += "('terms', 'tombstones')"
    before, common = set(sql(path, objects)), sql(path, "SELECT * FROM common ORDER BY 1")
    with Index(path) as index:
        if is_damaged:
            assert index.repair() == ["d7"]
        index.delete(index.add("red", id="new"))
        index.compact()
        assert sql(path, "SELECT * FROM pages, arrivals, home, size") == [
            ("a.html", 2, 4, "LH1", "new", len(index))
        ]
    assert before <= set(sql(path, objects))
    assert sql(path, "SELECT * FROM common ORDER BY 1") == common != []


@pytest.mark.parametrize(
    ("change", "altered", "lost"),
    [
        ("UPDATE documents SET metadata = '{}' WHERE id = 'd7'", ["d7"], 0),
        ("DELETE FROM documents WHERE id = 'd7'", [], 1),
        ("UPDATE state SET documents = 1", [], 0),
        ("DROP VIEW terms", [], 0),
    ],
)
def test_a_damaged_file_is_left_alone_until_it_is_repaired(name, path, change, altered, lost):
    sql(path, change)
    with Index(path) as index, Index(path, readonly=True) as other:
        for use in (other.verify, lambda: index.add("red"), lambda: index.backup(path.with_name("copy"))):
            with pytest.raises(CorruptionError, match="--repair"):
                use()
        assert (version(path), index.repair()) == (1, altered)
        assert len(other) == len(recorded(name)["documents"]) - lost
        other.verify()
        index.add("red")
    assert not sql(path, "SELECT * FROM sqlite_master WHERE name = 'tombstones'")


@pytest.mark.parametrize("change", ["UPDATE segment_data SET numbers = x'00'", "DELETE FROM segment_data"])
def test_damaged_counts_matter_only_without_the_text(name, path, change):
    sql(path, change)
    with Index(path, readonly=True) as index, pytest.raises(CorruptionError):
        index.verify()
    with Index(path) as index:
        if name == "1-text":
            assert answers(index) == recorded(name)
        else:
            with pytest.raises(CorruptionError, match="beyond repair"):
                index.repair()
            assert (version(path), len(list(index.documents()))) == (1, len(recorded(name)["documents"]))


@pytest.mark.parametrize("readonly", [True, False])
def test_counts_of_another_stemmer_are_made_anew_or_keep_its_name(name, path, readonly, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Settings, "tokeniser", "stemmer 99")
        with Index(path, readonly=readonly) as index:
            if name == "1-text":
                assert answers(index) == recorded(name)
            else:
                with pytest.raises(StreamidxError, match=r"stemmer 99.*store_text=False"):
                    index.search("dogs")
    with Index(path) as index:
        assert answers(index) == recorded(name)


def test_neither_a_backup_of_format_1_nor_the_migrated_file_holds_a_deleted_document(name, path):
    assert b"zqx" in path.read_bytes()
    with Index(path, readonly=True) as index:
        index.backup(copy := path.with_name("copy.db"))
    assert sorted(path.parent.iterdir()) == [copy, path]
    with Index(copy, readonly=True) as index:
        assert answers(index) == recorded(name)
    with Index(path) as index:
        index.compact()
    assert b"zqx" not in copy.read_bytes() + path.read_bytes()


def test_fixed_columns_stay_where_they_were(path):
    from streamidx.sklearn import StreamingTfidfVectorizer

    vectorizer = StreamingTfidfVectorizer(n_features=8, path=unpack("1-columns", path))
    terms = [term for (term,) in sql(path, "SELECT term FROM columns ORDER BY number")]
    assert (vectorizer.transform(terms).indices.tolist(), version(path)) == ([0, 1, 2, 3], 1)
    assert vectorizer.partial_fit(["bee"]).transform([*terms, "bee"]).indices.tolist() == [0, 1, 2, 3, 4]


def test_a_tailed_file_goes_on_from_its_position_and_rejects_stay(path):
    assert [reject["place"] for reject in printed("rejects", unpack("1-tailed", path))] == ["line 6"]
    path.with_name("log.jsonl").write_text(LINES + '{"text": "one more"}\n')
    with daemon(path, "--tail", "log.jsonl", "--no-http"), Index(path, readonly=True) as index:
        wait_until(lambda: index.search("more"))
        assert (len(index), index.df("log"), version(path)) == (6, 5, 2)
    assert len(printed("rejects", path)) == 1
