"""The public calls, on cases with known answers."""

import itertools
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pytest import approx

from streamidx import Document, Index, InputError, NotFoundError, StreamidxError, Weighting
from tests.oracle import WEIGHTINGS, Fit, assert_top, zipf_texts

PETS = {"1": "My dog ate my homework.", "2": "My cat ate the sandwich.", "3": "A dolphin ate the homework."}


def fill(index, documents):
    index.add_many({"id": id, "text": text} for id, text in documents.items())


def scores(hits):
    return approx([hit.score for hit in hits], abs=1e-6)


@pytest.mark.parametrize("order", list(itertools.permutations(PETS)))
def test_worked_example_in_any_order_of_arrival(index, order):
    for id in order:
        index.add(PETS[id], id=id)
    assert [index.df(term) for term in ("ate", "cat", "my", "owl")] == [3, 1, 2, 0]
    assert [index.idf(term) for term in ("ate", "cat", "my")] == approx([1, 1.69314718, 1.28768207])
    assert index.counts(1) == {"ate": 1, "dog": 1, "homework": 1, "my": 2}
    assert list(index.vector("1").values()) == approx([0.28680065, 0.48559571, 0.36930805, 0.73861611])
    relative = index.vector("1", weighting=Weighting(tf="relative", norm=None))
    assert relative == approx({"ate": 0.2, "dog": 0.33862944, "homework": 0.25753641, "my": 0.51507283})
    assert scores(index.search("dog homework")) == [0.610075, 0.290845]
    assert index.idf("ate", weighting=Weighting(idf="textbook")) == approx(-0.287682, abs=1e-6)
    assert index.idf("ate", weighting=Weighting(idf="classic")) == 0


def test_each_arrival_moves_the_score_even_an_empty_one(index):
    for text, expected in [("red fox", 0.707107), ("fox den", 0.814802), ("", 0.795961)]:
        index.add(text)
        assert scores(index.search("red")) == [expected]


def test_deleting_twice_subtracts_once(index, path):
    first, second, _ = (index.add("red") for _ in range(3))
    assert (index.delete(first, second, first), index.delete(first)) == (2, 0)
    with Index(path) as reopened:
        for handle in (index, reopened):
            assert (len(handle), handle.df("red"), handle.search("red")[0].score) == (1, 1, 1)


def test_a_term_leaves_with_its_last_document(index):
    index.add("red fox")
    index.delete(index.add("owl"))
    assert scores(index.search("red owl")) == [0.707107]
    assert (index.matrix().terms, index.stats()["terms"], index.idf("owl")) == (["fox", "red"], 2, 0)


@pytest.mark.parametrize("batch_size", [1, None])
def test_a_known_id_is_replaced(index, batch_size):
    index.add_many([Document("a", "old"), Document("a", "new")], batch_size=batch_size)
    assert (len(index), index.search("old"), index.get("a").text) == (1, [], "new")


@pytest.mark.parametrize("store_text", [True, False])
def test_ties_follow_arrival_and_only_a_change_is_a_new_arrival(path, store_text):
    with Index(path, store_text=store_text) as index:
        index.add("red fox", id="b", metadata={"x": 1, "y": 2})
        index.add("red den", id="a")
        index.add("red fox", id="b", metadata={"y": 2, "x": 1})
        assert [hit.id for hit in index.search("red")] == ["b", "a"]
        assert scores(index.search("red")) == [0.579739] * 2
        index.add("red fox", id="b", metadata={"y": 2, "x": True})
        assert [hit.id for hit in index.search("red")] == ["a", "b"]


def test_min_df_follows_the_corpus(path):
    with Index(path, weighting=Weighting(min_df=2)) as index:
        first = index.add("red fox")
        assert index.search("red") == []
        index.add("red den")
        assert index.vector(first) == approx({"red": 1})


def test_max_df_of_one_document_is_not_all_documents(index):
    fill(index, PETS)
    assert len(index.search("ate", weighting=Weighting(max_df=1.0))) == 3
    assert index.search("ate", weighting=Weighting(max_df=1)) == []


