"""Damage gives a right answer or a CorruptionError, `verify` names it, and `repair` mends it."""

import random
import sqlite3
import tracemalloc
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest

from bench.scenarios import crashes, damage, malformed
from streamidx import CorruptionError, Index, InputError, kernels
from streamidx.segments import backlog, rebuild
from streamidx.store import documents, pages, sources


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    damage.sample(path := tmp_path_factory.mktemp("sound") / "index.db")
    with Index(path) as index:
        answers = {name: read(index) for name, read in (damage.READS | damage.LOOK_UPS).items()}
    return path.read_bytes(), answers


@pytest.fixture
def expected(sound, path):
    path.write_bytes(sound[0])
    return sound[1]


def test_bits_flipped_anywhere_and_truncation(tmp_path):
    outcomes = damage.damage_repeatedly(tmp_path, 40)
    assert outcomes["repaired"] > 10 < outcomes.total() - outcomes["repaired"]


BLOBS = {"segment_data": "data", "state": "tokeniser manifest segments", "settings": "value"}
NUMBERS = {"state": "checksum generation rebuilt arrivals documents", "segment_data": "number checksum"}


@pytest.mark.parametrize(
    ("table", "change"),
    [
        *((t, f"{c} = substr({c}, 1, length({c}) - 1)") for t in BLOBS for c in BLOBS[t].split()),
        *((t, f"{c} = -1") for t in NUMBERS for c in NUMBERS[t].split()),
        ("state", "documents = 1 << 50"),
        *((table, None) for table in BLOBS | NUMBERS),
    ],
)
def test_damage_to_each_derived_value_is_found_and_repaired(path, expected, table, change):
    damaging = f"UPDATE {table} SET {change}" if change else f"DELETE FROM {table}"
    sql(path, f"{damaging} WHERE rowid = (SELECT min(rowid) FROM {table})")
    assert damage.judge(path, expected) == "repaired"


@pytest.mark.parametrize("table", ["segment_data", "sqlite_autoindex_documents_1", "state", "rejects"])
def test_a_page_of_noise_outside_the_documents_is_repaired(path, expected, table):
    ((page,),) = sql(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)
    with path.open("r+b") as file:
        file.seek((page - 1) * 16384)
        file.write(random.Random(0).randbytes(16384))
    assert damage.judge(path, expected) == "repaired"


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ("text = 'Red fox'", {"text": "Red fox"}),
        ("text = CAST(x'726564ff' AS TEXT)", {"text": "red\ufffd"}),
        ("text = NULL", {"text": ""}),
        ("""metadata = '{"year":2021}'""", {"metadata": {"year": 2021}}),
        ("""metadata = '{"year"'""", {"metadata": {"damaged": '{"year"'}}),
        ("label = 'wild'", {"label": "wild"}),
        ("added = 1 << 62", {"text": "red fox"}),
    ],
)
def test_an_altered_document_is_never_served_until_repair_reports_it(index, path, change, kept, caplog):
    index.add("red fox", id="a", metadata={"year": 2020}, label="pets")
    index.add("owl", id="b")
    sql(path, f"UPDATE documents SET {change} WHERE id = 'a'")
    for read in (lambda: index.get("a"), lambda: index.search("red"), lambda: list(index.documents())):
        with pytest.raises(CorruptionError):
            read()
    with pytest.raises(CorruptionError, match=r"'a'|UTF-8"):
        index.verify()
    assert index.get("b").text == "owl"
    assert index.repair() == ["a"]
    assert "'a'" in caplog.text
    assert {name: getattr(index.get("a"), name) for name in kept} == kept
    index.verify()


@pytest.mark.parametrize(("column", "value"), [(5, b"red"), (2, 0)])
def test_a_value_whose_type_has_changed_fails_the_checksum(column, value):
    row = [1, "a", None, 5, "{}", "red"]
    checksum = documents.checksum(*row)
    assert documents.is_sound(*row, checksum)
    row[column] = value
    assert not documents.is_sound(*row, checksum)


