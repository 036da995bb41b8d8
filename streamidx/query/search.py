"""`search`, `search_many` and `similar`."""

from collections.abc import Iterable
from itertools import accumulate, chain, pairwise

import numpy as np

from streamidx.analysis.counts import TEXT_END
from streamidx.analysis.streams import tokens_of
from streamidx.arrays import Array
from streamidx.checks import checked_text, checked_texts
from streamidx.engine.reader import Reader
from streamidx.engine.topk import Found
from streamidx.query.options import Options
from streamidx.query.plan import Plan
from streamidx.query.shortlist import Shortlist, can_shortlist
from streamidx.records import Hit

_LONGEST_SHORTLIST = 5000
_NO_TEXT = np.array([TEXT_END], np.uint8)


def search(reader: Reader, query: str, options: Options) -> list[Hit]:
    stream = reader.analyzer.stream((checked_text("the query", query),))
    if reader.searches_once and (hits := _search_shortlist(reader, query, stream, options)) is not None:
        return hits
    with reader.snapshot(sql=options.needs_sql):
        plan = Plan(reader, options, 1, len(stream))
        return plan.hits(plan.one(stream), (query,))


def _search_shortlist(reader: Reader, query: str, stream: Array, options: Options) -> list[Hit] | None:
    """The hits, if a short list of documents can be shown to hold them all."""
    weighting, count = reader.chosen(options.weighting), 2 * (options.k + options.offset) + 10
    restricted = options.where is not None or options.require or options.exclude
    if (
        restricted
        or count > _LONGEST_SHORTLIST
        or options.scoring != "cosine"
        or not can_shortlist(weighting)
    ):
        return None
    with reader.snapshot(counts=False):
        reader.checked_state()
        shortlist = Shortlist(reader.connection, weighting, tokens_of(stream))
        while count <= _LONGEST_SHORTLIST:
            replica, ceiling = shortlist.best(count)
            with reader.standing_in(replica):
                plan = Plan(reader, options, 1, len(stream))
                found = plan.one(stream)
                if not ceiling or (len(found.rows) == options.k and (found.scores > ceiling).all()):
                    return plan.hits(found, (query,))
            if not shortlist.widen():
                count *= 8
    return None


def similar(reader: Reader, id: str | int, options: Options) -> list[Hit]:
    with reader.snapshot():
        row = reader.row_of(id)
        plan = Plan(reader, options, 1, 0)
        text = reader.text_of(row) if "snippet" in options.include else ""
        return plan.hits(plan.one(_NO_TEXT, row), (text,))


def search_many(
    reader: Reader, queries: Iterable[str], options: Options, threads: int | None
) -> list[list[Hit]]:
    texts = checked_texts("queries", queries)
    with reader.snapshot(sql=options.needs_sql):
        plan = Plan(reader, options, len(texts), 0)
        if options.include:
            groups = [_by_query(plan.hits(found, group), found) for group, found in plan.many(texts, threads)]
        else:
            groups = plan.map_groups(texts, threads, lambda _, found: _by_query(plan.bare_hits(found), found))
    return list(chain.from_iterable(groups))


def _by_query(hits: list[Hit], found: Found) -> list[list[Hit]]:
    return [hits[start:end] for start, end in pairwise(accumulate(found.sizes.tolist(), initial=0))]
