"""A document's score under `find`, taken apart."""

from typing import Any

import numpy as np

from streamidx.arrays import I64
from streamidx.errors import InputError
from streamidx.find.lexicon import Lexicon, Token
from streamidx.find.query import Interpretation
from streamidx.find.ranking import Ranker
from streamidx.find.request import Request
from streamidx.records import Explanation, TermShare
from streamidx.scoring.weighting import idf_of
from streamidx.search.scoring import term_score
from streamidx.search.unions import counts_of
from streamidx.segments import rows, segment
from streamidx.segments.arrivals import VALUE, field_prefix
from streamidx.segments.postings import padded
from streamidx.segments.reader import Reader

_OPTIONS = ("prefix", "typos", "weights")


def request_for(query: str, scoring: str, weighting: Any, options: dict[str, Any]) -> Request:
    """Checks the arguments of `explain`."""
    if scoring != "find" or options.keys() - _OPTIONS:
        raise InputError(f"explain takes {', '.join(_OPTIONS)} with scoring='find', and no other options")
    if weighting is not None:
        raise InputError("weighting applies to cosine scoring; find has its own formula")
    return Request(query, **options)


def explain(lexicon: Lexicon, request: Request, id: str | int) -> Explanation:
    """A field's word is shown as `title:word`, and its whole value as `title=`.

    Completions are shown as `cargo|cart`, and neighbours in quotes.
    """
    reader, ranker = lexicon.reader, Ranker(Interpretation(lexicon, request), "bm25")
    number, scoring = reader.number_of(id), ranker.scoring
    row, record = (
        rows.tokens(reader.rows(np.array([number]))),
        reader.snapshot.segments[number >> segment.PLACE_BITS],
    )
    by_section = reader.array(record, segment.LENGTHS).reshape(-1, padded(record[segment.DOCUMENTS]))
    lengths = [int((reader.df(row) > 0).sum()), *by_section[1:, number & segment.PLACE].tolist()]
    counts = dict(zip(*(array.tolist() for array in np.unique(row, return_counts=True)), strict=True))
    for term, completions in ranker.completed.items():
        if count := int(counts_of(reader, completions)[number]):
            counts[term] = count
    boosts: dict[Token, float] = {}
    for token, boost in zip(ranker.tokens, ranker.boosts, strict=True):
        if token.id in counts:
            boosts[token._replace(edits=0)] = boosts.get(token._replace(edits=0), 0.0) + boost
    shares = []
    for token, boost in boosts.items():
        idf, count = idf_of(scoring.weights.curve, token.df), counts[token.id]
        union = ranker.completed.get(token.id)
        ids = np.intersect1d(union.ids, row) if union else np.array([token.id])
        score = (
            boost * (1 if union else idf) * term_score(scoring, count, token.section, lengths[token.section])
        )
        shares.append(TermShare(_name(reader, ids, token.section), count, token.df, float(idf), float(score)))
    for pair, weight in zip(scoring.pairs.reshape(-1, 2), scoring.pair_weights.tolist(), strict=True):
        if count := int(((row[:-1] == pair[0]) & (row[1:] == pair[1])).sum()):
            name, score = (
                '"{} {}"'.format(*reader.terms(pair)),
                weight * term_score(scoring, count, 0, lengths[0]),
            )
            shares.append(TermShare(name, count, int(reader.df(pair).min()), weight, float(score)))
    shares.sort(key=lambda share: (-share.contribution, share.term))
    return Explanation(sum((share.contribution for share in shares), 0.0), shares)


def _name(reader: Reader, ids: I64, section: int) -> str:
    field = ["", *reader.snapshot.settings.fields][section]
    words = [spelt.removeprefix(field_prefix(section)) for spelt in reader.terms(ids)]
    if words[0].startswith(VALUE):
        return f"{field}="
    return f"{field}:" * bool(field) + "|".join(sorted(word.lstrip("\1\2") for word in words))