def test_a_damaged_index_of_ids_never_leads_to_another_document(path):
    with Index(path) as index:
        index.add_many({"id": id, "text": "red"} for id in ("first", "other", "wanted"))
    assert path.read_bytes().count(b"wanted\x03") == 1
    path.write_bytes(path.read_bytes().replace(b"wanted\x03", b"wanted\x02"))
    with Index(path) as index:
        relabel, replace = partial(index.update, label="x"), lambda id: index.add("fox", id=id)
        for use in (index.get, index.vector, index.delete, relabel, replace):
            with pytest.raises(CorruptionError):
                use("wanted")
        assert (index.repair(), len(index), index.get("wanted").text) == ([], 3, "red")


def test_repair_keeps_what_is_not_derived_and_other_handles_read_anew(index, path):
    index.add_many([{"id": "a", "text": "red fox"}, {"id": "b", "text": "owl"}, {"id": "c", "text": "den"}])
    index.delete("c")
    with index.transaction():
        index.sources.add_rejects([sources.Reject("in.jsonl", "line 3", "not JSON")])
    sql(path, "CREATE VIRTUAL TABLE mine USING fts5 (note)")
    sql(path, "INSERT INTO mine VALUES ('a note')")
    sql(path, "CREATE VIEW ids AS SELECT id FROM documents")
    added = index.get("a").added
    with Index(path, readonly=True) as other:
        assert other.df("owl") == 1
        sql(path, "UPDATE documents SET text = 'red' WHERE id = 'b'")
        index.repair()
        assert (other.df("owl"), other.df("red"), other.get("a").added) == (0, 2, added)
    assert sql(path, "SELECT reason, note FROM rejects, mine ('note')") == [("not JSON", "a note")]
    assert sql(path, "SELECT *, (SELECT count(*) FROM ids) FROM pragma_journal_mode") == [("wal", 2)]
    assert (index.stats().arrivals, index.expire(timedelta(0))) == (3, 2)


def test_repair_holds_a_little_of_the_text_at_a_time(index, monkeypatch):
    monkeypatch.setattr(rebuild, "BULK_BYTES", 40_000)
    monkeypatch.setattr(rebuild, "_CACHE_BYTES", 200_000)
    monkeypatch.setattr(backlog, "_MOST_BYTES", 40_000)
    monkeypatch.setattr(kernels, "mode", "compiled")
    index.add_many(f"w{n}" + " " * 10_000 for n in range(800))
    index.repair()
    tracemalloc.start()
    try:
        index.repair()
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


def test_repair_needs_the_text(path):
    with Index(path, store_text=False) as index, pytest.raises(InputError, match="store_text=False"):
        index.repair()


def test_a_malformed_page_or_manifest_with_a_right_checksum_is_refused_or_safe(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "mode", "compiled")
    outcomes = malformed.malform_repeatedly(tmp_path, 20)
    assert outcomes["refused by a call"] > 5


@pytest.mark.parametrize("term", [b"aard\0ark", b"aard\xc3ark"])
def test_a_malformed_term_and_tombstones_that_disagree_with_their_count_are_damage(path, term):
    with Index(path) as index:
        index.add_many({"id": n, "text": "aardvark", "metadata": {"title": "t"}} for n in range(8))
        index.delete(0)
    with closing(sqlite3.connect(path)) as connection, connection:
        rows = connection.execute("DELETE FROM segment_data RETURNING number, data").fetchall()
        rows = [(number, data.replace(b"aardvark", term)) for number, data in rows]
        tombstones = b"\1".ljust(8, b"\0")
        pages.write(connection, [(n, b"\xff" * 8 if data == tombstones else data) for n, data in rows])
    with Index(path) as index:
        with pytest.raises(CorruptionError, match="a term in its index"):
            index.keywords(1)
        with pytest.raises(CorruptionError, match="tombstones"):
            index.matrix()


def test_bits_flipped_in_a_file_of_format_1(tmp_path):
    assert damage.damage_repeatedly(tmp_path, 12, make=partial(crashes.format_1_file, number=0))["repaired"]
