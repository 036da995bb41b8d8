"""Pruned search against exhaustive search: random query trees over several segments, hot and cold."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamidx import Index, Weighting, kernels
from streamidx.search import collectors, compiler, searcher, unions
from streamidx.search.options import Options
from streamidx.search.tree import And, AnyTerm, Not, Or, Phrase
from streamidx.segments import cache, merge_policy, shared_cache
from streamidx.store import pages
from tests.oracle import Fit, assert_top, bm25_scores, zipf_texts


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Several segments, with very long and empty documents and deletes among the others."""
    rng, path = np.random.default_rng(5), tmp_path_factory.mktemp("pruning") / "index.db"
    texts = zipf_texts(rng, 9000, 3000, 40) + zipf_texts(rng, 60, 3000, 6000)
    live = {str(id): texts[place] for id, place in enumerate(rng.permutation(len(texts)))}
    with pytest.MonkeyPatch.context() as patch, Index(path) as index:
        patch.setattr(kernels, "mode", "compiled")
        patch.setattr(merge_policy, "FAN_IN", 100)
        index.add_many(({"id": id, "text": text} for id, text in live.items()), batch_size=2200)
        doomed = rng.choice(list(live), 700, replace=False).tolist()
        index.delete(*doomed)
    return path, {id: text for id, text in live.items() if id not in set(doomed)}


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "compiled")


def random_tree(rng, depth):
    kind = rng.integers(4) if depth else 0
    if kind == 0:
        return Phrase(tuple(f"w{int(rng.pareto(0.4)) % 3100}" for _ in range(rng.choice([1, 1, 2]))))
    children = tuple(random_tree(rng, rng.integers(depth)) for _ in range(rng.integers(1, 4)))
    return Not(children[0]) if kind == 1 else And(children) if kind == 2 else Or(children)


def matches(tree, padded_text):
    if isinstance(tree, Phrase):
        return f" {' '.join(tree.tokens)} " in padded_text
    if isinstance(tree, Not):
        return not matches(tree.child, padded_text)
    return (all if isinstance(tree, And) else any)(matches(child, padded_text) for child in tree.children)


@pytest.mark.parametrize(
    ("weighting", "cache_mb", "min_score"),
    [(Weighting(), 1, 0), (Weighting(), 64, 0), (Weighting(tf="log"), 64, 0), (Weighting(tf="log"), 1, 0.5)],
)
def test_random_trees_rank_as_brute_force_does(corpus, weighting, cache_mb, min_score):
    (path, live), rng = corpus, np.random.default_rng(cache_mb)
    fit, padded = Fit(live, weighting), {id: f" {text} " for id, text in live.items()}
    with Index(path, cache_mb=cache_mb) as index, index.readers.open() as reader:
        for query in zipf_texts(rng, 40, 3000, 4 if min_score else 30):
            tree, k = random_tree(rng, 2), int(rng.choice([1, 10, 200]))
            expected = [id for id, text in padded.items() if matches(tree, text)]
            assert reader.ids(collectors.all_matches(reader, tree)) == expected
            scores = {id: score * (score >= min_score) for id, score in fit.scores(query).items()}
            for also, allowed in (([tree], expected), ([], live)):
                options = Options(k, weighting=weighting, min_score=min_score, include=())
                ranker = searcher.Searcher(reader, options)
                ranker.program = compiler.compiled(reader, also, for_ranking=True)
                hits = ranker.hits(ranker.of_stream(reader, reader.analyzer.stream([query]), 1), [query])
                assert_top(hits, {id: scores[id] for id in allowed}, k)


def test_bm25_of_long_and_short_documents(corpus):
    path, live = corpus
    with Index(path, cache_mb=1) as index:
        for query in ("w0 w1", "w0 w40 w2900", " ".join(f"w{n}" for n in range(0, 200, 5))):
            assert_top(index.search(query, 30, scoring="bm25"), bm25_scores(live, query), 30)


