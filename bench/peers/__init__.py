"""The other engines, each set up for speed. A document's id is its position in the corpus."""

from bench.peers.bm25s import Bm25s
from bench.peers.fts5 import Fts5, any_word, fts5_file
from bench.peers.inputs import segmented, texts_of, words
from bench.peers.tantivy import Tantivy, tantivy_folder

__all__ = [
    "Bm25s",
    "Fts5",
    "Tantivy",
    "any_word",
    "fts5_file",
    "segmented",
    "tantivy_folder",
    "texts_of",
    "words",
]
