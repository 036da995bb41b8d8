"""bm25s, a static index of precomputed scores."""

from importlib.metadata import version
from pathlib import Path

from bench.harness import corpora
from bench.peers.inputs import STOP_WORDS, texts_of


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