@pytest.mark.parametrize("cache_mb", [1, 64])
def test_a_union_sums_the_counts_of_its_terms(corpus, monkeypatch, cache_mb):
    (path, live), rng = corpus, np.random.default_rng(cache_mb)
    monkeypatch.setattr(unions, "_WORK_PER_THREAD", 1 << 20)
    monkeypatch.setattr(unions, "_NEAR", cache_mb)
    with Index(path, cache_mb=cache_mb) as index, index.readers.open() as reader:
        numbers = reader.numbers_of(list(live))
        for size in (1, 20, 2000):
            words = {"w1", *(f"w{n}" for n in rng.integers(3100, size=size))}
            counts = unions.counts_of(reader, AnyTerm(reader.ids_of(list(words))))
            expected = [min(sum(word in words for word in text.split()), 127) for text in live.values()]
            assert counts[numbers].tolist() == expected


def test_a_cold_search_reads_a_small_part_of_the_file(corpus):
    with Index(corpus[0]) as index, index.readers.open() as reader:
        assert len(searcher.search(reader, "w2000 w2500", Options(3))) == 3
        assert 0 < reader.loaded * cache.PAGE < reader.snapshot.size / 2


def test_the_cache_keeps_to_its_size(corpus, monkeypatch):
    capacities, create = [], cache.PageCache.__init__
    monkeypatch.setattr(
        cache.PageCache, "__init__", lambda self, size: capacities.append(size) or create(self, size)
    )
    with Index(corpus[0], cache_mb=1) as index:
        for query in zipf_texts(np.random.default_rng(0), 200, 3000, 10):
            index.search(query)
    assert len(capacities) > 1 and max(capacities) == 1 << 20


def test_a_busy_handle_loads_no_page_twice_and_ends_with_all(corpus, monkeypatch):
    queries, numbers, read = zipf_texts(np.random.default_rng(2), 100, 3000, 5), [], pages.read
    with Index(corpus[0], cache_mb=1) as tight, Index(corpus[0]) as index, ThreadPoolExecutor(3) as pool:
        expected = tight.search_many(queries)
        monkeypatch.setattr(shared_cache, "_BUSY", 1)
        monkeypatch.setattr(shared_cache, "_AHEAD_PAGES", (3, 3))
        index.df("w1")
        assert list(pool.map(index.search, queries[:9])) == expected[:9]
        monkeypatch.setattr(pages, "read", lambda sql, some: numbers.extend(some) or read(sql, some))
        assert list(map(index.search, queries)) == expected
        for _ in range(100):
            index.stats()
        with index.readers.open() as reader:
            assert searcher.similar(reader, next(iter(corpus[1])), Options(500)) and not reader.loaded
    assert 0 < len(numbers) == len(set(numbers))


def test_a_cache_that_commits_have_filled_passes_on_what_is_live(path, monkeypatch):
    monkeypatch.setattr(shared_cache, "_SMALLEST", 1 << 19)
    rng, caches, loaded = np.random.default_rng(3), [], 0
    with Index(path) as index:
        for _ in range(60):
            index.add_many(texts := zipf_texts(rng, 100, 500, 30))
            index.expire(keep_last=400)
            with index.readers.open() as reader:
                hits = searcher.search(reader, longest := max(texts, key=len), Options(1))
                assert (hits[0].text, hits[0].score) == (longest, pytest.approx(1))
                loaded += reader.loaded
                caches.append(index.readers.cache.of(reader.snapshot))
    assert len(set(caches)) > 2 and not loaded


def test_threads_share_a_cache_that_keeps_filling(corpus):
    queries = zipf_texts(np.random.default_rng(1), 300, 3000, 12)
    with Index(corpus[0]) as roomy, Index(corpus[0], cache_mb=1) as tight, ThreadPoolExecutor(4) as pool:
        expected = roomy.search_many(queries)
        assert list(pool.map(tight.search, queries)) == expected == tight.search_many(queries, threads=3)


def test_no_read_waits_for_another_and_each_keeps_its_snapshot(index):
    index.add("the first text", id="first")
    with index.readers.open() as reader:
        other = threading.Thread(target=lambda: (index.delete("first"), index.search("text")))
        other.start()
        other.join(30)
        assert not other.is_alive() and index.search("text") == []
        assert [hit.id for hit in searcher.search(reader, "text", Options())] == ["first"]
