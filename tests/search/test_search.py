"""The options of the search path, against brute force."""

from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pytest
from pytest import approx

from streamidx import Index, InputError, Weighting, kernels
from streamidx.errors import LimitError
from tests.oracle import WEIGHTINGS, Fit, assert_top, bm25_scores, ranked, zipf_texts

RNG = np.random.default_rng(3)
DOCUMENTS = {str(i): text for i, text in enumerate(zipf_texts(RNG, 6000))}
QUERIES = ["w0 w1 w40", "w7", *zipf_texts(RNG, 6, longest=40)]


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "compiled")


@pytest.fixture(scope="module")
def index():
    with Index(":memory:") as opened:
        opened.add_many(
            {"id": id, "text": text, "metadata": {"n": int(id)}} for id, text in DOCUMENTS.items()
        )
        yield opened


@pytest.fixture(scope="module")
def fit():
    return Fit(DOCUMENTS)


@pytest.mark.parametrize(("k", "offset"), [(0, 0), (1, 0), (10, 25), (1000, 0), (10**12, 5900), (3, 10**12)])
def test_pages(index, fit, k, offset):
    many = index.search_many(QUERIES, k, offset=offset, threads=2)
    for query, hits in zip(QUERIES, many, strict=True):
        assert_top(hits, fit.scores(query), k, offset)
        assert hits == index.search(query, k, offset=offset)


def test_min_score_keeps_a_score_that_equals_it(index, fit):
    expected = ranked(fit.scores(QUERIES[0]))
    hits = index.search(QUERIES[0], 100, min_score=expected[20][1])
    assert [hit.id for hit in hits] == [id for id, score in expected if score > expected[20][1] - 1e-9]


def test_a_filter_applies_before_the_cut(index, fit):
    id, score = ranked(fit.scores(QUERIES[0]))[3999]
    (hit,) = index.search(QUERIES[0], 2, where={"n": int(id)})
    assert (hit.id, hit.score) == (id, approx(score))
    for below in (60, 3000):
        scores = {id: s for id, s in fit.scores(QUERIES[0]).items() if int(id) < below}
        assert_top(index.search(QUERIES[0], where={"n": {"$lt": below}}), scores, 10)


@pytest.mark.parametrize(
    ("require", "exclude"),
    [
        (["w30"], []),
        ([], ["w0", "w299"]),
        (["w1 w2"], []),
        (["w0", "w3"], ["w0 w0", "absent"]),
        (["absent"], []),
    ],
)
def test_words_and_phrases(index, fit, require, exclude):
    def passes(text):
        return all(f" {p} " in f" {text} " for p in require) and not any(
            f" {p} " in f" {text} " for p in exclude
        )

    for query in QUERIES[:3]:
        scores = {id: s for id, s in fit.scores(query).items() if passes(DOCUMENTS[id]) and int(id) > 99}
        options = {"require": require, "exclude": exclude, "offset": 2, "where": {"n": {"$gt": 99}}}
        assert_top(index.search(query, **options), scores, 10, 2)
        assert_top(index.search_many([query], **options)[0], scores, 10, 2)


def test_similar_leaves_out_the_document_itself(index, fit):
    for id in map(str, range(12)):
        assert_top(index.similar(id, 5), fit.scores(DOCUMENTS[id]) | {id: 0}, 5)


def test_similar_finds_the_twin():
    with Index(":memory:") as index:
        first, twin, _ = (index.add(text) for text in ("apple pear", "apple pear", "plum"))
        assert [(hit.id, hit.score) for hit in index.similar(first)] == [(twin, 1)]


def test_bm25_equals_bm25s(index):
    for query in QUERIES[:4]:
        assert_top(index.search(query, scoring="bm25"), bm25_scores(DOCUMENTS, query), 10)


@pytest.mark.parametrize(
    "options", [{"scoring": "bm25"}] + [{"weighting": w} for w in WEIGHTINGS[:7]], ids=repr
)
def test_contributions_sum_to_the_score(index, options):
    query = "w0 w5 w5 w40 absent"
    for hit in index.search(query, 3, **options):
        why = index.explain(query, hit.id, **options)
        assert why.score == approx(hit.score) == sum(term.contribution for term in why.terms)
        assert all(term.tf == hit.text.split().count(term.term) for term in why.terms)


def test_keywords_are_the_heaviest_terms(index):
    fit = Fit(DOCUMENTS, Weighting(tf="log"))
    row = fit.X[2].toarray().ravel()
    expected = [(fit.terms[i], approx(row[i])) for i in np.argsort(-row, kind="stable")[:3] if row[i]]
    assert index.keywords("2", 3) == expected == index.keywords(text=DOCUMENTS["2"] + " absent", k=3)


def test_include_chooses_the_fields(index):
    (bare,), (some,) = index.search("w7", 1, include=()), index.search("w7", 1, include=["metadata"])
    assert (bare.text, bare.metadata, some.text, some.metadata) == (None, None, None, {"n": int(bare.id)})


@pytest.mark.parametrize(
    ("analyzer", "text", "query", "marked"),
    [
        ("standard", "filler " * 90 + "the Dog ate " + "filler " * 90, "dog ATE", ["Dog", "ate"]),
        ("standard", "很长" * 200 + "我爱北京天安门", "北京", ["北京"]),
        ("standard", "ﬁ ﬁ Straße re\u0301sume\u0301", "strasse résumé", ["Straße", "re\u0301sume\u0301"]),
        ("english", "She was running the races", "run the race", ["running", "races"]),
    ],
)
def test_snippet_offsets_point_at_the_matches(analyzer, text, query, marked):
    with Index(":memory:", analyzer=analyzer) as index:
        index.add(text)
        snippet = index.search(query, include=["snippet"])[0].snippet
    assert [snippet.text[begin:end] for begin, end in snippet.matches] == marked
    assert text.startswith(snippet.text, snippet.start) and len(snippet.text) <= 200


