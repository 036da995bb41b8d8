import csv
import io
import json
import sqlite3
import subprocess
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from streamidx import Index, InputError, Weighting
from streamidx.times import duration
from tests.cli.running import COMMAND, error, printed, run

PETS = ["My dog ate my homework.", "My cat ate the sandwich.", "A dolphin ate the homework."]


@pytest.fixture(autouse=True)
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index("pets.db") as index:
        index.add_many(
            {"id": n, "text": text, "metadata": {"year": 2019 + n}, "label": "pets" if n < 3 else None}
            for n, text in enumerate(PETS, 1)
        )
        yield index


def ids(*arguments, input=None):
    return [hit["id"] for hit in printed(*arguments, input=input)]


def test_search_gives_the_known_scores_in_every_format():
    hits = printed("search", "pets.db", "dog homework")
    assert [hit["score"] for hit in hits] == pytest.approx([0.610075, 0.290845], abs=1e-6)
    assert hits[0] | {"score": 0} == {
        "id": "1", "score": 0, "text": PETS[0], "metadata": {"year": 2020}, "label": "pets",
    }  # fmt: skip
    lines = run("search", "pets.db", "dog", "homework", "--nl").stdout.splitlines()
    assert list(map(json.loads, lines)) == hits
    rows = list(csv.DictReader(io.StringIO(run("search", "pets.db", "dog homework", "--csv").stdout)))
    assert [(r["id"], float(r["score"]), json.loads(r["metadata"])) for r in rows] == [
        (hit["id"], hit["score"], hit["metadata"]) for hit in hits
    ]
    assert run("search", "pets.db", "dog homework").stdout.splitlines() == [
        "0.6101  1  [pets]", f"        {PETS[0]}", "0.2908  3", f"        {PETS[2]}",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-k 1 --offset 1", {"k": 1, "offset": 1}),
        ("--require homework --exclude dog", {"require": ["homework"], "exclude": ["dog"]}),
        ("--min-score 0.7", {"min_score": 0.7}),
        ("--scoring bm25", {"scoring": "bm25"}),
        ("--where year>2020 --where year<=2021", {"where": {"year": 2021}}),
        ("--tf log --idf classic --norm none", {"weighting": Weighting("log", "classic", None)}),
        ("--min-df 2 --max-df 0.7", {"weighting": Weighting(min_df=2, max_df=0.7)}),
        ("--max-df 1", {"weighting": Weighting(max_df=1)}),
    ],
)
def test_options_reach_search_and_similar(pets, flags, options):
    query = "my dog ate the homework"
    assert pets.search(query, **options) != pets.search(query)
    for verb, argument in (("search", query), ("similar", "2")):
        expected = getattr(pets, verb)(argument, **options)
        hits = printed(verb, "pets.db", argument, *flags.split(), "--include", "none")
        assert hits == [{"id": hit.id, "score": pytest.approx(hit.score)} for hit in expected]


def test_a_weighting_flag_changes_one_field_of_the_saved_weighting():
    with Index("saved.db", weighting=Weighting(norm=None)) as index:
        index.add_many(PETS)
        id = index.search("dog")[0].id
    assert {
        row["weight"] for row in printed("keywords", "saved.db", id, "--idf", "none", "--tf", "count")
    } == {1, 2}


@pytest.mark.parametrize("query", ["zebra", "", '"', "(read AND", "\udcff"])
def test_no_hits_is_no_error(query):
    assert printed("search", "pets.db", query) == []
    result = run("search", "pets.db", query)
    assert (result.stdout, result.stderr.splitlines()[0]) == ("", "No hits.")
    assert run("search", "pets.db", query, "--csv").stdout == "id,score,text,metadata,label\n"


def test_a_query_from_standard_input():
    assert ids("search", "pets.db", "-", input="\ufeffcat\n") == ["2"]
    assert "--encoding" in error("search", "pets.db", "-", input="北京".encode("gbk"))


def test_a_snippet_shows_the_match_in_a_long_text(pets):
    pets.add("before " * 100 + "needle" + " after" * 100, id="long")
    line = run("search", "pets.db", "needle").stdout.splitlines()[1].strip()
    assert line.startswith("... before") and "needle" in line and line.endswith("after ...")
    snippet = printed("search", "pets.db", "needle", "--include", "snippet,label")[0]["snippet"]
    assert [snippet["text"][begin:end] for begin, end in snippet["matches"]] == ["needle"]


def test_an_index_without_text_can_be_searched():
    with Index("bare.db", store_text=False) as index:
        index.add("red fox", id="a")
    assert run("search", "bare.db", "red").stdout == "0.7071  a\n"
    assert "store_text" in error("search", "bare.db", "red", "--include", "snippet")


