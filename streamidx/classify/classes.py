"""The classes themselves: their sizes, and the terms that mark each."""

import numpy as np

from streamidx.checks import check_choice, whole_number
from streamidx.errors import NotFoundError
from streamidx.records import SCHEMES
from streamidx.scoring.class_aware import class_tfidf, distribution
from streamidx.scoring.weighting import IDF, Weighting
from streamidx.search import collectors, matched_values
from streamidx.search.class_sums import class_sums
from streamidx.segments.batch import checked_name
from streamidx.segments.reader import Reader
from streamidx.wording import first_few


def labels(reader: Reader) -> dict[str, int]:
    found = matched_values.counted(reader, collectors.marked(reader, []), "_label")
    return {key[1:]: count for key, count in zip(found.keys.strings(), found.counts.tolist(), strict=True)}


def class_terms(
    reader: Reader, label: str | int, k: int, scheme: str, weighting: Weighting | None
) -> list[tuple[str, float]]:
    """The schemes work on counts. A weighting lends its df limits and its idf, less any class-aware part."""
    weighting = Weighting() if weighting is None else reader.chosen(weighting)
    check_choice("scheme", scheme, SCHEMES)
    label, k = checked_name("label", label), whole_number("k", k)
    sums, df, documents = class_sums(reader), reader.all_df(), reader.snapshot.manifest.documents
    code = sums.code_of.get(label, -1)
    if code < 0 or not sums.classes.sizes[code]:
        named = first_few([*map(repr, sums.labels)], 10) or "none"
        raise NotFoundError(f"no document has the label {label!r} (labels in use: {named})")
    everything = np.arange(len(df))
    cells = sums.cells.find(everything, np.full(len(everything), code))
    terms = np.flatnonzero((cells >= 0) & weighting.admits(documents, df))
    counts = sums.cells.sums[cells[terms]]
    if scheme == "ctfidf":
        starts, all_cells = sums.cells.of(terms)
        in_all = np.add.reduceat(sums.cells.sums[all_cells], starts[:-1])
        weights = class_tfidf(counts, in_all, sums.tokens[sums.codes])
    else:
        weights = counts / sums.classes.sizes[code] * IDF[weighting.idf].at(documents)(df[terms])
    if scheme == "di":
        weights *= distribution(sums.cells, sums.classes, terms, code)
    # Only the terms that reach the k-th weight need their names, which break ties.
    least = np.partition(weights, -k)[-k] if 0 < k < len(weights) else 0
    kept = np.flatnonzero((weights > 0) & (weights >= least))
    named_weights = zip(reader.terms(terms[kept]), weights[kept].tolist(), strict=True)
    return sorted(named_weights, key=lambda pair: (-pair[1], pair[0]))[:k]
