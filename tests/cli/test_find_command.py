import pytest

from streamidx import Document, Index
from tests.cli.running import error, printed, run


@pytest.fixture
def db(path):
    with Index(path) as index:
        index.add_many(
            [
                Document("a", "asyncio runs a subprocess", {"title": "Sub\x1b[2Jprocesses", "year": 2020}),
                Document("b", "asyncio has an event loop", {"title": "Event loop", "year": 2021}, "core"),
                Document("c", "dataclasses keep house", {"year": 2021}),
            ]
        )
    return path


def test_json_has_all_the_results(db):
    found = printed("find", db, "asyncoi", "zzz", "--sort", "-year", "--facet", "year", "--include", "label")
    assert [(hit["id"], hit["label"]) for hit in found.pop("hits")] == [("b", "core"), ("a", None)]
    assert found == {
        "total": 2,
        "facets": {"year": {"2020": 1, "2021": 1}},
        "corrections": {"asyncoi": "asyncio"},
        "ignored": ["zzz"],
        "relaxed": True,
    }


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        (["asyncio", "-subprocess"], "b"),
        (["-house", "-keep", "-k1"], "b"),
        (["-subprocess asyncio"], "b"),
        (["datacl", "--prefix"], "c"),
        (["--distinct", "year"], "ca"),
        (["--where", "year=2021", "--offset", 1], "b"),
        (["title:loop OR house", "--weight", "title=0.01"], "cb"),
    ],
)
def test_options(db, arguments, ids):
    assert "".join(hit["id"] for hit in printed("find", db, *arguments)["hits"]) == ids


def test_a_person_sees_the_total_titles_and_facets(db):
    result = run("find", db, "asyncoi", "--facet", "year", "--sort", "yaer")
    lines = result.stdout.splitlines()
    assert lines[0] == "2 matches" and lines[-3:] == ["year", "  1  2020", "  1  2021"]
    assert "Event loop  b  [core]" in result.stdout and "Sub\\u001b[2Jprocesses  a" in result.stdout
    assert 'Did you mean "asyncio"' in result.stderr and "field 'yaer'" in result.stderr
    assert "not a number" in error("find", db, "--weight", "title=high")


def test_search_names_ignored_words_and_points_to_find(db):
    assert run("search", db, "asyncio loop").stderr == ""
    hints = run("search", db, "a asyncio zzz -subprocess").stderr
    assert ": a zzz\n" in hints and "streamidx find" in hints


def test_explain_and_evaluate(db, tmp_path):
    (hit,) = printed("find", db, "title:loop")["hits"]
    assert printed("explain", db, "title:loop", "b", "--scoring", "find")["score"] == pytest.approx(
        hit["score"]
    )
    (queries := tmp_path / "queries.tsv").write_text("1\tdataclases\n")
    (qrels := tmp_path / "qrels.tsv").write_text("1\tc\t1\n")
    command = "evaluate", db, "--queries", queries, "--qrels", qrels, "--rerank"
    assert [row["ndcg"] for row in printed(*command, "--scoring", "cosine", "--scoring", "find")] == [0, 1]
    assert "--scoring find" in error(*command)


def test_slips_that_would_change_the_answer_in_silence(db):
    assert "Took -n as a word to exclude" in run("find", db, "asyncio", "-n", 3).stderr
    assert run("find", db, "asyncio", "-n", "-k", 3).stderr == ""
    for command in ("find", "trending"):
        assert "year is not a searched field" in run(command, db, "year:2020").stderr
    assert "a cosine is at most 1" in run("search", db, "asyncio", "--min-score", 80).stderr
    assert "a cosine is at most 1" in run("match", db, "-", "--min-score", 80, input="asyncio").stderr
    assert "cosine" not in run("search", db, "asyncio", "--min-score", 80, "--scoring", "bm25").stderr
