"""The terms that mark some documents off from the rest, by the log-likelihood ratio (Dunning, 1993)."""

from typing import Any

import numpy as np

from streamidx.arrays import F64, I64, U32
from streamidx.find import matching_query
from streamidx.kernels import INDEX, kernel
from streamidx.search import collectors
from streamidx.search.options import Options
from streamidx.search.restrictions import restrictions
from streamidx.search.tree import And
from streamidx.segments.cache import MISSED, Pages, can_look_ahead, fetch_piece
from streamidx.segments.layout import start_of
from streamidx.segments.reader import Reader
from streamidx.segments.rows import read_token
from streamidx.segments.segment import PLACE, PLACE_BITS, ROW_BOUNDS, ROWS, record_span

_DONE, _DISTINCT = range(2)


def trending(reader: Reader, query: str, k: int, where: Any) -> list[tuple[str, float]]:
    options = Options(k, where=where)
    parts = matching_query(reader, query), *restrictions(reader, options)
    k, numbers = options.k, collectors.all_matches(reader, And(parts))
    chosen, rest = len(numbers), reader.snapshot.manifest.documents - len(numbers)
    if not (k and chosen and rest):
        return []
    ids, inside = _document_frequencies(reader, numbers)
    outside = reader.df(ids) - inside
    # What is no term of a text has a negative df. One in most of the rest, as "the", marks nothing.
    kept = np.flatnonzero((outside >= 0) & (2 * outside <= rest) & (inside * rest > outside * chosen))
    scores = log_likelihood_ratio(inside[kept], outside[kept], chosen, rest)
    best = scores >= (np.partition(scores, -k)[-k] if k < len(scores) else -np.inf)
    found = zip(reader.terms(ids[kept[best]]), scores[best].tolist(), strict=True)
    return sorted(found, key=lambda pair: (-pair[1], pair[0]))[:k]


def log_likelihood_ratio(inside: I64, outside: I64, chosen: int, rest: int) -> F64:
    """G² of each term's table of documents: with it or without, and chosen or not."""
    total, having, sums = chosen + rest, inside + outside, np.zeros(len(inside))
    for size, count in ((chosen, inside), (rest, outside)):
        for observed, margin in ((count, having), (size - count, total - having)):
            # The excess is a whole number, so a ratio near 1 loses no digits. An empty cell adds nothing.
            expected = np.maximum(size * margin, 1)
            sums += observed * np.log1p((observed * total - expected) * (observed > 0) / expected)
    return 2 * sums


def _document_frequencies(reader: Reader, numbers: I64) -> tuple[I64, I64]:
    """The ids of the documents' tokens, and how many of the documents have each."""
    size = reader.snapshot.manifest.ids + 1
    tally, distinct = reader.workspace.tally(2 * size)[: 2 * size], np.empty(size + 1, np.int64)
    progress = np.zeros(2, np.int64)
    reader.run(_count_documents, reader.snapshot.table, numbers, tally, distinct, progress)
    ids = np.sort(distinct[: progress[_DISTINCT]])
    counts = tally[2 * ids].astype(np.int64)
    tally[2 * ids] = tally[2 * ids + 1] = 0
    return ids, counts


@kernel
def _count_documents(pages: Pages, table: I64, numbers: I64, tally: U32, distinct: I64, progress: I64) -> int:
    """`tally` has a pair for each id: its count, and the last document that added to that."""
    size, last = progress[_DISTINCT], len(tally) // 2 - 1
    for i in range(progress[_DONE], len(numbers)):
        record = table[record_span(numbers[i] >> PLACE_BITS)]
        at, length = fetch_piece(
            pages, start_of(record, ROW_BOUNDS), start_of(record, ROWS), numbers[i] & PLACE
        )
        if pages.misses[MISSED]:
            if not can_look_ahead(pages):
                break
            continue
        end = at + length
        while at < end:
            term, at = read_token(pages.u8, at)
            term = min(term, last)
            pair = 2 * term & INDEX
            distinct[size & INDEX] = term
            size += tally[pair] == 0
            tally[pair] += tally[pair + 1] != i + 1
            tally[pair + 1] = i + 1
        progress[_DONE], progress[_DISTINCT] = i + 1, size
    return progress[_DONE]