def test_a_file_of_queries():
    Path("q.txt").write_text("cat\n\nzebra\nhomework\n")
    results = printed("search", "pets.db", "--queries", "q.txt")
    assert [(r["query_id"], r["query"]) for r in results] == [("1", "cat"), ("2", "zebra"), ("3", "homework")]
    assert [r["hits"] for r in results] == [printed("search", "pets.db", r["query"]) for r in results]
    rows = csv.reader(run("search", "pets.db", "--queries", "q.txt", "--csv").stdout.splitlines()[1:])
    assert [(row[0], row[2], row[3]) for row in rows] == [("1", "1", "2"), ("3", "1", "3"), ("3", "2", "1")]
    assert "Query b: zebra\nNo hits." in run("search", "pets.db", "--queries", "-", input="b\tzebra").stdout


def test_duplicates_as_pairs_and_groups(pets):
    pets.add_many([{"id": "4", "text": PETS[0]}, {"id": "5", "text": PETS[0]}, {"id": "6", "text": PETS[1]}])

    def pairs(*flags):
        return {pair["a"] + pair["b"] for pair in printed("duplicates", "pets.db", *flags)}

    assert pairs("--threshold", 1) == {"14", "15", "45", "26"}
    assert pairs("--id", 6) == {"26"}
    groups = printed("duplicates", "pets.db", "--groups")
    assert [sorted(group["ids"]) for group in groups] == [["1", "4", "5"], ["2", "6"]]
    assert run("duplicates", "pets.db", "--groups", "--csv").stdout.split()[-2:] == ["2,2", "2,6"]
    assert f"Group 2: 2 documents\n  2  {PETS[1]}\n" in run("duplicates", "pets.db", "--groups").stdout
    assert f"1.0000  2  {PETS[1]}\n        6  {PETS[1]}\n" in run("duplicates", "pets.db").stdout
    moment = datetime.now(UTC)
    pets.add(PETS[2], id="7")
    assert pairs("--since", moment.isoformat()) == {"37"}
    assert pairs("--since", "0s") == set()
    assert len(pairs("--since", "999999w")) == 5


@pytest.mark.parametrize("flag", ["--nl", "--csv"])
def test_following_prints_each_new_pair_once(pets, flag):
    pets.add(PETS[0], id="copy")
    command = [*COMMAND, "duplicates", "pets.db", "--follow", flag]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        try:
            lines = (line for line in process.stdout if not line.startswith("a,b"))
            assert "copy" in next(lines)
            # The place of the newest document is not taken by the next.
            pets.delete("copy")
            for id, text in (("second", PETS[1]), ("third", PETS[2])):
                pets.add(text, id=id)
                assert id in next(lines)
        finally:
            watchdog.cancel()
            process.kill()


def test_keywords_of_a_document_and_of_a_text():
    best = [{"term": "my", "weight": pytest.approx(0.68005299)}]
    assert printed("keywords", "pets.db", 1, "-k", 1) == best
    assert printed("keywords", "pets.db", "--text", "-", "-k", 1, input=PETS[0]) == best
    assert printed("keywords", "pets.db", 1, "-k", 1, "--min-df", 1) == best
    assert printed("keywords", "pets.db", 1, "-k", 1, "--tf", "count")[0]["weight"] == pytest.approx(
        0.73861611
    )
    assert printed("keywords", "pets.db", "--text", "") == []


def test_explain_adds_up_to_the_score():
    found = printed("explain", "pets.db", "dog homework", 1)
    assert [(term["term"], term["tf"], term["df"]) for term in found["terms"]] == [
        ("dog", 1, 1), ("homework", 1, 2),
    ]  # fmt: skip
    assert sum(term["contribution"] for term in found["terms"]) == pytest.approx(0.610075, abs=1e-6)
    assert run("explain", "pets.db", "dog homework", 1).stdout.split()[-2:] == ["score", "0.6101"]


def test_get(pets):
    document = printed("get", "pets.db", 1)
    assert (document["text"], document["metadata"], document["label"]) == (PETS[0], {"year": 2020}, "pets")
    assert datetime.fromisoformat(document["added"]) == pets.get(1).added
    assert ids("get", "pets.db", 3, 1) == ids("get", "pets.db", "-", input="3\r\n1\r\n") == ["3", "1"]
    assert run("get", "pets.db", 2).stdout.endswith(f"\n\n{PETS[1]}\n")


def test_delete_by_id_and_by_filter(pets):
    result = run("delete", "pets.db", 1, "unknown")
    assert (result.stdout, result.stderr) == ("Deleted 1 document.\n", "1 id matched no document.\n")
    assert printed("delete", "pets.db", "--where", "label=pets") == {"deleted": 1}
    assert printed("delete", "pets.db", "-", input="") == {"deleted": 0}
    assert [document.id for document in pets.documents()] == ["3"]


def test_delete_by_a_field_that_only_some_documents_have(pets):
    pets.add("kept", id="4", metadata={"keep": True})
    assert printed("delete", "pets.db", "--where", "keep!=true") == {"deleted": 3}


def test_expire(pets):
    assert printed("expire", "pets.db", "--older-than", "1h") == {"deleted": 0}
    assert printed("expire", "pets.db", "--older-than", "2001-01-31") == {"deleted": 0}
    assert printed("expire", "pets.db", "--keep-last", 2) == {"deleted": 1}
    assert "1" not in pets
    assert printed("expire", "pets.db", "--older-than", datetime.now(UTC).isoformat()) == {"deleted": 2}


