import threading
from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import triu
from sklearn.preprocessing import normalize

from streamidx import Document, Index, InputError, NotFoundError, Weighting, jit
from streamidx.similarity import duplicates
from streamidx.similarity.duplicates import groups
from tests.oracle import WEIGHTINGS, Fit, zipf_texts


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setattr(jit, "mode", "interpreted")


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


def brute_force(documents, threshold, weighting=WEIGHTINGS[0]):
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
    rng = np.random.default_rng(2)
    long = near_copies(rng, 60, words=5000, longest=4000)
    documents = fill(index, near_copies(rng, 1500, words=5000) + long + ["same old words"] * 400)
    index.df("w1")  # Loads the counts before every kernel has to be compiled.
    monkeypatch.setattr(jit, "mode", "compiled")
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


def test_groups_join_chains_and_put_the_largest_first():
    pairs = [("x", "y", 1.0), ("a", "b", 0.9), ("c", "d", 0.9), ("b", "d", 0.8), ("a", "c", 0.8)]
    assert groups(pairs) == [["a", "b", "c", "d"], ["x", "y"]]
    assert groups([]) == []
