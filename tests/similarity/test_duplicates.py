import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import triu
from sklearn.preprocessing import normalize

from streamidx import Document, Index, InputError, NotFoundError, Weighting, deadlines, kernels
from streamidx.errors import LimitError
from streamidx.similarity import allpairs, duplicates
from tests.oracle import WEIGHTINGS, Fit, zipf_texts

DEFAULT = Weighting(tf="log")


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "interpreted")


@pytest.fixture
def index():
    with Index(":memory:") as index:
        yield index


def fill(index, texts):
    documents = {f"d{n}": text for n, text in enumerate(texts)}
    index.add_many(Document(id, text) for id, text in documents.items())
    return documents


def near_copies(rng, count, **shape):
    texts = zipf_texts(rng, count, **shape)
    edited = [
        [w for w in texts[n].split() if rng.random() > 0.15] for n in rng.integers(0, count, count // 2)
    ]
    return texts + [" ".join(words) for words in edited]


def brute_force(documents, threshold, weighting=DEFAULT):
    fit = Fit(documents, weighting)
    unit = normalize(fit.X)
    cosines = triu(unit @ unit.T, k=1)
    found = sorted(zip(cosines.row.tolist(), cosines.col.tolist(), cosines.data.tolist(), strict=True))
    return [(fit.ids[a], fit.ids[b], score) for a, b, score in found if score > max(0, threshold - 1e-9)]


def assert_pairs(found, expected):
    """`expected` is in order of arrival."""
    scores = {(a, b): score for a, b, score in found}
    by_arrival = [pair[:2] for pair in expected]
    assert scores.keys() == set(by_arrival)
    assert [pair[:2] for pair in found] == sorted(by_arrival, key=lambda pair: -scores[pair])
    np.testing.assert_allclose([scores[pair] for pair in by_arrival], [s for *_, s in expected], 0, 1e-9)


@pytest.mark.parametrize("weighting", [*WEIGHTINGS[:-1], Weighting(min_df=0.03, max_df=30)])
def test_pairs_equal_brute_force_after_deletes_and_replacements(index, weighting):
    rng = np.random.default_rng(1)
    documents = fill(index, [f"{text} all" for text in near_copies(rng, 60, words=150)])
    index.duplicates(weighting=weighting)
    for id in ("d3", "d70", "d20"):
        index.delete(id)
        del documents[id]
    documents["d20"] = documents["d21"]
    index.add(documents["d20"], id="d20")
    for threshold in (1e-12, 0.3, 0.8, 1):
        expected = brute_force(documents, threshold, weighting)
        assert expected
        assert_pairs(index.duplicates(threshold, weighting=weighting), expected)
        few = ["d20", "d21", "d5", "d5"]
        touching = [pair for pair in expected if pair[0] in few or pair[1] in few]
        assert_pairs(index.duplicates(threshold, ids=few, weighting=weighting), touching)


def test_compiled_pairs_equal_brute_force_on_any_number_of_threads(index, monkeypatch):
    monkeypatch.setattr(kernels, "mode", "compiled")
    rng = np.random.default_rng(2)
    long = near_copies(rng, 60, words=5000, longest=4000)
    documents = fill(index, near_copies(rng, 1500, words=5000) + long + ["same old words"] * 400)
    for threshold, threads in ((0.4, 3), (0.8, 1), (0.95, None)):
        assert_pairs(index.duplicates(threshold, threads=threads), brute_force(documents, threshold))


def test_many_ids_keep_the_pairs_that_touch_them(index):
    documents = fill(index, near_copies(np.random.default_rng(3), 100))
    many = list(documents)[::3]
    expected = [pair for pair in brute_force(documents, 0.5) if pair[0] in many or pair[1] in many]
    assert_pairs(index.duplicates(0.5, ids=iter(many)), expected)


def test_following_a_feed_reports_each_pair_once_without_a_join(index, monkeypatch):
    monkeypatch.delattr(duplicates, "self_join")
    found = []
    for number in range(0, 40, 2):
        index.add_many([Document(str(number), "breaking news"), Document(str(number + 1), "Breaking news!")])
        found += index.duplicates(ids=[number, number + 1])
    assert sorted(found) == sorted((str(a), str(b), 1.0) for a, b in combinations(range(40), 2))
    assert index.duplicates(ids=[]) == []


def test_every_twin_scores_exactly_one(index):
    texts = [f"{text} own{n}" for n, text in enumerate(zipf_texts(np.random.default_rng(4), 200))]
    fill(index, texts * 2)
    assert index.duplicates(1.0) == [(f"d{n}", f"d{n + 200}", 1.0) for n in range(200)]


def test_zero_vectors_match_nothing(index):
    assert index.duplicates() == []
    fill(index, ["", ""])
    assert index.duplicates(0.1) == []
    index.delete("d0", "d1")
    assert index.duplicates(0.1) == []
    fill(index, ["red", "red"])
    assert index.duplicates(0.1, weighting=Weighting(idf="classic")) == []


def test_searches_and_writes_go_on_during_a_join_and_do_not_change_it(index, monkeypatch):
    documents = fill(index, near_copies(np.random.default_rng(5), 40))
    join, hits = duplicates.self_join, []

    def churn():
        index.delete(*documents)
        index.add_many(["w0 w1 fresh"] * 200)
        hits.extend(index.search("fresh"))

    def disturbed(*arguments):
        other = threading.Thread(target=churn)
        other.start()
        other.join(20)
        assert hits
        return join(*arguments)

    monkeypatch.setattr(duplicates, "self_join", disturbed)
    assert_pairs(index.duplicates(0.5), brute_force(documents, 0.5))


@pytest.mark.parametrize("threshold", [0, -1, 80, float("nan"), "0.8", True, None])
def test_a_threshold_that_is_no_cosine_is_refused(index, threshold):
    with pytest.raises(InputError, match="threshold must be"):
        index.duplicates(threshold)


def test_bad_ids_are_named(index):
    with pytest.raises(NotFoundError, match="'nobody'"):
        index.duplicates(ids=["nobody"])
    with pytest.raises(InputError, match="list of ids"):
        index.duplicates(ids="d1")


def test_long_texts_that_share_only_common_words_are_no_pair_and_have_their_own_keywords(index):
    rng = np.random.default_rng(6)
    common = "the " * 120 + "of " * 70 + "and " * 60 + "to " * 50
    fill(
        index,
        [common + " ".join(f"{own}{n}" for n in rng.zipf(1.1, 300) % 600) for own in "xyz"]
        + [f"the of and to {n} own{n}" for n in range(20)],
    )
    assert len(index.duplicates(0.5, weighting=Weighting())) >= 3
    assert index.duplicates(0.5) == []
    assert [term[0] for term, _ in index.keywords("d1", 3)] == ["y"] * 3


@pytest.mark.parametrize("ids", [None, ["d0", "d1", "d2", "d31", "d40"]])
def test_both_documents_of_a_pair_pass_the_filter_and_all_count_in_the_weights(index, ids):
    documents = {f"d{n}": text for n, text in enumerate(near_copies(np.random.default_rng(7), 60, words=40))}
    index.add_many(Document(id, text, {"kept": int(id[1:]) % 3 > 0}) for id, text in documents.items())
    pairs = [pair for pair in brute_force(documents, 0.5) if int(pair[0][1:]) % 3 and int(pair[1][1:]) % 3]
    expected = [pair for pair in pairs if ids is None or pair[0] in ids or pair[1] in ids]
    assert expected
    assert_pairs(index.duplicates(0.5, ids=ids, where={"kept": True}), expected)
    assert index.duplicates(0.5, ids=ids, where={"kept": 7}) == []
    groups = index.duplicate_groups(0.5, ids=ids, where={"kept": True})
    assert groups and all(ids is None or set(group) & set(ids) for group in groups)
    assert {pair for group in groups for pair in combinations(group, 2)} <= {pair[:2] for pair in pairs}


@pytest.mark.parametrize(("seed", "threshold"), [(8, 0.3), (9, 0.6), (10, 0.85), (11, 1)])
def test_groups_are_disjoint_cliques_that_keep_twins_together(index, seed, threshold):
    texts = near_copies(np.random.default_rng(seed), 60, words=40, longest=12)
    documents = fill(index, texts + texts[::7] + ["", ""])
    pairs = {pair[:2]: pair[2] for pair in brute_force(documents, threshold)}
    groups = index.duplicate_groups(threshold)
    group_of = {id: number for number, group in enumerate(groups) for id in group}
    assert len(group_of) == sum(map(len, groups)) and groups == sorted(groups, key=len, reverse=True)
    assert {pair for group in groups for pair in combinations(group, 2)} <= pairs.keys()
    assert all(a in group_of or b in group_of for a, b in pairs)
    assert all(group_of[a] == group_of[b] for (a, b), score in pairs.items() if score > 1 - 1e-9)


def test_groups_do_not_chain_and_take_the_closest_first(index):
    words = [f"w{n}" for n in range(40)]
    fill(index, [" ".join(words[start : start + 20]) for start in (0, 4, 5, 9, 13)])
    groups = index.duplicate_groups(0.78, weighting=Weighting(idf="none"))
    assert groups == [["d1", "d2"], ["d3", "d4"]]


@pytest.mark.parametrize("serial", ["", "{}"])
def test_thousands_of_copies_are_one_group_and_too_many_pairs(index, monkeypatch, serial):
    monkeypatch.setattr(kernels, "mode", "compiled")
    notice = " ".join(f"word{n}" for n in range(600 if serial else 8))
    count = 2000 if serial else 20_000
    documents = fill(index, [f"{notice} {serial.format(n)}" for n in range(count)])
    assert index.duplicate_groups() == [list(documents)]
    for ids in (None, ["d0", "d1", "d2"]):
        with pytest.raises(LimitError, match="over the limit of 5,000: list groups"):
            index.duplicates(ids=ids, max_pairs=5000)


def test_a_join_stops_when_it_is_cancelled(index, monkeypatch):
    fill(index, ["same words"] * 20)
    token, calls = deadlines.Token(), []

    def stalled(*arguments):
        calls.append(token.cancel())
        assert len(calls) == 1
        return arguments[-2], 0

    monkeypatch.setattr(allpairs, "join", stalled)
    with deadlines.cancellable(token), pytest.raises(deadlines.CancelledError):
        index.duplicates(threads=1)


def test_joins_beside_a_writer_and_a_searcher_each_see_one_snapshot(index, monkeypatch):
    monkeypatch.setattr(kernels, "mode", "compiled")

    def write():
        for n in range(60):
            index.add_many([Document(f"{n}{twin}", f"news item{n} more{n}") for twin in "ab"])

    def repeat(call):
        results = [call()]
        while not writing.done():
            results.append(call())
        return [*results, call()]

    with ThreadPoolExecutor(2) as pool:
        writing = pool.submit(write)
        searching = pool.submit(repeat, lambda: index.search("news", 200))
        joins = repeat(index.duplicates)
    writing.result()
    assert all(len(hits) % 2 == 0 for hits in searching.result()) and len(joins[-1]) == 60
    assert all(pairs == [(f"{n}a", f"{n}b", 1.0) for n in range(len(pairs))] for pairs in joins)
