"""The vote of the labelled documents that a search for the text finds first."""

from collections.abc import Sequence

import numpy as np

from streamidx.analysis.counts import Counts
from streamidx.arrays import Array, offsets
from streamidx.classify.results import Opinion, sides
from streamidx.scoring.weighting import TF, Weighting
from streamidx.search.class_sums import class_sums
from streamidx.search.options import Options
from streamidx.search.searcher import Searcher
from streamidx.segments.reader import Reader
from streamidx.segments.rows import tokens

# Chosen by cross-validation, in bench/suites/classify_selection.py. A vote is a cosine to this power.
NEIGHBOURS = 15
VOTE_POWER = 3


def vote(
    reader: Reader, weighting: Weighting, strings: Sequence[str], texts: Counts, terms: Array
) -> Opinion:
    """Each label's share of the votes."""
    sums = class_sums(reader)
    where = {"_label": {"$ne": None}} if sums.documents < reader.snapshot.manifest.documents else None
    searcher = Searcher(reader, Options(NEIGHBOURS, where=where, weighting=weighting, include=()))
    parts = [found for _, found in searcher.many(strings, None)]
    sizes, cosines, numbers = map(np.concatenate, zip(*parts, strict=True))
    rows, copies = sums.rows(reader.seqs(numbers)), sums.copies
    voters, starts = np.repeat(np.arange(texts.rows), sizes), offsets(sizes)
    columns = sums.classes.ranks[copies.codes[rows]]
    votes = cosines**VOTE_POWER
    votes /= np.bincount(voters, votes)[voters]
    scores = np.zeros((texts.rows, len(sums.labels)))
    np.add.at(scores, (voters, columns), votes)
    idf, tf = searcher.scoring.weights.of(reader, terms), TF[weighting.tf]

    def shares(text: int, winner: int, rival: int) -> Array:
        # A neighbour's vote is split as its cosine is. Norms cancel out, and old rows never change.
        entries, mine = slice(*texts.starts[text : text + 2]), slice(*starts[text : text + 2])
        numbers = texts.numbers[entries]
        query_weights = tf(texts.counts[entries].astype(np.float64)) * idf[numbers] ** 2
        out = np.zeros(len(numbers))
        for row, signed in zip(rows[mine], votes[mine] * sides(columns[mine], winner, rival), strict=True):
            if signed:
                theirs, counts = np.unique(tokens(copies.take(np.array([row]))), return_counts=True)
                _, here, there = np.intersect1d(terms[numbers], theirs, return_indices=True)
                products = query_weights[here] * tf(counts[there].astype(np.float64))
                out[here] += signed * products / products.sum()
        return out

    return Opinion(np.minimum(scores, 1, out=scores), sizes > 0, shares)
