import csv
import gzip
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import load_npz
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from streamidx import Index, InputError, StorageError, Weighting
from streamidx.export import formats as export
from streamidx.export.spreadsheet import csv_lines
from streamidx.store import documents

TEXTS = {"1": "My dog ate my homework.", "2": "", "猫": "My cat ate the sandwich.", "4": "the dog, the end"}
NAMES = ["out.jsonl", "out.csv", "out.npz", "out.db"]


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index("index.db") as index:
        index.add("deleted words", id="gone")
        index.add_many({"id": id, "text": text, "metadata": {"n": len(text)}} for id, text in TEXTS.items())
        index.delete("gone")
        yield index


def select(statement):
    with closing(sqlite3.connect("out.db")) as connection:
        return connection.execute(statement).fetchall()


def test_json_lines_are_the_documents(index):
    assert index.export("OUT.JSONL.GZ") == 4
    records = [json.loads(line) for line in gzip.decompress(Path("OUT.JSONL.GZ").read_bytes()).splitlines()]
    assert [list(record) for record in records] == [["id", "text", "metadata", "label", "added"]] * 4
    with Index(":memory:") as copy:
        copy.add_many(records)
        assert copy.search("the dog") == index.search("the dog")


def test_csv_has_a_column_for_each_field(index):
    index.add(
        "=1+1", id="5", metadata={"text": "inner", "=x": [1], "n": -2, "metadata.text": True}, label="a"
    )
    index.export("out.csv")
    with open("out.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows[:4]] == list(TEXTS.values())
    del rows[4]["added"]
    assert rows[4] == {
        "id": "5", "text": "'=1+1", "label": "a", "n": "-2",
        "metadata.metadata.text": "inner", "'=x": "[1]", "metadata.text": "true",
    }  # fmt: skip


@pytest.mark.parametrize("text", ["=1", "+1", "-1+1", "@A1", "\t=1", "\r=1", "  =1", "\n=1", "＝1"])
def test_no_cell_is_a_formula(text):
    assert list(csv.reader(csv_lines([text, "n"], [[text, -1.5]]))) == [
        [f"'{text}", "n"],
        [f"'{text}", "-1.5"],
    ]


def test_the_matrix_is_scikit_learns(index):
    index.export("out.npz", weighting=Weighting(tf="log", min_df=2))
    oracle = TfidfVectorizer(sublinear_tf=True, min_df=2)
    np.testing.assert_allclose(load_npz("out.npz").toarray(), oracle.fit_transform(TEXTS.values()).toarray())
    with np.load("out.npz", allow_pickle=False) as file:
        assert file["ids"].tolist() == list(TEXTS)
        assert file["terms"].tolist() == oracle.get_feature_names_out().tolist()


def test_one_huge_term_does_not_pad_all_the_others(index, monkeypatch):
    monkeypatch.setattr(export, "MOST_PADDED_BYTES", 10_000)
    index.add("x" * 2000 + "".join(f" w{n}" for n in range(100)))
    index.export("out.npz")
    with np.load("out.npz", allow_pickle=False) as file:
        assert "terms" not in file and json.loads(file["terms_json"].item()) == index.matrix().terms


def test_the_tables_are_scikit_learns(index):
    index.export("out.db", weighting=Weighting(max_df=1))
    counter, weigher = CountVectorizer(), TfidfVectorizer(max_df=1)
    counts, weights = counter.fit_transform(TEXTS.values()), weigher.fit_transform(TEXTS.values())
    expected = {
        (id, term): (
            counts[row, column],
            pytest.approx(weights[row, weigher.vocabulary_[term]] if term in weigher.vocabulary_ else 0),
        )
        for row, id in enumerate(TEXTS)
        for term, column in counter.vocabulary_.items()
        if counts[row, column]
    }
    rows = select("SELECT document, term, count, weight FROM weights")
    assert len(rows) == len(expected) and {row[:2]: row[2:] for row in rows} == expected
    assert select("SELECT term, df FROM terms ORDER BY 1") == select(
        "SELECT term, count(*) FROM weights GROUP BY 1"
    )
    assert dict(select("SELECT id, text FROM documents")) == TEXTS
    assert select("PRAGMA foreign_key_check") == []


def test_a_commit_during_an_export_is_not_in_it(index, monkeypatch):
    scan = documents.scan

    def scan_after_a_commit(connection):
        with Index("index.db") as other:
            other.add("late words", id="late")
            other.delete("1")
        return scan(connection)

    monkeypatch.setattr(documents, "scan", scan_after_a_commit)
    assert index.export("out.db") == 4
    assert dict(select("SELECT id, text FROM documents")) == TEXTS
    assert {id for (id,) in select("SELECT document FROM weights")} == {"1", "猫", "4"}
    assert "late" in index


def test_an_empty_index(index):
    with Index(":memory:") as empty:
        assert [empty.export(name) for name in NAMES] == [0] * 4
    assert load_npz("out.npz").shape == (0, 0) and select("SELECT * FROM weights") == []


def test_weights_need_no_text(index):
    with Index(":memory:", store_text=False) as bare:
        bare.add("red fox")
        assert bare.export("out.npz") == bare.export("out.db") == 1
        with pytest.raises(InputError, match="store_text"):
            bare.export("out.jsonl")


@pytest.mark.parametrize("name", NAMES)
def test_a_failed_export_leaves_the_older_one(index, name):
    resource = pytest.importorskip("resource")
    index.export(name)
    os.chmod(name, 0o600)
    index.add(" ".join(f"w{n}" for n in range(300)))
    older, files = Path(name).read_bytes(), sorted(os.listdir())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(StorageError, match=f"cannot write {name}"):
            index.export(name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (Path(name).read_bytes(), sorted(os.listdir())) == (older, files)
    assert index.export(name) == 5
    assert Path(name).read_bytes() != older and os.stat(name).st_mode & 0o777 == 0o600


def test_no_index_or_foreign_database_is_overwritten(index):
    os.symlink("index.db", "link.jsonl")
    os.link("index.db", "twin.jsonl")
    Index("closed.db").close()
    select("CREATE TABLE precious (x)")
    os.mkdir("folder")
    with Index("open.db"):
        for name in [
            "index.db",
            "./index.db-wal",
            "index.db-lock",
            "link.jsonl",
            "twin.jsonl",
            "closed.db",
            "open.db",
            "out.db",
            "folder",
        ]:
            with pytest.raises(InputError, match=name):
                index.export(name, format="jsonl")
    index.verify()
    assert select("SELECT * FROM precious") == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"path": "out.xlsx"}, "one of .jsonl"),
        ({"path": "out", "format": "xml"}, "unknown format"),
        ({"path": "out.csv", "weighting": Weighting()}, "holds no weights"),
        ({"path": None}, "path"),
    ],
)
def test_an_unclear_request_is_refused(index, arguments, cause):
    with pytest.raises(InputError, match=cause):
        index.export(**arguments)
    assert not list(Path().glob("out*"))
