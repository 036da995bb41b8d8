"""The other engines, each set up for speed. A document's id is its position in the corpus."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import tantivy

from bench import corpora
from bench.corpora import HAN

# The peers are given the standard analyzer's words: runs of letters and digits, less the article.
STOP_WORDS = ["a"]
words = re.compile(r"[^\W_]+").findall

_WORD_OR_HAN_RUN = re.compile(f"([{HAN}]+)|([^\\W_{HAN}]+)")


def segmented(text: str) -> str:
    """The words with spaces between. Chinese becomes characters and pairs, since no peer cuts it unaided."""
    tokens = []
    for run, word in _WORD_OR_HAN_RUN.findall(text.lower()):
        tokens += [*run, *map(str.__add__, run, run[1:])] if run else [word]
    return " ".join(token for token in tokens if token not in STOP_WORDS)


def any_word(query: str) -> str:
    """A query in FTS5's syntax."""
    return " OR ".join(f'"{word}"' for word in words(query))


class Tantivy:
    """Positions, ids in a fast field, no count of matches, and text stored.

    `cut` has each document's words, where tantivy cannot find them itself. It still stores the plain text.
    """

    def __init__(
        self, path: Path, *, threads: int = 1, heap: int = 256 << 20, cut: Sequence[str] | None = None
    ) -> None:
        schema = tantivy.SchemaBuilder()
        schema.add_integer_field("id", indexed=True, fast=True)
        schema.add_text_field("text", stored=cut is None, tokenizer_name="text")
        if cut is not None:
            schema.add_bytes_field("plain", stored=True)
        analyzer = (
            tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
            .filter(tantivy.Filter.lowercase())
            .filter(tantivy.Filter.custom_stopword(STOP_WORDS))
            .build()
        )
        self._cut = cut
        path.mkdir(exist_ok=True)
        self._index = tantivy.Index(schema.build(), str(path))
        self._index.register_tokenizer("text", analyzer)
        self._index.config_reader("manual")
        self._writer: tantivy.IndexWriter | None = None
        self._writer_options = (heap, threads)
        self.refresh()

    def write(self, documents: Iterable[tuple[int, str]], batch: int | None = None) -> None:
        self._writer = writer = self._writer or self._index.writer(*self._writer_options)
        for chunk in _batches(documents, batch):
            for id, text in chunk:
                document = tantivy.Document()
                document.add_integer("id", id)
                if self._cut is None:
                    document.add_text("text", text)
                else:
                    document.add_text("text", self._cut[id])
                    document.add_bytes("plain", text.encode())
                writer.add_document(document)
            writer.commit()

    def refresh(self) -> None:
        self._index.reload()
        self._searcher = self._index.searcher()

    def search(self, query: str, k: int = 10) -> tuple[list, list]:
        hits = self._top(query, k)
        ids = self._searcher.fast_field_values("id", [address for _, address in hits])
        return ids, [score for score, _ in hits]

    def texts(self, query: str) -> list[str]:
        return [self._searcher.doc(address).get_first("text") for _, address in self._top(query, 10)]

    def _top(self, query: str, k: int) -> list:
        # The parser would take a word with an underscore for a phrase.
        parsed = self._index.parse_query(query.replace("_", " "), ["text"])
        return self._searcher.search(parsed, k, count=False).hits

    def __len__(self) -> int:
        self.refresh()
        return self._searcher.num_docs

    def close(self) -> None:
        if self._writer:
            self._writer.wait_merging_threads()


class Fts5:
    """In WAL mode with `synchronous=FULL`, as streamidx is."""

    def __init__(self, path: Path, tokenizer: str = "unicode61") -> None:
        self._connection = sqlite3.connect(path)
        self._connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-262144;"
            f"CREATE VIRTUAL TABLE IF NOT EXISTS documents USING fts5(text, tokenize='{tokenizer}')"
        )

    def write(self, documents: Iterable[tuple[int, str]], batch: int | None = None) -> None:
        for chunk in _batches(documents, batch):
            with self._connection:
                self._connection.executemany("INSERT INTO documents(rowid, text) VALUES (?, ?)", chunk)

    def search(self, query: str) -> list[int]:
        sql = "SELECT rowid FROM documents WHERE documents MATCH ? ORDER BY rank LIMIT 10"
        return [id for (id,) in self._connection.execute(sql, [any_word(query)])]

    def __len__(self) -> int:
        return self._connection.execute("SELECT count(*) FROM documents_docsize").fetchone()[0]

    def close(self) -> None:
        self._connection.close()


class Bm25s:
    """Lucene's BM25 on the numba backend, all in memory."""

    def __init__(self, corpus: str) -> None:
        import bm25s

        def build(path: Path) -> None:
            tokens = bm25s.tokenize(
                list(texts_of(corpus)), token_pattern=r"[^\W_]+", stopwords=STOP_WORDS, show_progress=False
            )
            model = bm25s.BM25(k1=1.2, b=0.75, method="lucene", backend="numba")
            model.index(tokens, show_progress=False)
            model.save(path)

        self.model = bm25s.BM25.load(corpora.cached(f"bm25s-{version('bm25s')}-words-{corpus}", build))

    def search(self, query: str, k: int = 10) -> tuple[list, list]:
        positions, scores = self.model.retrieve([query.split()], k=k, show_progress=False)
        return positions[0].tolist(), scores[0].tolist()


def tantivy_folder(corpus: str) -> Path:
    """A cached index, written with the largest heap: the fewer its segments, the faster it is to search."""

    def build(path: Path) -> None:
        with closing(Tantivy(path, heap=4_000_000_000)) as engine:
            engine.write(enumerate(texts_of(corpus)))

    return corpora.cached(f"tantivy-{version('tantivy')}-positions-{corpus}", build)


def fts5_file(corpus: str) -> Path:
    def build(path: Path) -> None:
        with closing(Fts5(path)) as engine:
            engine.write(enumerate(texts_of(corpus)))

    return corpora.cached(f"fts5-{sqlite3.sqlite_version}-{corpus}.db", build)


def texts_of(corpus: str) -> Iterator[str]:
    """A corpus as the peers need it to find its words."""
    texts = corpora.stream(corpora.file(corpus))
    return map(segmented, texts) if corpus == "chinese" else texts


def _batches(items: Iterable, size: int | None) -> Iterator[Iterable]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), []) if size else iter([rest])