def test_an_untouched_weight_can_reach_zero(path):
    with Index(path, weighting=Weighting(idf="textbook")) as index:
        index.add_many(["ate " * 10 + "dog", "ate cat", "ate owl"])
        assert index.search("dog")[0].score < 0.2
        index.add("cat")
        assert scores(index.search("dog")) == [1]


@pytest.mark.parametrize("texts", [[], ["", " ", "!"]])
def test_an_index_without_terms_has_no_hits(index, texts):
    index.add_many(texts)
    assert (index.search("red"), index.search_many(["red"]), index.matrix().X.shape[1]) == ([], [[]], 0)
    index.verify()


@pytest.mark.parametrize("query", ["don't", "os.path", "(read", "read AND", '"', "", "\ud800", "\0"])
def test_a_query_is_never_a_syntax_error(index, query):
    documents = {"a": "don't read os.path", "b": "and so on"}
    fill(index, documents)
    assert_top(index.search(query), Fit(documents, analyzer=index.analyzer).scores(query), 10)


@pytest.mark.parametrize(
    ("texts", "query"),
    [
        (["我爱北京天安门", "上海"], "北京"),
        (["दिन", "दान"], "दिन"),
        (["re\u0301sume\u0301", "resume"], "résumé"),
        (["İSTANBUL", "Ankara"], "istanbul"),
    ],
)
def test_other_scripts_find_the_first_text_alone(index, texts, query):
    index.add_many(texts)
    assert [hit.text for hit in index.search(query)] == texts[:1]


@pytest.mark.parametrize("weighting", WEIGHTINGS, ids=repr)
def test_transform_equals_scikit_learn(index, weighting):
    rng = np.random.default_rng(0)
    documents = {str(i): text for i, text in enumerate(zipf_texts(rng, 40, 60))}
    fill(index, documents)
    fit, unseen = Fit(documents, weighting), zipf_texts(rng, 20, 90)
    found = index.transform(unseen, weighting=weighting)
    np.testing.assert_allclose(found.toarray(), fit.transform(unseen).toarray(), atol=1e-12)


def test_transform_over_given_terms_keeps_their_order(index):
    fill(index, PETS)
    found = index.transform(["dog cat owl"], terms=["owl", "dog", "ate"])
    assert found.toarray().tolist() == [[0, 1, 0]]


def test_documents_come_back_whole_and_plain_sql_sees_them(index, path):
    before = datetime.now(UTC)
    assert index.add("猫\0 sat", id=7, metadata={"a": [1, {"b": None}]}, label="pets") == "7"
    (document,) = index.documents()
    assert (
        document == Document("7", "猫\0 sat", {"a": [1, {"b": None}]}, "pets", document.added) == index.get(7)
    )
    assert before <= document.added <= datetime.now(UTC)
    with closing(sqlite3.connect(path)) as plain:
        rows = plain.execute("SELECT id, text, metadata, label FROM documents").fetchall()
        assert rows == [("7", "猫\0 sat", '{"a":[1,{"b":null}]}', "pets")]
        assert dict(plain.execute("SELECT term, df FROM terms")) == {"猫": 1, "sat": 1}
    assert (index.get("8"), "8" in index, "" in index) == (None, False, False)
    with pytest.raises(NotFoundError, match="'8'"):
        index.vector("8")


def test_terms_that_json_must_escape(path):
    with Index(path, analyzer="char") as index:
        id = index.add('a"b\\c\x01')
        index.delete(index.add('"\\"'))
        assert set(index.counts(id)) == set(index.analyzer('a"b\\c\x01'))
        index.verify()


def test_without_stored_text(path):
    with Index(path, store_text=False) as index:
        index.add("secret sentence", id="a")
        assert (index.search("secret")[0].text, index.get("a").text) == (None, None)
        for needs_text in ({"include": ["snippet"]}, {"require": "secret sentence"}):
            with pytest.raises(InputError, match="store_text=False"):
                index.search("secret", **needs_text)
    assert b"secret sentence" not in path.read_bytes()


