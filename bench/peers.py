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

words = re.compile(r"\w\w+").findall

_WORD_OR_HAN_RUN = re.compile(f"([{HAN}]+)|([^\\W{HAN}]{{2,}})")


def segmented(text: str) -> str:
    """Chinese as characters and pairs with spaces between, since no peer finds its words unaided."""
    tokens = []
    for run, word in _WORD_OR_HAN_RUN.findall(text):
        tokens += [*run, *map(str.__add__, run, run[1:])] if run else [word]
    return " ".join(tokens)


def any_word(query: str) -> str:
    """A query in FTS5's syntax."""
    return " OR ".join(f'"{word}"' for word in words(query))


class Tantivy:
    """Frequencies without positions, ids in a fast field, no count of matches, and text stored."""

    def __init__(self, path: Path, *, threads: int = 1, heap: int = 256 << 20, pairs: bool = False) -> None:
        schema = tantivy.SchemaBuilder()
        schema.add_integer_field("id", indexed=True, fast=True)
        schema.add_text_field("text", stored=True, index_option="freq", tokenizer_name="text")
        tokenizer = tantivy.Tokenizer.ngram(1, 2) if pairs else tantivy.Tokenizer.simple()
        analyzer = tantivy.TextAnalyzerBuilder(tokenizer).filter(tantivy.Filter.lowercase()).build()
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
                document.add_text("text", text)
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
            pattern = r"\w+" if corpus == "chinese" else r"\w\w+"
            tokens = bm25s.tokenize(
                _texts(corpus), token_pattern=pattern, stopwords=None, show_progress=False
            )
            model = bm25s.BM25(k1=1.2, b=0.75, method="lucene", backend="numba")
            model.index(tokens, show_progress=False)
            model.save(path)

        self.model = bm25s.BM25.load(corpora.cached(f"bm25s-{version('bm25s')}-{corpus}", build))

    def search(self, query: str, k: int = 10) -> tuple[list, list]:
        positions, scores = self.model.retrieve([query.split()], k=k, show_progress=False)
        return positions[0].tolist(), scores[0].tolist()


def tantivy_folder(corpus: str) -> Path:
    """A cached index in one segment, which is the fastest to search."""

    def build(path: Path) -> None:
        with closing(Tantivy(path, heap=2 << 30)) as engine:
            engine.write(enumerate(_texts(corpus)))

    return corpora.cached(f"tantivy-{version('tantivy')}-{corpus}", build)


def _texts(corpus: str) -> Sequence[str]:
    texts = corpora.load(corpus)
    return list(map(segmented, texts)) if corpus == "chinese" else texts


def _batches(items: Iterable, size: int | None) -> Iterator[Iterable]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), []) if size else iter([rest])
