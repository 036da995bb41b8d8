"""A file of each released format must open, and answer as scikit-learn did when it was made.

`python -m tests.store.test_format` writes the files for today's format. Never rewrite a released one.
"""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from bench.scenarios.crashes import frequent_merges, write
from streamidx import Index, Weighting
from streamidx.segments.segment import DELETED
from streamidx.store import schema
from tests.oracle import Fit, assert_top

FOLDER = Path(__file__).parent / "formats"
QUERIES = ("w1 w2 w3", "café fox", "step")


def make():
    with tempfile.TemporaryDirectory() as folder, frequent_merges():
        with Index(
            path := Path(folder, "index.db"), analyzer="sklearn", weighting=Weighting(tf="log")
        ) as index:
            for step in range(1, 8):
                write(index, step)
            index.add("café " * 300 + "fox", id="猫", metadata={"year": 2020, "tags": ["a"]}, label="pets")
            index.add("", id="empty")
            index.delete(next(index.documents()).id)
            with index.readers.open() as reader:
                assert reader.snapshot.segments[:, DELETED].any()
            documents = [[d.id, d.text, d.metadata, d.label] for d in index.documents()]
            fit = Fit({id: text for id, text, *_ in documents}, index.weighting, index.analyzer)
        (FOLDER / f"{schema.VERSION}.db.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    answers = {"documents": documents, "terms": fit.terms, "scores": {q: fit.scores(q) for q in QUERIES}}
    (FOLDER / f"{schema.VERSION}.json").write_text(json.dumps(answers) + "\n")


def layout(path):
    with closing(sqlite3.connect(path)) as connection:
        return sorted(
            connection.execute("SELECT name, sql FROM sqlite_master WHERE name NOT GLOB '*sqlite_*'")
        )


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_a_saved_file_answers_as_it_did_and_takes_writes(path, tmp_path, version):
    path.write_bytes(gzip.decompress((FOLDER / f"{version}.db.gz").read_bytes()))
    expected = json.loads((FOLDER / f"{version}.json").read_text())
    with Index(path) as index:
        assert [[d.id, d.text, d.metadata, d.label] for d in index.documents()] == expected["documents"]
        assert index.matrix().terms == expected["terms"]
        for query, scores in expected["scores"].items():
            assert_top(index.search(query), scores, 10)
        index.add("red fox", id="猫")
        index.compact()
        index.verify()
    Index(tmp_path / "new.db").close()
    assert layout(path) == layout(tmp_path / "new.db"), "a change of format needs a migration"


if __name__ == "__main__":
    make()
