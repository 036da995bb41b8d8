import random

import pytest

from streamidx import Index
from streamidx.find import matching_query
from streamidx.search.collectors import all_matches
from tests.find import samples
from tests.find.brute_force import FIELDS, Corpus, wants_a_word, written


def change(index, rng, size):
    """Segments of several sizes, with replaced, updated and deleted documents."""
    index.add_many(samples.document(rng, rng.randrange(2000)) for _ in range(size))
    ids = [document.id for document in index.documents()]
    index.update(rng.choice(ids), metadata={"title": samples.some(rng, samples.WORDS, 2), "year": None})
    index.delete(*rng.sample(ids, len(ids) // 6))
    return Corpus(index.documents())


def check(index, corpus, tree, options):
    text, where = written(tree)[1:-1], options["where"]
    passing = {
        id
        for id, one in corpus.documents.items()
        if not where or one.metadata.get("year", 0) >= where["year"]["$gte"]
    }
    matches, relaxed = corpus.matches(tree, options["words"] == "any") & passing, False
    if options["words"] == "auto" and not matches:
        matches = corpus.matches(tree, True) & passing
        relaxed = bool(matches)
    everything = index.find(text, 10**6, where=where, words=options["words"], include=())
    scores = {hit.id: hit.score for hit in everything.hits}
    assert scores.keys() == matches and len(everything.hits) == len(matches)

    found = index.find(text, **options)
    ids = corpus.ordered(scores, options["sort"], not wants_a_word(tree) and not options["sort"])
    ids = list(corpus.distinct(ids, options["distinct"])) if options["distinct"] else ids
    page = ids[options["offset"] :][: options["k"]]
    assert [(hit.id, hit.score) for hit in found.hits] == [(id, scores[id]) for id in page]
    assert (found.total, found.relaxed) == (len(matches) if options["count"] else None, relaxed)
    assert list(found.facets) == options["facets"]
    for name, counts in found.facets.items():
        expected = corpus.facet(matches, name)
        assert counts.items() <= expected.items()
        assert list(counts.values()) == sorted(expected.values(), reverse=True)[:100]
    for hit in found.hits[:2]:
        assert index.explain(text, hit.id, scoring="find").score == pytest.approx(hit.score, rel=1e-9)


@pytest.mark.parametrize(("seed", "sizes"), [(0, (6, 10, 20)), (1, (40, 30, 9)), (2, (350, 120))])
def test_random_requests_on_a_changing_index(path, tiny_sizes, seed, sizes):
    rng = random.Random(seed)
    with Index(path, fields=FIELDS, cache_mb=1) as index:
        for size in sizes:
            corpus = change(index, rng, size)
            for _ in range(50):
                check(index, corpus, *samples.request(rng))
        index.verify()


def test_a_new_handle_loads_what_it_needs(path, tiny_sizes):
    rng = random.Random(3)
    with Index(path, fields=FIELDS) as index:
        corpus = change(index, rng, 500)
        for _ in range(25):
            tree, options = samples.request(rng)
            with Index(path, readonly=True, cache_mb=1) as cold:
                assert cold.find(written(tree), **options) == index.find(written(tree), **options)
        with index.readers.open() as reader:
            ids = reader.ids(all_matches(reader, matching_query(reader, "cat -dog title:hous*")))
    tree = "", [("word", None, "cat"), ("not", ("word", None, "dog")), ("prefix", "title", "hous")]
    assert set(ids) == corpus.matches(tree, False) != set()


def test_scores_are_bm25_over_text_and_fields_with_neighbours_and_equal_fields(path, tiny_sizes):
    rng = random.Random(4)
    with Index(path, fields=FIELDS) as index:
        corpus = change(index, rng, 120)
        for _ in range(12):
            words, mode = rng.sample(samples.COMMON[:5], rng.randint(1, 4)), rng.choice(["all", "any"])
            matches = corpus.matches(("", [("word", None, word) for word in words]), mode == "any")
            scores = {id: corpus.score(id, words) for id in matches}
            hits = index.find(" ".join(words), words=mode).hits
            assert [hit.score for hit in hits] == pytest.approx([scores[hit.id] for hit in hits], rel=1e-9)
            assert [hit.score for hit in hits] == pytest.approx(
                sorted(scores.values(), reverse=True)[:10], rel=1e-9
            )