def test_durations():
    assert duration("90m") == duration("1.5h") == duration("90 minutes") == timedelta(minutes=90)
    assert duration("2w") == duration("14 Days") == timedelta(14)
    for unclear in ("30", "3M", "3mo", "3 months", "5ms", "-1d", "9" * 30 + "w"):
        with pytest.raises(InputError, match="such as"):
            duration(unclear)


def test_stats(pets):
    assert printed("stats", "pets.db") == pets.stats()
    assert run("stats", "pets.db").stdout.split()[:4] == ["documents", "3", "terms", "8"]


def test_verify_finds_damage_and_repairs_it():
    assert printed("verify", "pets.db") == {"ok": True, "documents": 3}
    with closing(sqlite3.connect("pets.db")) as connection, connection:
        connection.execute("UPDATE documents SET text = 'zebra' WHERE id = '2'")
    error("verify", "pets.db")
    assert "sound" in run("verify", "pets.db", "--repair").stdout
    assert ids("search", "pets.db", "zebra") == ["2"]


def test_compact_erases_deleted_text():
    run("delete", "pets.db", 3)
    assert printed("compact", "pets.db")["bytes"] == Path("pets.db").stat().st_size
    assert b"dolphin" not in Path("pets.db").read_bytes()


def test_backup_of_an_index_in_use():
    run("backup", "pets.db", "copy.db")
    assert printed("search", "copy.db", "homework") == printed("search", "pets.db", "homework") != []
    error("backup", "pets.db", "pets.db")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("serch pets.db dog", "did you mean 'search'"),
        ("serve pets.db", "did you mean 'daemon'"),
        ("--nonsense", "--nonsense"),
        ("search", "DB"),
        ("search pets.db", "QUERY"),
        ("search pets.db dog --queries q.txt", "either"),
        ("search pets.db --queries missing.txt", "missing.txt"),
        ("search pets.db --queries pets.db", "the index itself"),
        ("search pets.db dog -k -1", "whole number"),
        ("search pets.db dog --json --csv", "one of --json and --csv"),
        ("search pets.db dog --tf sqrt", "'binary'"),
        ("search pets.db dog --min-df two", "--min-df"),
        ("search pets.db dog --include title", "'title'"),
        ("search pets.db dog --scoring bm25 --tf log", "BM25"),
        ("search . dog", "folder"),
        ("similar pets.db 9", "'9'"),
        ("get pets.db 1 9", "'9'"),
        ("keywords pets.db", "--text"),
        ("duplicates pets.db --threshold 80", "threshold"),
        ("delete pets.db", "either"),
        ("delete pets.db 1 --where year=2020", "either"),
        ("delete pets.db --where {}", "at least one condition"),
        ("delete pets.db --where yaer!=2020", "no document has a field 'yaer'"),
        ("delete pets.db --where yaer=", "no document has a field 'yaer'"),
        ("delete pets.db --where year!=2020,2021", "repeat --where"),
        ('delete pets.db --where {"$or":3}', "$or"),
        ("expire pets.db", "--keep-last"),
        ("expire pets.db --older-than 30", "30d"),
        ("expire pets.db --older-than 31-01-2026", "2026-01-31"),
        ("export pets.db --format npz", "needs a file"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(pets, line, cause):
    assert cause in error(*line.split())
    assert len(pets) == 3


@pytest.mark.parametrize(
    "line",
    [
        "search x",
        "get 1",
        "delete 1",
        "expire --keep-last 1",
        "stats",
        "verify --repair",
        "compact",
        "export",
    ],
)
def test_no_other_command_makes_an_index(line):
    verb, *arguments = line.split()
    Path("empty.db").touch()
    Path("notes.txt").write_text("not a database, but long enough to have a header " * 9)
    before = sorted(Path().iterdir())
    assert "no index at typo.db" in error(verb, "typo.db", *arguments)
    assert "not a streamidx index" in error(verb, "empty.db", *arguments)
    assert "not a streamidx index" in error(verb, "notes.txt", *arguments)
    assert sorted(Path().iterdir()) == before and not Path("empty.db").read_bytes()


def test_reading_does_not_wait_for_a_writer(pets):
    with pets.transaction():
        pets.add("an uncommitted dog")
        assert ids("search", "pets.db", "dog") == ["1"]


def test_an_export_reads_back_to_an_equal_index(pets):
    odd = {"text": "x", "id": 7, "added": None, "metadata": {"deep": [1.5, True]}}
    pets.add("=1+1\r\n\u2028\x1b\0 猫", id=" odd ", metadata=odd, label="007")
    pets.add("")
    run("export", "pets.db", "out.jsonl.gz")
    run("add", "from-file.db", "out.jsonl.gz")
    run("add", "from-pipe.db", "-", input=run("export", "pets.db").stdout_bytes)

    def content(index):
        return [(d.id, d.text, d.metadata, d.label, index.vector(d.id)) for d in index.documents()]

    for name in ("from-file.db", "from-pipe.db"):
        with Index(name) as copy:
            assert content(copy) == content(pets)
