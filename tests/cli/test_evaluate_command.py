import math
from pathlib import Path

import pytest

from streamidx import Index
from tests.cli.running import error, printed, run

SEARCH = ["evaluate", "docs.db", "--queries", "queries.tsv", "--qrels", "qrels.tsv"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index("docs.db") as index:
        # Cosine prefers the short text, and BM25 the one that repeats the word.
        index.add("red", id="short")
        index.add("red red red red fox", id="long")
        for n in range(10):
            index.add(f"owl owl night bird hoot {n}", label="bird")
            index.add(f"cod cod salt water fish {n}", label="fish")
    Path("queries.tsv").write_text("q\tred\n")
    Path("qrels.tsv").write_text("q\tlong\t1\n")


def test_scorings_side_by_side():
    both = [*SEARCH, "--scoring", "cosine", "--scoring", "bm25", "--tf", "log"]
    assert [(row["scoring"], row["ndcg"], row["map"], row["recall"]) for row in printed(*both)] == [
        ("cosine", pytest.approx(1 / math.log2(3)), 0.5, 1),
        ("bm25", 1, 1, 1),
    ]
    result = run(*both, "-k", 1)
    assert result.stderr == ""
    assert result.stdout.splitlines() == [
        "scoring  nDCG@10   MAP@1  recall@1  queries",
        "cosine    0.6309  0.0000    0.0000        1",
        "bm25      1.0000  1.0000    1.0000        1",
    ]


def test_ids_that_do_not_line_up_are_reported():
    Path("queries.tsv").write_text("q\tred\nunjudged\tfox\n")
    Path("qrels.tsv").write_text("q\tlong\t1\nq\tabsent\t1\nunasked\tlong\t1\n")
    assert [line.split()[-1] for line in run(*SEARCH).stderr.splitlines()] == [
        "'absent'.", "'unjudged'.", "'unasked'.",
    ]  # fmt: skip
    Path("qrels.tsv").write_text("q\tabsent\t1\n")
    assert "none of the relevant documents" in error(*SEARCH)


def test_labelled_files_go_to_the_classifier():
    Path("test.csv").write_text("body,class\nowl,bird\ncod,fish\nsalt,fish\nhoot,fish\n")
    assert (
        "0.75"
        in run("evaluate", "docs.db", "test.csv", "--text", "body", "--label", "class", "--json").stdout
    )


def test_the_two_kinds_of_options_do_not_mix():
    assert "both" in error(*SEARCH[:4])
    assert "both" in error("evaluate", "docs.db", "--scoring", "bm25")
    assert "for classification" in error(*SEARCH, "test.csv")
    assert "BM25" in error(*SEARCH, "--scoring", "bm25", "--tf", "log")
