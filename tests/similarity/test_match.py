"""`match`, the files of queries that it shares with `search`, and `classify`'s least score."""

import csv
import io
import sqlite3
from contextlib import closing

import numpy as np
import openpyxl
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from streamidx import Document, Index, InputError, Weighting
from streamidx.search import searcher
from streamidx.similarity import match
from tests.cli.running import error, printed, run
from tests.oracle import assert_top, zipf_texts

FIRMS = {"1": "Acme Holdings", "2": "Borealis Foods Ltd", "3": "J. Smith", "4": "K. Smith"}
TABLE = [
    ["ID", "Firm", "zip", "price", "since", "label", "match_id"],
    ["7", "Acme Holdngs", "00123", "1.50", "01.03.2024", "x", "mine"],
    ["7", "K Smith", "", "$12", "02.03.2024", "", ""],
    ["9", "qqq", "90210", "3", "", "y", ""],
    ["", "", "1", "", "", "", ""],
]


@pytest.mark.parametrize("tf", ["count", "log"])
def test_scores_equal_a_fit_whose_vocabulary_has_the_unknown_words_too(index, tf):
    rng = np.random.default_rng(0)
    documents = {str(n): text for n, text in enumerate(zipf_texts(rng, 60, words=80, longest=8))}
    index.add_many(Document(id, text) for id, text in [*documents.items(), ("gone", "departed w1")])
    index.delete("gone")
    texts = [*zipf_texts(rng, 20, words=400, longest=6), "departed departed w1", "unheard", ""]
    vocabulary = CountVectorizer().fit([*documents.values(), *texts]).vocabulary_
    fit = TfidfVectorizer(vocabulary=vocabulary, sublinear_tf=tf == "log").fit(documents.values())
    cosines = (fit.transform(texts) @ fit.transform(documents.values()).T).toarray()
    for k, least in ((1, 0), (5, 0.3), (3, 0.6)):
        results = index.match(texts, k, min_score=least, weighting=Weighting(tf))
        for hits, row in zip(results, cosines, strict=True):
            assert_top(hits, dict(zip(documents, row * (row >= least), strict=True)), k)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 4, "min_score": 0.35},
        {"k": 2, "where": {"odd": True}},
        {"weighting": Weighting("log", "textbook", min_df=3)},
    ],
    ids=str,
)
def test_many_names_at_once_get_what_each_gets_by_search(path, monkeypatch, options):
    rng = np.random.default_rng(1)
    words = ["".join(rng.choice(list("aeinrstq"), rng.integers(1, 7))) for _ in range(80)]
    names = [" ".join(rng.choice(words, rng.integers(0, 4))) for _ in range(150)]
    texts = [name.replace(rng.choice(list("aein")), "x", 1) for name in names[:60]] + ["zz"]
    with Index(path, analyzer="char") as index:
        index.add_many(
            Document(str(n), name, {"odd": n % 2 > 0}) for n, name in enumerate(names + names[:20])
        )
        index.delete(3, 4)
        monkeypatch.setattr(match, "_TEXTS_PER_JOB", 25)
        monkeypatch.setattr(match, "_TOKENS_PER_TEXT", 0)
        expected = index.match(texts, **options)
        monkeypatch.setattr(match, "_TOKENS_PER_TEXT", 10**6)
        monkeypatch.delattr(searcher, "top_k")
        for hits, theirs in zip(index.match(texts, **options), expected, strict=True):
            assert_top(hits, {hit.id: hit.score for hit in theirs}, 10)
        assert sum(map(bool, expected)) > 30


@pytest.mark.parametrize("idf", ["smooth", "classic", "unsmoothed", "none"])
def test_a_longer_name_is_no_perfect_match(index, idf):
    index.add_many(Document(id, name) for id, name in FIRMS.items())
    texts = ["Zyxwv Quantum Acme Holdings", "acme holdings"]
    (longer,), (same,) = index.match(texts, weighting=Weighting(idf=idf))
    assert (longer.id, same.id, same.score) == ("1", "1", 1) and 0.4 < longer.score < 0.75


def test_bad_arguments_are_refused(index):
    assert index.match([]) == [] and index.match(["acme"]) == [[]]
    with pytest.raises(InputError, match="texts"):
        index.match("acme")
    with pytest.raises(InputError, match="cosine"):
        index.match(["acme"], scoring="bm25")


@pytest.fixture
def firms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index("firms.db", analyzer="char") as index:
        index.add_many(Document(id, name) for id, name in FIRMS.items())
    with open("leads.csv", "w", newline="") as file:
        csv.writer(file).writerows(TABLE)
    workbook = openpyxl.Workbook()
    for row in TABLE:
        workbook.active.append(row)
    workbook.save("leads.xlsx")


@pytest.mark.parametrize("file", ["leads.csv", "leads.xlsx"])
def test_the_command_keeps_every_row_and_every_cell(firms, file):
    result = run("match", "firms.db", file, "--text", "firm", "--min-score", 0.5, "--csv")
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == ["match_id", "match_score", "match_text", *TABLE[0][:-1], "metadata.match_id"]
    assert [row[3:] for row in rows] == TABLE[1:]
    assert [(row[0], row[2]) for row in rows] == [("1", FIRMS["1"]), ("4", FIRMS["4"]), ("", ""), ("", "")]
    assert "2 rows matched, and 2 did not" in result.stderr


def test_the_command_reads_lines_records_and_databases(firms):
    (found,) = printed("match", "firms.db", "-", "-k", 2, "--format", "lines", input="K Smith\n")
    assert (found["row"], [hit["id"] for hit in found["hits"]]) == ({"text": "K Smith"}, ["4", "3"])
    found = printed("match", "firms.db", "-", input='{"id": 5, "text": null, "metadata": {"a": 1}}\n')
    assert found == [{"row": {"id": 5, "text": None, "metadata": {"a": 1}}, "hits": []}]
    with closing(sqlite3.connect("crm.db")):
        sql = ["sqlite:///crm.db", "--query", "SELECT 'Borealis' AS text, 3 AS n"]
    assert "Borealis Foods" in run("match", "firms.db", *sql).stdout
    assert "--text" in error("match", "firms.db", "leads.csv")


def test_search_reads_its_queries_as_add_would(firms):
    assert "--text FIELD" in error("search", "firms.db", "--queries", "leads.csv")
    for file in ("leads.csv", "leads.xlsx"):
        found = printed("search", "firms.db", "--queries", file, "--text", "firm", "--id", "price", "-k", 1)
        assert [(one["query_id"], [hit["id"] for hit in one["hits"]]) for one in found[:2]] == [
            ("1.50", ["1"]),
            ("$12", ["4"]),
        ]
    assert "go with --queries" in error("search", "firms.db", "acme", "--text", "firm")


def test_no_label_is_given_below_the_least_score(path):
    with Index(path) as index:
        index.add_many([Document("1", "red wine", label="drink"), Document("2", "red brick", label="house")])
        sure, unsure = index.classify_many(["wine", "red"], method="centroid", min_score=0.7)
        assert (sure.label, unsure.label, list(unsure.scores)) == ("drink", None, ["drink", "house"])
        assert index.classify("wine", method="centroid", min_score=sure.scores["drink"]).label == "drink"
        with pytest.raises(InputError, match="min_score"):
            index.classify("wine", min_score="high")
    assert printed("classify", path, "red", "--min-score", 0.7)["label"] is None
