"""tantivy, through its Python binding."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import tantivy

from bench.harness import corpora
from bench.peers.inputs import STOP_WORDS, batches, texts_of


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
        for chunk in batches(documents, batch):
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


def tantivy_folder(corpus: str) -> Path:
    """A cached index, written with the largest heap: the fewer its segments, the faster it is to search."""

    def build(path: Path) -> None:
        with closing(Tantivy(path, heap=4_000_000_000)) as engine:
            engine.write(enumerate(texts_of(corpus)))

    return corpora.cached(f"tantivy-{version('tantivy')}-positions-{corpus}", build)