@pytest.mark.parametrize(
    "options",
    [
        {"k": -1},
        {"k": 1.5},
        {"offset": None},
        {"min_score": float("nan")},
        {"scoring": "dot"},
        {"weighting": "log"},
        {"include": ["body"]},
        {"require": [1]},
        {"require": "?"},
        {"where": {"n": {"$like": 1}}},
        {"where": {"$not": {"n": 1}}},
        {"where": {"n": {"$gt": None}}},
        {"where": {"n": {"$in": 1}}},
        {"where": {"$or": []}},
        {"where": {"_added": {"$gt": datetime(2020, 1, 1)}}},
        {"where": "n = 1"},
    ],
    ids=repr,
)
def test_bad_options_are_input_errors(index, options):
    with pytest.raises(InputError):
        index.search("w1", **options)


ODD_KEY = "a.b\"') OR 1 --"
METADATA = {
    "int": {"v": 1},
    "float": {"v": 2.5, "n.x.y": 6, "n": "x", "e": [1, None]},
    "true": {"v": True},
    "text": {"v": "1", "n": {"x": {"y": [5]}}, "e": []},
    "list": {"v": [1, "x"]},
    "null": {"v": None, "s": "a\0b", "t": "\\u0000", "f": np.float32(0.1)},
    "odd": {ODD_KEY: "'; DROP TABLE documents; --", "年": 2020},
}


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"v": 1}, "int list"),
        ({"v": 1.0}, "int list"),
        ({"n.x.y": {"$gt": 4}}, "float text"),
        ({"e": {"$ne": None}}, "text"),
        ({"$or": [{"s": "a"}, {"s": "a\0c"}, {"_id": "int\0x"}, {"v\0x": 1}]}, ""),
        ({"s": "a\0b", "t": "\\u0000", "f": np.float32(0.1)}, "null"),
        ({"v": True}, "true"),
        ({"v": "1"}, "text"),
        ({"v": None}, "null odd"),
        ({"v": {"$ne": 1}}, "float true text null odd"),
        ({"v": {"$gt": 1}}, "float"),
        ({"v": {"$gte": 1, "$lt": 2}}, "int list"),
        ({"v": {"$lte": "1"}}, "text"),
        ({"v": {"$in": ["x", 2.5]}}, "float list"),
        ({"v": {"$in": []}}, ""),
        ({"v": {"$nin": [None, *range(50_000)]}}, "float true text"),
        ({ODD_KEY: METADATA["odd"][ODD_KEY], "年": 2020}, "odd"),
        ({"$or": [{"_id": "int"}, {"$and": [{"v": "1"}, {"_label": None}]}]}, "int text"),
        ({"_label": {"$ne": "first"}, "v": 1}, "list"),
        ({"_added": {"$lt": datetime(2020, 1, 1, tzinfo=UTC)}}, ""),
        ({"_added": {"$gt": "2020-01-01T00:00Z"}, "_label": "first"}, "int"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_where_selects_and_deletes(where, expected):
    with Index(":memory:") as index:
        for id, metadata in METADATA.items():
            index.add("red", id=id, metadata=metadata, label="first" if id == "int" else None)
        assert [hit.id for hit in index.search("red", where=where)] == expected.split()
        assert index.delete_where(where) == len(expected.split()) == len(METADATA) - index.df("red")


def test_an_empty_filter_deletes_nothing(index):
    with pytest.raises(InputError, match="at least one condition"):
        index.delete_where({})


@pytest.mark.parametrize("scoring", ["cosine", "bm25"])
def test_long_documents_while_their_kept_norms_go_stale(scoring):
    rng, live = np.random.default_rng(4), {}
    with Index(":memory:") as index:
        for _ in range(3):
            live |= {index.add(text): text for text in zipf_texts(rng, 40, 2000, 900)}
            fit = Fit(live)
            for query in ["w0 w3 w900", *zipf_texts(rng, 3, 2000, 60)] * 2:
                scores = fit.scores(query) if scoring == "cosine" else bm25_scores(live, query)
                assert_top(index.search(query, 30, scoring=scoring), scores, 30)


def test_word_order_moves_no_bit_of_a_score_and_a_twin_scores_exactly_one():
    rng, words = np.random.default_rng(0), [f"w{n}" for n in range(30_000)]
    with Index(":memory:") as index:
        index.add_many(zipf_texts(rng, 50))
        twins = [index.add(" ".join(rng.permutation(words))) for _ in range(4)]
        hits = index.search(" ".join(words), 4, include=())
    assert [(hit.id, hit.score) for hit in hits] == [(id, 1) for id in twins]


def test_the_deepest_filter_runs_or_is_refused_as_too_large(index):
    answers = []
    where = {"x": 1, "a.b.c.d": {"$ne": 3, "$nin": [None, 1, True]}}
    for _ in range(8):
        where = {"z": {"$ne": 1}, "$or": [{"n": 1}, where]}
        with suppress(LimitError):
            answers.append([hit.id for hit in index.search(DOCUMENTS["1"], where=where)])
    assert answers and all(ids == ["1"] for ids in answers)
