"""A sharded index answers as a single one does, and as scikit-learn does."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial

import numpy as np
import pytest

from streamidx import Document, Index, InputError, NotFoundError, StreamidxError, Weighting
from streamidx.sharded import ShardedIndex
from streamidx.sharded.routing import shard_of
from tests.oracle import WEIGHTINGS, Fit, assert_top, zipf_texts
from tests.sharded import questions


def assert_same(ours, theirs):
    assert [replace(hit, score=0) for hit in ours] == [replace(hit, score=0) for hit in theirs]
    assert [hit.score for hit in ours] == pytest.approx([hit.score for hit in theirs], abs=1e-9, rel=0)


@pytest.fixture(scope="module")
def pair(client, tmp_path_factory):
    rng = np.random.default_rng(0)
    documents = [
        Document(str(n), text, {"year": 2000 + n % 7}, "ab"[n % 2])
        for n, text in enumerate(zipf_texts(rng, 150, words=120, longest=14))
    ]
    folder = tmp_path_factory.mktemp("pair")
    with ShardedIndex(folder, shards=3, client=client) as sharded, Index(":memory:") as single:
        for index in (sharded, single):
            assert index.add_many(documents, batch_size=60) == 150
            assert index.delete(3, "4", "unknown") == 2
            index.add("w1 w2 only here", id=5)
        yield sharded, single


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 0},
        {"k": 500, "include": ()},
        {"k": 4, "offset": 9},
        {"offset": 1000},
        {"scoring": "bm25", "min_score": 0.5},
        {"where": {"year": {"$gte": 2004}, "_label": "a"}},
        {"require": "w1 w0", "exclude": ["w5"]},
        {"require": "only"},
        {"include": ["snippet", "label"]},
        {"weighting": Weighting(tf="log", min_df=3, max_df=0.3)},
    ],
    ids=str,
)
def test_options_mean_what_they_do_in_a_single_index(pair, options):
    sharded, single = pair
    queries = ["w0 w7 w30", "", "only w2 w2 unheard"]
    for ours, theirs in zip(*(index.search_many(queries, **options) for index in pair), strict=True):
        assert_same(ours, theirs)
    assert_same(sharded.similar(10, **options), single.similar(10, **options))


def test_match_counts_the_words_that_no_shard_has(pair):
    texts = ["only w2 unheard", "w30 w7", "unheard", ""]
    for ours, theirs in zip(*(index.match(texts, 3, min_score=0.1) for index in pair), strict=True):
        assert_same(ours, theirs)


def test_weights_and_figures_are_global(pair):
    sharded, single = pair
    for call in (
        lambda index: dict(index.keywords("5")),
        lambda index: dict(index.keywords(text="only w1 w50", weighting=Weighting(idf="classic"))),
        lambda index: index.vector(20),
        lambda index: index.counts(20),
        lambda index: [index.df("w0"), index.df("only"), index.df("none"), index.idf("w3"), len(index)],
        lambda index: [index.stats()[name] for name in ("documents", "terms", "tokens", "arrivals")],
        lambda index: index.explain("w1 w2 w9", 5, scoring="bm25").score,
        lambda index: {share.df: share.contribution for share in index.explain("w1 only w9", 5).terms},
    ):
        assert call(sharded) == pytest.approx(call(single), abs=1e-9, rel=0)
    assert sharded.stats().shards == 3
    assert replace(sharded.get(7), added=None) == replace(single.get(7), added=None)
    assert (sharded.get(3), 3 in sharded, 7 in sharded, "" in sharded) == (None, False, True, False)
    assert [document.id for document in sharded.documents()] == [
        document.id for document in single.documents()
    ]


def test_scores_follow_random_changes(sharded):
    rng, live = np.random.default_rng(1), {}
    for step in range(12):
        changes = dict(
            zip(map(str, rng.integers(0, 90, 25)), zipf_texts(rng, 25, 60 + 20 * step), strict=True)
        )
        sharded.add_many({"id": id, "text": text} for id, text in changes.items())
        for id, text in changes.items():
            if live.get(id) != text:
                live.pop(id, None)
                live[id] = text
        gone = set(map(str, rng.integers(0, 90, 60 if step == 7 else 6)))
        assert sharded.delete(*gone) == sum(live.pop(id, None) is not None for id in gone)
        queries = zipf_texts(rng, 3, longest=8)
        for weighting in (WEIGHTINGS[0], WEIGHTINGS[step % len(WEIGHTINGS)]):
            fit = Fit(live, weighting)
            for query, hits in zip(queries, sharded.search_many(queries, weighting=weighting), strict=True):
                assert_top(hits, fit.scores(query), 10)


def test_a_commit_on_one_shard_changes_scores_on_another(sharded):
    first, second, third = ({shard_of(str(n), 3): n for n in range(30)}[number] for number in range(3))
    assert sharded.search("red") == []
    for text, id, score in [
        ("red fox", first, 0.707107),
        ("fox den", second, 0.814802),
        ("", third, 0.795961),
    ]:
        sharded.add(text, id=id)
        assert sharded.search("red")[0].score == pytest.approx(score, abs=1e-6)
    # "den" is on no shard that has "red", and still counts in the query's norm.
    fit = Fit({str(first): "red fox", str(second): "fox den", str(third): ""})
    assert_top(sharded.search("red den"), fit.scores("red den"), 10)


def test_equal_scores_come_in_order_of_arrival(client, folder, sharded):
    rows = [(9, "tie"), (2, "other"), (7, "tie"), (9, "tie"), (2, "tie"), (5, "tie"), (2, "tie"), (1, "tie")]
    sharded.add_many({"id": id, "text": text} for id, text in rows)
    with ShardedIndex(folder, client=client) as other:
        generated = other.add_many(["tie"] * 5) and [hit.id for hit in other.search("tie", offset=5)]
    sharded.add("tie", id=9)
    sharded.add("tie", id=7, label="changed")
    assert [id.rpartition("-")[2] for id in generated] == list("01234")
    assert [hit.id for hit in sharded.search("tie")] == ["9", "2", "5", "1", *generated, "7"]
    assert sharded.expire(timedelta(days=1), keep_last=3) == 7
    assert [hit.id for hit in sharded.search("tie")] == [*generated[3:], "7"]
    assert sharded.delete_where({"_label": "changed"}) == 1
    assert sharded.expire(timedelta(0)) == 2
    assert (len(sharded), sharded.df("tie")) == (0, 0)


def test_a_shard_is_an_ordinary_index(folder, sharded):
    sharded.add_many({"id": n, "text": f"word{n} common"} for n in range(30))
    sharded.delete(0)
    sharded.compact()
    assert sharded.df("common") == 29
    sharded.unload()
    assert not list(folder.glob("*-wal"))
    for number in range(3):
        with Index(folder / f"shard-00{number}.db", readonly=True) as shard:
            shard.verify()
            own = [str(n) for n in range(1, 30) if shard_of(str(n), 3) == number]
            assert [document.id for document in shard.documents()] == own
            assert shard.df("common") == len(own)
        with closing(sqlite3.connect(folder / f"shard-00{number}.db")) as sql:
            assert sql.execute("SELECT count(*) FROM arrivals").fetchone() == (len(own),)
    assert sharded.df("common") == 29


def test_a_repaired_shard_keeps_its_place_and_its_order(folder, sharded):
    texts = {str(n): f"common group{n % 2}" for n in range(12)}
    sharded.add_many({"id": id, "text": text} for id, text in texts.items())
    before = sharded.search("common group1")
    with Index(folder / "shard-001.db") as shard:
        shard.repair()
    assert sharded.search("common group1") == before
    sharded.unload()
    assert_top(sharded.search("common group1"), Fit(texts).scores("common group1"), 10)


def test_routing_never_changes():
    assert [shard_of(id, 1000) for id in ("1", "news/ä.txt")] == [464, 163]


def test_settings_are_saved_and_a_handle_may_have_its_own_weighting(client, folder):
    binary = Weighting(tf="binary", idf="none")
    with ShardedIndex(folder, 2, client=client, analyzer="english", store_text=False) as index:
        index.add_many([{"id": 1, "text": "running runs dogs"}, {"id": 2, "text": "the dog"}])
        with ShardedIndex(folder, client=client, weighting=binary) as other:
            assert (other.analyzer.name, other.store_text, other.shards) == ("english", False, 2)
            assert other.search("ran run")[0].score == pytest.approx(0.5**0.5)
        assert index.search("run")[0].score > 0.9
        assert [(hit.id, hit.text) for hit in index.similar(2)] == [("1", None)]
    with pytest.raises(InputError, match="cannot be opened with"):
        ShardedIndex(folder, client=client, analyzer="char")
    with pytest.raises(StreamidxError, match="is closed"):
        index.search("run")


def test_update_changes_metadata_and_label_and_keeps_the_place(sharded):
    sharded.add_many({"id": n, "text": "tie", "metadata": {"a": 1, "b": 2}, "label": "x"} for n in range(6))
    sharded.update(1, metadata={"a": None, "title": "Heron"})
    sharded.update(4, label=None)
    hits = sharded.search("tie", include=["metadata", "label"])
    assert [hit.id for hit in hits] == list("012345")
    assert (hits[1].metadata, hits[1].label, hits[4].label) == ({"b": 2, "title": "Heron"}, "x", None)
    with pytest.raises(NotFoundError):
        sharded.update("unknown", label="x")


def test_every_shard_has_the_statistics_of_fields_too(client, folder):
    fields = {"title": 2, "topic": 1}
    with (
        ShardedIndex(folder, 3, client=client, fields=fields, cache_mb=1) as sharded,
        Index(":memory:", fields=fields) as single,
    ):
        for index in (sharded, single):
            index.add_many(Document(str(n), f"a word{n}", {"title": "long " * n}) for n in range(9))
            index.update(2, metadata={"topic": "long birds"})
        with single.readers.open() as reader:
            totals, df = questions.statistics(None, reader)
        parts = sharded.cluster.read(lambda reading: reading.ask_all(questions.statistics))
        assert [part[0] for part in parts] == [totals] * 3 and totals[1] == [9, 36, 2]
        assert {item for _, own in parts for item in own.items()} == df.items()
        words = [f"word{n}" for n in range(9)]
        job = partial(questions.spelt_back, words=words)
        assert sharded.cluster.read(lambda reading: reading.ask_all(job)) == [words] * 3
        assert sharded.fields == fields


def test_reindex_reaches_every_shard_and_half_of_one_gives_no_scores(client, folder, sharded):
    sharded.add_many({"id": n, "text": f"running dogs word{n}"} for n in range(9))
    assert sharded.search("run") == []
    with Index(folder / "shard-001.db") as shard:
        shard.reindex("english")
    with pytest.raises(InputError, match="reindex was cut short"):
        sharded.search("run")
    sharded.reindex("english", {"topic": 2})
    assert (sharded.analyzer.name, sharded.fields) == ("english", {"topic": 2})
    with ShardedIndex(folder, client=client, analyzer="english") as other:
        fit = Fit({str(n): f"run dog word{n}" for n in range(9)})
        assert_top(other.search("runs word3"), fit.scores("run word3"), 10)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda index: index.search("w0", weighting=Weighting(idf="di")), InputError, "idf='di'"),
        (lambda index: index.keywords(5, weighting=Weighting(idf="igm")), InputError, "idf='igm'"),
        (lambda index: index.search("w0", where={"year": {"$near": 1}}), InputError, "near"),
        (lambda index: index.search("w0", where={"year": lambda: 1}), InputError, "cannot be sent"),
        (lambda index: index.search(None), InputError, "must be a string"),
        (lambda index: index.similar("unknown"), NotFoundError, "unknown"),
        (lambda index: index.explain("w0", "unknown"), NotFoundError, "unknown"),
        (lambda index: index.add_many("text"), InputError, "iterable of documents"),
        (lambda index: index.add_many(["fine", 5]), InputError, "document 2.*first 0 documents"),
        (lambda index: index.delete_where({}), InputError, "at least one condition"),
        (lambda index: index.expire(), InputError, "older_than or keep_last"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(pair, call, error, message):
    sharded, single = pair
    with pytest.raises(error, match=message):
        call(sharded)
    assert_same(sharded.search("w0 fine"), single.search("w0 fine"))
