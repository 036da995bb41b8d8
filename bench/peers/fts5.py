"""SQLite's own full-text search."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from bench.harness import corpora
from bench.peers.inputs import batches, texts_of, words


class Fts5:
    """In WAL mode with `synchronous=FULL`, as streamidx is."""

    def __init__(self, path: Path, tokenizer: str = "unicode61") -> None:
        self._connection = sqlite3.connect(path)
        self._connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-262144;"
            f"CREATE VIRTUAL TABLE IF NOT EXISTS documents USING fts5(text, tokenize='{tokenizer}')"
        )

    def write(self, documents: Iterable[tuple[int, str]], batch: int | None = None) -> None:
        for chunk in batches(documents, batch):
            with self._connection:
                self._connection.executemany("INSERT INTO documents(rowid, text) VALUES (?, ?)", chunk)

    def search(self, query: str) -> list[int]:
        sql = "SELECT rowid FROM documents WHERE documents MATCH ? ORDER BY rank LIMIT 10"
        return [id for (id,) in self._connection.execute(sql, [any_word(query)])]

    def __len__(self) -> int:
        return self._connection.execute("SELECT count(*) FROM documents_docsize").fetchone()[0]

    def close(self) -> None:
        self._connection.close()


def any_word(query: str) -> str:
    """A query in FTS5's syntax."""
    return " OR ".join(f'"{word}"' for word in words(query))


def fts5_file(corpus: str) -> Path:
    def build(path: Path) -> None:
        with closing(Fts5(path)) as engine:
            engine.write(enumerate(texts_of(corpus)))

    return corpora.cached(f"fts5-{sqlite3.sqlite_version}-{corpus}.db", build)
