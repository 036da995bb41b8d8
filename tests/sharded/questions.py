"""What tests ask of a shard. Workers cannot import a test module under the name that pytest gives it."""

from streamidx.analysis.counts import Terms


def remembered_terms(_, reader):
    return len(reader.snapshot.statistics.foreign)


def statistics(_, reader):
    ids, terms = reader.sorted_terms()
    return reader.snapshot.statistics[:2], dict(zip(terms.strings(), reader.df(ids).tolist(), strict=True))


def spelt_back(_, reader, words):
    return reader.terms(reader.term_ids(Terms.of(words)))
