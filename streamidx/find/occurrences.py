"""Phrases with too many spellings to test one by one, such as `os.p*`, are settled by reading rows once."""

import numpy as np

from streamidx import deadlines
from streamidx.arrays import I64, U8, U32, offsets
from streamidx.kernels import INDEX, kernel
from streamidx.search import collectors
from streamidx.search.tree import And, AnyTerm, Listed, Not, Or, Phrase, Query
from streamidx.segments.postings import lower_bound
from streamidx.segments.reader import Reader
from streamidx.segments.rows import read_token

_ROWS_AT_ONCE = 4096


def occurrences(reader: Reader, choices: list[I64], most: int) -> tuple[I64, set[tuple[int, ...]]]:
    """The documents that have one of its ids in each place of a sequence. Also their first such sequences,
    unless there are more than `most` different ones."""
    numbers = collectors.all_matches(reader, And(tuple(map(AnyTerm, choices))))
    ids, bounds = np.concatenate(list(map(np.sort, choices))), offsets(np.array(list(map(len, choices))))
    has_one, sequences = np.zeros(len(numbers), bool), set[tuple[int, ...]]()
    for first in range(0, len(numbers), _ROWS_AT_ONCE):
        deadlines.check()
        some = numbers[first : first + _ROWS_AT_ONCE]
        found = np.empty((len(some), len(choices)), np.int64)
        _find(*reader.rows(some), ids, bounds, found.ravel())
        own = has_one[first : first + len(some)] = found[:, 0] >= 0
        sequences.update(map(tuple, found[own].tolist()) if len(sequences) <= most else ())
    return numbers[has_one], sequences if len(sequences) <= most else set()


def without_phrases(reader: Reader, query: Query) -> Query:
    """A row cannot tell whether its document is listed, so phrases beside a list become lists too."""
    match query:
        case Phrase(tokens) if len(tokens) > 1:
            return Listed(collectors.all_matches(reader, query))
        case Not(child):
            return Not(without_phrases(reader, child))
        case And(children) | Or(children):
            return type(query)(tuple(without_phrases(reader, child) for child in children))
    return query


@kernel
def _find(data: U8, rows: U32, ids: I64, bounds: I64, found: I64) -> None:
    """Fill in each row's first sequence, or begin it with -1."""
    size = len(bounds) - 1
    for row in range(len(rows) - 1):
        start, end, matched = int(rows[row]) & INDEX, int(rows[row + 1]) & INDEX, 0
        while start < end and matched < size:
            at, matched = start, 0
            while at < end and matched < size:
                term, at = read_token(data, at)
                if ids[lower_bound(ids, bounds[matched], bounds[matched + 1] - 1, term)] != term:
                    break
                found[row * size + matched] = term
                matched += 1
            start = read_token(data, start)[1]
        if matched < size:
            found[row * size] = -1