def test_settings_are_saved_and_a_conflict_names_both(path):
    Index(path, analyzer="sklearn", weighting=Weighting(tf="log")).close()
    with Index(path) as index:
        assert (index.analyzer.name, index.weighting) == ("sklearn", Weighting(tf="log"))
    with pytest.raises(InputError, match=r"sklearn.*standard"):
        Index(path, analyzer="standard")


def test_a_transaction_belongs_to_its_thread(index):
    seen = []
    with index.transaction():
        index.add("red", id="a")
        other = threading.Thread(target=lambda: seen.append("a" in index))
        other.start()
        other.join()
        assert (index.get("a").text, index.search("red"), seen) == ("red", [], [False])
    assert len(index.search("red")) == 1


def test_a_failed_inner_transaction_undoes_its_own_writes(index):
    with index.transaction():
        index.add("red", id="kept")
        with pytest.raises(KeyError), index.transaction():
            index.delete("kept")
            index.add("red", id="undone")
            raise KeyError
        index.add("red", id="later")
    assert [hit.id for hit in index.search("red")] == ["kept", "later"]
    index.verify()


def test_expire_by_age(index):
    index.add_many(["old red", "old fox"])
    moment = datetime.now(UTC)
    index.add("new red")
    assert (index.expire(timedelta(days=1)), index.expire(moment), index.df("red")) == (0, 2, 1)
    for bad in ({}, {"older_than": datetime.now()}, {"keep_last": -1}, {"older_than": timedelta(-1)}):
        with pytest.raises(InputError):
            index.expire(**bad)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (5, "not int"),
        ({"text": b"x"}, "not bytes"),
        ({"text": "x\ud800"}, "lone surrogate"),
        ({"text": "x", "id": 1.5}, "id must be"),
        ({"text": "x", "metadata": {"a": [float("nan")]}}, r"\['a'\]\[0\] is NaN"),
        ({"text": "x", "metadata": {"a": "\udc00"}}, "lone surrogate"),
        ({"text": "x", "metadata": {"a": {1}}}, "not JSON"),
        ({"text": "x", "year": 2020}, "unknown key 'year'"),
        ({"body": "x"}, "no 'text' key"),
    ],
)
def test_a_bad_record_is_named_with_what_was_committed(index, record, cause):
    with pytest.raises(InputError, match=rf"document 4.*{cause}.*2 documents .* committed"):
        index.add_many(["aa", "bb", "cc", record], batch_size=2)
    assert len(index) == 2
    index.verify()


def test_add_many_refuses_a_bare_string(index):
    with pytest.raises(InputError, match="iterable of documents"):
        index.add_many("red fox")


def test_add_many_commits_a_batch_before_reading_the_next(index):
    def texts():
        for count in range(6):
            assert len(index) == count // 2 * 2
            yield "red"

    assert index.add_many(texts(), batch_size=2) == 6


def test_a_file_that_is_not_an_index_is_left_alone(path):
    path.write_text("a letter, " * 100)
    with pytest.raises(InputError, match="not a streamidx index"):
        Index(path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("a letter, " * 100, [path])


def test_a_closed_index_says_so(index):
    index.close()
    for call in (lambda: index.add("red"), lambda: index.search("red")):
        with pytest.raises(StreamidxError, match="closed"):
            call()


def test_another_process_is_seen_at_once(index, path):
    fill(index, PETS)
    index.search("dog")
    script = "import sys, streamidx; i = streamidx.Index(sys.argv[1]); i.add('dog days', id=4); i.delete(2)"
    subprocess.run([sys.executable, "-c", script, path], check=True)
    live = {"1": PETS["1"], "3": PETS["3"], "4": "dog days"}
    assert_top(index.search("my dog"), Fit(live).scores("my dog"), 10)


def test_add_batch_gives_the_ids_and_adds_all_or_none(index):
    first, second = index.add_batch([{"id": 7, "text": "red fox"}, "owl"])
    assert (first, index.get(second).text, index.last_added()) == ("7", "owl", index.get(second).added)
    with pytest.raises(InputError, match="document 2"):
        index.add_batch(["den", 5])
    assert len(index) == 2 and index.add_batch([]) == []
