"""A stretch of one document with a query's matches marked, so that a reader need not load all of it."""

from bisect import bisect_left
from typing import Any

import numpy as np

from streamidx.checks import whole_number
from streamidx.find import Request
from streamidx.find.finder import Finder
from streamidx.find.lexicon import Lexicon
from streamidx.records import Snippet
from streamidx.segments.reader import Reader
from streamidx.store import documents


def excerpt(
    reader: Reader, id: str | int, query: str, prefix: bool, at: int | None, size: int
) -> dict[str, Any]:
    """`size` characters around `at`, which by default is the first match of the best passage."""
    request, size = Request(query, prefix=prefix), whole_number("size", size)
    at = None if at is None else whole_number("at", at)
    numbers = np.array([reader.number_of(id)])
    document = documents.get(reader.connection, str(id))
    assert document is not None
    text, matches = document.text or "", []
    if text and request.query.strip():
        marker = Finder(Lexicon(reader), request).highlighter(numbers)
        matches = marker.matches(text)
        if at is None and matches:
            best = marker.snippet(text)
            at = best.start + (best.matches[0][0] if best.matches else 0)
    at = min(at or 0, len(text))
    start = max(0, min(at - size // 2, len(text) - size))
    end = min(len(text), start + size)
    first, last = bisect_left(matches, (start,)), bisect_left(matches, (end,))
    # A match is never cut: one that begins before the stretch is not marked, and one that ends after it is.
    end = max(end, matches[last - 1][1]) if last else end
    marked = [(a - start, b - start) for a, b in matches[first:last]]
    return {
        "id": document.id,
        "metadata": document.metadata,
        "label": document.label,
        "added": document.added,
        "snippet": None if document.text is None else Snippet(text[start:end], marked, start),
        "at": at,
        "length": len(text),
        "total": len(matches),
        "before": first,
        "previous": matches[first - 1][0] if first else None,
        "next": matches[last][0] if last < len(matches) else None,
    }
