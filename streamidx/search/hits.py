"""Ranked documents as `Hit`s, with the stored fields that were asked for."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from streamidx.records import Hit
from streamidx.search.scoring import Weights
from streamidx.search.work import Found
from streamidx.segments.reader import Reader
from streamidx.store import documents

if TYPE_CHECKING:
    from streamidx.analysis.snippets import Highlighter


def bare_hits(reader: Reader, found: Found) -> list[Hit]:
    """Ids and scores alone, which need no SQL."""
    return list(map(Hit, reader.ids(found.numbers), found.scores.tolist()))


def filled_hits(reader: Reader, found: Found, include: Collection[str]) -> tuple[list[Hit], list[Any]]:
    """Also each one's text, if that or a snippet is wanted."""
    with_text, with_metadata, with_label = "text" in include, "metadata" in include, "label" in include
    rows = documents.rows_at(
        reader.connection, reader.seqs(found.numbers).tolist(), with_text or "snippet" in include
    )
    texts = [content if type(content) is str else None for *_, content in rows]
    hits = [
        Hit(
            id,
            score,
            text if with_text else None,
            documents.parse_metadata(metadata) if with_metadata else None,
            label if with_label else None,
        )
        for (_, id, label, _, metadata, _), score, text in zip(
            rows, found.scores.tolist(), texts, strict=True
        )
    ]
    return hits, texts


def highlighter(reader: Reader, weights: Weights, query: str) -> "Highlighter":
    from streamidx.analysis.snippets import Highlighter

    terms = list(set(reader.analyzer(query)))
    sizes = weights.of(reader, reader.ids_of(terms)).tolist()
    return Highlighter(reader.analyzer, dict(zip(terms, sizes, strict=True)))
